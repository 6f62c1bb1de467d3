"""The back end `max-product`: a loop over `MessagePassing`, with each choice an option."""

import numpy as np

from detens_pgm.inference.message_passing.belief_propagation import (
    MessagePassing,
    Schedule,
    estimate_sweep_work,
)
from detens_pgm.inference.message_passing.decoding import Decoder, Decoding
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.message_passing.mplp import run_dual_sweep
from detens_pgm.inference.options import Count, Damping, NonNegative, Tolerance, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.branch_and_bound import find_feasible_labels
from detens_pgm.inference.solution import Run, Solution

_MAX_RESTARTS, _RESTART_ITERATIONS = 24, 2
_RESTART_WORK = 2**21  # Restarts seldom help a large model, which has many modes to get right.


@refuses(get_unsupported_reason)
@validate_options
def max_product(
    problem: Problem,
    *,
    time_limit: float | None = None,
    iterations: Count = 100,
    damping: Damping | None = None,
    schedule: Schedule = "sequential",
    tolerance: Tolerance = 1e-6,
    decoding: Decoding = "sequential",
    decode_every: Count = 5,
    polish: bool = True,
    restarts: NonNegative | None = None,
    seed: NonNegative = 0,
    repair: bool = True,
) -> Solution:
    """Pass max-product messages (Pearl, 1988), and return the best assignment decoded on the way.

    With the defaults it is exact on forests, and proves it. Elsewhere it is a heuristic, whose
    bound comes from one pass of dynamic programming.

    Parameters
    ----------
    damping, schedule
        As in `MessagePassing`.
    tolerance
        Stop once the residual is below this, or on proof. With 0, all `iterations` are run.
    decoding, decode_every
        As in `MessagePassing.decode_labels`, and the iterations between decodings.
    polish
        Change single labels for as long as that raises the score.
    restarts
        Afterwards, start again this many times for two undamped iterations, in orders shuffled by
        `seed`, to reach other modes. By default 24, and fewer on large problems.
    repair
        If every decoded assignment is infeasible, search for a feasible one.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> differ = Table((0, 1), [[-np.inf, 0.0], [0.0, -np.inf]])
    >>> max_product(Problem([2, 2], [differ]))
    Solution(labels=(0, 1), score=0.0, bound=0.0, optimal=True)
    """
    with Run(problem, time_limit) as run:
        messages = MessagePassing(problem, damping=damping, schedule=schedule)
        graph, state, traversal = messages.graph, messages.state, messages.traversal
        run.report(bound=run_dual_sweep(graph, state, traversal, True)[0])
        messages.reset_messages()
        decoder, residuals, is_done = (
            Decoder(problem, graph, state, traversal.variables),
            run.residuals,
            False,
        )
        while not is_done:
            due = min(iterations, len(residuals) + decode_every - len(residuals) % decode_every)
            count = min(due - len(residuals), messages.iterations_per_slice)
            residuals += messages.run_iterations(count, tolerance)
            is_done = len(residuals) == iterations or residuals[-1] < tolerance or run.out_of_time
            if is_done or len(residuals) == due:
                decoder.report_labels(run, decoding, polish)
                is_done = is_done or (tolerance > 0 and run.finished)
        if restarts is None:
            decoding_work = int(graph.arities @ graph.arities)
            restarts = min(
                _MAX_RESTARTS, _RESTART_WORK // (estimate_sweep_work(problem) + decoding_work)
            )
        if restarts and not run.finished:
            _run_restarts(problem, run, restarts, seed, decoding, polish)
        if repair:
            find_feasible_labels(problem, run)
    return run.solution()


def _run_restarts(
    problem: Problem, run: Run, count: int, seed: int, decoding: Decoding, polish: bool
) -> None:
    """Undamped messages converge at once to what the first factors favour, so vary the order."""
    messages, rng = MessagePassing(problem, damping=0.0), np.random.default_rng(seed)
    decoder = Decoder(problem, messages.graph, messages.state, messages.traversal.variables)
    for _ in range(count):
        rng.shuffle(messages.traversal.factors)
        rng.shuffle(messages.traversal.variables)
        messages.reset_messages()
        messages.run_iterations(_RESTART_ITERATIONS)
        decoder.report_labels(run, decoding, polish)
        if run.finished:
            return
