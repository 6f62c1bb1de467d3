"""The kernel of depth-first branch and bound, with dual descent at every node.

A node's bound comes from MPLP updates that start from its parent's messages. Each update also
drops the rows and labels that cannot beat the incumbent, which includes all that generalised arc
consistency would drop.
"""

import math

from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.dual_updates import (
    ALL_EDGES,
    apply_handshake,
    apply_mplp_update,
    sum_max_beliefs,
)
from detens_pgm.inference.message_passing.state import (
    Reparameterization,
    evaluate_labels,
    get_beliefs,
)
from detens_pgm.inference.search.trail import SearchState, backtrack, save_node
from detens_pgm.inference.semiring import find_argmax, find_max
from detens_pgm.inference.solution import ABSOLUTE_TOLERANCE, compute_pruning_threshold
from detens_pgm.jit import as_spans, span_kernel, subroutine, vectorize_loops

PROPAGATION_THRESHOLD = 0.2  # A belief that changes by this fraction of the gap is propagated.
STALL_THRESHOLD = (
    0.7  # Root sweeps end when one gains less than so many variables' share of the gap.
)
UPDATES_PER_FACTOR = 2  # in one node; after that only domain changes are propagated
MIN_ROWS_FOR_HANDSHAKE = 12  # below the root; with fewer, it costs more than it saves
SELECTION_WINDOW = 1024  # variables to choose among, or a dive would take quadratic time
MAX_ROOT_SWEEPS = 200
RESTART = -1
_LOWEST_THRESHOLD = -1e300  # finite, so that infeasible rows are below it and are dropped
ALL_FACTORS = -1  # in the queue, in place of a variable
_SHUFFLE_PRIME = 2654435761
_MAX_SHUFFLED_FACTORS = (
    2**14
)  # A shuffled sweep converges sooner, until cache misses outweigh that.

_compute_threshold = subroutine(compute_pruning_threshold)


@span_kernel
def advance_search(
    graph: CompiledGraph,
    state: Reparameterization,
    search: SearchState,
    known_score: float,
    max_work: int,
    max_trail_size: int,
    stops_when_feasible: bool,
) -> float:
    """Search until `scalars.work` or the trail reaches its limit, and return the base node's bound.

    `known_score` is the best that was found elsewhere. With `max_work` set to `RESTART`, the
    search returns to the base node instead.
    """
    vectorize_loops()
    graph, state, search = as_spans((graph, state, search))
    scalars = search.scalars
    if scalars.work == 0:
        _initialize_search(graph, state, search)
    while not (stops_when_feasible and scalars.score > -math.inf):
        scalars.work, state.extra_work[0] = scalars.work + state.extra_work[0], 0
        if scalars.work and known_score > scalars.score:
            scalars.score, scalars.threshold = known_score, _compute_threshold(known_score)
        is_pruned = scalars.bound <= scalars.threshold
        if scalars.depth > scalars.base_depth and (is_pruned or max_work == RESTART):
            backtrack(graph, state, search, scalars.depth - 1)
            if max_work != RESTART:
                _branch(graph, state, search, False)
        elif is_pruned:
            return float(scalars.score)
        elif scalars.work and scalars.work >= max_work:
            break
        elif scalars.queue_head < scalars.queue_tail:
            _propagate(graph, state, search)
        elif scalars.remaining_sweep_count == 0 and scalars.trail_size > max_trail_size:
            break
        elif scalars.remaining_sweep_count == 0 and _select_variable(graph, state, search):
            _branch(graph, state, search, True)
        else:
            _update_incumbent(graph, state, search)
            if scalars.remaining_sweep_count:
                _enqueue_sweep(search)
            else:
                scalars.bound = -math.inf
    if max_work == RESTART:
        start_sweeps(search)
    is_at_base = scalars.depth == scalars.base_depth
    return float(scalars.bound if is_at_base else search.decisions[scalars.base_depth].bound)


@subroutine
def _initialize_search(
    graph: CompiledGraph, state: Reparameterization, search: SearchState
) -> None:
    """Queue a sweep that prunes nothing: `bound` is only true once each factor is updated."""
    scalars, search.queue[0] = search.scalars, ALL_FACTORS
    scalars.score, scalars.threshold, scalars.queue_tail = -math.inf, _LOWEST_THRESHOLD, 1
    scalars.bound, scalars.first_bound = sum_max_beliefs(graph, state), -math.inf
    start_sweeps(search)


@subroutine
def start_sweeps(search: SearchState) -> None:
    """Update all factors until the bound stalls, before the next decision."""
    scalars = search.scalars
    scalars.remaining_sweep_count, scalars.previous_sweep_bound = MAX_ROOT_SWEEPS, math.inf
    scalars.last_conflict_variable = -1


@subroutine
def enqueue_variable(search: SearchState, variable: int) -> None:
    scalars, node = search.scalars, search.nodes[variable]
    node.time = scalars.time
    if not node.is_queued:
        node.is_queued, search.queue[scalars.queue_tail & (len(search.queue) - 1)] = 1, variable
        scalars.queue_tail += 1


@subroutine
def _dequeue_variable(search: SearchState) -> int:
    variable = search.queue[search.scalars.queue_head & (len(search.queue) - 1)]
    search.scalars.queue_head += 1
    if variable >= 0:
        search.nodes[variable].is_queued = 0
    return int(variable)


@subroutine
def _get_gap(search: SearchState) -> float:
    """Return the gap; or, with no incumbent, how far the bound has fallen."""
    scalars = search.scalars
    if scalars.score > -math.inf:
        return float(scalars.bound - scalars.threshold)
    return float(scalars.first_bound - scalars.bound + ABSOLUTE_TOLERANCE)


@subroutine
def _enqueue_sweep(search: SearchState) -> None:
    """Queue an update of every factor, unless the last sweep gained too little."""
    scalars, variable_count = search.scalars, len(search.incumbent)
    if scalars.first_bound == -math.inf:
        scalars.first_bound = scalars.bound
    min_gain = STALL_THRESHOLD / (variable_count if variable_count > 4 else 4) * _get_gap(search)
    if scalars.previous_sweep_bound - scalars.bound <= min_gain:
        scalars.remaining_sweep_count = 0
    else:
        scalars.previous_sweep_bound, scalars.remaining_update_count = scalars.bound, 0
        search.queue[scalars.queue_tail & (len(search.queue) - 1)] = ALL_FACTORS
        scalars.queue_tail += 1
        scalars.remaining_sweep_count -= 1


@subroutine
def _update_incumbent(graph: CompiledGraph, state: Reparameterization, search: SearchState) -> None:
    """Score the assignment of each variable's best belief, and keep it if it is better."""
    scalars, labels, is_new = search.scalars, search.candidate, search.scalars.score == -math.inf
    for variable in range(len(labels)):
        label = find_argmax(get_beliefs(graph, state, variable))
        is_new, labels[variable] = is_new or label != labels[variable], label
    scalars.work += len(graph.edge_variables) + len(labels)
    score = evaluate_labels(graph, state, labels) if is_new else -math.inf
    if score > scalars.score:
        scalars.score, scalars.threshold = score, _compute_threshold(score)
        for variable in range(len(labels)):
            search.incumbent[variable] = labels[variable]


@subroutine
def _select_variable(graph: CompiledGraph, state: Reparameterization, search: SearchState) -> bool:
    """Record a decision on the last conflict's variable, or else by dom/wdeg; false at a leaf."""
    scalars, variable_count = search.scalars, len(search.incumbent)
    selected = scalars.last_conflict_variable
    if selected < 0 or state.domain_sizes[selected] < 2:
        selected, scalars.last_conflict_variable, max_ratio, visited_count = -1, -1, 0.0, 0
        variable = scalars.selection_cursor
        for _ in range(variable_count):
            if state.domain_sizes[variable] > 1:
                start, stop = (
                    graph.adjacency_offsets[variable],
                    graph.adjacency_offsets[variable + 1],
                )
                weight = 1e-3
                for index in range(start, stop):
                    factor = graph.edge_factors[graph.adjacent_edges[index]]
                    if not state.is_absorbed[factor]:
                        weight += 1 + search.nodes[variable_count + factor].conflict_count
                if weight > max_ratio * state.domain_sizes[variable]:
                    selected, max_ratio = variable, weight / state.domain_sizes[variable]
                scalars.work += 1 + ((stop - start) >> 2)
                visited_count += 1
            variable = variable + 1 if variable + 1 < variable_count else 0
            if visited_count == SELECTION_WINDOW:
                break
        scalars.selection_cursor = variable
    if selected >= 0:
        decision = search.decisions[scalars.depth]
        decision.variable, decision.label = (
            selected,
            find_argmax(get_beliefs(graph, state, selected)),
        )
        decision.trail_size, decision.bound = scalars.trail_size, scalars.bound
    return bool(selected >= 0)


@subroutine
def start_node(state: Reparameterization, search: SearchState) -> None:
    """Empty the queue, and have the trail save each variable and factor again."""
    scalars = search.scalars
    while scalars.queue_head < scalars.queue_tail:
        _dequeue_variable(search)
    scalars.node_id += 1
    scalars.time += 1
    scalars.remaining_update_count = UPDATES_PER_FACTOR * (len(state.row_counts) + 1)


@subroutine
def _branch(
    graph: CompiledGraph, state: Reparameterization, search: SearchState, is_assignment: bool
) -> None:
    """Assign the decision's label in a new node, or else remove it from the domain in this one."""
    scalars, decision = search.scalars, search.decisions[search.scalars.depth]
    scalars.depth += is_assignment
    start_node(state, search)
    save_node(graph, state, search, decision.variable)
    beliefs = get_beliefs(graph, state, decision.variable)
    best_belief = beliefs[decision.label]
    for label in range(len(beliefs)):
        if (label == decision.label) != is_assignment and beliefs[label] > -math.inf:
            beliefs[label] = -math.inf
            state.domain_sizes[decision.variable] -= 1
    scalars.bound += find_max(beliefs) - best_belief
    if not is_assignment and scalars.last_conflict_variable < 0:
        scalars.last_conflict_variable = decision.variable
    enqueue_variable(search, decision.variable)


@subroutine
def _propagate(graph: CompiledGraph, state: Reparameterization, search: SearchState) -> None:
    """Dequeue a variable, and update each of its factors that has not seen its last change."""
    scalars, variable_count = search.scalars, len(search.incumbent)
    variable, factor_count = _dequeue_variable(search), len(state.row_counts)
    start, stop, change_time = 0, factor_count, scalars.time + 1
    if variable != ALL_FACTORS:
        start, stop = graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
        change_time = search.nodes[variable].time
    scalars.work += 1
    for index in range(start, stop):
        if variable != ALL_FACTORS:
            factor = graph.edge_factors[graph.adjacent_edges[index]]
        else:
            is_shuffled = factor_count < _MAX_SHUFFLED_FACTORS
            factor = index * _SHUFFLE_PRIME % factor_count if is_shuffled else index
        node = search.nodes[variable_count + factor]
        if node.time < change_time and not state.is_absorbed[factor]:
            _update_factor(graph, state, search, factor)
            if scalars.bound <= scalars.threshold:
                # Once there is an incumbent, which factor fails says little.
                node.conflict_count += scalars.score == -math.inf
                return


@subroutine
def _update_factor(
    graph: CompiledGraph, state: Reparameterization, search: SearchState, factor: int
) -> None:
    scalars, node = search.scalars, len(search.incumbent) + factor
    start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
    for edge in range(start, stop + 1):
        save_node(graph, state, search, graph.edge_variables[edge] if edge < stop else node)
    scalars.time += 1
    scalars.remaining_update_count -= 1
    scalars.work += 8 + graph.message_offsets[stop] - graph.message_offsets[start]
    scalars.work += (stop - start) * state.row_counts[factor]
    search.nodes[node].time, min_change = scalars.time, 1e300
    if scalars.remaining_update_count > 0:
        min_change = PROPAGATION_THRESHOLD * _get_gap(search)
    scalars.bound = apply_mplp_update(
        graph, state, factor, ALL_EDGES, scalars.bound, scalars.threshold
    )
    if scalars.bound <= scalars.threshold:
        return
    for edge in range(start, stop):
        if state.float_workspace[edge - start] > min_change:
            enqueue_variable(search, graph.edge_variables[edge])
    min_rows = MIN_ROWS_FOR_HANDSHAKE if scalars.depth else 2
    if state.row_counts[factor] >= min_rows and not state.is_absorbed[factor]:
        scalars.work += (stop - start) ** 2 * state.row_counts[factor] >> 1
        apply_handshake(graph, state, factor)
