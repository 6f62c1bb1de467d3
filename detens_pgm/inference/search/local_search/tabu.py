"""Tabu search: always take the best move that does not undo a recent one."""

import math
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Ints
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.message_passing.state import Reparameterization
from detens_pgm.inference.options import NonNegative, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.random_numbers import draw_uniform
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.local_search.heuristic import run_heuristic
from detens_pgm.inference.search.local_search.state import (
    LocalSearch,
    LocalState,
    apply_move,
    record_gain,
)
from detens_pgm.inference.solution import ABSOLUTE_TOLERANCE, Run, Solution
from detens_pgm.jit import as_spans, span_kernel

Tenure = Annotated[int, msgspec.Meta(ge=1, le=2**60)]  # A step number has 64 bits.

_WINDOW_LABELS = 2**12  # the most moves that one step compares
_STALL_STEPS = 40  # for each variable
_MIN_TENURE, _MAX_TENURE = 0.01, 0.2  # as fractions of the variables


class TabuSearch(LocalSearch):
    """Restarts after a stall, from a perturbed incumbent and with another tenure."""

    def __init__(
        self, problem: Problem, run: Run, seed: int = 0, tenure: int | None = None
    ) -> None:
        super().__init__(problem, run, seed)
        self._expiry_steps = np.zeros(len(self._graph.unaries), np.int64)
        self._fixed_tenure, self._tenure, self._remaining_steps = tenure, 1, 0
        self._restart_count = 0

    def advance(self, work: float) -> None:
        """Do about `work` steps, or fewer if the run finishes."""
        arrays = self._graph, self._factors, self._state, self._expiry_steps
        stall_steps = 100 + _STALL_STEPS * self._graph.variable_count
        run, end = self._run, self._run.work + work
        while run.work < end and not run.finished:
            if self._remaining_steps == 0:
                self._restart()
                self._remaining_steps = stall_steps
            limits = self._remaining_steps, stall_steps, int(min(end - run.work, self._slice_work))
            self._remaining_steps = _run_tabu_steps(*arrays, self._tenure, *limits)
            self._finish_slice()

    def _restart(self) -> None:
        labels, rng, incumbent = self._draw_labels(), self._rng, self._run.labels
        if incumbent is not None:
            fraction = rng.uniform(0, 1) ** 2 if self._restart_count else 0.0
            labels = np.where(rng.random(len(labels)) < fraction, labels, incumbent)
        self._restart_count += 1
        self._reset_labels(labels)
        self._expiry_steps.fill(0)
        window = min(len(labels), _WINDOW_LABELS)
        fraction = _MIN_TENURE * (_MAX_TENURE / _MIN_TENURE) ** rng.random()
        self._tenure = self._fixed_tenure or 2 + int(window * fraction)


@span_kernel
def _run_tabu_steps(
    graph: CompiledGraph,
    factors: Reparameterization,
    state: LocalState,
    expiry_steps: Ints,
    tenure: int,
    remaining_steps: int,
    stall_steps: int,
    max_work: int,
) -> int:
    """Return `remaining_steps`, which counts down and is `stall_steps` after each new best."""
    graph, factors, state, expiry_steps = as_spans((graph, factors, state, expiry_steps))
    scalars, scores, count = state.scalars, state.label_scores, len(state.labels)
    while remaining_steps and scalars.work <= max_work:
        # A tabu move is allowed if it gives a new best assignment.
        aspiration = scalars.best_score + ABSOLUTE_TOLERANCE - scalars.score
        max_gain, selected, selected_index, visited_count = -math.inf, -1, 0, 0
        variable = int(draw_uniform(state.random_state) * count)  # The start breaks ties.
        for _ in range(count):
            start, stop = graph.label_offsets[variable], graph.label_offsets[variable + 1]
            current = start + state.labels[variable]
            if stop - start == 2:
                start = 2 * start + 1 - current
                stop = start + 1
            for index in range(start, stop):
                gain = scores[index] - scores[current]
                if (
                    gain > max_gain
                    and index != current
                    and (expiry_steps[index] <= scalars.step or gain > aspiration)
                ):
                    max_gain, selected, selected_index = gain, variable, index
            variable = variable + 1 if variable + 1 < count else 0
            visited_count += stop - start
            if visited_count > _WINDOW_LABELS:
                break
        scalars.step, scalars.work = scalars.step + 1, scalars.work + 8 + visited_count
        remaining_steps = stall_steps if max_gain > aspiration else remaining_steps - 1
        if selected >= 0:
            start = graph.label_offsets[selected]
            duration = tenure + int(draw_uniform(state.random_state) * (tenure + 2))
            expiry_steps[start + state.labels[selected]] = scalars.step + duration
            record_gain(state, max_gain)
            apply_move(graph, factors, state, selected, selected_index - start)
    return remaining_steps


@refuses(get_unsupported_reason)
@validate_options
def tabu(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    seed: NonNegative = 0,
    tenure: Tenure | None = None,
    repair: bool = True,
) -> Solution:
    """Change the one label that gains most or loses least, without undoing (Glover, 1989).

    It runs until `work_limit`, or else until `time_limit` or a long stall.

    Parameters
    ----------
    work_limit
        Steps of a few nanoseconds. Unlike a time limit, it gives the same result for one `seed`.
    tenure
        A variable cannot return to a label for this many moves, or up to about twice as many. By
        default each restart draws it from 1% to 20% of the variables.
    repair
        While no assignment is feasible, also search for one.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> problem = Problem([2, 2], [Table((0, 1), [[1.0, 0.0], [0.0, 2.0]])])
    >>> tabu(problem, initial_labels=[0, 0]).labels
    (1, 1)
    """
    return run_heuristic(
        lambda run: TabuSearch(problem, run, seed, tenure),
        problem, time_limit, initial_labels, work_limit, repair,
    )  # fmt: skip
