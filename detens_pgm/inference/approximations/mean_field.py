"""Naive mean field, by coordinate ascent (Jordan, Ghahramani, Jaakkola and Saul, 1999).

For any independent marginals, the expected score plus their entropy is a lower bound on log Z.
"""

import math
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.approximations.approximation import Approximation, Estimate
from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.loopy_belief_propagation import MAX_ITERATIONS, TOLERANCE
from detens_pgm.inference.approximations.ragged import compute_probabilities
from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.forward_sampling import exponentiate_scores
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.expansion import tabulate_factors
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.semiring import copy_scores, fill_scores
from detens_pgm.jit import as_spans, span_kernel, subroutine


class _State(NamedTuple):
    marginals: Floats
    scores: Floats  # workspace, by label
    labels: Ints  # workspace, by axis


def run_mean_field(approximation: Approximation, budget: Budget) -> None:
    """Ascend from the best assignment and from the unaries, and keep the higher bound."""
    try:
        graph = tabulate_factors(
            approximation.problem,
            approximation.max_new_entries,
            approximation.budget.check_deadline,
        ).graph
    except UnsupportedProblemError as error:
        raise UnsupportedProblemError(f"mean field needs each factor's table: {error}") from None
    approximation.search_labels(budget.take_share(0.05), needs_feasible=True)
    start = compute_probabilities(graph.unaries, graph.label_offsets)
    if estimate := raise_lower_bound(approximation, graph, start, budget):
        joined = approximation.layout.join_marginals(estimate.probabilities)
        approximation.estimate = estimate._replace(probabilities=joined)


def raise_lower_bound(
    approximation: Approximation, graph: CompiledGraph, marginals: Floats, budget: Budget
) -> Estimate | None:
    """Ascend on a dense `graph`, from `marginals` and from the best assignment.

    Returns the better result, if its bound is finite. Under hard zeros only the second start is
    sure to give that.
    """
    starts = [marginals.copy()]
    if approximation.labels is not None:
        starts.insert(0, np.zeros(len(marginals)))
        starts[0][graph.label_offsets[:-1] + approximation.labels] = 1.0
    estimates = []
    for index, start in enumerate(starts):
        if not (index and budget.is_late()):
            estimates.append(_ascend(graph, start, budget.take_share(0.9 / (len(starts) - index))))
    best = max(estimates, key=lambda estimate: estimate.log_partition)
    approximation.report_lower_bound(best.log_partition)
    return best if best.log_partition > -math.inf else None


def _ascend(graph: CompiledGraph, marginals: Floats, budget: Budget) -> Estimate:
    labels = np.zeros(graph.arities.max(initial=0), np.int64)
    state = _State(marginals, np.empty(graph.cardinalities.max()), labels)
    entry_counts = np.multiply.reduceat(graph.edge_cardinalities, graph.edge_offsets[:-1])
    work = int(entry_counts @ graph.arities**2) + 8 * len(marginals) + 2000
    iteration, residual = 0, math.inf
    while iteration < MAX_ITERATIONS and residual >= TOLERANCE and not budget.is_exhausted():
        iteration, residual = iteration + 1, _run_sweep(graph, state)
        budget.add_work(work)
    is_used = marginals > 0
    bound = marginals[is_used] @ (graph.unaries[is_used] - np.log(marginals[is_used]))
    bound += graph.constant + _sum_expected_scores(graph, state)
    return Estimate(marginals, float(bound), {"iteration_count": iteration, "residual": residual})


@subroutine
def _add_expected_scores(
    graph: CompiledGraph, state: _State, own_edge: int, scores: Floats
) -> None:
    """Add, for each label of an edge, its factor's mean over the other variables' marginals."""
    factor = graph.edge_factors[own_edge]
    start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
    labels, entry, edge = state.labels, graph.value_offsets[factor], start
    while edge >= start:
        weight, is_possible = 1.0, True  # The product may underflow where a hard zero matters.
        for edge in range(start, stop):
            if edge != own_edge:
                label = graph.label_offsets[graph.edge_variables[edge]] + labels[edge - start]
                weight *= state.marginals[label]
                is_possible &= state.marginals[label] > 0
        if is_possible:
            score = graph.values[entry]
            scores[labels[own_edge - start]] += weight * score if score > -math.inf else score
        entry, edge = entry + 1, stop - 1
        while edge >= start and labels[edge - start] + 1 == graph.edge_cardinalities[edge]:
            labels[edge - start], edge = 0, edge - 1
        if edge >= start:
            labels[edge - start] += 1


@span_kernel
def _run_sweep(graph: CompiledGraph, state: _State) -> float:
    """Update each variable that has a feasible label, and return the largest change."""
    graph, state = as_spans((graph, state))
    max_change = 0.0
    for variable in range(len(graph.label_offsets) - 1):
        start, stop = graph.label_offsets[variable], graph.label_offsets[variable + 1]
        scores = state.scores[: stop - start]
        copy_scores(graph.unaries[start:stop], scores)
        for index in range(
            graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
        ):
            _add_expected_scores(graph, state, graph.adjacent_edges[index], scores)
        total = exponentiate_scores(scores, 1.0)[1]
        for label in range(len(scores) if total > 0 else 0):
            change = abs(scores[label] / total - state.marginals[start + label])
            max_change = change if change > max_change else max_change
            state.marginals[start + label] = scores[label] / total
    return max_change


@span_kernel
def _sum_expected_scores(graph: CompiledGraph, state: _State) -> float:
    graph, state = as_spans((graph, state))
    total = 0.0
    for factor in range(len(graph.row_counts)):
        edge = graph.edge_offsets[factor]
        scores = state.scores[: graph.edge_cardinalities[edge]]
        marginals = state.marginals[graph.label_offsets[graph.edge_variables[edge]] :]
        fill_scores(scores, 0.0)
        _add_expected_scores(graph, state, edge, scores)
        for label in range(len(scores)):
            total += marginals[label] * scores[label] if marginals[label] > 0 else 0.0
    return total
