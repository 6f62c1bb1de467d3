"""The kernel of a list of rows, which also filters them during search."""

import math

from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.inference.semiring import combine_scores, fill_scores
from detens_pgm.jit import indirect_kernel, subroutine, vectorize_loops


@subroutine
def _accumulate_rows(factor: KernelArguments, arity: int, temperature: float) -> int:
    rows, scores, marginals, row_count = (
        factor.rows,
        factor.values,
        factor.marginals,
        factor.row_count,
    )
    for row in range(row_count - 1, -1, -1):
        total, labels = scores[row], rows[row * arity :]
        for axis in range(arity):
            total += factor.incoming[labels[axis]]
        if total < factor.threshold:
            row_count -= 1
            scores[row], scores[row_count] = scores[row_count], scores[row]
            last = rows[row_count * arity :]
            for axis in range(arity):
                labels[axis], last[axis] = last[axis], labels[axis]
        else:
            for axis in range(arity):
                label = labels[axis]
                marginals[label] = combine_scores(marginals[label], total, temperature)
    return row_count


@subroutine
def accumulate_rows(factor: KernelArguments) -> int:
    """Add each row to the `marginals` of its labels, and return how many rows remain.

    A dropped row is swapped behind the others, so restoring the count restores the rows.
    """
    # With constant arguments the compiler unrolls the loops over axes, which doubles the speed.
    if factor.temperature == 0 and len(factor.cardinalities) == 2:
        return _accumulate_rows(factor, 2, 0.0)
    if factor.temperature == 0 and len(factor.cardinalities) == 3:
        return _accumulate_rows(factor, 3, 0.0)
    return _accumulate_rows(factor, len(factor.cardinalities), factor.temperature)


@indirect_kernel
def marginalize_rows(factor: KernelArguments) -> int:
    """Handle a factor whose unlisted rows are infeasible."""
    vectorize_loops()
    fill_scores(factor.marginals, -math.inf)
    return accumulate_rows(factor)
