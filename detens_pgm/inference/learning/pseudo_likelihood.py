"""The pseudo-likelihood (Besag, 1975): the product of each variable's probability given the rest.

It needs no partition function, so its cost is linear in the data and the model. A term is left out
if its variable, or one that shares a factor with it, is missing.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from detens_pgm.inference.arrays import Flags, Floats, Ints
from detens_pgm.inference.factors.base import (
    SMALL_TABLE_ENTRIES,
    compute_checked_scores,
    count_entries,
)
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.learning.parameters import LinearMap, Parameterization
from detens_pgm.inference.learning.tables import build_linear_graph, list_structured_factors
from detens_pgm.inference.semiring import find_max
from detens_pgm.inference.table_arrays import UNOBSERVED
from detens_pgm.jit import as_spans, span_kernel


class PseudoLikelihood:
    """The weighted sum of the terms of `rows`; it has the interface of `Likelihood`.

    A factor too large for a table is evaluated once, at each row's neighbouring assignments.
    """

    def __init__(self, parameterization: Parameterization, rows: Ints, weights: Floats) -> None:
        problem = parameterization.problem
        large = {
            index
            for index in list_structured_factors(parameterization)
            if count_entries(problem.factors[index], problem.cardinalities) > SMALL_TABLE_ENTRIES
        }
        self._graph, self._map = build_linear_graph(parameterization, math.inf, large)
        self._labels, self._weights = rows.clip(0), weights
        self._has_term = _find_terms(problem.graph, rows == UNOBSERVED)
        if not self._has_term.any():
            raise ValueError(
                "the pseudo-likelihood has no term: no row of data observes a variable together "
                "with all its neighbours"
            )
        self._row_map = _build_row_map(parameterization, sorted(large), self._labels)
        self.is_feasible = self._evaluate_rows(parameterization.initial_values)[0] > -np.inf

    def evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the value and its gradient."""
        scores, gradient = self._evaluate_rows(parameters)
        return float(self._weights @ scores), gradient

    def _evaluate_rows(self, parameters: Floats) -> tuple[Floats, Floats]:
        graph, values = self._graph, self._map.compute_scores(parameters)
        row_scores, gradient = self._row_map.compute_scores(parameters), np.zeros(len(values))
        totals, scores = np.zeros(len(self._weights)), np.empty(graph.cardinalities.max())
        rows = self._labels.ravel(), self._has_term.ravel(), self._weights, row_scores, totals
        scratch = np.empty_like(graph.value_offsets), np.empty_like(graph.edge_variables), scores
        _add_terms(graph, values, gradient, rows, scratch)
        return totals, self._map.pull_gradient(gradient) + self._row_map.pull_gradient(row_scores)


def _find_terms(graph: CompiledGraph, is_missing: Flags) -> Flags:
    """Return, by row and variable, whether it and all its neighbours are observed."""
    if not is_missing.any():
        return ~is_missing
    edges, shape = (
        (graph.edge_factors, graph.edge_variables),
        (graph.factor_count, graph.variable_count),
    )
    scopes = csr_array((np.ones(len(graph.edge_factors), bool), edges), shape=shape)
    return np.ascontiguousarray(~(is_missing | (is_missing @ scopes.T @ scopes)))


def _build_row_map(parameterization: Parameterization, factors: list[int], rows: Ints) -> LinearMap:
    """Return the map to the `factors`' scores, by row and by the label of one changed variable."""
    problem, parts = parameterization.problem, []
    offsets = problem.graph.label_offsets
    for index in factors:
        probe = parameterization.get_probe(index)
        for axis, variable in enumerate(probe.scope):
            labels = np.arange(problem.cardinalities[variable])
            changed = rows[:, list(probe.scope)].repeat(len(labels), axis=0)
            changed[:, axis] = np.tile(labels, len(rows))
            entries = offsets[-1] * np.arange(len(rows))[:, None] + offsets[variable] + labels
            scores = compute_checked_scores(probe, changed)
            parts.append((entries.ravel(), parameterization.read_probe(index, scores)))
    size = len(rows) * int(offsets[-1]) if factors else 0
    return LinearMap(size, len(parameterization.initial_values), parts)


@span_kernel
def _add_terms(
    graph: CompiledGraph,
    values: Floats,
    gradient: Floats,
    rows: tuple[Ints, Flags, Floats, Floats, Floats],
    scratch: tuple[Ints, Ints, Floats],
) -> None:
    """Add each row's terms to its total, and their gradient in `values` to `gradient`.

    `row_scores` is empty, or holds more scores by row and label; their gradient replaces them.
    """
    graph, values, gradient, rows, scratch = as_spans((graph, values, gradient, rows, scratch))
    (all_labels, has_term, weights, row_scores, totals), (entries, strides, buffer) = rows, scratch
    count = len(graph.label_offsets) - 1
    for row in range(len(weights)):
        labels = all_labels[row * count :]
        for factor in range(len(entries)):
            entries[factor], stride = graph.value_offsets[factor], 1
            for edge in range(
                graph.edge_offsets[factor + 1] - 1, graph.edge_offsets[factor] - 1, -1
            ):
                entries[factor] += stride * labels[graph.edge_variables[edge]]
                strides[edge], stride = stride, stride * graph.edge_cardinalities[edge]
        for variable in range(count):
            start, observed = graph.label_offsets[variable], labels[variable]
            scores = buffer[: graph.label_offsets[variable + 1] - start]
            unary_start, row_start = len(graph.values) + start, row * len(graph.unaries) + start
            edges = graph.adjacent_edges[
                graph.adjacency_offsets[variable] : graph.adjacency_offsets[variable + 1]
            ]
            for label in range(len(scores)):
                scores[label] = values[unary_start + label]
                if len(row_scores):
                    scores[label] += row_scores[row_start + label]
                    row_scores[row_start + label] = 0.0
            if not has_term[row * count + variable]:
                continue
            for index in range(len(edges)):
                stride = strides[edges[index]]
                entry = entries[graph.edge_factors[edges[index]]] - stride * observed
                for label in range(len(scores)):
                    scores[label] += values[entry + stride * label]
            if scores[observed] == -math.inf:
                totals[row] = -math.inf
                continue
            max_score, total = find_max(scores), 0.0
            totals[row] += scores[observed] - max_score
            for label in range(len(scores)):
                scores[label] = math.exp(scores[label] - max_score)
                total += scores[label]
            totals[row] -= math.log(total)
            for label in range(len(scores)):
                scores[label] = weights[row] * ((label == observed) - scores[label] / total)
                gradient[unary_start + label] += scores[label]
                if len(row_scores):
                    row_scores[row_start + label] = scores[label]
            for index in range(len(edges)):
                stride = strides[edges[index]]
                entry = entries[graph.edge_factors[edges[index]]] - stride * observed
                for label in range(len(scores)):
                    gradient[entry + stride * label] += scores[label]
