"""Kernels of dense tables. They skip the slices of labels whose incoming score is `-inf`."""

import math

from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.inference.semiring import combine_scores, fill_scores, find_max
from detens_pgm.jit import indirect_kernel, subroutine, vectorize_loops

_MIN_ACCURATE_SUM = 1e-280  # Below this, terms that underflowed may matter.


@indirect_kernel
def marginalize_table(factor: KernelArguments) -> int:
    """Traverse the axes depth first, which takes O(entries) at any arity."""
    incoming, marginals, temperature = factor.incoming, factor.marginals, factor.temperature
    arity = len(factor.cardinalities)
    cursors, stops = factor.int_workspace, factor.int_workspace[arity:]
    strides = factor.int_workspace[2 * arity :]
    prefix_sums, subtotals = factor.float_workspace, factor.float_workspace[arity:]
    stride, stop = 1, len(incoming)
    for axis in range(arity - 1, -1, -1):
        strides[axis], stops[axis] = stride, stop
        stride, stop = stride * factor.cardinalities[axis], stop - factor.cardinalities[axis]
    fill_scores(marginals, -math.inf)
    axis, entry, cursors[0], prefix_sums[0], subtotals[0] = 0, 0, 0, 0.0, -math.inf
    while True:
        subtotal = subtotals[axis]
        if axis == arity - 1:
            for label in range(cursors[axis], stops[axis]):
                total = prefix_sums[axis] + factor.values[entry] + incoming[label]
                marginals[label] = combine_scores(marginals[label], total, temperature)
                subtotal, entry = combine_scores(subtotal, total, temperature), entry + 1
        elif cursors[axis] < stops[axis]:
            if incoming[cursors[axis]] == -math.inf:
                entry, cursors[axis] = entry + strides[axis], cursors[axis] + 1
            else:
                prefix_sums[axis + 1] = prefix_sums[axis] + incoming[cursors[axis]]
                cursors[axis + 1], subtotals[axis + 1] = stops[axis], -math.inf
                axis += 1
            continue
        if axis == 0:
            return 0
        axis -= 1
        marginals[cursors[axis]] = combine_scores(marginals[cursors[axis]], subtotal, temperature)
        subtotals[axis] = combine_scores(subtotals[axis], subtotal, temperature)
        cursors[axis] += 1


@subroutine
def _maximize_rectangle(factor: KernelArguments, height: int, width: int) -> None:
    column_incoming, column_maxima = factor.incoming[height:], factor.marginals[height:]
    for column in range(width):
        column_maxima[column] = -math.inf
    for row in range(height):
        row_incoming, row_max, scores = (
            factor.incoming[row],
            -math.inf,
            factor.values[row * width :],
        )
        if row_incoming > -math.inf:
            for column in range(width):
                total = row_incoming + scores[column] + column_incoming[column]
                column_maxima[column] = combine_scores(column_maxima[column], total, 0.0)
                row_max = combine_scores(row_max, total, 0.0)
        factor.marginals[row] = row_max


@subroutine
def _maximize_matrix(factor: KernelArguments) -> None:
    height, width = factor.cardinalities[0], factor.cardinalities[1]
    if height == 2 and width == 2:  # With constant arguments the compiler unrolls the loops.
        _maximize_rectangle(factor, 2, 2)
    else:
        _maximize_rectangle(factor, height, width)


@indirect_kernel
def maximize_matrix(factor: KernelArguments) -> int:
    """Handle two variables at temperature 0."""
    vectorize_loops()
    _maximize_matrix(factor)
    return 0


@indirect_kernel
def sum_matrix(factor: KernelArguments) -> int:
    """Handle two variables at temperature > 0, with one exponential for each entry."""
    height, width, sums = factor.cardinalities[0], factor.cardinalities[1], factor.float_workspace
    _maximize_matrix(factor)
    max_total, scale = find_max(factor.marginals[:height]), 1 / factor.temperature
    fill_scores(sums[: height + width], 0.0)
    for row in range(height):
        if factor.marginals[row] > -math.inf:
            for column in range(width):
                total = factor.incoming[row] + factor.values[row * width + column]
                weight = math.exp((total + factor.incoming[height + column] - max_total) * scale)
                sums[row] += weight
                sums[height + column] += weight
    for label in range(height + width):
        if sums[label] > _MIN_ACCURATE_SUM:
            factor.marginals[label] = max_total + factor.temperature * math.log(sums[label])
        elif factor.marginals[label] > -math.inf:
            return marginalize_table(factor)
    return 0
