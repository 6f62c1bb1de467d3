"""MAP as a mixed-integer program over the local polytope, solved by HiGHS."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from detens_pgm.inference.arrays import Floats, Ints, compute_offsets
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.expansion import decompose_problem, get_shared_table_error
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.solution import Run, Solution, TracePoint, loose_bound
from detens_pgm.limits import Deadline
from detens_pgm.mip import Mip

MAX_COLUMNS = 5_000_000
MAX_ACCURATE_SCORE = 1e9  # Beyond it, HiGHS's tolerances hide real differences.
_MAX_LISTED_ENTRIES = 2**30  # as dense tables; they stay sparse here
_GAP = 1e-7


class _Program:
    """A maximisation over columns in [0, 1]: one for each label, then one for each feasible row.

    Only the problem's own labels are integer columns, because they determine all others.
    """

    def __init__(self, problem: Problem, check_deadline: Callable[[], object] = bool) -> None:
        if reason := get_shared_table_error(problem, MAX_COLUMNS):
            raise UnsupportedProblemError(reason)
        cardinalities, factors = decompose_problem(problem, _MAX_LISTED_ENTRIES, check_deadline)
        self.label_offsets = compute_offsets(np.array(cardinalities, np.int64))
        self.integer_count = int(self.label_offsets[len(problem.cardinalities)])
        unaries, self.constant = np.zeros(self.label_offsets[-1]), 0.0
        self._objective, self._entries = [unaries], list[tuple[Ints, Ints, Floats]]()
        self._column_count, self._row_count = len(unaries), len(cardinalities)
        self._add_entries(np.arange(self._row_count).repeat(cardinalities), np.arange(len(unaries)))
        for factor in factors:
            check_deadline()
            if len(factor.scope) > 1:
                self._add_factor(factor.scope, *factor.list_feasible_rows(cardinalities))
            elif len(factor.scope) == 1:
                unaries[self._get_label_columns(factor.scope[0])] += factor.dense(cardinalities)
            else:
                self.constant += float(factor.dense(cardinalities))
        self.objective = np.concatenate(self._objective)
        if np.abs(self.objective).max(initial=0, where=self.objective > -inf) > MAX_ACCURATE_SCORE:
            raise UnsupportedProblemError(
                f"HiGHS is not accurate with scores beyond {MAX_ACCURATE_SCORE:g}; forbid with -inf"
            )

    def _get_label_columns(self, variable: int) -> Ints:
        return np.arange(self.label_offsets[variable], self.label_offsets[variable + 1])

    def _add_entries(self, rows: ArrayLike, columns: ArrayLike, weight: float = 1.0) -> None:
        rows, columns = np.broadcast_arrays(rows, columns)
        self._entries.append((rows, columns, np.full(len(rows), weight)))

    def _add_factor(self, scope: tuple[int, ...], rows: Ints, scores: Floats) -> None:
        """Add a column for each row; those with a label sum to that label's column."""
        columns = self._column_count + np.arange(len(scores))
        self._objective.append(scores)
        self._column_count += len(scores)
        if self._column_count > MAX_COLUMNS:
            raise UnsupportedProblemError(f"the program would have over {MAX_COLUMNS:,} columns")
        for variable, labels in zip(scope, rows.T, strict=True):
            label_columns = self._get_label_columns(variable)
            self._add_entries(self._row_count + labels, columns)
            self._add_entries(self._row_count + np.arange(len(label_columns)), label_columns, -1.0)
            self._row_count += len(label_columns)

    def build_mip(self, deadline: Deadline) -> Mip:
        rows, columns, weights = map(np.concatenate, zip(*self._entries, strict=True))
        matrix = sparse.csc_array((weights, (rows, columns)), (self._row_count, self._column_count))
        totals = np.arange(self._row_count) < len(self.label_offsets) - 1
        options = {"time_limit": deadline.remaining_seconds, "mip_abs_gap": _GAP}
        return Mip(self.objective, matrix, totals, totals, self.integer_count, **options)


def _get_unsupported_reason(problem: Problem) -> str | None:
    try:
        _Program(problem)
    except UnsupportedProblemError as error:
        return str(error)
    return None


@refuses(_get_unsupported_reason, checks_first=False)
def highs(problem: Problem, *, time_limit: float | None = None) -> Solution:
    """Solve by branch and cut (Huangfu and Hall, 2018). Large structured factors stay sparse.

    It is exact up to HiGHS's tolerances, about 1e-6.
    """
    trace = []
    with Run(problem, time_limit) as run:
        run.report(bound=loose_bound(problem))
        program = _Program(problem, run.stop_if_late)
        if problem.cardinalities and not run.finished:
            mip, offset = program.build_mip(run.deadline), program.constant
            start = run.deadline.elapsed_seconds
            try:
                mip.run()
            finally:
                _report_result(mip, program, problem, run)
                for seconds, score, bound in mip.trace:
                    trace.append(TracePoint(start + seconds, score + offset, bound + offset + _GAP))
    solution = run.solution()
    return replace(solution, trace=(*trace, solution.trace[-1]))


def _report_result(mip: Mip, program: _Program, problem: Problem, run: Run) -> None:
    is_solved = mip.is_solved  # Read it first: HiGHS may still be running.
    if mip.solution is not None:
        labels = np.flatnonzero(mip.solution[: program.integer_count])
        labels -= program.label_offsets[: len(problem.cardinalities)]
        run.report(labels, problem.score(labels))
    run.report(bound=run.score if is_solved else mip.bound + program.constant + _GAP)
