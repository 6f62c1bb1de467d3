"""One flat array of probabilities: each variable's marginal, then each factor's if requested."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import chain, pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detens_pgm.inference.arrays import Floats, Ints, compute_offsets
from detens_pgm.inference.factors.base import MAX_EXPANDED_ENTRIES, count_entries
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.marginal_query import MarginalQuery
from detens_pgm.jit import as_spans, span_kernel

Joint = tuple[Sequence[int], Floats]
"""Some variables, and their joint probabilities with one axis for each."""


class MarginalLayout:
    """Where the results of `query` are, in the labels of the conditioned `problem`."""

    def __init__(self, query: MarginalQuery, problem: Problem) -> None:
        self._query, self._sizes = query, problem.cardinalities
        self._label_offsets, sizes = problem.graph.label_offsets, query.problem.cardinalities
        factors = query.problem.stored_factors if query.include_factors else ()
        self.factor_scopes = {
            index: factor.scope
            for index, factor in enumerate(factors)
            if count_entries(factor, sizes) <= MAX_EXPANDED_ENTRIES
        }
        scopes = self.factor_scopes.values()
        entry_counts = np.array([prod(self._sizes[v] for v in scope) for scope in scopes], np.int64)
        self._offsets = compute_offsets(np.append(problem.graph.cardinalities, entry_counts))
        arities = np.array([1] * len(sizes) + list(map(len, scopes)), np.int64)
        self._scope_offsets = compute_offsets(arities)
        self._variables = np.fromiter(chain(range(len(sizes)), *scopes), np.int64)
        self.size, self.label_count = int(self._offsets[-1]), int(self._label_offsets[-1])

    def join_marginals(
        self, marginals: Floats, get_joint: Callable[[int], Joint | None] = lambda _: None
    ) -> Floats:
        """Return the flat array. What `get_joint(factor_index)` leaves out is independent."""
        tables, offsets = [marginals[: self.label_count]], self._label_offsets
        for index, scope in self.factor_scopes.items():
            variables, joint = get_joint(index) or ((), np.ones(()))
            others = [variable for variable in scope if variable not in variables]
            vectors = (marginals[offsets[v] : offsets[v + 1]] for v in others)
            axes = [[*variables, *others].index(variable) for variable in scope]
            tables.append(reduce(np.multiply.outer, vectors, joint).transpose(axes))
        return np.concatenate(tables, axis=None)

    def count_samples(self, samples: NDArray[Any], weights: Floats, columns: Ints) -> Floats:
        """Return the flat array of summed `weights`; variable `v` is `samples[:, columns[v]]`."""
        counts, sizes = np.zeros(self.size), np.diff(self._label_offsets)[self._variables]
        scopes = self._offsets, self._scope_offsets, columns[self._variables], sizes
        _count_entries(scopes, samples.ravel(), weights, counts)
        return counts

    def split_marginals(self, flat: Floats) -> tuple[list[Floats], list[Floats | None] | None]:
        """Return the marginals of the variables and of the factors, in the query's labels."""
        query, bounds = self._query, pairwise(self._offsets.tolist())
        tables = [flat[start:stop] for start, stop in bounds]
        marginals = tables[: len(self._sizes)]
        for variable in query.evidence:
            marginals[variable] = self._restore_labels((variable,), marginals[variable])
        if not query.include_factors:
            return marginals, None
        joints: list[Floats | None] = [None] * query.problem.factor_count
        pairs = zip(self.factor_scopes.items(), tables[len(self._sizes) :], strict=True)
        for (index, scope), table in pairs:
            joints[index] = self._restore_labels(scope, table)
        return marginals, joints

    def _restore_labels(self, scope: Sequence[int], table: Floats) -> Floats:
        """Give the observed variables of a flat table their original labels."""
        evidence, sizes = self._query.evidence, self._query.problem.cardinalities
        table = table.reshape([self._sizes[variable] for variable in scope])
        observed_axes = tuple(axis for axis, variable in enumerate(scope) if variable in evidence)
        restored = np.zeros([sizes[variable] for variable in scope])
        restored[tuple(evidence.get(v, slice(None)) for v in scope)] = table.sum(observed_axes)
        return restored


@span_kernel
def _count_entries(
    scopes: tuple[Ints, Ints, Ints, Ints], samples: NDArray[Any], weights: Floats, counts: Floats
) -> None:
    (offsets, scope_offsets, columns, sizes), samples = as_spans((scopes, samples))
    weights, counts = as_spans((weights, counts))
    for row in range(len(weights)):
        labels = samples[row * (len(samples) // len(weights)) :]
        for table in range(len(offsets) - 1):
            entry = 0
            for axis in range(scope_offsets[table], scope_offsets[table + 1]):
                entry = entry * sizes[axis] + labels[columns[axis]]
            counts[offsets[table] + entry] += weights[row]
