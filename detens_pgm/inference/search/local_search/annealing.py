"""Simulated annealing: a Gibbs sampler whose temperature falls."""

import math
from collections.abc import Callable
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import MAX_SCORE, Floats, Ints
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.message_passing.state import Reparameterization
from detens_pgm.inference.options import NonNegative, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.random_numbers import draw_bits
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

MAX_SWEEPS = 2**20
SweepCount = Annotated[int, msgspec.Meta(ge=1, le=MAX_SWEEPS)]
Temperature = Annotated[float, msgspec.Meta(gt=0, le=MAX_SCORE)]

_NOISE_SIZE = 2**12
_FIRST_SWEEPS, _GREEDY_SWEEPS, _GROWTH = 16, 3, 1.15
# A variable's margin is what its best change loses at a local optimum.
_INITIAL_TEMPERATURE = 0.5  # times a random quantile of the margins, from the next one up
_MIN_INITIAL_QUANTILE = 0.3
_FINAL_TEMPERATURE, _FINAL_QUANTILE = 0.3, 0.05


class Annealing(LocalSearch):
    """Cools again and again, each time more slowly, and passes each result to `on_result`.

    The first round is greedy. Each round takes its temperatures from the result of the last.
    """

    def __init__(
        self,
        problem: Problem,
        run: Run,
        seed: int = 0,
        on_result: Callable[[Ints], object] = len,
        *,
        sweep_count: int | None = None,
        initial_temperature: float | None = None,
        final_temperature: float | None = None,
    ) -> None:
        super().__init__(problem, run, seed)
        self._noise, self._on_result = self._rng.gumbel(size=_NOISE_SIZE), on_result
        self._schedule = sweep_count, initial_temperature, final_temperature
        self._temperatures, self._sweep_count = np.zeros(_GREEDY_SWEEPS), float(_FIRST_SWEEPS)
        self._reset_labels(self._draw_labels() if run.labels is None else run.labels)

    def advance(self, work: float) -> None:
        """Do about `work` steps, or fewer if the run finishes."""
        run, arrays = self._run, (self._graph, self._factors, self._state, self._noise)
        end = run.work + work
        while run.work < end and not run.finished:
            max_work = int(min(end - run.work, self._slice_work))
            is_done = _run_sweeps(*arrays, self._temperatures, max_work)
            self._finish_slice()
            if is_done:
                self._on_result(self._get_best_labels())
                self._restart()

    def _restart(self) -> None:
        quantiles = _FINAL_QUANTILE, self._rng.uniform(_MIN_INITIAL_QUANTILE, 1)
        low, high = np.quantile(self._compute_margins(), quantiles)
        self._sweep_count = min(self._sweep_count * _GROWTH, MAX_SWEEPS)
        sweep_count, initial, final = self._schedule
        initial = initial or max(_INITIAL_TEMPERATURE * high, final or 0.0)
        final = final or min(_FINAL_TEMPERATURE * low, initial)
        cooling = np.geomspace(initial, final, sweep_count or int(self._sweep_count))
        self._temperatures = np.append(cooling, np.zeros(_GREEDY_SWEEPS))
        self._reset_labels(self._draw_labels())
        self._run.add_work(2**16 + 10 * len(self._graph.unaries))

    def _compute_margins(self) -> Floats:
        offsets, scores = self._graph.label_offsets[:-1], self._state.label_scores
        losses = scores[offsets + self._state.labels].repeat(self._graph.cardinalities) - scores
        losses[losses <= ABSOLUTE_TOLERANCE] = math.inf
        margins = np.minimum.reduceat(losses, offsets)
        return margins[margins < math.inf] if margins.min() < math.inf else np.ones(1)


@span_kernel
def _run_sweeps(
    graph: CompiledGraph,
    factors: Reparameterization,
    state: LocalState,
    noise: Floats,
    temperatures: Floats,
    max_work: int,
) -> bool:
    """Return whether all sweeps are done. The best label under Gumbel noise is a sample."""
    graph, factors, state = as_spans((graph, factors, state))
    noise, temperatures = as_spans((noise, temperatures))
    scalars = state.scalars
    while scalars.step < len(temperatures):
        temperature = temperatures[scalars.step]
        for variable in range(scalars.cursor, len(state.labels)):
            if scalars.work > max_work:
                scalars.cursor = variable
                return False
            start, stop = graph.label_offsets[variable], graph.label_offsets[variable + 1]
            max_score, label, offset = -math.inf, 0, draw_bits(state.random_state)
            step = offset >> 12 | 1
            for index in range(start, stop):
                offset += step
                score = state.label_scores[index] + temperature * noise[offset & _NOISE_SIZE - 1]
                label = index - start if score > max_score else label
                max_score = score if score > max_score else max_score
            scalars.work += 1 + (stop - start >> 1)
            if label != state.labels[variable]:
                scores = state.label_scores[start:]
                record_gain(state, scores[label] - scores[state.labels[variable]])
                apply_move(graph, factors, state, variable, label)
        scalars.step, scalars.cursor = scalars.step + 1, 0
    return True


@refuses(get_unsupported_reason)
@validate_options
def annealing(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    seed: NonNegative = 0,
    sweeps: SweepCount | None = None,
    initial_temperature: Temperature | None = None,
    final_temperature: Temperature | None = None,
    repair: bool = True,
) -> Solution:
    """Sample each variable in turn while the temperature falls (Geman and Geman, 1984).

    Each restart cools geometrically over `sweeps` passes, by default 15% more than the last. The
    default temperatures follow what single changes lose at a local optimum. The other options are
    those of `tabu`.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> annealing(Problem([2, 2], [Table((0, 1), [[1.0, 0.0], [0.0, 2.0]])])).labels
    (1, 1)
    """

    def create_annealing(run: Run) -> Annealing:
        return Annealing(
            problem,
            run,
            seed,
            sweep_count=sweeps,
            initial_temperature=initial_temperature,
            final_temperature=final_temperature,
        )

    return run_heuristic(create_annealing, problem, time_limit, initial_labels, work_limit, repair)
