"""Array types, and the checks that turn users' values into them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Records = NDArray[Any]

MAX_SCORE = 1e200  # Sums of scores must not overflow.


def as_integers(values: ArrayLike, name: str) -> Ints:
    """Copy `values` to a C-ordered array of integers, without rounding."""
    try:
        array = np.array(values, order="C")
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array of integers") from None
    if array.dtype == np.int64:
        return array
    if array.dtype.kind in "iub":
        return array.astype(np.int64)
    is_integer = np.zeros(array.shape, bool)
    if array.dtype.kind == "f":
        is_integer = (array == np.rint(array)) & (np.abs(array) < 2**53)
    if not is_integer.all():
        raise ValueError(f"{name} must be integers, got {array[~is_integer].tolist()[0]!r}")
    return array.astype(np.int64)


def as_floats(values: Any, name: str) -> Floats:
    """Copy `values` to a C-ordered array of doubles."""
    try:
        return np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def find_invalid_score(scores: Floats) -> int | None:
    """Return the flat index of the first NaN, `+inf` or magnitude above `MAX_SCORE`."""
    # Here and in other code that every small solve runs, `count_nonzero` is for speed: `any` and
    # `all` take five times as long.
    is_valid = (scores <= MAX_SCORE) & (scores >= -MAX_SCORE)
    if np.count_nonzero(is_valid) < scores.size:
        is_valid |= scores == -np.inf
        if np.count_nonzero(is_valid) < scores.size:
            return int(is_valid.argmin())
    return None


def check_scores(scores: Floats, name: str) -> None:
    """Raise `ValueError` if `scores` has an invalid score."""
    if (index := find_invalid_score(scores)) is not None:
        value = "NaN" if np.isnan(scores.flat[index]) else scores.flat[index]
        position = tuple(map(int, np.unravel_index(index, scores.shape)))
        raise ValueError(
            f"{name} has the score {value} at index {position}; "
            f"a score must be -inf or within ±{MAX_SCORE:g}"
        )


def compute_offsets(sizes: Ints) -> Ints:
    """Return the `len(sizes) + 1` offsets of a ragged array whose items have these sizes."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=offsets[1:])
    return offsets


def define_record(integer_fields: str, float_fields: str = "") -> np.dtype[Any]:
    """Return a dtype whose fields are attributes, in kernels and in Python alike."""
    fields = [(name, "i8") for name in integer_fields.split()]
    fields += [(name, "f8") for name in float_fields.split()]
    assert not any(hasattr(np.record, name) for name, _ in fields), "NumPy would hide a field"
    return np.dtype((np.record, fields))
