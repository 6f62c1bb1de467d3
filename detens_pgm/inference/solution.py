"""What a back end returns, and the record of a run that leads to it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from operator import index
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Ints, as_integers
from detens_pgm.inference.errors import InfeasibleError
from detens_pgm.inference.problem import Problem
from detens_pgm.limits import Deadline

# An assignment is optimal when none beats it by more than this, which only absorbs rounding.
ABSOLUTE_TOLERANCE = 1e-9
RELATIVE_TOLERANCE = 1e-12
_STEP_SECONDS = 4e-9


def compute_pruning_threshold(score: float) -> float:
    """Return the value that a bound must exceed to leave room for something above `score`."""
    return score + ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * abs(score) if score > -inf else score


class TracePoint(NamedTuple):
    """The best score and the lowest bound known, `seconds` after a run began."""

    seconds: float
    score: float
    bound: float


@dataclass(frozen=True)
class Solution:
    """An assignment with its score, and a `bound` that is at least the optimum.

    `optimal` is true only with proof. A run cut short before it met a feasible assignment has the
    score `-inf`. `interrupted` says that Ctrl-C ended the run: a caller that solves in a loop
    should then stop too. `trace` records how score and bound converged, and `residuals` how far
    the messages moved in each iteration of a message-passing back end.
    """

    labels: tuple[int, ...]
    score: float
    bound: float = inf
    optimal: bool = False
    trace: tuple[TracePoint, ...] = field(default=(), repr=False, compare=False, kw_only=True)
    residuals: tuple[float, ...] = field(default=(), repr=False, compare=False, kw_only=True)
    interrupted: bool = field(default=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        labels = self.labels.tolist() if isinstance(self.labels, np.ndarray) else self.labels
        object.__setattr__(self, "labels", tuple(map(index, labels)))
        object.__setattr__(self, "score", float(self.score))
        object.__setattr__(self, "bound", float(self.bound))
        object.__setattr__(self, "optimal", bool(self.optimal))

    @classmethod
    def of(cls, problem: Problem, labels: Iterable[int], *, bound: float = inf) -> Self:
        """Score `labels`, and call them optimal if they reach `bound`.

        Examples
        --------
        >>> from detens_pgm import Table
        >>> Solution.of(Problem([2], [Table((0,), [0.0, 1.5])]), [1], bound=1.5)
        Solution(labels=(1,), score=1.5, bound=1.5, optimal=True)
        """
        labels = tuple(labels)
        score = problem.score(labels)
        optimal = score > -inf and bound <= compute_pruning_threshold(score)
        return cls(labels, score, score if optimal else bound, optimal)

    @property
    def gap(self) -> float:
        """How far the optimum can be above `score`."""
        return self.bound - self.score


class _RunFinishedError(Exception):
    """Leaves the `with` block of a run whose time is up."""


class Run:
    """The clock, the best assignment and the lowest bound of an anytime back end.

    As a context manager it absorbs Ctrl-C. Kernels work in short slices and report here between
    them, so that `solution()` is right whenever the run stops. `initial_labels` is the first
    incumbent. The run is out of time once `add_work` has counted `work_limit` steps.
    """

    def __init__(
        self,
        problem: Problem,
        time_limit: float | None,
        *,
        initial_labels: ArrayLike | None = None,
        work_limit: float | None = None,
    ) -> None:
        self._problem, self.deadline = problem, Deadline(time_limit)
        self._best: tuple[float, Ints | None] = (-inf, None)  # one store, so never half updated
        self._trace: list[TracePoint] = []
        self._interrupted = False
        self.bound = inf
        self.residuals: list[float] = []
        self.work, self._work_limit = 0.0, inf if work_limit is None else work_limit
        if initial_labels is not None:
            self.report(*parse_initial_labels(problem, initial_labels))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._interrupted = kind is KeyboardInterrupt
        return self._interrupted or kind is _RunFinishedError

    def stop_if_late(self, work: float = 0) -> None:
        """Leave the run's `with` block if the time is up; for code that has nothing to report.

        Also leave if the next `work` steps, which cannot be interrupted, would end well after it.
        """
        if self.out_of_time or (work and work * _STEP_SECONDS > self.deadline.grace_seconds):
            raise _RunFinishedError

    @property
    def score(self) -> float:
        """The best score so far."""
        return self._best[0]

    @property
    def labels(self) -> Ints | None:
        """The best assignment so far, if it is feasible. Do not write to it."""
        return self._best[1]

    @property
    def out_of_time(self) -> bool:
        """Whether the time limit or the work limit is reached."""
        return self.work >= self._work_limit or self.deadline.is_expired

    def add_work(self, count: float) -> None:
        """Count steps of work, each a few nanoseconds, towards the work limit."""
        self.work += count

    @property
    def finished(self) -> bool:
        """Whether the bound is met or the time is up."""
        return self.bound <= compute_pruning_threshold(self.score) or self.out_of_time

    def report(self, labels: Ints | None = None, score: float = -inf, bound: float = inf) -> None:
        """Take an assignment with its score, a bound on all better assignments, or both."""
        if labels is not None and score > self.score:
            self._best = (score, labels.copy())
        elif bound >= self.bound:
            return
        self.bound = max(min(self.bound, bound), self.score)
        self._trace.append(TracePoint(self.deadline.elapsed_seconds, self.score, self.bound))

    def solution(self) -> Solution:
        """Return the best so far. Raises `InfeasibleError` if the bound is `-inf`."""
        score, labels = self._best
        if labels is None:
            labels = np.zeros(len(self._problem.cardinalities), np.int64)
            score = self._problem.score(labels)
        bound = self.bound if self.bound < inf else loose_bound(self._problem)
        if bound == -inf:
            raise InfeasibleError
        optimal = bound <= compute_pruning_threshold(score)
        bound = score if optimal else bound
        return Solution(
            tuple(labels.tolist()),
            score,
            bound,
            optimal,
            trace=(*self._trace, TracePoint(self.deadline.elapsed_seconds, score, bound)),
            residuals=tuple(self.residuals),
            interrupted=self._interrupted,
        )


def parse_initial_labels(problem: Problem, initial_labels: ArrayLike) -> tuple[Ints, float]:
    """Return a warm start as an array, and its score; or raise `ValueError`."""
    labels = as_integers(initial_labels, "initial_labels")
    try:
        return labels, problem.score(labels)
    except ValueError as error:
        raise ValueError(f"invalid initial_labels: {error}") from None


def loose_bound(problem: Problem) -> float:
    """Return the sum of each factor's best entry: a true bound that takes no search."""
    label_offsets, unaries, constant = problem.get_unary_terms()
    max_unaries = np.maximum.reduceat(unaries, label_offsets[:-1])
    max_scores = np.concatenate([max_unaries, *(g.compute_max_scores() for g in problem.groups)])
    is_infeasible = max_scores.min(initial=constant) == -inf
    return -inf if is_infeasible else constant + float(max_scores.sum())
