"""Search for a failing case with Hypothesis, outside any test function."""

from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample

Case = TypeVar("Case")


def raise_shrunk_failure(
    cases: st.SearchStrategy[Case],
    find_failure: Callable[[Case], AssertionError | None],
    max_examples: int,
    seed: int,
) -> None:
    """Raise what `find_failure` returns for the smallest failing case, if there is one."""
    failures = []

    def is_failing(case: Case) -> bool:
        if (failure := find_failure(case)) is not None:
            failures.append(failure)
        return failure is not None

    options = settings(
        max_examples=max_examples,
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=Verbosity.quiet,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
    )
    with suppress(NoSuchExample, Flaky):  # A failure that does not repeat still counts.
        find(cases, is_failing, settings=options, random=Random(seed))
    if failures:
        raise failures[-1]
