"""Time and memory limits. The clock does not advance while a kernel is compiled or loaded."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import perf_counter

DEFAULT_MEMORY_LIMIT = 2**30  # bytes
DEADLINE_CHECK_INTERVAL = 2**21  # steps of kernel work between deadline checks: a few milliseconds
STEPS_PER_SECOND = 3e8  # Only plans depend on this rate; the clock enforces a time limit.


class _Clock(threading.local):
    """Seconds without compilation, so that a first run gives the same result as later runs."""

    _paused_seconds = 0.0

    def get_seconds(self) -> float:
        return perf_counter() - self._paused_seconds

    @contextmanager
    def pause(self) -> Iterator[None]:
        start = self.get_seconds()
        try:
            yield
        finally:
            self._paused_seconds += self.get_seconds() - start


CLOCK = _Clock()


def check_time_limit(time_limit: float | None) -> None:
    """Raise `ValueError` unless `time_limit` is `None` or a number of seconds."""
    if time_limit is not None and not time_limit >= 0:
        raise ValueError(f"the time limit must be >= 0 seconds, got {time_limit}")


class Deadline:
    """The instant `time_limit` seconds from now; with `None`, never.

    Examples
    --------
    >>> Deadline(0).is_expired, Deadline().remaining_seconds
    (True, inf)
    """

    def __init__(self, time_limit: float | None = None) -> None:
        check_time_limit(time_limit)
        self._start = CLOCK.get_seconds()
        self._time_limit = inf if time_limit is None else time_limit

    @property
    def elapsed_seconds(self) -> float:
        """The time since the deadline was created."""
        return CLOCK.get_seconds() - self._start

    @property
    def remaining_seconds(self) -> float:
        """The time until the deadline, at least 0."""
        return max(self._time_limit - self.elapsed_seconds, 0.0)

    @property
    def grace_seconds(self) -> float:
        """The time until the deadline, plus an overrun that is small beside the time limit."""
        return self.remaining_seconds + 0.05 * self._time_limit + 0.02

    @property
    def is_finite(self) -> bool:
        """Whether there is a time limit."""
        return self._time_limit < inf

    @property
    def is_expired(self) -> bool:
        """Whether the deadline has passed."""
        return self.remaining_seconds == 0
