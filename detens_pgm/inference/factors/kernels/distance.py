"""Distance transforms: the kernels of truncated distances."""

import math

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.inference.factors.kernels.convolution import convolve_scores
from detens_pgm.inference.semiring import combine_scores, copy_scores, fill_scores
from detens_pgm.jit import indirect_kernel, subroutine


@subroutine
def _add_linear_side(
    signal: Floats, output: Floats, step: int, weight: float, radius: int, temperature: float
) -> None:
    """Add `signal[j] - weight * d` for the j that precede an index by d = 1 to `radius`.

    `step` is the direction, 1 or -1. The window is a prefix of one block of `radius` entries plus
    a suffix of the previous block (van Herk, 1992), so that nothing is subtracted.
    """
    origin = 0 if step > 0 else len(signal) - 1
    for start in range(0, len(signal), radius):
        stop, running = min(start + radius, len(signal)), -math.inf
        for i in range(start, stop):
            index = origin + step * i
            output[index] = combine_scores(output[index], running, temperature)
            running = combine_scores(running, signal[index], temperature) - weight
        running = -math.inf
        for i in range(start + radius - 1 if start else -1, start - 1, -1):
            term = signal[origin + step * (i - radius)] - weight * (start + radius - i)
            running = combine_scores(running, term, temperature)
            if i < stop:
                index, term = origin + step * i, running - weight * (i - start)
                output[index] = combine_scores(output[index], term, temperature)


@subroutine
def _add_tails(
    signal: Floats, output: Floats, radius: int, score: float, temperature: float
) -> None:
    """Add `signal[j] + score` for the j at a distance of more than `radius`."""
    last, prefix, suffix = len(signal) - 1, -math.inf, -math.inf
    for i in range(last - radius):
        prefix = combine_scores(prefix, signal[i] + score, temperature)
        suffix = combine_scores(suffix, signal[last - i] + score, temperature)
        right, left = i + radius + 1, last - i - radius - 1
        output[right] = combine_scores(output[right], prefix, temperature)
        output[left] = combine_scores(output[left], suffix, temperature)


@subroutine
def _maximize_linear(
    factor: KernelArguments, weight: float, truncation: float, constant: float
) -> None:
    """Handle `weight > 0` and equal cardinalities at temperature 0, by one pass each way."""
    size, from_left = factor.cardinalities[0], factor.float_workspace
    for side in range(factor.target_axis == 1, 1 if factor.target_axis == 0 else 2):
        source, incoming = factor.incoming[(1 - side) * size :], factor.incoming[side * size :]
        from_right = marginals = factor.marginals[side * size :]
        left = right = highest = -math.inf
        for label in range(size):
            left = combine_scores(left - weight, source[label], 0.0)
            right = combine_scores(right - weight, source[size - 1 - label], 0.0)
            from_left[label], from_right[size - 1 - label] = left, right
            highest = combine_scores(highest, source[label], 0.0)
        truncated = highest - weight * truncation
        for label in range(size):
            message = combine_scores(from_left[label], from_right[label], 0.0)
            marginals[label] = incoming[label] + combine_scores(message, truncated, 0.0) + constant


@subroutine
def _marginalize(
    factor: KernelArguments, weight: float, truncation: float, exponent: float, constant: float
) -> None:
    is_square = factor.cardinalities[0] == factor.cardinalities[1]
    if is_square and exponent == 1 and weight > 0 and factor.temperature == 0:
        _maximize_linear(factor, weight, truncation, constant)
        return
    middle, temperature, workspace = (
        factor.cardinalities[0],
        factor.temperature,
        factor.float_workspace,
    )
    size = max(middle, factor.cardinalities[1])
    signal, output = workspace[:size], workspace[size : 2 * size]
    radius = size - 1
    if truncation < radius**exponent:
        radius = int(truncation ** (1 / exponent))
    weights = workspace[2 * size : 2 * size + 2 * radius + 1]
    if exponent != 1:
        for distance in range(radius + 1):
            cost = distance * distance if exponent == 2 else distance**exponent
            weights[radius - distance] = weights[radius + distance] = -weight * cost
    for side in range(factor.target_axis == 1, 1 if factor.target_axis == 0 else 2):
        source = factor.incoming[:middle] if side else factor.incoming[middle:]
        copy_scores(source, signal)
        fill_scores(signal[len(source) :], -math.inf)
        if exponent != 1 or radius == 0:
            weights[radius], is_concave = 0.0, weight >= 0 and exponent > 1
            convolve_scores(
                signal, weights, radius, output, temperature, is_concave, factor.int_workspace
            )
        else:
            copy_scores(signal, output)
            for step in range(-1, 2, 2):
                _add_linear_side(signal, output, step, weight, radius, temperature)
        _add_tails(signal, output, radius, -weight * truncation, temperature)
        start = middle * side
        for label in range(factor.cardinalities[side]):
            factor.marginals[start + label] = (
                factor.incoming[start + label] + output[label] + constant
            )


@indirect_kernel
def marginalize_distance(factor: KernelArguments) -> int:
    """`values` holds the weight, the truncation and the exponent."""
    _marginalize(factor, factor.values[0], factor.values[1], factor.values[2], 0.0)
    return 0


@subroutine
def _marginalize_table(factor: KernelArguments, exponent: float) -> int:
    """Read the parameters from the first row of a square table of truncated distances."""
    constant, last_score = factor.values[0], factor.values[factor.cardinalities[0] - 1]
    weight = constant - factor.values[1]
    _marginalize(factor, weight, (constant - last_score) / weight, exponent, constant)
    return 0


@indirect_kernel
def marginalize_linear_table(factor: KernelArguments) -> int:
    return _marginalize_table(factor, 1.0)


@indirect_kernel
def marginalize_quadratic_table(factor: KernelArguments) -> int:
    return _marginalize_table(factor, 2.0)
