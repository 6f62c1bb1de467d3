"""A problem's parameters as one vector, in which all its scores are linear."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from detens_pgm.inference.arrays import Floats, Ints, as_integers
from detens_pgm.inference.factors.base import Factor
from detens_pgm.inference.factors.group import describe_factor
from detens_pgm.inference.problem import Problem

_FIXED = -1  # in place of a parameter's index


class Parameterization:
    """The finite parameters of the factors that are not `fixed`, with shared ones stored once.

    Factors share their parameters if they hold the same array, or are in one list of `shared`.
    `roots[i]` is the first factor that shares those of factor `i`.
    """

    def __init__(
        self, problem: Problem, shared: Iterable[Iterable[int]] = (), fixed: Iterable[int] = ()
    ) -> None:
        self.problem = problem
        self._arrays = [factor.get_learnable_parameters() for factor in problem.factors]
        self.roots = _find_sharing_roots(problem, self._arrays, shared)
        fixed_roots = {self.roots[i] for i in _parse_indices(problem, fixed, "fixed")}
        self._indices: dict[int, Ints] = {}  # by root: each parameter's index, or `_FIXED`
        self._probes: dict[int, Floats] = {}
        initial_values, count = [np.empty(0)], 0
        for root in dict.fromkeys(self.roots):
            array = self._arrays[root]
            is_free = np.isfinite(array)
            if root not in fixed_roots and is_free.any():
                initial_values.append(array[is_free])
                numbers = is_free.cumsum().reshape(array.shape)
                self._indices[root] = np.where(is_free, count + numbers - 1, _FIXED)
                self._probes[root] = np.where(is_free, numbers, array)
                count += len(initial_values[-1])
        self.initial_values = np.concatenate(initial_values)

    def count_factors(self, weights: Floats | None = None) -> Floats:
        """Return, for each parameter, the number of its factors, or the sum of their `weights`."""
        totals, counts = np.bincount(self.roots, weights), np.zeros(len(self.initial_values))
        for root, indices in self._indices.items():
            counts[indices[indices != _FIXED]] = totals[root]
        return counts

    def get_probe(self, factor_index: int) -> Factor:
        """Return a factor with its free parameters set to 1, 2, ...; see `read_probe`."""
        if (root := self.roots[factor_index]) not in self._probes:
            if self._arrays[root].size:
                return self.problem.factors[factor_index].replace_parameters(self._arrays[root])
            return self.problem.stored_factors[factor_index]
        return self.problem.factors[factor_index].replace_parameters(self._probes[root])

    def read_probe(self, factor_index: int, scores: Floats) -> "LinearTerms":
        """Return what some scores of `get_probe`, or of its decomposition, depend on."""
        if (indices := self._indices.get(self.roots[factor_index])) is None:
            return LinearTerms(scores, np.zeros(len(scores), np.int64), np.zeros(len(scores)))
        is_term = np.isfinite(scores) & (scores != 0)
        constants, terms = np.where(is_term, 0.0, scores), np.where(is_term, scores, 0.0)
        if indices.size == 1:
            return LinearTerms(constants, np.full(len(scores), indices.item()), terms)
        first = indices[indices != _FIXED][0]
        return LinearTerms(constants, first - 1 + terms.astype(np.int64), is_term.astype(float))

    def build_problem(self, values: Floats) -> Problem:
        """Return the problem with these parameters; the factors of one root hold one array."""
        arrays = {root: self._arrays[root] for root in self.roots}
        for root, indices in self._indices.items():
            arrays[root] = np.where(indices == _FIXED, arrays[root], values[indices])
        if any(group.shares_values for group in self.problem.groups):
            unaries = [arrays[root] for root in self.roots[: len(self.problem.cardinalities)]]
            edges = self.problem.groups[0].scopes
            return Problem.from_pairwise(unaries, edges, arrays[self.roots[-1]])
        pairs = zip(self.problem.factors, self.roots, strict=True)
        factors = [factor.replace_parameters(arrays[root]) for factor, root in pairs]
        return Problem(self.problem.cardinalities, factors)


class LinearTerms(NamedTuple):
    """Score `i` is `constants[i] + coefficients[i] * parameters[indices[i]]`."""

    constants: Floats
    indices: Ints
    coefficients: Floats


class LinearMap:
    """An array of `size` scores as a function of the parameters: the sum of terms at entries."""

    def __init__(
        self, size: int, parameter_count: int, parts: list[tuple[Ints, LinearTerms]]
    ) -> None:
        empty = np.empty(0, np.int64)
        columns = zip(*[(entries, *terms) for entries, terms in parts], [empty] * 4, strict=True)
        entries, constants, indices, coefficients = map(np.concatenate, columns)
        self._constants = np.bincount(entries, constants, size)
        is_term = coefficients != 0
        self._matrix = csr_array(
            (coefficients[is_term], (entries[is_term], indices[is_term])),
            shape=(size, parameter_count),
            dtype=np.float64,
        )

    def compute_scores(self, parameters: Floats) -> Floats:
        """Return the scores."""
        return np.asarray(self._constants + self._matrix @ parameters, np.float64)

    def pull_gradient(self, score_gradient: Floats) -> Floats:
        """Turn a gradient in the scores into one in the parameters."""
        return np.asarray(score_gradient @ self._matrix)


def _parse_indices(problem: Problem, indices: Any, name: str) -> list[int]:
    array = as_integers(list(indices) if np.iterable(indices) else indices, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be a list of factor indices, got {indices!r}")
    for index in array[(array < 0) | (array >= problem.factor_count)]:
        raise ValueError(
            f"{name} has factor {index}, but the problem has {problem.factor_count} factors"
        )
    return list(array.tolist())


def _find_sharing_roots(
    problem: Problem, arrays: list[Floats], shared: Iterable[Iterable[int]]
) -> list[int]:
    from detens_pgm.components import find_component_roots

    first_indices, links, factors = dict[object, int](), [], problem.factors
    for index, array in enumerate(arrays):
        if array.size:
            key = array.__array_interface__["data"][0], array.shape
            links.append((first_indices.setdefault(key, index), index))
    for members in shared if np.iterable(shared) else [shared]:
        indices = _parse_indices(problem, members, "each item of shared")
        for index in indices:
            first = indices[0]
            if not arrays[index].size:
                name = describe_factor(index, factors[index])
                raise ValueError(f"shared has {name}, which has no parameters to learn")
            is_alike = type(factors[index]) is type(factors[first]) and np.array_equal(
                np.isfinite(arrays[index]), np.isfinite(arrays[first])
            )
            if not is_alike:
                names = " and ".join(describe_factor(i, factors[i]) for i in (first, index))
                raise ValueError(f"shared has {names}, which differ in kind, shape or hard zeros")
            links.append((first, index))
    return list(find_component_roots(len(arrays), links).tolist())
