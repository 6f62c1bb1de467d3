"""Marginals and samples by Gibbs sampling (Geman and Geman, 1984), on `MarkovChains`."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np

from detens_pgm.inference.approximations.approximation import (
    Approximation,
    Estimate,
)
from detens_pgm.inference.approximations.budget import Budget, OutOfTimeError
from detens_pgm.inference.approximations.convergence import SamplingDiagnostics, diagnose_sequences
from detens_pgm.inference.approximations.importance_sampling import ImportanceSampler
from detens_pgm.inference.approximations.loopy_belief_propagation import (
    run_loopy_belief_propagation,
)
from detens_pgm.inference.approximations.markov_chains import CHAIN_COUNT, MarkovChains
from detens_pgm.inference.approximations.mini_buckets import (
    plan_mini_buckets,
    report_mini_bucket_bounds,
)
from detens_pgm.inference.approximations.weighted_mini_buckets import WeightedMiniBuckets
from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.errors import NotProvedError, UnsupportedProblemError
from detens_pgm.inference.queries.marginal_query import MarginalQuery

_TARGET_SAMPLES, _TIMED_TARGET_SAMPLES = 2**13, 2**17  # effective ones, after which sampling ends
_WARM_UP_SAMPLES = 2**9  # effective ones, which suffice to measure the autocorrelation
_MIN_DIAGNOSED_LENGTH = 128  # Shorter sequences say less than the warm-up does.
_THINNING_FACTOR = 2  # Samples this many autocorrelation times apart are nearly independent.


def run_gibbs_sampling(approximation: Approximation, budget: Budget) -> None:
    """Count labels along the chains. They do not estimate log Z, so other methods first do."""
    run_loopy_belief_propagation(approximation, budget.take_share(0.02))
    if buckets := _prepare_mini_buckets(approximation, budget):
        ImportanceSampler(approximation, buckets, share := budget.take_share(0.15)).draw_runs(share)
    chains = MarkovChains(approximation, budget, buckets)
    for estimate, _ in refine_estimates(approximation, chains, budget):
        approximation.estimate = estimate


def _prepare_mini_buckets(
    approximation: Approximation, budget: Budget
) -> WeightedMiniBuckets | None:
    """Return the guide for the particles, or `None` if the factors' tables do not fit."""
    try:
        relaxation = plan_mini_buckets(approximation, budget.take_share(0.3))
    except UnsupportedProblemError:
        return None
    return report_mini_bucket_bounds(approximation, relaxation, budget.take_share(0.1))


def refine_estimates(
    approximation: Approximation, chains: MarkovChains, budget: Budget
) -> Iterator[tuple[Estimate, SamplingDiagnostics]]:
    """Yield estimates from ever longer runs, each of which leaves out the first quarter or more."""
    target = _TIMED_TARGET_SAMPLES if budget.deadline.is_finite else _TARGET_SAMPLES
    previous_means, previous_length = np.zeros(approximation.layout.size), 0
    for length, frequencies, diagnostics in _run_rounds(chains, budget):
        means = frequencies.mean(axis=0)
        weight = previous_length * diagnostics.has_converged / (length + previous_length)
        probabilities = (1 - weight) * means + weight * previous_means
        summary = {
            "r_hat": diagnostics.r_hat,
            "effective_sample_size": diagnostics.effective_sample_size,
        }
        yield Estimate(probabilities, approximation.estimate.log_partition, summary), diagnostics
        if diagnostics.has_converged and diagnostics.effective_sample_size >= target:
            return
        previous_means, previous_length = means, length


def _run_rounds(
    chains: MarkovChains, budget: Budget
) -> Iterator[tuple[int, Floats, SamplingDiagnostics]]:
    """Yield rounds of doubling length; the last one takes most of what is left of `budget`."""
    length = 1
    while True:
        start_work = budget.remaining_work
        yield length, *chains.measure_frequencies(length, budget)
        affordable = (
            0.9 * length * budget.remaining_work / max(start_work - budget.remaining_work, 1)
        )
        if affordable < length:
            return
        length = 2 * length if affordable > 5 * length else int(affordable)


def draw_chain_samples(query: MarginalQuery, sample_count: int) -> tuple[Ints, SamplingDiagnostics]:
    """Warm the chains up until they agree, and then keep nearly independent samples of each.

    Raises `NotProvedError` if the time is up before there are `sample_count` samples.
    """
    approximation, variable_count = Approximation(query), len(query.problem.cardinalities)
    budget, length = approximation.budget, ceil(sample_count / (2 * CHAIN_COUNT))
    samples = np.empty((2 * length, CHAIN_COUNT, variable_count), np.int64)
    try:
        chains = MarkovChains(approximation, budget, _prepare_mini_buckets(approximation, budget))
        diagnostics, correlation_time = _warm_up(chains, budget.take_share(0.4))
        # Without a time limit, the work grows with the number of samples.
        work = budget.remaining_work * (
            0.4 if budget.deadline.is_finite else max(sample_count / 1000, 1)
        )
        max_thinning = work / (chains.sweep_work * max(sample_count, 2 * CHAIN_COUNT))
        thinning = max(int(min(_THINNING_FACTOR * correlation_time, max_thinning)), 1)
        for chain in range(CHAIN_COUNT):
            chains.draw_samples(chain, samples[:, chain], thinning, budget)
    except OutOfTimeError:
        raise NotProvedError(
            f"the time limit passed before the Markov chains gave {sample_count} samples"
        ) from None
    effective_size = sample_count * thinning / correlation_time
    if length >= _MIN_DIAGNOSED_LENGTH:
        diagnostics = _diagnose_samples(approximation, samples)
        effective_size = diagnostics.effective_sample_size
    samples = samples.reshape(-1, variable_count)[:sample_count]
    samples[:, list(query.evidence)] = list(query.evidence.values())
    return samples, replace(diagnostics, effective_sample_size=min(effective_size, sample_count))


def _warm_up(chains: MarkovChains, budget: Budget) -> tuple[SamplingDiagnostics, float]:
    """Return the last round's diagnostics, and the sweeps that make one effective sample."""
    for length, _, diagnostics in _run_rounds(chains, budget):
        correlation_time = 2 * CHAIN_COUNT * length / diagnostics.effective_sample_size
        if diagnostics.has_converged and diagnostics.effective_sample_size >= _WARM_UP_SAMPLES:
            break
    return diagnostics, correlation_time


def _diagnose_samples(approximation: Approximation, samples: Ints) -> SamplingDiagnostics:
    """`samples` has the axes: step, chain and variable."""
    halves = [half for chain in samples.swapaxes(0, 1) for half in np.split(chain, 2)]
    weights, columns = np.ones(len(halves[0])), np.arange(samples.shape[2])
    counts = np.array(
        [approximation.layout.count_samples(half, weights, columns) for half in halves]
    )
    return diagnose_sequences(counts / len(weights), len(weights))
