"""toulbar2, the exact solver of cost function networks. It needs the extra of the same name."""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from math import inf
from time import process_time
from typing import Any

import numpy as np

from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.evidence import condition
from detens_pgm.inference.expansion import (
    expand_to_tables,
    get_expansion_error,
    get_shared_table_error,
)
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.solution import Run, Solution, loose_bound

_ROUNDING = 1e-6  # what rounding to integer costs may hide in a proof
_MAX_NEW_ENTRIES = 2**25  # in tables that the problem does not store
_MAX_COST = 2.0**50
_MAX_SECONDS = 10**8
_SOLVER_LOCK = threading.Lock()  # toulbar2 keeps its state in globals


def _get_precondition_error(problem: Problem) -> str | None:
    if find_spec("pytoulbar2") is None:
        return "toulbar2 needs an extra package: pip install pytoulbar2"
    return get_shared_table_error(problem, _MAX_NEW_ENTRIES)


def _get_unsupported_reason(problem: Problem) -> str | None:
    return _get_precondition_error(problem) or get_expansion_error(problem, _MAX_NEW_ENTRIES)


@refuses(_get_unsupported_reason, checks_first=False)
def toulbar2(problem: Problem, *, time_limit: float | None = None) -> Solution:
    """Solve by hybrid best-first search with soft arc consistency (Hurley et al., 2016).

    Scores become integer costs, so the proof holds to within 1e-6. toulbar2 counts `time_limit`
    in processor time, and looks at it only between steps of its search.
    """
    if reason := _get_precondition_error(problem):
        raise UnsupportedProblemError(reason)
    with Run(problem, time_limit) as run, _SOLVER_LOCK:
        run.report(bound=loose_bound(problem))
        if problem.cardinalities and not run.finished:
            _run_search(problem, run)
    return run.solution()


def _run_search(problem: Problem, run: Run) -> None:
    from pytoulbar2 import CFN

    expanded = expand_to_tables(problem, _MAX_NEW_ENTRIES, run.stop_if_late)
    # toulbar2 can crash on a factor that holds a variable with one state.
    fixed = {v: 0 for v, size in enumerate(expanded.cardinalities) if size == 1}
    expanded = condition(expanded, fixed)
    sizes = expanded.cardinalities
    tables = [
        (factor.scope, factor.dense(sizes)) for factor in expanded.stored_factors if factor.scope
    ]
    max_scores = [values.max() for _, values in tables]
    costs = [max_score - values for max_score, (_, values) in zip(max_scores, tables, strict=True)]
    span = sum(cost.max(where=cost < inf, initial=0.0) for cost in costs)
    scale = min(max(1e9, 10 * len(costs) / _ROUNDING), _MAX_COST / max(span, 1.0))

    network = CFN()
    if len(sizes) > len(problem.cardinalities):
        network.NoPreprocessing()  # which would turn the auxiliary variables back into dense tables
    for variable, size in enumerate(sizes):
        network.AddVariable(f"x{variable}", [str(label) for label in range(size)])
    found = None
    network.Option.limited = False
    with suppress(network.Contradiction):
        for (scope, _), cost in zip(tables, costs, strict=True):
            run.stop_if_late()
            # Costs are rounded down, so that toulbar2's bound stays true.
            network.AddFunction(list(scope), np.floor(cost * scale).ravel().tolist())
        start_seconds, seconds = (
            process_time(),
            float(np.clip(run.deadline.remaining_seconds, 1e-3, _MAX_SECONDS)),
        )
        with _limit_time(network, seconds):
            found = network.Solve()

    stopped = network.Option.limited
    min_cost = network.GetDDualBound() if stopped else found[1] if found else inf
    bound = expanded.graph.constant + sum(max_scores) - min_cost / scale
    if found:
        labels = np.array(found[0][: len(problem.cardinalities)])
        run.report(labels, problem.score(labels))
    run.report(bound=run.score if bound <= run.score + _ROUNDING else bound)
    if stopped and process_time() - start_seconds < 0.9 * seconds and not run.deadline.is_expired:
        raise KeyboardInterrupt  # not the timer, so toulbar2 caught Ctrl-C; `Run` records it


@contextmanager
def _limit_time(network: Any, seconds: float) -> Iterator[None]:
    """Let toulbar2 stop after `seconds` or on Ctrl-C, then take Ctrl-C back: it never does."""
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    put = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
        ("PyOS_setsig", ctypes.pythonapi)
    )  # unlike `signal.signal`, these work on any thread
    handler = get(signal.SIGINT)
    try:
        network.CFN.timer(_MAX_SECONDS)  # it takes whole seconds only, so set its clock again
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        put(signal.SIGINT, handler)
