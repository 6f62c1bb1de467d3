"""Solver components, which work in slices; some are generators that yield after each slice."""

from collections.abc import Generator, Iterator
from math import inf
from typing import Protocol

from detens_pgm.inference.solution import Run
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

Slices = Generator[int, None, None]
"""Yields the steps of work done since the previous yield."""


class Component(Protocol):
    """An algorithm that reports to a `Run`, and that can stop and resume."""

    def advance(self, work: float) -> None:
        """Do about `work` steps, or fewer if the run finishes, and count them in the run."""


class SlicedComponent:
    """A component that resumes `_generate_slices`, set-up included, where `advance` left it."""

    def __init__(self, run: Run) -> None:
        self._run, self._slices = run, self._generate_slices()
        self.is_exhausted = False
        """Whether it has no work left."""

    def advance(self, work: float = inf) -> None:
        """Do about `work` steps, or fewer if the run finishes or the component is exhausted."""
        while work > 0 and not (self.is_exhausted or self._run.finished):
            if (count := next(self._slices, None)) is None:
                break
            self._run.add_work(count)
            work -= count
        if work > 0 or self._run.finished:
            self.close()

    def close(self) -> None:
        """Give up the remaining work, and break the reference cycle that holds its arrays."""
        self._slices.close()
        self.is_exhausted = True

    def _generate_slices(self) -> Slices:
        raise NotImplementedError


def split_range(count: int, item_work: int) -> Iterator[tuple[int, int, int]]:
    """Yield the start, stop and work of each slice of `count` items of `item_work` steps.

    Examples
    --------
    >>> [bounds[:2] for bounds in split_range(5, DEADLINE_CHECK_INTERVAL // 2)]
    [(0, 2), (2, 4), (4, 5)]
    """
    size = max(DEADLINE_CHECK_INTERVAL // item_work, 1)
    for start in range(0, count, size):
        stop = min(start + size, count)
        yield start, stop, (stop - start) * item_work
