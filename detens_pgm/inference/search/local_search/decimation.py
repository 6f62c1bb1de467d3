"""Decimation guided by max-product messages, with restarts."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.message_passing.belief_propagation import (
    MessagePassing,
    estimate_sweep_work,
)
from detens_pgm.inference.message_passing.decoding import Decoder
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.options import NonNegative, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.local_search.heuristic import run_heuristic
from detens_pgm.inference.search.subtrees import GuidedSearch
from detens_pgm.inference.solution import Run, Solution

_FIRST_ITERATIONS, _GROWTH = 96, 1.1
_DECODE_EVERY, _PROPOSE_EVERY = 8, 24  # iterations
_MIN_NOISE, _MAX_NOISE = 1e-5, 0.01  # as fractions of a label's median loss
_MAX_LOSS = 1e200
_CALL_WORK = 2**13


class Decimation:
    """Each attempt passes damped messages, under new noise and in a new order.

    Now and then it fixes one variable after another by the beliefs, and `on_result` gets some of
    these assignments. While none is feasible, it also propagates each choice, and backtracks.
    """

    def __init__(
        self, problem: Problem, run: Run, seed: int = 0, on_result: Callable[[Ints], object] = len
    ) -> None:
        self._problem, self._run, self._rng = problem, run, np.random.default_rng(seed)
        self._messages = messages = MessagePassing(problem)
        messages.graph = problem.graph._replace(unaries=problem.graph.unaries.copy())
        self._decoder = Decoder(
            problem, problem.graph, messages.state, messages.traversal.variables
        )
        self._sweep_work, self._on_result = 2 * estimate_sweep_work(problem), on_result
        self._iteration, self._iteration_count = 0, float(_FIRST_ITERATIONS)
        self._search: GuidedSearch | None = None

    def advance(self, work: float) -> None:
        """Do about `work` steps, or fewer if the run finishes."""
        run, end = self._run, self._run.work + work
        while run.work < end and not run.finished:
            run.stop_if_late(self._sweep_work / 2)
            self._messages.run_iteration()
            run.add_work(_CALL_WORK + self._sweep_work)
            self._iteration += 1
            if self._iteration % _DECODE_EVERY == 0 or (run.labels is None and not self._search):
                labels = self._decoder.report_labels(run, "sequential", polish=True)
                run.add_work(3 * self._sweep_work)
                if self._iteration % _PROPOSE_EVERY == 0:
                    self._on_result(labels)
                if (losses := self._compute_losses()) is None:
                    run.report(bound=-math.inf)
                    return
                self._search_feasible_labels(losses)
                if self._iteration >= self._iteration_count:
                    self._restart(losses)

    def _compute_losses(self) -> Floats | None:
        """Return how far each belief is below its variable's best; `None` if a domain is empty."""
        graph, beliefs = self._problem.graph, self._messages.state.beliefs
        max_beliefs = np.maximum.reduceat(beliefs, graph.label_offsets[:-1])
        if max_beliefs.min(initial=0.0) == -math.inf:
            return None
        return np.minimum(max_beliefs.repeat(graph.cardinalities) - beliefs, _MAX_LOSS)

    def _search_feasible_labels(self, losses: Floats) -> None:
        """Dive by the beliefs. The conflict counts, which choose the variables, outlast a dive."""
        if self._run.score == -math.inf and not self._run.finished:
            self._search = self._search or GuidedSearch(self._problem, self._run)
            self._search.dive(-losses, (_DECODE_EVERY + self._iteration) * self._sweep_work)

    def _restart(self, losses: Floats) -> None:
        rng, messages, unaries = self._rng, self._messages, self._problem.graph.unaries
        losses = losses[(losses > 0) & (losses < _MAX_LOSS)]
        scale = float(np.median(losses)) if len(losses) else 1.0
        scale *= _MIN_NOISE * (_MAX_NOISE / _MIN_NOISE) ** rng.random()
        messages.graph.unaries[:] = unaries + scale * rng.gumbel(size=len(unaries))
        rng.shuffle(messages.traversal.factors)
        messages.reset_messages()
        self._iteration, self._iteration_count = 0, _GROWTH * self._iteration_count


@refuses(get_unsupported_reason)
@validate_options
def decimation(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    seed: NonNegative = 0,
    repair: bool = True,
) -> Solution:
    """Fix variables as max-product's beliefs suggest, and restart with noise and more iterations.

    This is decimation (Montanari, Ricci-Tersenghi and Semerjian, 2007), with each variable
    conditioned on those before it. Until an assignment is feasible, it also propagates each choice
    and backtracks. The options are those of `tabu`.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> differ = np.where(np.eye(3), -np.inf, 0.0)
    >>> triangle = Problem([3] * 3, [Table(pair, differ) for pair in [(0, 1), (1, 2), (0, 2)]])
    >>> sorted(decimation(triangle).labels)
    [0, 1, 2]
    """
    return run_heuristic(
        lambda run: Decimation(problem, run, seed),
        problem, time_limit, initial_labels, work_limit, repair,
    )  # fmt: skip
