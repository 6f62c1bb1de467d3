"""When a search stops: after a count of work, which is the same on any machine, or by the clock."""

import math
from dataclasses import dataclass, field

from detens_pgm.limits import Deadline


class OutOfBudgetError(ValueError):
    """An exact answer needs more work or time than was allowed."""


@dataclass
class Budget:
    """Work left, in units of under a nanosecond, and a deadline."""

    work: float = math.inf
    deadline: Deadline = field(default_factory=Deadline)

    @classmethod
    def of_seconds(cls, time_limit: float | None, otherwise: float = math.inf) -> "Budget":
        """Return a budget of `time_limit` seconds from now or, with no limit, of so much work."""
        deadline = Deadline(time_limit)
        return cls(math.inf if deadline.is_finite else otherwise, deadline)

    @property
    def seconds(self) -> float:
        """The time left."""
        return self.deadline.remaining_seconds

    @property
    def spent(self) -> bool:
        """Whether to stop."""
        return self.work <= 0 or self.seconds == 0

    @property
    def affordable(self) -> float:
        """The most work to give one kernel call, which hears neither the clock nor Ctrl-C."""
        return max(min(self.work, self.seconds * 8e8, 3e9), 0)

    def share(self, fraction: float) -> "Budget":
        """Return a separate budget with a fraction of what is left."""
        return Budget(self.work * fraction, Deadline(self.seconds * fraction))
