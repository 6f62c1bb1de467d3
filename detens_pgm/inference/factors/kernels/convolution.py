"""Convolution in the semiring of scores, which is fast if the filter is concave."""

import math

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.jit import subroutine

_LOG_NEGLIGIBLE = 50.0  # A million terms this far below the largest do not change a sum.


@subroutine
def convolve_scores(
    signal: Floats,
    weights: Floats,
    shift: int,
    output: Floats,
    temperature: float,
    is_concave: bool,
    windows: Ints,
) -> None:
    """Set `output[i]` to the semiring sum over j of `signal[j] + weights[shift + i - j]`.

    With concave `weights` the terms form a Monge matrix: the window of the terms that matter only
    moves right as i grows. Bisecting on i then costs O(n log n), plus the widths of the windows.
    The workspace `windows` needs `2 * len(output)` entries.
    """
    first_weight, last_weight, size = 0, len(weights) - 1, len(output)
    while first_weight <= last_weight and weights[first_weight] == -math.inf:
        first_weight += 1
    while first_weight <= last_weight and weights[last_weight] == -math.inf:
        last_weight -= 1
    step = 1
    while 2 * step <= size:
        step *= 2
    while step:
        for i in range(step - 1, size, 2 * step):
            low = windows[2 * (i - step)] if is_concave and i >= step else 0
            high = (
                windows[2 * (i + step) + 1] if is_concave and i + step < size else len(signal) - 1
            )
            start, stop = max(low, shift + i - last_weight), min(high, shift + i - first_weight) + 1
            output[i], first, last = _sum_window(
                signal, weights, shift + i, start, stop, temperature
            )
            windows[2 * i], windows[2 * i + 1] = max(first, low), min(last, high)
        step //= 2


@subroutine
def _sum_window(
    signal: Floats, weights: Floats, shift: int, start: int, stop: int, temperature: float
) -> tuple[float, int, int]:
    """Return the sum of the terms from `start` to `stop`, and the first and last that matter."""
    max_term, first, last = -math.inf, stop, start - 1
    for j in range(start, stop):
        if signal[j] + weights[shift - j] > max_term:
            max_term, first, last = signal[j] + weights[shift - j], j, j
    if temperature == 0 or max_term == -math.inf:
        return max_term, first, last
    total = 0.0
    for j in range(start, stop):
        exponent = (signal[j] + weights[shift - j] - max_term) / temperature
        if exponent > -_LOG_NEGLIGIBLE:
            total, first, last = total + math.exp(exponent), min(first, j), j
    return max_term + temperature * math.log(total), first, last
