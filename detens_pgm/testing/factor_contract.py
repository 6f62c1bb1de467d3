"""What every factor must do: send the messages that enumerating its scores gives."""

import math
from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st
from scipy.special import logsumexp

from detens_pgm.inference import Factor, Problem
from detens_pgm.inference.arrays import Floats
from detens_pgm.testing.counterexamples import raise_shrunk_failure
from detens_pgm.testing.oracle import enumerate_scores


def check_factor(
    factor: Factor,
    cardinalities: Sequence[int] | int = 2,
    *,
    temperatures: Sequence[float] = (0.0, 1.0, 0.5),
    allow_extreme: bool = True,
    max_examples: int = 100,
    tolerance: float = 1e-8,
    seed: int = 0,
) -> None:
    """Raise `AssertionError`, with a shrunk counterexample, if a factor's messages are wrong.

    It compares `compute_messages` with a maximum or sum over `compute_scores` on all assignments,
    of which there may be at most 2^24. The incoming scores include ties and `-inf`. An invalid
    result of `compute_scores` raises `ValueError`.

    Parameters
    ----------
    cardinalities
        Those of the problem's variables, as for `Problem`; or one number for all.
    temperatures
        The semirings to try. For `solve`, a factor needs only temperature 0.
    allow_extreme
        Whether incoming scores may be ±800, whose exponentials overflow.
    tolerance
        How far a message may differ through rounding.

    Examples
    --------
    >>> from detens_pgm.inference import ParityFactor
    >>> check_factor(ParityFactor(range(5)), max_examples=20)
    """
    if isinstance(cardinalities, int | np.integer):
        shape = [int(cardinalities)] * len(factor.scope)
    elif max(factor.scope, default=-1) < len(cardinalities):
        shape = [cardinalities[variable] for variable in factor.scope]
    else:
        raise ValueError(
            f"cardinalities must cover variable {max(factor.scope)}, got {cardinalities}"
        )
    Problem(shape, [factor.replace_scope(range(len(shape)))])  # Raise if it does not fit `shape`.
    table = enumerate_scores(factor, shape)
    special = [0.0, 1.0, -math.inf, *([800.0, -800.0] if allow_extreme else [])]
    moderate = st.integers(-400, 400).map(lambda hundredths: hundredths / 100)

    def draw_incoming(
        scores: st.SearchStrategy[float],
    ) -> st.SearchStrategy[tuple[list[float], ...]]:
        vectors = (st.lists(scores, min_size=size, max_size=size) for size in shape)
        return st.tuples(*(vector.filter(lambda v: max(v) > -math.inf) for vector in vectors))

    def find_failure(case: tuple[float, tuple[list[float], ...]]) -> AssertionError | None:
        temperature, incoming = case
        context = f"\n  temperature = {temperature}\n  incoming = {list(incoming)}"
        try:
            messages = list(factor.compute_messages(list(map(np.array, incoming)), temperature))
        except Exception as error:
            failure = AssertionError(f"compute_messages raises {error!r}{context}")
            failure.__cause__ = error
            return failure
        if (shapes := list(map(np.shape, messages))) != [(size,) for size in shape]:
            return AssertionError(f"compute_messages must return the lengths {shape}, got {shapes}")
        for axis, message in enumerate(messages):
            expected = _enumerate_message(table, incoming, axis, temperature)
            is_used = np.array(incoming[axis]) > -math.inf
            if not np.allclose(np.asarray(message)[is_used], expected[is_used], 1e-12, tolerance):
                return AssertionError(
                    f"the message to variable {factor.scope[axis]} is "
                    f"{np.asarray(message).tolist()}, expected {expected.tolist()}{context}"
                )
        return None

    incoming = draw_incoming(moderate) | draw_incoming(moderate | st.sampled_from(special))
    cases = st.tuples(st.sampled_from(temperatures), incoming)
    raise_shrunk_failure(cases, find_failure, max_examples, seed)


def _enumerate_message(
    table: Floats, incoming: Sequence[Sequence[float]], axis: int, temperature: float
) -> Floats:
    others = [scores for other, scores in enumerate(np.ix_(*incoming)) if other != axis]
    totals = np.moveaxis(sum(others, table), axis, 0).reshape(table.shape[axis], -1)
    if temperature == 0:
        return np.asarray(totals.max(axis=1))
    return np.asarray(temperature * logsumexp(totals / temperature, axis=1))
