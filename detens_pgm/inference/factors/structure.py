"""Recognise Potts models and truncated distances in dense square tables."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from detens_pgm.inference.arrays import Floats

_MIN_LABELS_FOR_STRUCTURE = 5  # With fewer labels, the dense kernels are as fast.
_ENTRIES_PER_CALL = 2**16


def find_structured_kernel(tables: Floats, check_deadline: Callable[[], Any] = bool) -> Any | None:
    """Return a fast kernel that suits all `tables`, of shape (m, k, k), each with its weight."""
    if (exponent := find_distance_exponent(tables, check_deadline)) is None:
        return None
    if exponent == 0:  # A table starts with the same two values as a `PottsFactor`.
        from detens_pgm.inference.factors.kernels.potts import marginalize_potts

        return marginalize_potts
    from detens_pgm.inference.factors.kernels import distance

    return [distance.marginalize_linear_table, distance.marginalize_quadratic_table][exponent - 1]


def find_distance_exponent(tables: Floats, check_deadline: Callable[[], Any] = bool) -> int | None:
    """Return 0 for Potts tables, 1 or 2 for truncated distances, and otherwise `None`."""
    if (label_count := tables.shape[1]) < _MIN_LABELS_FOR_STRUCTURE:
        return None
    distances = np.abs(np.subtract.outer(np.arange(label_count), np.arange(label_count)))
    step = max(_ENTRIES_PER_CALL // distances.size, 1)
    for exponent in range(3):
        for start in range(0, len(tables), step):
            check_deadline()
            if not _has_exponent(tables[start : start + step], distances, exponent):
                break
        else:
            return exponent
    return None


def _has_exponent(tables: Floats, distances: Any, exponent: int) -> bool:
    equal, adjacent, farthest = tables[:, :1, :1], tables[:, :1, 1:2], tables[:, :1, -1:]
    if equal.min() == -inf:
        return False
    if exponent == 0:
        return np.array_equal(tables, np.where(distances, adjacent, equal))
    if tables.min() == -inf or not (adjacent < equal).all():
        return False
    expected = np.maximum(equal - (equal - adjacent) * distances**exponent, farthest)
    return bool((np.abs(tables - expected) <= 1e-14 * np.abs(expected)).all())
