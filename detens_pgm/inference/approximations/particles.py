"""Sequential importance sampling with resampling, guided by the messages of mini-buckets.

Variables are drawn from the root of the bucket tree downwards. The messages stand in for the
variables that are not drawn yet, and cancel at the end, so the estimate of Z is unbiased whatever
they are (twisted sequential Monte Carlo; Lindsten, Helske and Vihola, 2018).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.bucket_tree import BucketTree
from detens_pgm.inference.elimination.decoding import add_bucket_scores, get_entry
from detens_pgm.inference.elimination.forward_sampling import draw_label, exponentiate_scores
from detens_pgm.inference.random_numbers import (
    create_random_state,
    draw_uniform,
)
from detens_pgm.inference.semiring import copy_scores, fill_scores
from detens_pgm.jit import as_spans, span_kernel, subroutine, vectorize_loops
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

_MIN_EFFECTIVE_FRACTION = 0.5  # Below this effective sample size, the particles are resampled.
_BYTES_PER_PARTICLE = 24  # beside its labels


class _Particles(NamedTuple):
    """Weighted assignments of a bucket tree's positions."""

    labels: NDArray[Any]  # by particle and position
    log_weights: Floats
    weights: Floats  # relative to the highest
    offspring_counts: Ints
    scores: Floats  # workspace, by label
    random_state: Ints


def estimate_particle_work(tree: BucketTree) -> int:
    """Return about how many steps it takes to draw one particle."""
    arities = tree.tables["scope_stop"] - tree.tables["scope_start"]
    sizes = tree.buckets["cardinality"]
    return int(arities.sum() // 2 + (1 + sizes.mean() / 4) * len(arities) + 3 * sizes.sum())


def get_label_type(tree: BucketTree) -> np.dtype[Any]:
    """Return the type of the particles' labels."""
    return np.dtype(np.uint8 if tree.buckets["cardinality"].max() <= 256 else np.int64)


class ParticleSampler:
    """Runs of `count` particles. `values` holds the tables of the split `tree`."""

    def __init__(
        self, tree: BucketTree, values: Floats, count: int, generator: np.random.Generator
    ) -> None:
        self._tree, self._values = tree, values
        self.run_work = count * estimate_particle_work(tree)
        self._particles = _Particles(
            labels=np.zeros(count * len(tree.buckets), get_label_type(tree)),
            log_weights=np.empty(count),
            weights=np.empty(count),
            offspring_counts=np.empty(count, np.int64),
            scores=np.empty(tree.buckets["cardinality"].max()),
            random_state=create_random_state(generator),
        )
        self.labels = self._particles.labels.reshape(count, -1)
        """By particle and position."""
        self.weights = self._particles.weights

    @staticmethod
    def get_particle_bytes(tree: BucketTree) -> int:
        """Return the memory that one particle takes."""
        return len(tree.buckets) * get_label_type(tree).itemsize + _BYTES_PER_PARTICLE

    estimate_work = staticmethod(estimate_particle_work)

    def draw_particles(self, budget: Budget, reference: Ints | None = None) -> float:
        """Return the log of an estimate of Z without the graph's constant.

        With `reference`, an assignment of the variables, particle 0 is held at it. A particle drawn
        by weight is then a step of a Markov chain from `reference` that leaves the distribution
        invariant (conditional SMC; Andrieu, Doucet and Holenstein, 2010).
        """
        tree, particles, is_conditional = self._tree, self._particles, reference is not None
        if reference is not None:
            self.labels[0, :-1] = reference[tree.variables]
        budget.add_work(self.run_work)
        particles.log_weights.fill(0.0)
        step = 1 + len(tree.buckets) * DEADLINE_CHECK_INTERVAL // self.run_work
        for stop in range(len(tree.buckets), 0, -step):
            budget.check_deadline()
            start = max(stop - step, 0)
            log_mean = _extend_particles(tree, self._values, particles, start, stop, is_conditional)
            if log_mean == -math.inf:
                break
        return log_mean + float(self._values[tree.tables[-1]["offset"]])


@span_kernel
def _extend_particles(
    tree: BucketTree,
    values: Floats,
    particles: _Particles,
    start: int,
    stop: int,
    is_conditional: bool,
) -> float:
    """Draw the positions from `stop - 1` down to `start`; return the log of the mean weight."""
    vectorize_loops()
    tree, values, particles = as_spans((tree, values, particles))
    count, length = len(particles.weights), len(tree.buckets)
    for position in range(stop - 1, start - 1, -1):
        bucket = tree.buckets[position]
        scores = particles.scores[: bucket.cardinality]
        is_split = bucket.message_stop - bucket.first_message > 1
        if is_split:  # Resampling waits until now, so that none follows the last weighting.
            _resample_particles(particles, position + 1, is_conditional)
        for particle in range(count):
            if particles.log_weights[particle] == -math.inf:
                continue
            labels = particles.labels[particle * length :]
            fill_scores(scores, 0.0)
            add_bucket_scores(tree, values, labels, position, scores)
            increment, total = exponentiate_scores(scores, 1.0)
            if particle or not is_conditional:
                labels[position] = draw_label(scores, total, draw_uniform(particles.random_state))
            if is_split:  # Otherwise the message is the sum of `scores`.
                increment -= sum_messages(tree, values, labels, position)
                particles.log_weights[particle] += increment + math.log(max(total, 1.0))
    return _update_weights(particles)[0]


@subroutine
def _update_weights(particles: _Particles) -> tuple[float, float]:
    """Set `weights`; return the log of the mean weight, and the sum of `weights`."""
    copy_scores(particles.log_weights, particles.weights)
    max_log_weight, total = exponentiate_scores(particles.weights, 1.0)
    return max_log_weight + math.log(max(total, 1.0) / len(particles.weights)), total


@subroutine
def _resample_particles(particles: _Particles, first_position: int, is_conditional: bool) -> None:
    """If the weights are uneven, overwrite the particles with no offspring by those with many."""
    weights, counts = particles.weights, particles.offspring_counts
    (log_mean, total), square_sum, running_sum = _update_weights(particles), 0.0, 0.0
    for particle in range(len(weights)):
        square_sum += weights[particle] * weights[particle]
        running_sum += weights[particle]
        weights[particle], counts[particle] = running_sum, 0
    if total * total >= _MIN_EFFECTIVE_FRACTION * len(weights) * square_sum:
        return
    # Systematic resampling has less variance; a chain's invariance needs independent draws.
    shift, counts[0] = draw_uniform(particles.random_state), int(is_conditional)
    for draw in range(counts[0], len(weights)):
        point = (
            draw_uniform(particles.random_state)
            if is_conditional
            else (draw + shift) / len(weights)
        )
        low, high = 0, len(weights) - 1
        while low < high:
            middle = (low + high) // 2
            is_after = weights[middle] <= point * total and weights[middle] < total
            low, high = (middle + 1, high) if is_after else (low, middle)
        counts[low] += 1
    length, parent = len(particles.labels) // len(weights), 0
    for particle in range(len(weights)):
        particles.log_weights[particle] = log_mean
        if counts[particle] == 0:
            while counts[parent] <= 1:
                parent += 1
            counts[parent] -= 1
            copy_labels(particles.labels, length, parent, particle, first_position)


@subroutine
def sum_messages(tree: BucketTree, values: Floats, labels: Ints, position: int) -> float:
    """Return the sum of the messages that a bucket sends, at the later positions' `labels`."""
    total = 0.0
    for message in range(tree.buckets[position].first_message, tree.buckets[position].message_stop):
        total += values[get_entry(tree, labels, message, position)[0]]
    return total


@subroutine
def copy_labels(labels: NDArray[Any], length: int, source: int, target: int, start: int) -> None:
    """Copy one row of `labels` to another, from the position `start` on."""
    vectorize_loops()
    source_row, target_row = labels[source * length + start :], labels[target * length + start :]
    for index in range(length - start):
        target_row[index] = source_row[index]
