"""A back end and limits, for queries that need proofs and may solve many times."""

from math import inf

from detens_pgm.inference.errors import InfeasibleError, NotProvedError
from detens_pgm.inference.evidence import solve_given
from detens_pgm.inference.factors.base import MAX_DENSE_ENTRIES, Evidence
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import Backend
from detens_pgm.inference.solution import Solution
from detens_pgm.limits import STEPS_PER_SECOND, Deadline

BYTES_PER_ENTRY = 16  # the memory that a query may use for each of its `max_entries`


class QueryContext:
    """What one query may use: a back end, seconds from now, and entries of elimination tables."""

    def __init__(
        self,
        backend: Backend | str = "exact",
        time_limit: float | None = None,
        max_entries: int = MAX_DENSE_ENTRIES,
    ) -> None:
        self._backend, self.deadline, self.max_entries = backend, Deadline(time_limit), max_entries

    @property
    def time_limit(self) -> float | None:
        """The remaining seconds, in the form that `solve` takes."""
        return self.deadline.remaining_seconds if self.deadline.is_finite else None

    @property
    def remaining_work(self) -> float:
        """About how many steps of a few nanoseconds fit in the remaining time."""
        return self.deadline.remaining_seconds * STEPS_PER_SECOND

    def check_deadline(self) -> bool:
        """Raise `NotProvedError` if the time is up. It returns false, to serve as `should_stop`."""
        if self.deadline.is_expired:
            raise NotProvedError("the time limit passed before the answer was proved")
        return False

    def solve_to_optimality(self, problem: Problem, evidence: Evidence | None = None) -> Solution:
        """Return the proved optimum, or raise `InfeasibleError` or `NotProvedError`."""
        return require_proof(solve_given(problem, evidence or {}, self._backend, self.time_limit))

    def solve_if_feasible(self, problem: Problem, evidence: Evidence) -> Solution | None:
        """Like `solve_to_optimality`, but return `None` for an infeasible problem."""
        self.check_deadline()
        try:
            return self.solve_to_optimality(problem, evidence)
        except InfeasibleError:
            return None


def require_proof(solution: Solution) -> Solution:
    """Return `solution` if it is optimal, or raise `InfeasibleError` or `NotProvedError`."""
    if solution.interrupted or not solution.optimal:
        raise NotProvedError(
            f"the back end {'was interrupted' if solution.interrupted else 'stopped'} with no "
            f"proof, at the score {solution.score:.6g} and the bound {solution.bound:.6g}",
            solution,
        )
    if solution.score == -inf:
        raise InfeasibleError
    return solution
