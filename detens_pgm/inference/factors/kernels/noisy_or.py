"""The kernels of a noisy OR. `values` holds p, log(p) and log(1 - p); the leak's come last."""

import math

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.inference.factors.kernels.binary import merge_nonzero_labels, write_marginals
from detens_pgm.inference.semiring import combine_scores
from detens_pgm.jit import indirect_kernel, subroutine

_STATE_SIZE = 3  # a state is: the activation probability, the score, and score + log(probability)
_RELATIVE_ROUNDING = 1e-14
_MAX_LIST_LENGTH = 4096  # states, at temperature 0
_MAX_PAIRED_SIZE = 8 * _STATE_SIZE  # Shorter lists are combined pair by pair.


@indirect_kernel
def sum_noisy_or(factor: KernelArguments) -> int:
    """At temperature 1, run forward-backward on the state "some earlier parent has activated"."""
    zeros, others, prefixes = merge_nonzero_labels(factor)
    child = len(zeros) - 1
    log_successes, log_failures = factor.values[child + 1 :], factor.values[2 * child + 2 :]
    inactive, active = log_failures[child], log_successes[child]
    for axis in range(child):
        total = combine_scores(zeros[axis], others[axis], 1.0)
        prefixes[3 * axis], prefixes[3 * axis + 1], prefixes[3 * axis + 2] = inactive, active, total
        active = combine_scores(active + total, inactive + others[axis] + log_successes[axis], 1.0)
        inactive += combine_scores(zeros[axis], others[axis] + log_failures[axis], 1.0)
    if_inactive, if_active = zeros[child], others[child]
    zeros[child], others[child] = inactive, active
    for axis in range(child - 1, -1, -1):
        inactive, active = prefixes[3 * axis], prefixes[3 * axis + 1] + if_active
        if_true = combine_scores(
            log_failures[axis] + if_inactive, log_successes[axis] + if_active, 1.0
        )
        if_false = if_inactive
        if_inactive = combine_scores(zeros[axis] + if_false, others[axis] + if_true, 1.0)
        if_active += prefixes[3 * axis + 2]
        zeros[axis] = combine_scores(inactive + if_false, active, 1.0)
        others[axis] = combine_scores(inactive + if_true, active, 1.0)
    write_marginals(factor, zeros, others)
    return 0


@subroutine
def _get_log(probability: float) -> float:
    return math.log(probability) if probability > 0 else -math.inf


@subroutine
def _append_state(
    states: Floats,
    size: int,
    probability: float,
    score: float,
    log_probability: float,
    temperature: float,
) -> int:
    """Append a state to `states[:size]`, which rise in probability, and return the new size.

    At temperature 0 a state dominates another if it is as good both when no other parent activates
    the child and when one surely does, because the value is linear in between.
    """
    if temperature == 0:
        while size and states[size - 2] <= score:
            size -= _STATE_SIZE
        if size and states[size - 1] >= score + log_probability:
            return size
    elif size and probability <= states[size - 3] * (1 + _RELATIVE_ROUNDING):
        size -= _STATE_SIZE
        score = combine_scores(score, states[size + 1], temperature)
    if size + _STATE_SIZE > len(states):
        raise UnsupportedProblemError(
            "exact messages of a NoisyOrFactor need more than 2^20 states at this temperature"
        )
    states[size], states[size + 1], states[size + 2] = probability, score, score + log_probability
    return size + _STATE_SIZE


@subroutine
def _add_parent(
    states: Floats,
    output: Floats,
    zero: float,
    other: float,
    probability: float,
    temperature: float,
) -> int:
    """Merge the states with the parent false and with it true, and return the size of `output`."""
    false_index = len(states) if zero == -math.inf or (temperature == 0 and zero <= other) else 0
    true_index, size = len(states) if other == -math.inf else 0, 0
    while false_index < len(states) or true_index < len(states):
        raised = 2.0
        if true_index < len(states):
            raised = states[true_index] + (1 - states[true_index]) * probability
        if false_index < len(states) and states[false_index] <= raised:
            raised, score = states[false_index], states[false_index + 1] + zero
            false_index += _STATE_SIZE
        else:
            score = states[true_index + 1] + other
            true_index += _STATE_SIZE
        size = _append_state(output, size, raised, score, _get_log(raised), temperature)
    return size


@subroutine
def _coarsen_states(states: Floats, size: int) -> int:
    """Replace each pair of neighbours by a state that dominates both, and return the new size."""
    for index in range(0, size, 2 * _STATE_SIZE):
        probability = states[min(index + _STATE_SIZE, size - _STATE_SIZE)]
        states[index // 2], states[index // 2 + 1] = probability, states[index + 1]
    return (size + _STATE_SIZE) // (2 * _STATE_SIZE) * _STATE_SIZE


@subroutine
def _maximize_active(prefixes: Floats, suffixes: Floats, probability: float, best: Ints) -> float:
    """Bisect on the prefix: the likelier it is to activate, the less its best suffix is."""
    count, step, total = len(prefixes) // _STATE_SIZE, 1, -math.inf
    while 2 * step <= count:
        step *= 2
    while step:
        for i in range(step - 1, count, 2 * step):
            start = best[i + step] if i + step < count else 0
            stop = best[i - step] + 1 if i >= step else len(suffixes)
            first, max_score = prefixes[_STATE_SIZE * i], -math.inf
            first += (1 - first) * probability
            for j in range(start, stop, _STATE_SIZE):
                score = suffixes[j + 1] + _get_log(first + (1 - first) * suffixes[j])
                if score >= max_score:
                    max_score, best[i] = score, j
            total = max(total, prefixes[_STATE_SIZE * i + 1] + max_score)
        step //= 2
    return total


@subroutine
def _sum_active(
    factor: KernelArguments, prefixes: Floats, suffixes: Floats, probability: float
) -> float:
    """Return the score of an active child, where one more cause has the given `probability`."""
    total, temperature = -math.inf, factor.temperature
    factor.extra_work[0] += 4 * (len(prefixes) + len(suffixes))
    if temperature == 0 and min(len(prefixes), len(suffixes)) > _MAX_PAIRED_SIZE:
        workspace = factor.int_workspace[len(factor.cardinalities) + 2 :]
        return _maximize_active(prefixes, suffixes, probability, workspace)
    for i in range(0, len(prefixes), _STATE_SIZE):
        first = prefixes[i] + (1 - prefixes[i]) * probability
        for j in range(0, len(suffixes), _STATE_SIZE):
            score = prefixes[i + 1] + suffixes[j + 1]
            if temperature == 0 and score <= total:
                break
            score += _get_log(first + (1 - first) * suffixes[j])
            total = combine_scores(total, score, temperature)
    return total


@indirect_kernel
def marginalize_noisy_or(factor: KernelArguments) -> int:
    """At any temperature, keep a list of states for each prefix and suffix of the parents.

    At temperature 0 a list that grows too long is coarsened, which gives upper bounds.
    """
    zeros, others, workspace = merge_nonzero_labels(factor)
    child, temperature, offsets = len(zeros) - 1, factor.temperature, factor.int_workspace
    probabilities, log_failures = factor.values, factor.values[2 * child + 2 :]
    prefix_inactive, states = workspace, workspace[child + 1 :]
    max_size = len(states)
    if temperature == 0 and child > 12:  # With fewer parents, no list can be too long.
        max_size = min(len(states) // (2 * child + 4), _STATE_SIZE * _MAX_LIST_LENGTH)
    # The first list is the empty suffix, and list `axis + 1` is the prefix before `axis`.
    states[0], states[1], states[2] = 0.0, 0.0, -math.inf
    offsets[0], suffixes, prefix_inactive[0] = (
        _STATE_SIZE,
        states[:_STATE_SIZE],
        log_failures[child],
    )
    states[3], states[4], offsets[1] = probabilities[child], 0.0, 2 * _STATE_SIZE
    for axis in range(child):
        prefixes, output = states[offsets[axis] : offsets[axis + 1]], states[offsets[axis + 1] :]
        size = _add_parent(
            prefixes, output, zeros[axis], others[axis], probabilities[axis], temperature
        )
        while size > max_size:
            size = _coarsen_states(output, size)
        offsets[axis + 2] = offsets[axis + 1] + size
        inactive = combine_scores(zeros[axis], others[axis] + log_failures[axis], temperature)
        prefix_inactive[axis + 1] = prefix_inactive[axis] + inactive
    if_inactive, if_active, free = zeros[child], others[child], offsets[child + 1]
    zeros[child] = prefix_inactive[child]
    others[child] = _sum_active(factor, states[offsets[child] : free], suffixes, 0.0)
    for axis in range(child - 1, -1, -1):
        prefixes, zero, other = states[offsets[axis] : offsets[axis + 1]], zeros[axis], others[axis]
        zeros[axis] = prefix_inactive[axis] + if_inactive
        others[axis] = zeros[axis] + log_failures[axis]
        if_inactive += combine_scores(zero, other + log_failures[axis], temperature)
        if if_active > -math.inf:
            active = _sum_active(factor, prefixes, suffixes, 0.0)
            zeros[axis] = combine_scores(zeros[axis], if_active + active, temperature)
            active = _sum_active(factor, prefixes, suffixes, probabilities[axis])
            others[axis] = combine_scores(others[axis], if_active + active, temperature)
            size = _add_parent(
                suffixes, states[free:], zero, other, probabilities[axis], temperature
            )
            while size > max_size:
                size = _coarsen_states(states[free:], size)
            suffixes, free = states[free : free + size], free + size
    write_marginals(factor, zeros, others)
    return 0
