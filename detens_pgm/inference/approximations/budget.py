"""What an approximation may spend: seconds if there is a time limit, and otherwise work."""

from math import inf
from typing import Self

from detens_pgm.limits import STEPS_PER_SECOND, Deadline

DEFAULT_WORK = 2.0**30  # steps: a few seconds


class OutOfTimeError(Exception):
    """Ends an approximation inside a pass; what it has reported so far is its result."""


class Budget:
    """A deadline and a number of steps. By default the steps are limited only if time is not."""

    def __init__(self, deadline: Deadline, max_work: float | None = None) -> None:
        if max_work is None:
            max_work = inf if deadline.is_finite else DEFAULT_WORK
        self.deadline, self._work_left, self._parent = deadline, max_work, self

    @property
    def time_limit(self) -> float | None:
        """The remaining seconds, in the form that `solve` takes."""
        return self.deadline.remaining_seconds if self.deadline.is_finite else None

    @property
    def remaining_work(self) -> float:
        """About how many steps remain."""
        return max(min(self._work_left, self.deadline.remaining_seconds * STEPS_PER_SECOND), 0.0)

    def is_exhausted(self) -> bool:
        """Return whether the time or the work is used up."""
        return self._work_left <= 0 or self.deadline.is_expired

    def is_late(self) -> bool:
        """Return whether the whole query's time is up, which interrupts even a begun pass."""
        return self.deadline.is_expired if self._parent is self else self._parent.is_late()

    def check_deadline(self) -> bool:
        """Raise `OutOfTimeError` if `is_late()`. It returns false, to serve as `should_stop`."""
        if self.is_late():
            raise OutOfTimeError
        return False

    def add_work(self, step_count: float) -> None:
        """Count steps against this budget and those that it is a share of."""
        self._work_left -= step_count
        if self._parent is not self:
            self._parent.add_work(step_count)

    def take_share(self, fraction: float) -> Self:
        """Return a budget of this fraction of what remains."""
        seconds = None if self.time_limit is None else fraction * self.time_limit
        share = type(self)(Deadline(seconds), fraction * self._work_left)
        share._parent = self
        return share
