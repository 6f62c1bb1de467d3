"""The kernels of a cardinality factor. `values` holds the score of each count."""

import math

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.inference.factors.kernels.binary import merge_nonzero_labels, write_marginals
from detens_pgm.inference.factors.kernels.convolution import convolve_scores
from detens_pgm.inference.semiring import copy_scores
from detens_pgm.jit import indirect_kernel, subroutine


@subroutine
def _sort_descending(keys: Floats, workspace: Ints) -> Ints:
    """Return the indices of `keys` from the highest key down, by merge sort."""
    size, width = len(keys), 1
    source, target = workspace[:size], workspace[size : 2 * size]
    for index in range(size):
        source[index] = index
    while width < size:
        for start in range(0, size, 2 * width):
            middle, stop = min(start + width, size), min(start + 2 * width, size)
            left, right = start, middle
            for index in range(start, stop):
                if right == stop or (left < middle and keys[source[left]] >= keys[source[right]]):
                    target[index], left = source[left], left + 1
                else:
                    target[index], right = source[right], right + 1
        source, target, width = target, source, 2 * width
    return source


@indirect_kernel
def maximize_cardinality(factor: KernelArguments) -> int:
    """For any count, the best variables to be non-zero are a prefix of the order by gain.

    That prefix ends before a variable or after it, and one recurrence covers each case. Neither
    subtracts, so `-inf` and huge penalties need no special treatment.
    """
    zeros, others, workspace = merge_nonzero_labels(factor)
    arity, count_scores = len(zeros), factor.values
    for axis in range(arity):
        workspace[axis] = others[axis] - zeros[axis]
    order = _sort_descending(workspace[:arity], factor.int_workspace)
    prefix_sums = workspace[2 * arity :]
    for own_count in range(2):
        messages, best, total = workspace[own_count * arity :], -math.inf, 0.0
        for rank in range(arity):
            axis, best = order[rank], max(best, total + count_scores[rank + own_count])
            messages[axis], prefix_sums[rank] = best, total
            best, total = best + zeros[axis], total + others[axis]
        best, total = -math.inf, 0.0
        for rank in range(arity - 1, -1, -1):
            axis, best = order[rank], max(best, total + count_scores[rank + own_count])
            messages[axis] = max(messages[axis] + total, prefix_sums[rank] + best)
            best, total = best + others[axis], total + zeros[axis]
    write_marginals(factor, workspace, workspace[arity:])
    return 0


@subroutine
def _get_block(level: Floats, width: int, index: int, arity: int) -> Floats:
    """Return a block's scores by count, in a level whose blocks have `width` variables."""
    start = index * (width + 1)
    return level[start : start + max(min(width, arity - index * width), 0) + 1]


@indirect_kernel
def sum_cardinality(factor: KernelArguments) -> int:
    """Convolve count distributions up a binary tree, and correlate `values` with them downwards.

    The count of independent variables has a log-concave distribution, as `convolve_scores` needs.
    """
    zeros, others, workspace = merge_nonzero_labels(factor)
    arity, temperature, windows = len(zeros), factor.temperature, factor.int_workspace
    stride, width, offset = 2 * arity, 1, 6 * arity
    parents, children, reversed_block = workspace, workspace[stride:], workspace[2 * stride :]
    for axis in range(arity):
        workspace[offset + 2 * axis], workspace[offset + 2 * axis + 1] = zeros[axis], others[axis]
    while width < arity:
        for index in range(0, (arity + width - 1) // width, 2):
            left = _get_block(workspace[offset:], width, index, arity)
            merged = _get_block(workspace[offset + stride :], 2 * width, index // 2, arity)
            if len(merged) == len(left):
                copy_scores(left, merged)
            else:
                right = _get_block(workspace[offset:], width, index + 1, arity)
                convolve_scores(left, right, 0, merged, temperature, True, windows)
        width, offset = 2 * width, offset + stride
    copy_scores(factor.values[: arity + 1], parents)
    while width > 1:
        width, offset = width // 2, offset - stride
        for index in range((arity + width - 1) // width):
            parent = _get_block(parents, 2 * width, index // 2, arity)
            child = _get_block(children, width, index, arity)
            last = len(parent) - len(child)
            reversed_block[0] = 0.0
            for count in range(last + 1 if last else 0):
                reversed_block[last - count] = workspace[offset + (index ^ 1) * (width + 1) + count]
            convolve_scores(
                parent, reversed_block[: last + 1], last, child, temperature, True, windows
            )
        parents, children = children, parents
    for axis in range(arity):
        zeros[axis], others[axis] = parents[2 * axis], parents[2 * axis + 1]
    write_marginals(factor, zeros, others)
    return 0
