"""The state that approximate methods share: the latest estimate, and the best bounds on log Z."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.approximations.budget import Budget, OutOfTimeError
from detens_pgm.inference.approximations.layout import MarginalLayout
from detens_pgm.inference.approximations.ragged import (
    compute_log_totals,
    compute_probabilities,
    find_segment_argmaxes,
)
from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.errors import InfeasibleError, UnsupportedProblemError
from detens_pgm.inference.evidence import condition
from detens_pgm.inference.expansion import expand_to_tables, tabulate_factors
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.marginal_query import MarginalQuery, MarginalResult
from detens_pgm.inference.registry import solve
from detens_pgm.inference.solution import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE

_BYTES_PER_NEW_ENTRY = 32  # A table is copied into its group, a relaxation and its two arrays.
_MIN_NEW_ENTRIES = 2**13
_SEARCH_ITERATIONS, _MIN_SEARCH_WORK = 30, 2.0**22


class Estimate(NamedTuple):
    """What one method believes, with no guarantee."""

    probabilities: Floats  # see `MarginalLayout`
    log_partition: float
    diagnostics: dict[str, float]


class Approximation:
    """A query in progress. `get_result` is valid whenever a method stops."""

    def __init__(self, query: MarginalQuery) -> None:
        self.query, self.problem = query, condition(query.problem, query.evidence)
        self.budget, self.generator = Budget(query.deadline), np.random.default_rng(query.seed)
        self.layout, graph = MarginalLayout(query, self.problem), self.problem.graph
        self.lower_bound = -inf
        self.labels: Ints | None = None
        """The best feasible assignment known."""
        self._best_score = -inf
        self.upper_bound = compute_trivial_bound(self.problem)
        marginals = compute_probabilities(graph.unaries, graph.label_offsets)
        self.estimate = Estimate(self.layout.join_marginals(marginals), self.upper_bound, {})

    @property
    def max_new_entries(self) -> int:
        """How many entries the tables of structured factors may have in all."""
        return max(self.query.memory_limit // _BYTES_PER_NEW_ENTRY, _MIN_NEW_ENTRIES)

    @cached_property
    def dense_problem(self) -> Problem:
        """`problem` with tables alone; raises `UnsupportedProblemError` if they are too large."""
        problem, limits = self.problem, (self.max_new_entries, self.budget.check_deadline)
        if self.layout.factor_scopes:  # A factor's marginal is read from a table of its own.
            with suppress(UnsupportedProblemError):
                problem = tabulate_factors(problem, *limits)
            if any(group.shares_values for group in problem.groups):
                problem = Problem(problem.cardinalities, problem.stored_factors)
        return expand_to_tables(problem, *limits)

    def report_upper_bound(self, bound: float, magnitude: float = 0.0) -> None:
        """Take a bound that may have been rounded as a sum of terms of this total `magnitude`."""
        if bound == -inf:
            raise InfeasibleError
        self.upper_bound = min(self.upper_bound, bound + _get_rounding(bound, magnitude))

    def report_lower_bound(self, bound: float, magnitude: float = 0.0) -> None:
        """Take a bound; see `report_upper_bound`."""
        self.lower_bound = max(self.lower_bound, bound - _get_rounding(bound, magnitude))

    def report_labels(self, labels: Ints) -> None:
        """Take an assignment, whose score is a lower bound."""
        if (score := self.problem.score(labels)) > self._best_score:
            self._best_score, self.labels = score, labels.copy()
            self.report_lower_bound(score)

    def search_labels(self, budget: Budget, needs_feasible: bool = False) -> None:
        """Report a good assignment. With `needs_feasible`, search on until one is feasible."""
        options = {"iterations": _SEARCH_ITERATIONS, "restarts": 2, "repair": False}
        self.report_labels(_solve_labels(self.problem, "max-product", budget, **options))
        if self.labels is None and needs_feasible:
            self.report_labels(find_feasible_labels(self.problem, self.budget))
        elif self.labels is None and not self.budget.is_late():
            self.report_labels(find_labels(self.problem, budget, self.query.memory_limit))

    def report_best_marginals(self) -> None:
        """Report the assignment of each variable's most probable label."""
        offsets, marginals = self.problem.graph.label_offsets, self.estimate.probabilities
        self.report_labels(find_segment_argmaxes(marginals[: offsets[-1]], offsets))

    def get_result(self, method: str, interrupted: bool = False) -> MarginalResult:
        """Return the latest estimate. Its log Z is the nearest value that the bounds allow."""
        probabilities, log_partition, diagnostics = self.estimate
        marginals, joints = self.layout.split_marginals(probabilities)
        return MarginalResult(
            marginals=marginals,
            log_partition=float(min(max(log_partition, self.lower_bound), self.upper_bound)),
            lower_bound=float(self.lower_bound),
            upper_bound=float(self.upper_bound),
            is_exact=False,
            method=method,
            factor_marginals=joints,
            diagnostics=diagnostics,
            interrupted=interrupted,
        )


def approximate_marginals(
    query: MarginalQuery, name: str, method: Callable[[Approximation, Budget], object]
) -> MarginalResult:
    """Run `method` until it ends, the time is up or Ctrl-C comes."""
    approximation = Approximation(query)
    if reason := get_unsupported_reason(approximation.problem):
        raise UnsupportedProblemError(reason)
    try:
        with suppress(OutOfTimeError):
            if len(query.problem.cardinalities):
                method(approximation, approximation.budget)
        if approximation.labels is None:
            approximation.report_best_marginals()
        if approximation.lower_bound == -inf and not approximation.budget.is_late():
            approximation.search_labels(approximation.budget.take_share(0.05))
    except KeyboardInterrupt:
        return approximation.get_result(name, interrupted=True)
    return approximation.get_result(name)


def compute_trivial_bound(problem: Problem) -> float:
    """Return the upper bound on log Z in which each factor on several variables is at its best."""
    graph, max_scores = problem.graph, [group.compute_max_scores() for group in problem.groups]
    totals = compute_log_totals(graph.unaries, graph.label_offsets)
    scores = np.concatenate([[graph.constant], totals, *max_scores])
    if scores.min() == -inf:
        raise InfeasibleError
    return float(scores.sum()) + _get_rounding(0.0, float(np.abs(scores).sum()))


def find_labels(problem: Problem, budget: Budget, memory_limit: int) -> Ints:
    """Return the best assignment that `exact` finds within `budget`; it may be infeasible."""
    work = max(budget.remaining_work, _MIN_SEARCH_WORK)
    return _solve_labels(problem, "exact", budget, work_limit=work, memory_limit=memory_limit)


def find_feasible_labels(problem: Problem, budget: Budget) -> Ints:
    """Return a feasible assignment, unless the time is up first."""
    return _solve_labels(problem, "max-product", budget, iterations=10, restarts=0)


def _solve_labels(problem: Problem, backend: str, budget: Budget, **options: float) -> Ints:
    solution = solve(problem, backend, budget.time_limit, **options)
    if solution.interrupted:
        raise KeyboardInterrupt
    return np.array(solution.labels, np.int64)


def _get_rounding(bound: float, magnitude: float) -> float:
    return ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * (abs(bound) + magnitude)
