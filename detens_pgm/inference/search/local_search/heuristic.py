"""Run one heuristic alone, as a back end."""

import math
from collections.abc import Callable

from numpy.typing import ArrayLike

from detens_pgm.inference.message_passing.limits import estimate_set_up_work
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.search.branch_and_bound import BranchAndBound
from detens_pgm.inference.slices import Component
from detens_pgm.inference.solution import Run, Solution, loose_bound

_MIN_TURN_WORK = 2**17
# For each entry of a message. A caller who sets a time limit is prepared to wait longer.
_STALL_WORK, _TIMED_STALL_WORK = 2**11, 2**16


def run_heuristic(
    create_component: Callable[[Run], Component],
    problem: Problem,
    time_limit: float | None,
    initial_labels: ArrayLike | None,
    work_limit: float | None,
    repair: bool,
) -> Solution:
    """Advance a component until a limit, or until the last half of its work has gained nothing.

    A stall must also be long for the problem's size; under `work_limit`, as long as scoring every
    assignment would take. With `repair`, search takes equal turns until an assignment is feasible.
    """
    with Run(problem, time_limit, initial_labels=initial_labels, work_limit=work_limit) as run:
        run.stop_if_late(estimate_set_up_work(problem))
        run.report(bound=loose_bound(problem))
        graph = problem.graph
        if graph.variable_count == 0:
            run.report(graph.cardinalities, graph.constant)
        entry_count = 1 + len(graph.unaries) + int(graph.message_offsets[-1])
        assignment_count = math.prod(map(float, problem.cardinalities))
        stall_work: float = _TIMED_STALL_WORK if run.deadline.is_finite else _STALL_WORK
        stall_work = min(assignment_count, stall_work if work_limit is None else math.inf)
        min_stall = _MIN_TURN_WORK + stall_work * entry_count
        component, search, improvement_work = None, None, 0.0
        while not run.finished:
            component, score = component or create_component(run), run.score
            component.advance(work := _MIN_TURN_WORK + run.work / 4)
            if repair and run.score == -math.inf and not run.finished:
                search = search or BranchAndBound(problem, run)
                search.advance(work, stops_when_feasible=True)
            improvement_work = run.work if run.score > score else improvement_work
            is_stalled = run.work > improvement_work + max(improvement_work, min_stall)
            if is_stalled and not (repair and run.score == -math.inf):
                break
    return run.solution()
