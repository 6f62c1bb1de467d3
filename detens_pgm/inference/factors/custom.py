"""Users' factors: tabulated, or called back from the kernels if they compute their own messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf, isclose, prod
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints, as_floats, check_scores, compute_offsets
from detens_pgm.inference.factors.base import MAX_EXPANDED_ENTRIES, Factor, compute_checked_scores
from detens_pgm.inference.factors.dense import TableGroup
from detens_pgm.inference.factors.group import FactorGroup, describe_factor

# A kernel can hold only numbers, so it finds its group by `id`.
_callback_groups: "WeakValueDictionary[int, CallbackGroup]" = WeakValueDictionary()


def _defines_messages(kind: type[Factor]) -> bool:
    return kind.compute_messages is not Factor.compute_messages


def build_custom_groups(
    factors: Sequence[Factor], factor_indices: Ints, scopes: Ints, shapes: Ints
) -> list[FactorGroup]:
    """Tabulate the factors that are small and have no messages of their own."""
    is_tabulated = np.array([prod(shape) <= MAX_EXPANDED_ENTRIES for shape in shapes.tolist()])
    is_tabulated &= scopes.shape[1] == 0 or not _defines_messages(type(factors[0]))
    groups = list[FactorGroup]()
    if members := np.flatnonzero(is_tabulated).tolist():
        tables = [factors[i].dense(dict(zip(scopes[i], shapes[i], strict=True))) for i in members]
        arrays = factor_indices[members], scopes[members], shapes[members]
        groups.append(TableGroup.from_tables(tables, *arrays))
    if members := np.flatnonzero(~is_tabulated).tolist():
        arrays = factor_indices[members], scopes[members], shapes[members]
        offsets = 2 * np.arange(len(members))
        groups.append(CallbackGroup(*arrays, np.empty(0), offsets, [factors[i] for i in members]))
        groups[-1].compute_scores(np.zeros_like(scopes[members]))  # Report a wrong result early.
    return groups


@dataclass(eq=False)
class CallbackGroup(FactorGroup):
    """Factors of one user-defined class, whose methods are called when a solver needs them."""

    factors: list[Factor]

    step_cost = 1000

    def compute_scores(self, labels: Ints) -> Floats:
        pairs = zip(self.factors, labels, strict=True)
        return np.concatenate([compute_checked_scores(factor, row[None]) for factor, row in pairs])

    def compute_max_scores(self) -> Floats:
        if self.get_unsupported_reason():
            return np.full(len(self.factors), inf)
        zeros = map(np.zeros, self.shapes.sum(axis=1))
        return np.array([self.compute_marginals(*pair, 0.0).max() for pair in enumerate(zeros)])

    def get_unsupported_reason(self) -> str | None:
        if _defines_messages(type(self.factors[0])):
            return None
        return (
            f"{describe_factor(self.factor_indices[0], self.factors[0])} has more than "
            f"{MAX_EXPANDED_ENTRIES:,} assignments, so it must define compute_messages"
        )

    def get_factors(self) -> list[Factor]:
        pairs = zip(self.factors, self.scopes.tolist(), strict=True)
        return [factor.replace_scope(scope) for factor, scope in pairs]

    def get_kernel_values(self) -> Floats:
        """Return, for each factor, this group's `id` and the factor's index in it."""
        _callback_groups[id(self)] = self
        pairs = [(id(self), member) for member in range(len(self.factors))]
        return np.array(pairs, np.float64).ravel()

    def get_kernel(self, temperature: float) -> Any:
        from detens_pgm.inference.factors.kernels.custom import marginalize_in_python

        return marginalize_in_python

    def compute_marginals(self, member: int, incoming: Floats, temperature: float) -> Floats:
        """Call a factor's `compute_messages`, check the result, and add `incoming` to it."""
        factor, shape = self.factors[member], self.shapes[member]
        offsets = compute_offsets(shape)
        is_feasible = incoming > -inf
        if not np.logical_or.reduceat(is_feasible, offsets[:-1]).all():
            return np.full(len(incoming), -inf)
        copied, bounds = incoming.copy(), offsets.tolist()
        vectors = [copied[start:stop] for start, stop in pairwise(bounds)]
        messages = factor.compute_messages(vectors, temperature)

        name = f"compute_messages of {describe_factor(self.factor_indices[member], factor)}"
        if not np.iterable(messages):
            raise ValueError(f"{name} must return one array for each variable, got {messages!r}")
        arrays = [as_floats(message, f"a result of {name}") for message in messages]
        if (shapes := [array.shape for array in arrays]) != [vector.shape for vector in vectors]:
            raise ValueError(
                f"{name} must return vectors of lengths {shape.tolist()}, got {shapes}"
            )
        marginals = np.where(is_feasible, np.concatenate(arrays), -inf) + incoming
        if not (marginals < inf).all():
            check_scores(np.where(marginals < inf, 0.0, marginals), f"the result of {name}")
        if temperature == 0:
            _check_totals(np.maximum.reduceat(marginals, offsets[:-1]), incoming[is_feasible], name)
        return marginals


def _check_totals(max_marginals: Floats, incoming: Floats, name: str) -> None:
    """Every variable's best max-marginal is the same score, unless messages were normalised."""
    low, high = max_marginals.min(), max_marginals.max()
    if not isclose(low, high, rel_tol=1e-6, abs_tol=1e-6 * (1 + np.abs(incoming).sum())):
        raise ValueError(
            f"{name} is inconsistent: the best message plus incoming score is {low:g} for one "
            f"variable and {high:g} for another; messages must not be normalised"
        )


def call_factor(values: Floats, incoming: Floats, marginals: Floats, temperature: float) -> None:
    """Do the work of `marginalize_in_python`."""
    group = _callback_groups[int(values[0])]
    marginals[:] = group.compute_marginals(int(values[1]), incoming, temperature)


class _RescopedFactor(Factor):
    """A user's factor on other variables. Its own `scope` stays, since its methods may read it."""

    def __init__(self, factor: Factor, scope: tuple[int, ...]) -> None:
        self.wrapped_factor, self.scope = factor, scope

    def compute_scores(self, labels: Ints) -> Floats:
        return compute_checked_scores(self.wrapped_factor, labels)

    def replace_scope(self, scope: Any) -> Factor:
        return rescope_factor(self.wrapped_factor, tuple(scope))


class _RescopedFactorWithMessages(_RescopedFactor):
    def compute_messages(self, incoming: Sequence[Floats], temperature: float) -> Sequence[Floats]:
        return self.wrapped_factor.compute_messages(incoming, temperature)


def rescope_factor(factor: Factor, scope: tuple[int, ...]) -> Factor:
    """Return a user's factor on the variables `scope`."""
    if isinstance(factor.scope, tuple) and factor.scope == scope:
        return factor
    wrapper = _RescopedFactorWithMessages if _defines_messages(type(factor)) else _RescopedFactor
    return wrapper(factor, scope)
