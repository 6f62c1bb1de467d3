"""The semiring of scores. Its product is `+`, and its sum depends on a temperature T.

At T > 0 the sum of a and b is T log(exp(a / T) + exp(b / T)), which is sum-product at T = 1. Its
limit at T = 0 is max(a, b), which is max-product. Only kernels can call these functions.
"""

import math

from detens_pgm.inference.arrays import Floats
from detens_pgm.jit import subroutine

_LOG_EPSILON = -37.0  # exp of this is below the precision of a double


@subroutine
def combine_scores(first: float, second: float, temperature: float) -> float:
    """Return the semiring sum of two scores."""
    high = first if first > second else second
    if temperature > 0:
        low = second if first > second else first
        if low > high + _LOG_EPSILON * temperature:
            return high + temperature * math.log(1 + math.exp((low - high) / temperature))
    return high


@subroutine
def find_max(scores: Floats) -> float:
    """Return the highest score, or `-inf` if there is none."""
    max_score = -math.inf
    for index in range(len(scores)):
        max_score = scores[index] if scores[index] > max_score else max_score
    return max_score


@subroutine
def find_argmax(scores: Floats) -> int:
    """Return the index of the first highest score."""
    best_index = 0
    for index in range(1, len(scores)):
        best_index = index if scores[index] > scores[best_index] else best_index
    return best_index


@subroutine
def reduce_scores(scores: Floats, temperature: float) -> float:
    """Return the semiring sum of all `scores`."""
    max_score = find_max(scores)
    if temperature == 0 or max_score == -math.inf or len(scores) == 1:
        return max_score
    total = 0.0
    for index in range(len(scores)):
        total += math.exp((scores[index] - max_score) / temperature)
    return max_score + temperature * math.log(total)


@subroutine
def fill_scores(scores: Floats, value: float) -> None:
    for index in range(len(scores)):
        scores[index] = value


@subroutine
def copy_scores(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]
