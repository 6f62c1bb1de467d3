"""Tree-reweighted belief propagation (Wainwright, Jaakkola and Willsky, 2005).

The scores are the mean of those of some spanning forests, so by convexity the mean of the forests'
log Z is an upper bound. A factor in the fraction r of the forests sends its messages at temperature
r. The bound is summed on each forest exactly, so it holds before the messages converge.
"""

import math

import numpy as np

from detens_pgm.components import find_root
from detens_pgm.inference.approximations.approximation import Approximation, Estimate
from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.loopy_belief_propagation import (
    MAX_ITERATIONS,
    TOLERANCE,
    compute_beliefs,
    estimate_sum_product_work,
)
from detens_pgm.inference.approximations.ragged import compute_log_totals, list_segment_entries
from detens_pgm.inference.arrays import Flags, Floats, Ints
from detens_pgm.inference.graph import CompiledGraph, build_graph
from detens_pgm.inference.message_passing.belief_propagation import LOOPY_DAMPING
from detens_pgm.inference.message_passing.schedules import UpdateRule, send_factor_messages
from detens_pgm.inference.message_passing.state import (
    Reparameterization,
    create_state,
    get_beliefs,
    marginalize_factor,
)
from detens_pgm.inference.message_passing.traversal import compute_breadth_first_order
from detens_pgm.inference.semiring import fill_scores
from detens_pgm.jit import as_spans, span_kernel, subroutine

_PREFERRED_FOREST_COUNT = 24  # More forests make the factors' fractions more even.
_NO_EDGE = -1


def run_tree_reweighted(approximation: Approximation, budget: Budget) -> None:
    """Lower the bound until the messages converge. It is also the estimate of log Z."""
    problem, graph = approximation.problem, approximation.problem.graph
    forests, counts = _choose_forests(approximation, budget.take_share(0.1))
    fractions, state = counts / len(forests), create_state(problem, temperature=0.5)
    order = compute_breadth_first_order(graph).factors
    damping, work = LOOPY_DAMPING * (len(forests) > 1), estimate_sum_product_work(problem)
    for iteration in range(1, MAX_ITERATIONS + 1):
        order = order[::-1].copy()
        residual = _run_sweep(graph, state, order, fractions, damping)
        budget.add_work(work)
        is_last = residual < TOLERANCE or iteration == MAX_ITERATIONS or budget.is_exhausted()
        is_last |= budget.remaining_work < len(forests) * work  # The bound needs that much.
        if is_last or iteration == 1:
            diagnostics = {"iteration_count": iteration, "residual": residual}
            probabilities = compute_beliefs(approximation, state, fractions)
            approximation.estimate = Estimate(probabilities, math.inf, diagnostics)
            _report_bound(approximation, state, forests, fractions)
        if is_last:
            break


def _choose_forests(approximation: Approximation, budget: Budget) -> tuple[list[Ints], Ints]:
    """Return forests that cover the factors, and each factor's count of them.

    A forest lists, from the leaves inwards, the edge from each of its factors towards the root.
    """
    graph, forests = approximation.problem.graph, list[Ints]()
    counts = np.zeros(graph.factor_count, np.int64)
    max_count = min(
        _PREFERRED_FOREST_COUNT, approximation.query.memory_limit // (8 * len(graph.unaries))
    )
    while True:
        is_kept = np.zeros(graph.factor_count, bool)
        order = np.argsort(counts + approximation.generator.random(len(counts)))
        _run_kruskal(
            graph,
            order,
            np.arange(graph.variable_count),
            np.full(graph.variable_count, -1),
            is_kept,
        )
        edges = np.flatnonzero(is_kept[graph.edge_factors])
        arrays = graph.arities[is_kept], graph.edge_variables[edges], graph.value_offsets[is_kept]
        forest = build_graph(graph.label_offsets, graph.unaries, 0.0, *arrays, graph.values)
        traversal = compute_breadth_first_order(forest)
        forests.append(edges[traversal.parent_edges[traversal.factors[::-1]]])
        counts += is_kept
        budget.add_work(50 * len(graph.edge_variables))
        if counts.all() and (is_kept.all() or len(forests) >= max_count or budget.is_exhausted()):
            return forests, counts
        approximation.budget.check_deadline()


def _report_bound(
    approximation: Approximation, state: Reparameterization, forests: list[Ints], fractions: Floats
) -> None:
    graph, bound, magnitude = approximation.problem.graph, 0.0, 0.0
    starts = graph.label_offsets[graph.edge_variables]
    labels = list_segment_entries(starts, graph.edge_cardinalities)
    beliefs = graph.unaries + np.bincount(labels, state.messages, len(graph.unaries))
    for edges in forests:
        approximation.budget.check_deadline()
        forest_state = state._replace(beliefs=beliefs.copy())
        _sum_forest(graph, forest_state, edges, fractions)
        totals = compute_log_totals(forest_state.beliefs, graph.label_offsets)
        bound, magnitude = bound + totals.sum(), magnitude + np.abs(totals).sum()
    magnitude = magnitude / len(forests) - state.messages[state.messages > -math.inf].sum()
    approximation.report_upper_bound(graph.constant + bound / len(forests), magnitude)


@span_kernel
def _run_kruskal(
    graph: CompiledGraph, order: Ints, parents: Ints, marks: Ints, is_kept: Flags
) -> None:
    """Keep each factor of `order` whose variables are all in different trees so far."""
    graph, order, parents, marks, is_kept = as_spans((graph, order, parents, marks, is_kept))
    for step in range(len(order)):
        factor, has_cycle = order[step], False
        scope = graph.edge_variables[graph.edge_offsets[factor] : graph.edge_offsets[factor + 1]]
        for axis in range(len(scope)):
            root = find_root(parents, scope[axis])
            has_cycle, marks[root] = has_cycle or marks[root] == factor, factor
        if not has_cycle:
            is_kept[factor] = True
            for axis in range(1, len(scope)):
                parents[find_root(parents, scope[axis])] = find_root(parents, scope[0])


@subroutine
def _load_weighted_incoming(
    graph: CompiledGraph, state: Reparameterization, factor: int, fraction: float, parent_edge: int
) -> None:
    """Set `state.incoming` to `fraction` of each belief but the parent's, minus the message."""
    index, messages = 0, state.messages[graph.message_offsets[graph.edge_offsets[factor]] :]
    for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
        beliefs = get_beliefs(graph, state, graph.edge_variables[edge])
        for label in range(len(beliefs)):
            score = (0.0 if edge == parent_edge else fraction) * beliefs[label] - messages[index]
            state.incoming[index] = score if beliefs[label] > -math.inf else -math.inf
            index += 1


@span_kernel
def _run_sweep(
    graph: CompiledGraph, state: Reparameterization, order: Ints, fractions: Floats, damping: float
) -> float:
    graph, state, order, fractions = as_spans((graph, state, order, fractions))
    max_residual = 0.0
    for step in range(len(order)):
        factor = order[step]
        _load_weighted_incoming(graph, state, factor, fractions[factor], _NO_EDGE)
        rule = UpdateRule(fractions[factor], damping, True)
        residual = send_factor_messages(graph, state, factor, rule)
        max_residual = residual if residual > max_residual else max_residual
    return max_residual


@span_kernel
def _sum_forest(
    graph: CompiledGraph, state: Reparameterization, parent_edges: Ints, fractions: Floats
) -> None:
    """Sum each variable into its parent's beliefs, and leave it a total of 0."""
    graph, state, parent_edges, fractions = as_spans((graph, state, parent_edges, fractions))
    for step in range(len(parent_edges)):
        parent_edge = parent_edges[step]
        factor = graph.edge_factors[parent_edge]
        _load_weighted_incoming(graph, state, factor, fractions[factor], parent_edge)
        marginalize_factor(graph, state, factor, fractions[factor], -math.inf)
        start = graph.edge_offsets[factor]
        for edge in range(start, graph.edge_offsets[factor + 1]):
            beliefs = get_beliefs(graph, state, graph.edge_variables[edge])
            if edge == parent_edge:
                offset = graph.message_offsets[edge] - graph.message_offsets[start]
                for label in range(len(beliefs)):
                    beliefs[label] += state.marginals[offset + label] / fractions[factor]
            else:
                fill_scores(beliefs, -math.inf)
                beliefs[0] = 0.0
