"""`draw_samples` from Markov chains: its distribution, its diagnostics and its warnings."""

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.special import softmax

from detens_pgm import Problem, Table, draw_samples
from detens_pgm.inference import (
    ApproximateSamplesWarning,
    CardinalityFactor,
    InfeasibleError,
    ParityFactor,
    PottsFactor,
    UnsupportedProblemError,
)
from detens_pgm.inference.approximations import budget
from detens_pgm.inference.approximations.block_sweeps import BlockSampler
from detens_pgm.inference.approximations.convergence import diagnose_sequences
from detens_pgm.inference.errors import NotProvedError
from detens_pgm.limits import Deadline
from detens_pgm.testing import joint_table, problems
from tests.inference.models import AllEqualWithMessages, make_random_loopy_problem

GIBBS = {"method": "gibbs", "return_diagnostics": True}


@pytest.fixture(autouse=True, scope="module")
def _use_a_small_budget():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "DEFAULT_WORK", 2.0**25)
        yield


def compute_max_error(problem, samples):
    """Return the largest error in the frequency of a whole assignment."""
    counts = np.zeros(problem.cardinalities)
    np.add.at(counts, tuple(samples.T), 1 / len(samples))
    probabilities = softmax(joint_table(problem))
    assert not counts[joint_table(problem) == -np.inf].any()
    return np.abs(counts - probabilities).max()


def make_clique():
    """Return a problem that is too wide for any elimination order."""
    return Problem.from_pairwise(
        np.zeros((130, 2)), np.transpose(np.triu_indices(130, 1)), 0.01 * np.eye(2)
    )


@settings(max_examples=12)
@given(problems(structured=True))
def test_the_chains_have_the_distribution_of_the_model(problem):
    samples, diagnostics = draw_samples(problem, 1500, memory_limit=1, **GIBBS)
    assert compute_max_error(problem, samples) < 0.06
    assert not diagnostics.is_exact


@pytest.mark.parametrize("seed", range(3))
def test_block_sweeps_alone_keep_the_distribution(seed):
    loopy = make_random_loopy_problem(seed, 5)
    factors = [Table(f.scope, f.log_values.clip(-1, 1) / 2) for f in loopy.factors[:8]]
    problem = Problem(
        loopy.cardinalities, [*factors, CardinalityFactor(range(5), [0, 1, 0, 2, 1, 0])]
    )
    samples, sampler = (
        np.empty((40_000, 5), np.int64),
        BlockSampler(problem, np.random.default_rng(0)),
    )
    sampler.run_sweeps(np.zeros(5, np.int64), samples, budget.Budget(Deadline()))
    assert compute_max_error(problem, samples) < 0.01


@pytest.mark.parametrize(
    "factors",
    [
        [PottsFactor((i, (i + 1) % 6), np.inf) for i in range(6)],
        [ParityFactor(scope) for scope in [(0, 1, 2), (2, 3, 4), (4, 5, 0), (1, 3, 5)]],
        [Table((i, j), 700 * np.eye(2)) for i in range(6) for j in range(i)],
    ],
    ids=["equalities", "parities", "modes"],
)
def test_the_chains_cross_cycles_that_no_local_move_can(factors):
    problem = Problem([2] * 6, [Table((0,), [0.0, 1.0]), *factors])
    samples, diagnostics = draw_samples(problem, 2000, memory_limit=1, **GIBBS)
    assert compute_max_error(problem, samples) < 0.05
    assert diagnostics.has_converged


def test_a_users_large_factor_is_sampled_as_one_block():
    problem = Problem([2] * 23, [AllEqualWithMessages(tuple(range(23))), Table((0,), [0.0, 1.0])])
    samples, _ = draw_samples(problem, 300, **GIBBS)
    assert (samples == samples[:, :1]).all()
    assert samples.mean() == pytest.approx(np.e / (1 + np.e), abs=0.12)


def test_stuck_chains_are_reported():
    scope = tuple(range(30))
    problem = Problem([4] * 30, [AllEqualWithMessages(scope), AllEqualWithMessages(scope)])
    with pytest.warns(ApproximateSamplesWarning, match=r"have not converged \(r_hat=inf"):
        draw_samples(problem, 8, method="gibbs")


def test_auto_warns_when_the_tree_does_not_fit():
    with pytest.warns(ApproximateSamplesWarning, match="not exact"):
        samples = draw_samples(make_clique(), 10, {7: 1}, memory_limit=2**14)
    assert samples.shape == (10, 130)
    assert (samples[:, 7] == 1).all()
    with pytest.raises(UnsupportedProblemError, match="exact inference needs"):
        draw_samples(make_clique(), 10, method="exact", memory_limit=2**14)


def test_exact_samples_are_marked_as_exact():
    assert draw_samples(Problem([2, 3]), 5, return_diagnostics=True)[1].is_exact


@pytest.mark.parametrize("sample_count", [0, 1, 50])
def test_the_seed_determines_the_samples(sample_count):
    problem = make_random_loopy_problem(0)
    first, second = (draw_samples(problem, sample_count, seed=5, **GIBBS)[0] for _ in range(2))
    assert first.shape == (sample_count, 10)
    assert np.array_equal(first, second)


def test_errors_of_the_chains():
    triangle = [Table((i, (i + 1) % 3), np.where(np.eye(2), -np.inf, 0)) for i in range(3)]
    with pytest.raises(InfeasibleError):
        draw_samples(Problem([2] * 3, triangle), 5, memory_limit=1, **GIBBS)
    with pytest.raises(NotProvedError, match="time limit"):
        draw_samples(make_clique(), 5, time_limit=0, **GIBBS)
    with pytest.raises(ValueError, match="method must be one of"):
        draw_samples(Problem([2]), 5, method="loopy-bp")


def test_the_diagnostics_measure_repeated_samples():
    labels = np.random.default_rng(0).integers(2, size=(8, 100, 200))
    diagnostics = diagnose_sequences(labels.mean(axis=1), length=1000)  # each sample ten times
    assert diagnostics.effective_sample_size == pytest.approx(800, rel=0.1)
    assert diagnostics.has_converged
    assert not diagnose_sequences(np.linspace(0.2, 0.8, 8)[:, None], length=1000).has_converged
