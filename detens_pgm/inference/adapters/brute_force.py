"""Score every assignment: the reference that cleverer back ends are held against."""

from itertools import product
from math import log2

import numpy as np

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.factors.base import (
    MAX_EXPANDED_ENTRIES,
    compute_checked_scores,
    count_entries,
)
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.solution import Run, Solution

MAX_BITS = 32
_BLOCK_ENTRIES = 2**16


def _get_unsupported_reason(problem: Problem) -> str | None:
    bits = sum(map(log2, problem.cardinalities))
    if bits > MAX_BITS:
        return f"brute force stops at 2^{MAX_BITS} assignments, and the problem has 2^{bits:.1f}"
    return None


@refuses(_get_unsupported_reason)
def brute_force(problem: Problem, *, time_limit: float | None = None) -> Solution:
    """Return the first best assignment, in time proportional to assignments times factors.

    The joint table is built a block at a time, so memory does not grow with it.
    """
    sizes = problem.cardinalities
    with Run(problem, time_limit) as run:
        tables = [
            factor.dense(sizes) if count_entries(factor, sizes) <= MAX_EXPANDED_ENTRIES else None
            for factor in problem.stored_factors
        ]
        outer, inner, block_size = [v for v, size in enumerate(sizes) if size > 1], list[int](), 1
        while outer and block_size < _BLOCK_ENTRIES:
            inner.insert(0, outer.pop())
            block_size *= sizes[inner[0]]
        labels = np.zeros(len(sizes), np.int64)
        grid = dict(zip(inner, np.ix_(*(np.arange(sizes[v]) for v in inner)), strict=True))
        for prefix in product(*(range(sizes[v]) for v in outer)):
            labels[outer] = prefix
            block: Floats = np.zeros([sizes[v] for v in inner])
            for factor, table in zip(problem.stored_factors, tables, strict=True):
                columns = tuple(grid.get(variable, labels[variable]) for variable in factor.scope)
                if table is not None:
                    block += table[columns]
                else:
                    rows = np.stack(np.broadcast_arrays(*columns), axis=-1)
                    scores = compute_checked_scores(factor, rows.reshape(-1, len(columns)))
                    block += scores.reshape(rows.shape[:-1])
            labels[inner] = np.unravel_index(block.argmax(), block.shape)
            run.report(labels, float(block.max()))
            if run.finished:
                break
        if (labels[outer] + 1 == [sizes[v] for v in outer]).all():
            run.report(bound=run.score)
    return run.solution()
