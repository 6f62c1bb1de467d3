"""Find the factors and labels of a dense graph that cannot change the answer to a query."""

import math

import numpy as np

from detens_pgm.components import find_component_roots
from detens_pgm.inference.arrays import Flags, Floats, Ints
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.jit import as_spans, span_kernel, subroutine

_SUM_TOLERANCE = 1e-13  # of a conditional distribution; no more than rounding


def find_barren_variables(
    graph: CompiledGraph, is_needed: Flags, is_bayesian: bool = False
) -> tuple[Flags, Flags]:
    """Return which variables are barren, and which factors remain without them.

    A barren variable is not needed, has no unaries, and is in one remaining factor, which sums to
    1 over it (Shachter, 1986). If `is_bayesian`, each factor is taken to sum to 1 over its last
    variable and no other.
    """
    is_barren, is_kept = np.zeros(len(is_needed), bool), np.ones(graph.factor_count, bool)
    if np.count_nonzero(is_needed) < len(is_needed):
        has_unaries = np.logical_or.reduceat(graph.unaries != 0, graph.label_offsets[:-1])
        # A variable that must stay counts extra factors, so that it never has one left.
        degrees = np.diff(graph.adjacency_offsets) + 2 * (is_needed | has_unaries)
        _remove_barren(graph, is_bayesian, degrees, np.empty_like(degrees), is_barren, is_kept)
    return is_barren, is_kept


def find_separated_factors(
    graph: CompiledGraph, is_kept: Flags, is_observed: Flags, is_queried: Flags
) -> Flags:
    """Return the factors that the evidence separates from the query, and that have no zero.

    They only scale Z. A separated factor with a zero can still make the evidence impossible.
    """
    edges = np.flatnonzero(is_kept[graph.edge_factors] & ~is_observed[graph.edge_variables])
    count = graph.variable_count
    links = np.column_stack([graph.edge_variables[edges], count + graph.edge_factors[edges]])
    roots = find_component_roots(count + graph.factor_count, links)
    is_separated = is_kept & ~np.isin(roots[count:], roots[:count][is_queried])
    if np.count_nonzero(is_separated):
        offsets, tables = np.unique(graph.value_offsets, return_inverse=True)
        is_separated &= np.minimum.reduceat(graph.values, offsets)[tables] > -math.inf
    return is_separated


def propagate_zeros(graph: CompiledGraph, is_kept: Flags, is_allowed: Flags) -> None:
    """Clear in `is_allowed` each label that some factor forbids with all allowed labels.

    This is generalised arc consistency. Each pass over a factor reads its allowed entries at most.
    """
    is_allowed &= graph.unaries > -math.inf
    queue = np.append(np.flatnonzero(is_kept), np.zeros(1, np.int64))
    labels = np.empty(graph.arities.max(initial=0), np.int64)
    is_supported = np.empty(len(is_allowed), bool)
    _propagate(graph, queue, np.ones_like(is_kept), is_allowed, is_supported, labels)


@span_kernel
def _remove_barren(
    graph: CompiledGraph,
    is_bayesian: bool,
    degrees: Ints,
    stack: Ints,
    is_barren: Flags,
    is_kept: Flags,
) -> None:
    graph, degrees, stack, is_barren, is_kept = as_spans(
        (graph, degrees, stack, is_barren, is_kept)
    )
    height = 0
    for variable in range(len(degrees)):
        if degrees[variable] == 1:
            stack[height], height = variable, height + 1
    while height:
        height -= 1
        variable = stack[height]
        for entry in range(
            graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
        ):
            own_edge = graph.adjacent_edges[entry]
            factor = graph.edge_factors[own_edge]
            stop = graph.edge_offsets[factor + 1]
            if is_kept[factor] and (
                own_edge == stop - 1 if is_bayesian else _sums_to_one(graph, factor, own_edge)
            ):
                is_barren[variable], is_kept[factor] = True, False
                for edge in range(graph.edge_offsets[factor], stop):
                    degrees[graph.edge_variables[edge]] -= 1
                    if degrees[graph.edge_variables[edge]] == 1:
                        stack[height], height = graph.edge_variables[edge], height + 1


@subroutine
def _sums_to_one(graph: CompiledGraph, factor: int, own_edge: int) -> bool:
    outer_size, size, stride = 1, graph.edge_cardinalities[own_edge], 1
    for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
        outer_size *= graph.edge_cardinalities[edge] if edge < own_edge else 1
        stride *= graph.edge_cardinalities[edge] if edge > own_edge else 1
    for outer in range(outer_size):
        scores = graph.values[graph.value_offsets[factor] + outer * size * stride :]
        for inner in range(stride):
            total = 0.0
            for label in range(size):
                total += math.exp(scores[label * stride + inner])
            if abs(total - 1) > _SUM_TOLERANCE:
                return False
    return True


@span_kernel
def _propagate(
    graph: CompiledGraph,
    queue: Ints,
    is_queued: Flags,
    is_allowed: Flags,
    is_supported: Flags,
    labels: Ints,
) -> None:
    """Revise the factors of the circular `queue`, whose last slot is free, until it is empty.

    A factor that is not in the queue at first stays `is_queued`, and so is never added.
    """
    graph, queue, is_queued, labels = as_spans((graph, queue, is_queued, labels))
    is_allowed, is_supported = as_spans((is_allowed, is_supported))
    head, tail = 0, len(queue) - 1
    while head != tail:
        factor, head = queue[head], (head + 1) % len(queue)
        start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
        scope, scores = (
            graph.edge_variables[start:stop],
            graph.values[graph.value_offsets[factor] :],
        )
        _find_supports(graph.label_offsets, scope, scores, is_allowed, is_supported, labels)
        for axis in range(len(scope)):
            variable, has_changed = scope[axis], False
            for index in range(graph.label_offsets[variable], graph.label_offsets[variable + 1]):
                if is_allowed[index] and not is_supported[index]:
                    is_allowed[index], has_changed = False, True
            first = graph.adjacency_offsets[variable]
            for entry in range(first, graph.adjacency_offsets[variable + 1] if has_changed else 0):
                other = graph.edge_factors[graph.adjacent_edges[entry]]
                if not is_queued[other]:
                    queue[tail], tail, is_queued[other] = other, (tail + 1) % len(queue), True
        is_queued[factor] = False


@subroutine
def _find_supports(
    label_offsets: Ints,
    scope: Ints,
    scores: Floats,
    is_allowed: Flags,
    is_supported: Flags,
    labels: Ints,
) -> None:
    """Mark the labels of the feasible, allowed entries, by a depth-first walk over the axes."""
    missing_count, last = 0, len(scope) - 1
    for axis in range(len(scope)):
        for index in range(label_offsets[scope[axis]], label_offsets[scope[axis] + 1]):
            is_supported[index], missing_count = False, missing_count + is_allowed[index]
    # `labels` holds indices into `is_allowed`, and `entry` numbers the labels before `axis`.
    axis, entry, labels[0] = 0, 0, label_offsets[scope[0]] - 1
    while axis >= 0 and missing_count:
        start, stop = label_offsets[scope[axis]], label_offsets[scope[axis] + 1]
        labels[axis] += 1
        if labels[axis] == stop:
            axis -= 1
            if axis >= 0:
                entry //= label_offsets[scope[axis] + 1] - label_offsets[scope[axis]]
        elif is_allowed[labels[axis]]:
            extended = entry * (stop - start) + labels[axis] - start
            if axis < last:
                axis, entry = axis + 1, extended
                labels[axis] = label_offsets[scope[axis]] - 1
            elif scores[extended] > -math.inf:
                for index in range(len(scope)):
                    missing_count -= not is_supported[labels[index]]
                    is_supported[labels[index]] = True
