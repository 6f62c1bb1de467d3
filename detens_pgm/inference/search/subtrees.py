"""Depth-first search below a node that is given by its domains, not reached by branching."""

import math

import numpy as np

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.state import Reparameterization, get_beliefs
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.search.branch_and_bound import BranchAndBound
from detens_pgm.inference.search.depth_first import enqueue_variable, start_node, start_sweeps
from detens_pgm.inference.search.trail import SearchState, backtrack, save_node
from detens_pgm.inference.semiring import find_max
from detens_pgm.inference.solution import Run
from detens_pgm.jit import as_spans, span_kernel

_MAX_PREFERENCE = 1e6


def enter_subtree(search: BranchAndBound, offsets: Floats) -> None:
    """From the root, add `offsets` to the beliefs in a node that the search will not leave."""
    graph, state, *_ = search.search_graph
    _enter_subtree(graph, state, search.state, offsets)


def return_to_depth(search: BranchAndBound, depth: int) -> None:
    """Undo the decisions from `depth` on."""
    graph, state, *_ = search.search_graph
    if depth < search.state.scalars["depth"]:
        _return_to_depth(graph, state, search.state, depth)


class GuidedSearch:
    """Dives for a feasible assignment, each time by other preferences."""

    def __init__(self, problem: Problem, run: Run) -> None:
        self._run, self._search = run, BranchAndBound(problem, run)
        self._source_labels = self._search.compute_label_indices(problem)

    def dive(self, preferences: Floats, work: float) -> None:
        """Search for about `work` steps, with finite `preferences` added to the unaries."""
        search, run = self._search, self._run
        search.propagate_root(1)
        if run.score == -math.inf and not run.finished:
            enter_subtree(search, np.maximum(preferences[self._source_labels], -_MAX_PREFERENCE))
            search.state.scalars["remaining_sweep_count"] = 0  # The preferences stand in for them.
            # The preferences make the bound false, but an exhausted search is still a proof.
            if search.search_subtree(work, stops_when_feasible=True) == run.score == -math.inf:
                run.report(bound=-math.inf)


@span_kernel
def _enter_subtree(
    graph: CompiledGraph, state: Reparameterization, search: SearchState, offsets: Floats
) -> None:
    graph, state, search, offsets = as_spans((graph, state, search, offsets))
    scalars, root = search.scalars, search.decisions[0]
    root.trail_size, root.bound = scalars.trail_size, scalars.bound
    scalars.depth = scalars.base_depth = 1
    start_node(state, search)
    for variable in range(len(state.domain_sizes)):
        beliefs, shifts = (
            get_beliefs(graph, state, variable),
            offsets[graph.label_offsets[variable] :],
        )
        old_max = find_max(beliefs)
        for label in range(len(beliefs)):
            if shifts[label] and beliefs[label] > -math.inf:
                save_node(graph, state, search, variable)
                enqueue_variable(search, variable)
                beliefs[label] += shifts[label]
                state.domain_sizes[variable] -= beliefs[label] == -math.inf
        scalars.bound += find_max(beliefs) - old_max
    scalars.work += len(offsets)
    start_sweeps(search)


@span_kernel
def _return_to_depth(
    graph: CompiledGraph, state: Reparameterization, search: SearchState, depth: int
) -> None:
    graph, state, search = as_spans((graph, state, search))
    backtrack(graph, state, search, depth)
