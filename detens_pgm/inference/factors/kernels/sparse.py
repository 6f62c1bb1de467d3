"""The kernel of a sparse table with a finite default score.

Sorted rows split the unlisted assignments into disjoint boxes: a prefix of a row, a range of
labels on the next axis, and any labels after that. Each axis has two segment trees, one that sums
the incoming scores of a range and one that adds a message to a range. In a tree over k labels,
label i is node k + i and node j has the children 2j and 2j + 1.
"""

import math

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.inference.semiring import combine_scores, copy_scores, fill_scores
from detens_pgm.jit import indirect_kernel, subroutine


@subroutine
def _get_trees(factor: KernelArguments, axis: int) -> tuple[Floats, Floats]:
    start, size = 4 * factor.int_workspace[axis], 2 * factor.cardinalities[axis]
    trees = factor.float_workspace[start : start + 2 * size]
    return trees[:size], trees[size:]


@subroutine
def _add_range(factor: KernelArguments, axis: int, start: int, stop: int, message: float) -> float:
    """Add `message` to the labels from `start` to `stop`, and return their incoming sum."""
    sums, messages = _get_trees(factor, axis)
    shift, total = factor.cardinalities[axis] - factor.int_workspace[axis], -math.inf
    start, stop = start + shift, stop + shift
    while start < stop:
        if start & 1 or stop & 1:
            node = start if start & 1 else stop - 1
            total = combine_scores(total, sums[node], factor.temperature)
            messages[node] = combine_scores(messages[node], message, factor.temperature)
            start, stop = (start + 1, stop) if start & 1 else (start, stop - 1)
        else:
            start, stop = start >> 1, stop >> 1
    return total


@subroutine
def _find_first_difference(factor: KernelArguments, row: int) -> int:
    """Return the first axis on which `row` differs from the previous one; -1 at either end."""
    if row == 0 or row == factor.row_count:
        return -1
    arity, axis = len(factor.cardinalities), 0
    while factor.rows[row * arity + axis] == factor.rows[(row - 1) * arity + axis]:
        axis += 1
    return axis


@subroutine
def _add_row(
    factor: KernelArguments, row: int, prefixes: Floats, suffixes: Floats, unlisted: Floats
) -> None:
    """Add a row, the boxes between it and the previous row, and those that close its prefixes."""
    arity, offsets, temperature = (
        len(factor.cardinalities),
        factor.int_workspace,
        factor.temperature,
    )
    labels = factor.rows[row * arity :]
    for axis in range(arity):
        prefixes[axis + 1] = prefixes[axis] + factor.incoming[labels[axis]]
    left_axis, right_axis = (
        _find_first_difference(factor, row),
        _find_first_difference(factor, row + 1),
    )
    subtotal = prefixes[arity] + factor.values[row]
    for axis in range(arity - 1, -1, -1):
        label, message, total = labels[axis], prefixes[axis] + suffixes[axis + 1], -math.inf
        if axis >= left_axis:
            start = (
                factor.rows[(row - 1) * arity + axis] + 1 if axis == left_axis else offsets[axis]
            )
            total = _add_range(factor, axis, start, label, message)
        if axis > right_axis:
            right_total = _add_range(factor, axis, label + 1, offsets[axis + 1], message)
            total = combine_scores(total, right_total, temperature)
        unlisted[axis + 1] = combine_scores(unlisted[axis + 1], prefixes[axis] + total, temperature)
        factor.marginals[label] = combine_scores(factor.marginals[label], subtotal, temperature)
        subtotal = combine_scores(subtotal, message + total, temperature)


@indirect_kernel
def marginalize_rows_with_default(factor: KernelArguments) -> int:
    """`values` holds the scores of the sorted rows, then the default."""
    arity, offsets, temperature = (
        len(factor.cardinalities),
        factor.int_workspace,
        factor.temperature,
    )
    prefixes = factor.float_workspace[4 * len(factor.incoming) :]
    # By axis: the default plus the sum of this and later axes; the prefixes that are in no row.
    suffixes, unlisted = prefixes[arity + 1 :], prefixes[2 * arity + 2 : 3 * arity + 3]
    prefixes[0], suffixes[arity] = 0.0, factor.values[factor.row_count]
    offsets[arity] = len(factor.incoming)
    for axis in range(arity - 1, -1, -1):
        size = factor.cardinalities[axis]
        offsets[axis] = offsets[axis + 1] - size
        sums, messages = _get_trees(factor, axis)
        fill_scores(messages, -math.inf)
        copy_scores(factor.incoming[offsets[axis] : offsets[axis + 1]], sums[size:])
        for node in range(size - 1, 0, -1):
            sums[node] = combine_scores(sums[2 * node], sums[2 * node + 1], temperature)
        suffixes[axis] = suffixes[axis + 1] + sums[1]
    fill_scores(factor.marginals, -math.inf)
    fill_scores(unlisted, -math.inf)
    for row in range(factor.row_count):
        _add_row(factor, row, prefixes, suffixes, unlisted)
    total = -math.inf if factor.row_count else 0.0
    for axis in range(arity):
        size, (sums, messages) = factor.cardinalities[axis], _get_trees(factor, axis)
        messages[1] = combine_scores(messages[1], total + suffixes[axis + 1], temperature)
        for node in range(2, 2 * size):
            messages[node] = combine_scores(messages[node], messages[node >> 1], temperature)
        marginals = factor.marginals[offsets[axis] :]
        for label in range(size):
            marginal = sums[size + label] + messages[size + label]
            marginals[label] = combine_scores(marginals[label], marginal, temperature)
        total = combine_scores(total + sums[1], unlisted[axis + 1], temperature)
    return factor.row_count
