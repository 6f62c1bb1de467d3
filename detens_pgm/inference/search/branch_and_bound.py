"""Branch and bound, in slices of work between which a run can stop."""

from math import inf

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Ints
from detens_pgm.inference.message_passing.limits import (
    estimate_set_up_work,
    get_slice_work,
    get_unsupported_reason,
)
from detens_pgm.inference.options import WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.depth_first import RESTART, advance_search
from detens_pgm.inference.search.search_graph import build_search_graph
from detens_pgm.inference.search.trail import create_search_state, get_max_trail_growth
from detens_pgm.inference.solution import Run, Solution

_NO_BRANCHING = -1  # a limit on the trail that even the root exceeds
_CALL_WORK = 2**11
_STEP_WORK = 2  # A step of the kernel takes as long as this many of a run's.


class BranchAndBound:
    """A search of `problem` that reports to `run`, and prunes by the best score that `run` has."""

    def __init__(self, problem: Problem, run: Run) -> None:
        if run.deadline.is_finite:
            run.stop_if_late(estimate_set_up_work(problem))
        self._run, self.search_graph = run, build_search_graph(problem)
        graph = self.search_graph.graph
        self.state, self._max_trail_growth = create_search_state(graph), get_max_trail_growth(graph)
        self.slice_work = get_slice_work(problem)
        self.sweep_work = _STEP_WORK * (len(graph.rows) + 4 * self._max_trail_growth)
        self._root_score: float | None = None  # the incumbent's when the root was last propagated

    def advance(self, work: float, *, stops_when_feasible: bool = False) -> None:
        """Search from the root for about `work` steps, or fewer if the run finishes."""
        run, end = self._run, self._run.work + work
        while True:
            run.report(bound=self._search_slice(end - run.work, stops_when_feasible))
            if run.finished or run.work >= end or (stops_when_feasible and run.score > -inf):
                return

    def search_subtree(self, work: float, *, stops_when_feasible: bool = False) -> float:
        """Search below the base node for about `work` steps, and return that node's bound."""
        run, end = self._run, self._run.work + work
        while True:
            bound = self._search_slice(end - run.work, stops_when_feasible)
            is_done = bound <= self.state.scalars["threshold"] or run.finished or run.work >= end
            if is_done or (stops_when_feasible and run.score > -inf):
                return bound

    def propagate_root(self, work: float) -> bool:
        """Undo all decisions, and prune the root by a new incumbent for about `work` steps.

        The conflict counts stay. Returns whether the root is ready to be searched again.
        """
        run, scalars, end = self._run, self.state.scalars, self._run.work + work
        if scalars["depth"] or not scalars["remaining_sweep_count"]:
            scalars["base_depth"] = 0
            self._call_kernel(RESTART, 0, False)
        while self._root_score != run.score and not run.finished and run.work < end:
            max_work = self._compute_slice_end(end - run.work)
            run.report(bound=self._call_kernel(max_work, _NO_BRANCHING, False))
            if scalars["work"] < max_work:
                self._root_score = run.score
        return self._root_score == run.score and not run.finished

    def compute_label_indices(self, problem: Problem) -> Ints:
        """Return, by label of the search graph, its index in the problem's unaries."""
        starts = problem.graph.label_offsets[:-1].repeat(self.search_graph.graph.cardinalities)
        return starts + self.search_graph.original_labels[: len(starts)]

    def set_root_bound(self, bound: float) -> None:
        """Take over the root after another method has changed its messages."""
        self.state.scalars["bound"], self._root_score = bound, None
        self._run.report(bound=bound)

    def _search_slice(self, work: float, stops_when_feasible: bool) -> float:
        scalars, trail = self.state.scalars, self.state.trail
        if scalars["trail_size"] > len(trail) - self._max_trail_growth:
            self.state = self.state._replace(trail=np.empty(2 * len(trail)))
            self.state.trail[: scalars["trail_size"]] = trail[: scalars["trail_size"]]
        max_trail_size = len(self.state.trail) - self._max_trail_growth
        return self._call_kernel(self._compute_slice_end(work), max_trail_size, stops_when_feasible)

    def _compute_slice_end(self, work: float) -> int:
        """Return the kernel's step count after one slice of at most about `work`."""
        return int(self.state.scalars["work"]) + 1 + int(min(work / _STEP_WORK, self.slice_work))

    def _call_kernel(self, max_work: int, max_trail_size: int, stops_when_feasible: bool) -> float:
        """Report a better assignment and the work, and return the base node's bound."""
        (graph, state, *_), run, scalars = self.search_graph, self._run, self.state.scalars
        if self.sweep_work > 4 * self.slice_work:  # A sweep cannot be interrupted.
            run.stop_if_late(self.sweep_work)
        start, limits = int(scalars["work"]), (max_work, max_trail_size, stops_when_feasible)
        bound = advance_search(graph, state, self.state, run.score, *limits)
        if (score := float(scalars["score"])) > run.score:
            run.report(self.search_graph.get_original_labels(self.state.incumbent), score)
        run.add_work(_CALL_WORK + _STEP_WORK * (int(scalars["work"]) - start))
        return bound


@refuses(get_unsupported_reason)
@validate_options
def branch_and_bound(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
) -> Solution:
    """Prove the optimum by depth-first search alone (Land and Doig, 1960)."""
    with Run(problem, time_limit, initial_labels=initial_labels, work_limit=work_limit) as run:
        BranchAndBound(problem, run).advance(inf)
    return run.solution()


def find_feasible_labels(problem: Problem, run: Run) -> None:
    """If `run` has no feasible assignment, search until there is one, or proof of none."""
    if run.score == -inf and not run.finished:
        BranchAndBound(problem, run).advance(inf, stops_when_feasible=True)
