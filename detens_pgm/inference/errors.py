"""What can go wrong with a well-formed problem."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from detens_pgm.inference.solution import Solution


class InfeasibleError(ValueError):
    """It is proved that no assignment is feasible."""

    def __init__(self, message: str = "the problem has no feasible assignment") -> None:
        super().__init__(message)


class UnsupportedProblemError(ValueError):
    """The problem is past a back end's limits; another back end may run it."""


class NotProvedError(RuntimeError):
    """A query has no proved answer: time ran out, Ctrl-C came, or the back end is not exact.

    `solution` is what the back end had reached, if it was running.
    """

    def __init__(self, message: str, solution: "Solution | None" = None) -> None:
        super().__init__(message)
        self.solution = solution


class ApproximateSamplesWarning(UserWarning):
    """Samples come from a Markov chain, so they are neither exact nor independent."""
