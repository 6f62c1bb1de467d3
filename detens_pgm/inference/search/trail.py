"""The state of depth-first search, and the trail that undoes changes to the reparameterisation."""

from typing import Any, NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints, Records, define_record
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.state import UNASSIGNED, Reparameterization
from detens_pgm.inference.semiring import copy_scores
from detens_pgm.jit import subroutine

# Search never returns to a node above `base_depth`.
_SCALARS = define_record(
    "depth base_depth trail_size queue_head queue_tail time node_id work remaining_update_count "
    "remaining_sweep_count selection_cursor last_conflict_variable",
    "bound score threshold first_bound previous_sweep_bound",
)
# Variables and factors are the nodes of the factor graph, numbered in that order. `time` is when a
# variable last changed enough to propagate, or when a factor was last updated.
_NODE = define_record("time is_queued conflict_count saved_node_id")
_DECISION = define_record("variable label trail_size", "bound")


class SearchState(NamedTuple):
    """All that search needs to stop and resume."""

    scalars: Any  # a record of `_SCALARS`
    nodes: Records
    decisions: Records  # by depth
    queue: Ints  # a ring of the variables whose factors need an update
    incumbent: Ints
    candidate: Ints  # the last assignment that was scored
    trail: Floats  # for each saved node: its beliefs or messages, its count, and its index


def create_search_state(graph: CompiledGraph) -> SearchState:
    """Return the state at the root, with all scalars 0."""
    variable_count = graph.variable_count
    return SearchState(
        scalars=np.zeros(1, _SCALARS)[0],
        nodes=np.zeros(variable_count + graph.factor_count, _NODE),
        decisions=np.empty(variable_count + 1, _DECISION),
        queue=np.empty(1 << variable_count.bit_length(), np.int64),
        incumbent=np.zeros(variable_count, np.int64),
        candidate=np.full(variable_count, UNASSIGNED),
        trail=np.empty(3 * get_max_trail_growth(graph)),
    )


def get_max_trail_growth(graph: CompiledGraph) -> int:
    """Return how much one search node can add to the trail."""
    node_count = graph.variable_count + graph.factor_count
    return len(graph.unaries) + int(graph.message_offsets[-1]) + 2 * node_count


@subroutine
def _get_node_data(
    graph: CompiledGraph, state: Reparameterization, node: int
) -> tuple[Floats, Ints]:
    """Return a variable's beliefs and domain size, or a factor's messages and row count."""
    factor = node - len(state.domain_sizes)
    if factor < 0:
        start, stop = graph.label_offsets[node], graph.label_offsets[node + 1]
        return state.beliefs[start:stop], state.domain_sizes[node:]
    start = graph.message_offsets[graph.edge_offsets[factor]]
    stop = graph.message_offsets[graph.edge_offsets[factor + 1]]
    return state.messages[start:stop], state.row_counts[factor:]


@subroutine
def save_node(
    graph: CompiledGraph, state: Reparameterization, search: SearchState, node: int
) -> None:
    """Put a variable or factor on the trail, once for each search node below the root."""
    scalars = search.scalars
    if scalars.depth and search.nodes[node].saved_node_id != scalars.node_id:
        search.nodes[node].saved_node_id = scalars.node_id
        (scores, count), entry = (
            _get_node_data(graph, state, node),
            search.trail[scalars.trail_size :],
        )
        copy_scores(scores, entry)
        entry[len(scores)], entry[len(scores) + 1] = count[0], node
        scalars.trail_size += len(scores) + 2


@subroutine
def backtrack(
    graph: CompiledGraph, state: Reparameterization, search: SearchState, depth: int
) -> None:
    """Return to the search node at `depth`, as it was before it branched."""
    scalars, size = search.scalars, search.scalars.trail_size
    while size > search.decisions[depth].trail_size:
        node = int(search.trail[size - 1])
        scores, count = _get_node_data(graph, state, node)
        count[0], size = int(search.trail[size - 2]), size - len(scores) - 2
        copy_scores(search.trail[size : size + len(scores)], scores)
        if node >= len(state.domain_sizes):  # An absorbed factor is never saved.
            state.is_absorbed[node - len(state.domain_sizes)] = False
    scalars.depth, scalars.trail_size, scalars.bound = depth, size, search.decisions[depth].bound
