"""Independent Markov chains whose stationary distribution is that of a problem.

They alternate two moves. Blocked Gibbs sweeps are local, and take any factor. Where the tables fit,
a conditional run of particles can reach any feasible assignment in one step, which crosses cycles
of hard constraints and the gaps between modes.
"""

from math import inf

import numpy as np

from detens_pgm.inference.approximations.approximation import (
    Approximation,
    find_feasible_labels,
)
from detens_pgm.inference.approximations.block_sweeps import BlockSampler
from detens_pgm.inference.approximations.budget import Budget, OutOfTimeError
from detens_pgm.inference.approximations.convergence import SamplingDiagnostics, diagnose_sequences
from detens_pgm.inference.approximations.particles import ParticleSampler
from detens_pgm.inference.approximations.weighted_mini_buckets import WeightedMiniBuckets
from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.problem import Problem

CHAIN_COUNT = 4
_PARTICLE_COUNT, _MAX_START_TRIES = 32, 4
_CALL_WORK = 2**13  # the steps that Python spends on one move
_MAX_BUFFER_ENTRIES = 2**14
_NOISE_SCALE = 3.0  # nats, on the unaries of the problems whose solutions start the chains


class MarkovChains:
    """`CHAIN_COUNT` chains from dispersed, feasible starts. Only `buckets` enable the particles."""

    def __init__(
        self,
        approximation: Approximation,
        budget: Budget,
        buckets: WeightedMiniBuckets | None = None,
    ) -> None:
        self._approximation, self._problem = approximation, approximation.problem
        self._particles: ParticleSampler | None = None
        if buckets is not None:
            tree, values = buckets.relaxation.tree, buckets.fill_tables(budget)
            self._problem, self._columns = approximation.dense_problem, np.argsort(tree.variables)
            self._particles = ParticleSampler(
                tree, values, _PARTICLE_COUNT, approximation.generator
            )
        self._blocks = BlockSampler(self._problem, approximation.generator)
        particle_work = self._particles.run_work if self._particles else 0
        row_count = (particle_work + _CALL_WORK) // self._blocks.sweep_work
        variable_count = len(self._problem.cardinalities)
        row_count = max(min(row_count, _MAX_BUFFER_ENTRIES // variable_count), 1)
        self._buffer = np.empty((row_count, variable_count), np.int64)
        self.sweep_work = self._blocks.sweep_work + (particle_work + _CALL_WORK) / row_count
        """The steps of one sweep of one chain, with its share of the other move."""
        self._labels = [self._find_start(budget) for _ in range(CHAIN_COUNT)]
        self._sweep_counts = [0] * CHAIN_COUNT

    def _find_start(self, budget: Budget) -> Ints:
        """Take a particle, or else uniform labels, or else a solution under random unaries."""
        problem, generator = self._problem, self._approximation.generator
        for _ in range(_MAX_START_TRIES if self._particles else 0):
            if (labels := self._draw_particle(budget, None)) is not None:
                return labels
        if problem.score(labels := generator.integers(problem.cardinalities)) == -inf:
            sizes = problem.cardinalities
            noise = [Table((v,), generator.gumbel(0, _NOISE_SCALE, k)) for v, k in enumerate(sizes)]
            labels = find_feasible_labels(Problem(sizes, [*problem.stored_factors, *noise]), budget)
        if problem.score(labels) == -inf:
            raise OutOfTimeError
        return labels

    def _draw_particle(self, budget: Budget, reference: Ints | None) -> Ints | None:
        assert self._particles is not None
        if self._particles.draw_particles(budget, reference) == -inf:
            return None
        totals = self._particles.weights.cumsum()
        index = totals.searchsorted(self._approximation.generator.random() * totals[-1], "right")
        return np.asarray(self._particles.labels[index, self._columns], np.int64)

    def _run_sweeps(self, chain: int, max_count: int, budget: Budget) -> Ints:
        """Advance a chain by up to `max_count` sweeps, and return the assignment after each."""
        self._approximation.budget.check_deadline()
        period, labels = len(self._buffer), self._labels[chain]
        if (phase := self._sweep_counts[chain] % period) == 0 and self._particles:
            particle = self._draw_particle(budget, labels)
            assert particle is not None  # The reference keeps a positive weight.
            labels[:] = particle
        samples = self._buffer[: min(max_count, period - phase)]
        budget.add_work(_CALL_WORK)
        self._blocks.run_sweeps(labels, samples, budget)
        self._sweep_counts[chain] += len(samples)
        return samples

    def draw_samples(self, chain: int, samples: Ints, thinning: int, budget: Budget) -> None:
        """Fill each row of `samples` after `thinning` more sweeps of a chain."""
        row, remaining_count = 0, len(samples) * thinning
        while remaining_count:
            sweeps = self._run_sweeps(chain, remaining_count, budget)
            kept = sweeps[(remaining_count - 1) % thinning :: thinning, : samples.shape[1]]
            samples[row : row + len(kept)] = kept
            row, remaining_count = row + len(kept), remaining_count - len(sweeps)

    def measure_frequencies(
        self, length: int, budget: Budget
    ) -> tuple[Floats, SamplingDiagnostics]:
        """Advance each chain by two sequences of `length` sweeps; return each one's marginals."""
        layout, columns = self._approximation.layout, np.arange(self._buffer.shape[1])
        counts = np.zeros((2 * CHAIN_COUNT, layout.size))
        for sequence, row in enumerate(counts):
            remaining_count = length
            while remaining_count:
                sweeps = self._run_sweeps(sequence // 2, remaining_count, budget)
                row += layout.count_samples(sweeps, np.ones(len(sweeps)), columns)
                remaining_count -= len(sweeps)
        for labels in self._labels:
            self._approximation.report_labels(
                labels[: len(self._approximation.problem.cardinalities)]
            )
        counts /= length
        return counts, diagnose_sequences(counts[:, : layout.label_count], length)
