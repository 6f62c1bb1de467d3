"""The kernels of belief propagation: one factor's update, and the orders in which to apply it."""

import math
from typing import NamedTuple

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.state import (
    Reparameterization,
    load_incoming,
    marginalize_factor,
)
from detens_pgm.inference.semiring import copy_scores
from detens_pgm.inference.tournament_tree import set_key
from detens_pgm.jit import as_spans, span_kernel, subroutine, vectorize_loops

# Loops of hard constraints multiply messages without bound. Sums of this floor stay finite, and
# it is below any message on a forest.
_MIN_MESSAGE = -1e250


class UpdateRule(NamedTuple):
    temperature: float
    damping: float
    updates_beliefs: bool  # False for flooding, whose factors all see the previous iteration


@subroutine
def update_factor_messages(
    graph: CompiledGraph, state: Reparameterization, factor: int, rule: UpdateRule
) -> float:
    """Send a factor's messages, normalised to peak at 0, and return their largest change."""
    load_incoming(graph, state, factor)
    return send_factor_messages(graph, state, factor, rule)


@subroutine
def send_factor_messages(
    graph: CompiledGraph, state: Reparameterization, factor: int, rule: UpdateRule
) -> float:
    """Do the work of `update_factor_messages`, given `state.incoming`."""
    marginalize_factor(graph, state, factor, rule.temperature, -math.inf)
    start, max_residual, targets = 0, 0.0, state.marginals
    messages = state.messages[graph.message_offsets[graph.edge_offsets[factor]] :]
    for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
        stop, max_target = start + graph.edge_cardinalities[edge], -math.inf
        for index in range(start, stop):
            if targets[index] > -math.inf:
                targets[index] -= state.incoming[index]
            max_target = targets[index] if targets[index] > max_target else max_target
        shift = graph.label_offsets[graph.edge_variables[edge]] - start
        for index in range(start, stop):
            if targets[index] > -math.inf:
                target = targets[index] - max_target
                change = (target if target > _MIN_MESSAGE else _MIN_MESSAGE) - messages[index]
                change *= 1 - rule.damping
            else:
                change = -math.inf
            messages[index] += change
            if rule.updates_beliefs:
                state.beliefs[shift + index] += change
            if abs(change) > max_residual and state.incoming[index] > -math.inf:
                max_residual = abs(change)
        start = stop
    return max_residual


@subroutine
def _sum_beliefs(graph: CompiledGraph, state: Reparameterization) -> None:
    copy_scores(graph.unaries, state.beliefs)
    for edge in range(len(graph.edge_variables)):
        beliefs = state.beliefs[graph.label_offsets[graph.edge_variables[edge]] :]
        messages = state.messages[graph.message_offsets[edge] :]
        for label in range(graph.edge_cardinalities[edge]):
            beliefs[label] += messages[label]


@span_kernel
def run_sweeps(
    graph: CompiledGraph,
    state: Reparameterization,
    rule: UpdateRule,
    factors: Ints,
    reverse_mask: int,
    sums_beliefs: bool,
    tolerance: float,
    residuals: Floats,
) -> int:
    """Update `factors` in order, once for each entry of `residuals` or until below `tolerance`.

    Bits 0 and 1 of `reverse_mask` reverse the even and the odd sweeps. `sums_beliefs` recomputes
    the beliefs after each sweep, so that no rounding accumulates. Returns the number of sweeps.
    """
    vectorize_loops()
    graph, state, factors, residuals = as_spans((graph, state, factors, residuals))
    for sweep in range(len(residuals)):
        max_residual, is_reversed = 0.0, reverse_mask >> (sweep & 1) & 1
        for step in range(len(factors)):
            factor = factors[len(factors) - 1 - step if is_reversed else step]
            residual = update_factor_messages(graph, state, factor, rule)
            max_residual = residual if residual > max_residual else max_residual
        if sums_beliefs:
            _sum_beliefs(graph, state)
        residuals[sweep] = max_residual
        if max_residual < tolerance:
            return sweep + 1
    return len(residuals)


@span_kernel
def run_residual_sweep(
    graph: CompiledGraph, state: Reparameterization, rule: UpdateRule, tree: Ints, keys: Floats
) -> float:
    """Make as many updates as there are factors, each of the one whose inputs changed most.

    A factor's key in the tournament `tree` is minus the summed changes of its inputs since its
    last update (Sutton and McCallum, 2007). Returns the largest such sum that remains.
    """
    graph, state, tree, keys = as_spans((graph, state, tree, keys))
    for _ in range(len(keys)):
        factor = tree[1]
        if keys[factor] == 0:
            break
        residual = update_factor_messages(graph, state, factor, rule)
        for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
            variable = graph.edge_variables[edge]
            start, stop = graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
            for index in range(start, stop):
                neighbour = graph.edge_factors[graph.adjacent_edges[index]]
                if neighbour != factor:
                    set_key(tree, keys, neighbour, keys[neighbour] - residual)
        set_key(tree, keys, factor, -rule.damping * residual if rule.damping else 0.0)
    _sum_beliefs(graph, state)
    return abs(keys[tree[1]]) if len(keys) else 0.0
