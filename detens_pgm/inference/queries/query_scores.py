"""The exact score of an assignment of the query variables, and local search on that score."""

from math import inf

import numpy as np

from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.arrays import Flags, Floats, Ints
from detens_pgm.inference.elimination.engine import ExactEngine
from detens_pgm.inference.elimination.planning import Limits, Request
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.solution import Run, compute_pruning_threshold
from detens_pgm.inference.table_arrays import UNOBSERVED

_CALL_WORK = 2**15  # the steps that Python spends on one batch
_BATCH_WORK, _MAX_BATCH_ROWS = 2**22, 64
_CACHE_ENTRY_BYTES = 128  # beside its labels


class QueryScorer:
    """Sums the other variables out of a dense problem, and reports each assignment to `run`."""

    def __init__(self, problem: Problem, is_query: Flags, limits: Limits, run: Run) -> None:
        self._graph, self._engine = problem.graph, ExactEngine(problem.graph)
        self._is_query, self._limits, self._run = is_query, limits, run
        self._scores: dict[bytes, float] = {}
        self._max_cache_size = limits.memory_limit // 8 // (_CACHE_ENTRY_BYTES + 8 * is_query.sum())
        self._row_work = inf
        is_free = is_query & (self._graph.count_feasible_labels() > 1)
        is_move = is_free.repeat(self._graph.cardinalities) & (self._graph.unaries > -inf)
        self._move_variables = np.arange(len(is_query)).repeat(self._graph.cardinalities)[is_move]
        self._move_labels = (
            np.flatnonzero(is_move) - self._graph.label_offsets[self._move_variables]
        )
        self._current: tuple[float, Ints] | None = None
        self._next_move = self._failed_move_count = 0

    def score_labels(self, labels: Ints, budget: Budget) -> float:
        """Return the score of the query variables' part of `labels`."""
        key = labels[self._is_query].tobytes()
        if key not in self._scores:
            if len(self._scores) > self._max_cache_size:
                self._scores.clear()
            self._scores[key] = float(self._score_rows(labels[None], budget)[0])
        return self._scores[key]

    def restart_climb(self, labels: Ints, budget: Budget) -> None:
        """Let `climb` continue from `labels`."""
        self._current, self._failed_move_count = (self.score_labels(labels, budget), labels), 0

    def climb(self, budget: Budget) -> bool:
        """Change single labels while that raises the score; return whether none does any more."""
        assert self._current is not None  # `restart_climb` comes first.
        move_count = len(self._move_labels)
        while self._failed_move_count < move_count:
            if budget.is_exhausted() or self._run.finished:
                return False
            (score, labels), count = self._current, int(_BATCH_WORK / self._row_work)
            count = min(max(count, 1), _MAX_BATCH_ROWS, move_count)
            moves = (self._next_move + np.arange(count)) % move_count
            rows = labels[None].repeat(count, axis=0)
            rows[np.arange(count), self._move_variables[moves]] = self._move_labels[moves]
            rows = rows[(rows != labels).any(axis=1)]
            scores = self._score_rows(rows, budget) if len(rows) else np.array([-inf])
            self._next_move, self._failed_move_count = (
                moves[-1] + 1,
                self._failed_move_count + count,
            )
            if scores.max() > compute_pruning_threshold(score):
                self._current, self._failed_move_count = (scores.max(), rows[scores.argmax()]), 0
        return True

    def _score_rows(self, labels: Ints, budget: Budget) -> Floats:
        rows, request = np.where(self._is_query, labels, UNOBSERVED), Request()
        try:
            plans = list(self._engine.plan_rows(rows, request, self._limits))
        except UnsupportedProblemError as error:
            raise UnsupportedProblemError(
                f"the sum over the other variables, with half of memory_limit, is too hard: {error}"
            ) from None
        self._row_work = max(1.0, *(plan.work for _, plan in plans))
        budget.add_work(len(rows) * self._row_work + _CALL_WORK * len(plans))
        scores = self._engine.compute_beliefs(
            rows, request, self._limits, plans=plans
        ).log_partitions
        self._run.report(labels[scores.argmax()], float(scores.max()))
        return scores
