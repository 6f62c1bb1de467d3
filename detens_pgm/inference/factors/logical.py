"""Parity and noisy OR. Label 0 is "false", and every other label is "true"."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Floats, Ints, as_floats
from detens_pgm.inference.factors.base import (
    Cardinalities,
    Decomposition,
    parse_number,
    parse_scope,
)
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.factors.parametric import ParametricFactor
from detens_pgm.inference.factors.sparse import build_chain

_MAX_NOISY_OR_STATES = 2**20


@dataclass(frozen=True, slots=True, eq=False, init=False)
class ParityFactor(ParametricFactor):
    """A constraint that the number of labels other than 0 is even, or with `odd=True` odd.

    It scores 0 or `-inf`. All messages cost O(labels).

    Examples
    --------
    >>> ParityFactor((0, 1), odd=True).dense([2, 2])
    array([[-inf,   0.],
           [  0., -inf]])
    """

    scope: tuple[int, ...]
    odd: bool

    def __init__(self, scope: Iterable[int], odd: bool = False) -> None:
        self._set_fields(scope=parse_scope(ParityFactor, scope, min_arity=1))
        if np.ndim(odd) or odd not in (False, True):
            raise ValueError(f"odd of {self._describe()} must be True or False, got {odd!r}")
        self._set_fields(odd=bool(odd))

    def get_parameters(self) -> Sequence[float]:
        return (-inf, 0.0) if self.odd else (0.0, -inf)

    @staticmethod
    def evaluate_formula(parameters: Floats, labels: Ints) -> Floats:
        return np.where(np.count_nonzero(labels, axis=1) % 2, parameters[:, 1], parameters[:, 0])

    @staticmethod
    def bound_formula(parameters: Floats, shapes: Ints) -> Floats:
        return np.zeros(len(parameters))

    @staticmethod
    def get_kernel(temperature: float) -> Any:
        from detens_pgm.inference.factors.kernels.parity import marginalize_parity

        return marginalize_parity

    def decompose_into_factors(
        self, cardinalities: Cardinalities, first_auxiliary: int
    ) -> Decomposition:
        """Add a chain of running parities."""
        state_counts = [1] + [2] * len(self.scope)
        transitions = (
            np.arange(state_count)[:, None] ^ (np.arange(cardinalities[variable]) > 0)
            for variable, state_count in zip(self.scope, state_counts, strict=False)
        )
        chain = build_chain(
            self.scope, transitions, np.array(self.get_parameters()), first_auxiliary
        )
        return Decomposition(state_counts, chain)


@dataclass(frozen=True, slots=True, eq=False, init=False)
class NoisyOrFactor(ParametricFactor):
    """The log probability of a binary child, the last variable, given its parents (Pearl, 1988).

    Each parent `i` whose label is not 0 activates the child with `activation_probabilities[i]`,
    and a leak does so with `leak_probability`, all independently. An activated child has label 1.

    All messages cost O(parents) at temperature 1. At temperature 0 they contain a subset-sum
    problem, and are computed over the non-dominated subsets of parents. Those are usually few; if
    there are thousands, the messages are upper bounds, and search still proves the optimum. Other
    temperatures take one state for each distinct activation probability of a subset, and more
    than 2^20 states raise `UnsupportedProblemError`.

    Examples
    --------
    >>> np.exp(NoisyOrFactor((0, 1), [0.5], leak_probability=0.2).dense([2, 2]))
    array([[0.8, 0.2],
           [0.4, 0.6]])
    """

    scope: tuple[int, ...]
    activation_probabilities: Floats
    leak_probability: float

    def __init__(
        self, scope: Iterable[int], activation_probabilities: ArrayLike, leak_probability: float = 0
    ) -> None:
        self._set_fields(scope=parse_scope(NoisyOrFactor, scope, min_arity=1))
        name, parent_count = f"activation_probabilities of {self._describe()}", len(self.scope) - 1
        if (probabilities := as_floats(activation_probabilities, name)).shape != (parent_count,):
            raise ValueError(
                f"{name} must have shape ({parent_count},), one for each parent, "
                f"got {probabilities.shape}"
            )
        if not (is_valid := (probabilities >= 0) & (probabilities <= 1)).all():
            raise ValueError(f"{name} must be from 0 to 1, got {probabilities[~is_valid][0]}")
        leak = parse_number(leak_probability, f"leak_probability of {self._describe()}", 0, 1)
        self._set_fields(activation_probabilities=probabilities, leak_probability=leak)

    def get_parameters(self) -> Floats:
        """Return p, log(p) and log(1 - p), each for the parents and then for the leak."""
        probabilities = np.append(self.activation_probabilities, self.leak_probability)
        with np.errstate(divide="ignore"):
            logs = np.log(probabilities), np.log1p(-probabilities)
        return np.concatenate([probabilities, *logs])

    def decompose_for_sums(
        self, cardinalities: Cardinalities, first_auxiliary: int
    ) -> Decomposition:
        """Add a chain of variables that say whether the leak or an earlier parent is active."""
        _, log_successes, log_failures = self.get_parameters().reshape(3, -1)
        states = [*range(first_auxiliary, first_auxiliary + len(self.scope) - 1), self.scope[-1]]
        factors = [Table(states[:1], [log_failures[-1], log_successes[-1]])]
        for axis, parent in enumerate(self.scope[:-1]):
            scores = np.full((2, cardinalities[parent], 2), -inf)
            scores[0, 0, 0] = scores[1, :, 1] = 0.0
            scores[0, 1:] = log_failures[axis], log_successes[axis]
            factors.append(Table((states[axis], parent, states[axis + 1]), scores))
        return Decomposition([2] * (len(states) - 1), factors)

    def get_shape_error(self, shape: Sequence[int]) -> str | None:
        if shape[-1] != 2:
            return f"needs a child with 2 labels, but variable {self.scope[-1]} has {shape[-1]}"
        return None

    @staticmethod
    def evaluate_formula(parameters: Floats, labels: Ints) -> Floats:
        log_failures = parameters[:, 2 * labels.shape[1] :]
        log_inactive = log_failures[:, :-1].sum(1, where=labels[:, :-1] > 0) + log_failures[:, -1]
        with np.errstate(divide="ignore"):
            log_active = np.log(0.0 - np.expm1(log_inactive))
        return np.asarray(np.where(labels[:, -1] > 0, log_active, log_inactive))

    @staticmethod
    def bound_formula(parameters: Floats, shapes: Ints) -> Floats:
        return np.zeros(len(parameters))

    @staticmethod
    def get_kernel(temperature: float) -> Any:
        from detens_pgm.inference.factors.kernels import noisy_or

        return noisy_or.sum_noisy_or if temperature == 1 else noisy_or.marginalize_noisy_or

    @staticmethod
    def get_workspace_size(arity: int, label_count: int) -> int:
        return 8 * arity + 8 + 3 * min(2 ** (arity + 4), _MAX_NOISY_OR_STATES + 16 * arity)
