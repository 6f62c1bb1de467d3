"""A particle filter whose particles are distinct (Fearnhead and Clifford, 2003).

Each particle is extended by every label. Extensions that agree on all variables that later buckets
read are merged, the heavy ones are kept, and the light ones are resampled. The estimate of Z stays
unbiased, and survives large errors of the mini-buckets, but a run ends with only one assignment.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.particles import (
    copy_labels,
    estimate_particle_work,
    get_label_type,
    sum_messages,
)
from detens_pgm.inference.arrays import Floats, Ints, Records, compute_offsets, define_record
from detens_pgm.inference.elimination.bucket_tree import BucketTree
from detens_pgm.inference.elimination.decoding import add_bucket_scores
from detens_pgm.inference.elimination.forward_sampling import exponentiate_scores
from detens_pgm.inference.random_numbers import (
    create_random_state,
    draw_uniform,
)
from detens_pgm.inference.semiring import fill_scores
from detens_pgm.jit import as_spans, span_kernel, subroutine, vectorize_loops
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

_EMPTY = -1
_CANDIDATE = define_record("key parent label", "weight")


class _Beam(NamedTuple):
    labels: NDArray[Any]  # by particle and position
    weights: Floats  # by particle; 0 for one that is not in use
    keys: Ints  # by particle: a hash of the labels that later buckets read
    offspring_counts: Ints
    scores: Floats  # by particle and label
    candidates: Records
    slots: Ints  # a hash table of the candidates
    label_offsets: Ints  # by position
    label_keys: Ints
    expiry_offsets: Ints  # by position: its entries in `expired_positions`
    expired_positions: Ints  # those that no later bucket reads
    random_state: Ints


class StochasticBeam:
    """Runs of at most `count` distinct particles, with the interface of `ParticleSampler`."""

    def __init__(
        self, tree: BucketTree, values: Floats, count: int, generator: np.random.Generator
    ) -> None:
        self._tree, self._values, sizes = tree, values, tree.buckets["cardinality"]
        self.run_work, capacity = count * self.estimate_work(tree), count * int(sizes.max())
        starts, stops = tree.tables["scope_start"], tree.tables["scope_stop"]
        expiries = np.arange(len(sizes))
        np.minimum.at(
            expiries, tree.scopes[: stops[-1]], tree.scopes[starts.repeat(stops - starts)]
        )
        self._beam = _Beam(
            labels=np.zeros(count * len(sizes), get_label_type(tree)),
            weights=np.empty(count),
            keys=np.empty(count, np.int64),
            offspring_counts=np.empty(count, np.int64),
            scores=np.empty(capacity),
            candidates=np.empty(capacity, _CANDIDATE),
            slots=np.empty(2 * capacity, np.int64),
            label_offsets=compute_offsets(sizes),
            label_keys=generator.integers(2**31, size=sizes.sum()),
            expiry_offsets=compute_offsets(np.bincount(expiries, minlength=len(sizes))),
            expired_positions=expiries.argsort(),
            random_state=create_random_state(generator),
        )
        self.labels, self.weights = self._beam.labels.reshape(count, -1), self._beam.weights

    @staticmethod
    def get_particle_bytes(tree: BucketTree) -> int:
        """Return the memory that one particle takes."""
        label_bytes = len(tree.buckets) * get_label_type(tree).itemsize
        return label_bytes + 24 + 56 * int(tree.buckets["cardinality"].max())

    @staticmethod
    def estimate_work(tree: BucketTree) -> int:
        """Return about how many steps one particle takes, with the copies of its labels."""
        return 2 * estimate_particle_work(tree) + len(tree.buckets) ** 2 // 512

    def draw_particles(self, budget: Budget) -> float:
        """Return the log of an estimate of Z without the graph's constant."""
        tree, beam = self._tree, self._beam
        budget.add_work(self.run_work)
        beam.weights.fill(0.0)
        beam.weights[0], beam.keys[0] = 1.0, 0
        log_estimate = float(self._values[tree.tables[-1]["offset"]])
        step = 1 + len(tree.buckets) * DEADLINE_CHECK_INTERVAL // self.run_work
        for stop in range(len(tree.variables), 0, -step):
            budget.check_deadline()
            log_estimate += _extend_beam(tree, self._values, beam, max(stop - step, 0), stop)
        return log_estimate


@span_kernel
def _extend_beam(tree: BucketTree, values: Floats, beam: _Beam, start: int, stop: int) -> float:
    """Assign the positions from `stop - 1` down to `start`; return the log of the mass gained."""
    vectorize_loops()
    tree, values, beam = as_spans((tree, values, beam))
    log_gain = 0.0
    for position in range(stop - 1, start - 1, -1):
        size = tree.buckets[position].cardinality
        for particle in range(len(beam.weights)):
            scores = beam.scores[particle * size : (particle + 1) * size]
            if beam.weights[particle] > 0:
                labels = beam.labels[particle * len(tree.buckets) :]
                offset = math.log(beam.weights[particle]) - sum_messages(
                    tree, values, labels, position
                )
                fill_scores(scores, offset)
                add_bucket_scores(tree, values, labels, position, scores)
            else:
                fill_scores(scores, -math.inf)
        max_score, total = exponentiate_scores(beam.scores[: len(beam.weights) * size], 1.0)
        if total == 0:
            return -math.inf
        log_gain += max_score + math.log(total)
        candidates = beam.candidates[: _merge_extensions(beam, position, total)]
        _select_candidates(beam, candidates)
        _store_candidates(beam, candidates, position)
    return log_gain


@subroutine
def _merge_extensions(beam: _Beam, position: int, total: float) -> int:
    """List one candidate for each key, drawn by weight, and return their number."""
    size = beam.label_offsets[position + 1] - beam.label_offsets[position]
    slots, count = beam.slots[: 2 * size * len(beam.weights)], 0
    for slot in range(len(slots)):
        slots[slot] = _EMPTY
    for particle in range(len(beam.weights)):
        labels = beam.labels[particle * (len(beam.label_offsets) - 1) :]
        for label in range(size):
            weight = beam.scores[particle * size + label] / total
            if weight == 0:
                continue
            labels[position] = label
            key = beam.keys[particle] ^ beam.label_keys[beam.label_offsets[position] + label]
            for index in range(beam.expiry_offsets[position], beam.expiry_offsets[position + 1]):
                expired = beam.expired_positions[index]
                key ^= beam.label_keys[beam.label_offsets[expired] + labels[expired]]
            slot = key * len(slots) >> 31  # Equal keys by chance only add a resampling.
            while slots[slot] != _EMPTY and beam.candidates[slots[slot]].key != key:
                slot = slot + 1 if slot + 1 < len(slots) else 0
            if slots[slot] == _EMPTY:
                slots[slot], count = count, count + 1
                beam.candidates[slots[slot]].weight = 0.0
            candidate = beam.candidates[slots[slot]]
            candidate.key, candidate.weight = key, candidate.weight + weight
            if candidate.weight * draw_uniform(beam.random_state) <= weight:
                candidate.parent, candidate.label = particle, label
    return count


@subroutine
def _select_candidates(beam: _Beam, candidates: Records) -> None:
    """Keep those above a threshold, and raise others to it or drop them, so that the beam fills."""
    capacity, heavy_count = len(beam.weights), -1
    threshold = 1.0 / capacity if len(candidates) > capacity else 0.0
    while threshold > 0:
        count, light_weight = 0, 0.0
        for index in range(len(candidates)):
            is_heavy = candidates[index].weight >= threshold
            count += is_heavy
            light_weight += 0.0 if is_heavy else candidates[index].weight
        if count <= heavy_count or count >= capacity:
            break
        heavy_count, threshold = count, light_weight / (capacity - count)
    remainder, count = threshold * draw_uniform(beam.random_state), 0
    for index in range(len(candidates)):
        candidate = candidates[index]
        if candidate.weight < threshold:
            remainder -= candidate.weight
            candidate.weight = threshold if remainder < 0 else 0.0
            remainder += candidate.weight
        count += candidate.weight > 0
        if count > capacity:  # Only rounding can select one too many.
            candidate.weight = 0.0


@subroutine
def _store_candidates(beam: _Beam, candidates: Records, position: int) -> None:
    """Give a parent's last offspring its row, and the others the rows of parents with none."""
    counts, length, free_row = beam.offspring_counts, len(beam.label_offsets) - 1, 0
    for particle in range(len(counts)):
        counts[particle], beam.weights[particle] = 0, 0.0
    for index in range(len(candidates)):
        counts[candidates[index].parent] += candidates[index].weight > 0
    for index in range(len(candidates)):
        candidate = candidates[index]
        if candidate.weight == 0:
            continue
        row = candidate.parent
        if counts[row] > 1:
            while counts[free_row]:
                free_row += 1
            counts[row], counts[free_row], row = counts[row] - 1, 1, free_row
            copy_labels(beam.labels, length, candidate.parent, row, position + 1)
        beam.labels[row * length + position] = candidate.label
        beam.weights[row], beam.keys[row] = candidate.weight, candidate.key
