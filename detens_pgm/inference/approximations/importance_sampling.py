"""Weighted mini-buckets with importance sampling (Liu, Fisher and Ihler, 2015), with resampling.

Independent runs of particles are averaged, each weighted by its own estimate of Z.
"""

from math import exp, inf, log, sqrt

import numpy as np

from detens_pgm.inference.approximations.approximation import Approximation, Estimate
from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.mini_buckets import (
    plan_mini_buckets,
    read_marginals,
    report_conditioned_sum,
    report_mini_bucket_bounds,
)
from detens_pgm.inference.approximations.particles import ParticleSampler
from detens_pgm.inference.approximations.stochastic_beam import StochasticBeam
from detens_pgm.inference.approximations.weighted_mini_buckets import WeightedMiniBuckets
from detens_pgm.inference.arrays import Ints

_MIN_PARTICLES, _RUN_COUNT = 8, 64
_BEAM_RUN_VALUE = 16  # A run has one sample, but counts as more towards the target: it is slow.
_TARGET_SAMPLES, _TIMED_TARGET_SAMPLES = 2**16, 2**20  # effective ones, after which sampling ends
_PRIOR_RUN_COUNT, _UNTRUSTED_RUN_COUNT = 3.0, 0.2  # the effective runs that a prior is worth
_MIN_EFFECTIVE_RUNS = 2.0  # Below this, one run outweighs all others.
_MIN_EFFECTIVE_SHARE = 0.15  # of the runs
_TRIAL_SHARE, _TRIAL_RUN_COUNT = 0.1, 16  # at most, to compare the beam with the particles
_MIN_MISSED_MASS = 0.1  # nats
_MAX_TRUSTED_RESIDUAL = 0.05

Sampler = ParticleSampler | StochasticBeam


def run_mini_bucket_sampling(approximation: Approximation, budget: Budget) -> None:
    """Bound log Z, and estimate by sampling. With no bucket split, no sample is needed."""
    relaxation = plan_mini_buckets(approximation, budget)
    buckets = report_mini_bucket_bounds(approximation, relaxation, budget.take_share(0.3))
    gradient = relaxation.compute_gradient(
        buckets.fill_tables(budget),
        buckets.clone_temperatures,
        budget,
        approximation.query.include_factors,
    )
    probabilities = read_marginals(approximation, relaxation, gradient)
    approximation.estimate = Estimate(probabilities, buckets.bound, {})
    if relaxation.is_split:
        sample_adaptively(approximation, buckets, budget)


def sample_adaptively(
    approximation: Approximation,
    buckets: WeightedMiniBuckets,
    budget: Budget,
    may_give_up: bool = False,
) -> bool:
    """Sample with plain particles, unless their runs disagree or distinct ones find more mass.

    With `may_give_up`, stop halfway and return false if the runs of both kinds disagree, and the
    earlier estimate is the safer one.
    """
    plain = ImportanceSampler(approximation, buckets, budget)
    beam = ImportanceSampler(approximation, buckets, budget, StochasticBeam)
    plain.draw_runs(budget.take_share(0.2))
    if beam.run_work < _TRIAL_SHARE * budget.remaining_work:
        beam.draw_runs(budget.take_share(_TRIAL_SHARE), _TRIAL_RUN_COUNT)
    margin = _MIN_MISSED_MASS + 3 * sqrt(plain.relative_variance + beam.relative_variance)
    min_run_count = max(_MIN_EFFECTIVE_SHARE * plain.run_count, _MIN_EFFECTIVE_RUNS)
    is_plain_poor = (
        plain.effective_run_count < min_run_count or beam.log_mean > plain.log_mean + margin
    )
    sampler = beam if is_plain_poor and beam.effective_run_count else plain
    sampler.draw_runs(budget.take_share(0.5))
    if may_give_up and sampler.trusts_prior and sampler.effective_run_count < _MIN_EFFECTIVE_RUNS:
        return False
    sampler.draw_runs(budget)
    return True


class ImportanceSampler:
    """The weighted sums of all runs. They refine the estimate that `approximation` has so far."""

    def __init__(
        self,
        approximation: Approximation,
        buckets: WeightedMiniBuckets,
        budget: Budget,
        kind: type[Sampler] = ParticleSampler,
    ) -> None:
        self._approximation, self._buckets, self._kind = approximation, buckets, kind
        self._prior, tree = approximation.estimate, buckets.relaxation.tree
        self._target = _TIMED_TARGET_SAMPLES if budget.deadline.is_finite else _TARGET_SAMPLES
        count = min(
            approximation.query.memory_limit // 2 // kind.get_particle_bytes(tree),
            int(budget.remaining_work / kind.estimate_work(tree)) // _RUN_COUNT,
            self._target // _RUN_COUNT,
        )
        self._particle_count, self._columns = max(count, _MIN_PARTICLES), np.argsort(tree.variables)
        self.run_work = self._particle_count * kind.estimate_work(tree)
        residual = self._prior.diagnostics.get("residual", inf)
        self._is_prior_converged = residual <= _MAX_TRUSTED_RESIDUAL
        self.trusts_prior = self._is_prior_converged or kind is ParticleSampler
        """Whether the earlier marginals are better than those of one dominant run."""
        self.run_count, self._log_scale = 0, -inf  # The sums are divided by exp(`_log_scale`).
        self._weight_sum = self._square_sum = 0.0
        self._counts = np.zeros(approximation.layout.size)
        self._best_labels: Ints | None = None

    @property
    def effective_run_count(self) -> float:
        """How many runs of equal weight would give the same variance."""
        return self._weight_sum**2 / self._square_sum if self._square_sum else 0.0

    @property
    def relative_variance(self) -> float:
        """The variance of the estimate of Z, divided by its square."""
        return (
            max(1 / self.effective_run_count - 1 / self.run_count, 0.0) if self._square_sum else 0.0
        )

    @property
    def log_mean(self) -> float:
        """The log of the mean of the runs' estimates of Z."""
        if not self._weight_sum:
            return -inf
        log_mean = self._log_scale + log(self._weight_sum / self.run_count)
        return log_mean + self._buckets.relaxation.graph.constant

    def draw_runs(self, budget: Budget, max_run_count: float = inf) -> None:
        """Sample until `budget` ends or the estimate is accurate, and report it.

        A later call first raises the lower bound with a sample of the earlier ones.
        """
        approximation, relaxation = self._approximation, self._buckets.relaxation
        self._report_estimate()
        if self._best_labels is not None:
            report_conditioned_sum(approximation, relaxation, self._best_labels, budget)
            self._best_labels = None
        values = self._buckets.fill_tables(budget)
        sampler = self._kind(relaxation.tree, values, self._particle_count, approximation.generator)
        sample_count = self._particle_count if self._kind is ParticleSampler else _BEAM_RUN_VALUE
        try:
            while (
                self.effective_run_count * sample_count < self._target
                and self.run_count < max_run_count
                and not budget.is_exhausted()
            ):
                self._add_run(sampler.draw_particles(budget), sampler)
        finally:
            self._report_estimate()

    def _add_run(self, log_estimate: float, sampler: Sampler) -> None:
        self.run_count += 1
        if log_estimate == -inf:
            return
        weights, layout = sampler.weights, self._approximation.layout
        if log_estimate > self._log_scale:
            self._best_labels = sampler.labels[weights.argmax(), self._columns].astype(np.int64)
        counts = layout.count_samples(sampler.labels, weights / weights.sum(), self._columns)
        log_scale = max(self._log_scale, log_estimate)
        decay, weight = exp(self._log_scale - log_scale), exp(log_estimate - log_scale)
        self._counts, self._weight_sum, self._square_sum, self._log_scale = (
            decay * self._counts + weight * counts,
            decay * self._weight_sum + weight,
            decay**2 * self._square_sum + weight**2,
            log_scale,
        )

    def _report_estimate(self) -> None:
        """Mix with the earlier estimate, whose share falls as the effective runs grow."""
        if not (run_count := self.effective_run_count):
            return
        share = run_count / (run_count + _UNTRUSTED_RUN_COUNT)
        if self.trusts_prior:
            share = (run_count - 1) ** 2 / ((run_count - 1) ** 2 + _PRIOR_RUN_COUNT**2)
        probabilities = share * self._counts / self._weight_sum
        probabilities += (1 - share) * self._prior.probabilities
        log_partition = self.log_mean
        if self._is_prior_converged and run_count < _MIN_EFFECTIVE_RUNS:  # The mean is too low.
            log_partition = max(log_partition, self._prior.log_partition)
        diagnostics = {"run_count": self.run_count, "effective_run_count": run_count}
        self._approximation.estimate = Estimate(probabilities, log_partition, diagnostics)
