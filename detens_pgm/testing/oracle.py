"""The score of every assignment, from `compute_scores` alone: no solver's kernel takes part."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detens_pgm.inference import Factor, Problem
from detens_pgm.inference.factors.base import compute_checked_scores

MAX_ASSIGNMENTS = 2**24


def joint_table(problem: Problem) -> NDArray[np.float64]:
    """Return the score of every assignment, with one axis a variable. For small problems only.

    Examples
    --------
    >>> from detens_pgm import SubstructureTable
    >>> joint_table(Problem([2, 3], [SubstructureTable((0, 1), [(1, 2)], [5.0])]))
    array([[  0.,   0.,   0.],
           [  0., -inf,   5.]])
    """
    shape = tuple(problem.cardinalities)
    _check_size(shape)
    labels, joint = np.indices(shape, sparse=True), np.zeros(shape)
    for factor in problem.factors:
        scores = enumerate_scores(factor, [shape[variable] for variable in factor.scope])
        joint += scores[tuple(labels[variable] for variable in factor.scope)]
    return joint


def enumerate_scores(factor: Factor, shape: Sequence[int]) -> NDArray[np.float64]:
    """Call a factor's `compute_scores` on every assignment of variables with this `shape`."""
    _check_size(shape)
    if not shape:
        return compute_checked_scores(factor, np.empty((1, 0), np.int64)).reshape(())
    chunks = np.array_split(np.arange(math.prod(shape)), 1 + math.prod(shape) // 2**16)
    rows = (np.column_stack(np.unravel_index(chunk, shape)) for chunk in chunks)
    return np.concatenate([compute_checked_scores(factor, labels) for labels in rows]).reshape(
        shape
    )


def _check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_ASSIGNMENTS:
        raise ValueError(
            f"enumeration stops at {MAX_ASSIGNMENTS:,} assignments; use fewer variables"
        )
