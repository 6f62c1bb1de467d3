from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import gammaln, logsumexp

from detens_pgm import Problem, Table, compute_marginals, draw_samples
from detens_pgm.inference import (
    CardinalityFactor,
    Factor,
    InfeasibleError,
    NoisyOrFactor,
    PottsFactor,
    UnsupportedProblemError,
    make_grid_edges,
)
from detens_pgm.inference.elimination import planning, recursion
from detens_pgm.inference.elimination.planning import Limits, Request
from detens_pgm.inference.errors import NotProvedError
from detens_pgm.inference.evidence import condition
from detens_pgm.inference.queries import exact_inference
from detens_pgm.inference.queries.exact_inference import ExactInference
from detens_pgm.testing import joint_table, problems
from tests.inference.models import make_random_loopy_problem

seeds = st.integers(0, 10**6)
memory_limits = st.sampled_from([2**30, 2**30, 200, 1])


def draw_rows(problem, rng, count):
    """Observe some variables in every row, some in a few, and some never."""
    rates = rng.choice([0, 0, 0.5, 1], len(problem.cardinalities))
    labels = rng.integers(problem.cardinalities, size=(count, len(rates)))
    return np.where(rng.random(labels.shape) < rates, labels, -1)


def enumerate_posterior(joint, row):
    """Return log Z and the probability of every assignment."""
    scores = joint.copy()
    for variable, label in enumerate(row):
        if label >= 0:
            np.moveaxis(scores, variable, 0)[np.arange(joint.shape[variable]) != label] = -np.inf
    if scores.max() == -np.inf:
        return -np.inf, np.zeros(joint.shape)
    return logsumexp(scores), np.exp(scores - logsumexp(scores))


def marginalize(probabilities, scope):
    return np.einsum(probabilities, range(probabilities.ndim), list(scope))


def get_evidence(row):
    return {variable: label for variable, label in enumerate(row.tolist()) if label >= 0}


def check_marginals(problem, row, **options):
    log_partition, expected = enumerate_posterior(joint_table(problem), row)
    if log_partition == -np.inf:
        with pytest.raises(InfeasibleError):
            compute_marginals(problem, get_evidence(row), "exact", **options)
        return
    result = compute_marginals(problem, get_evidence(row), "exact", **options)
    assert result.is_exact
    assert result.lower_bound == result.log_partition == result.upper_bound
    assert result.log_partition == pytest.approx(log_partition, abs=1e-9)
    for variable, marginal in zip(range(len(row)), result.marginals, strict=True):
        np.testing.assert_allclose(marginal, marginalize(expected, [variable]), 1e-9, 1e-300)
    if options.get("include_factors"):
        for factor, actual in zip(problem.factors, result.factor_marginals, strict=True):
            np.testing.assert_allclose(actual, marginalize(expected, factor.scope), 1e-9, 1e-300)


def check_samples(problem, row, count=2000, **options):
    log_partition, expected = enumerate_posterior(joint_table(problem), row)
    if log_partition == -np.inf:
        with pytest.raises(InfeasibleError):
            draw_samples(problem, count, get_evidence(row), **options)
        return
    samples, counts = draw_samples(problem, count, get_evidence(row), **options), 0 * expected
    np.add.at(counts, tuple(samples.T), 1)
    assert not counts[expected == 0].any()
    assert (abs(counts - count * expected) <= 5 * np.sqrt(count * expected) + 4).all()


@settings(max_examples=150)
@given(problems(structured=True, allow_infeasible=True), seeds, memory_limits, st.booleans())
def test_marginals_equal_enumeration(problem, seed, memory_limit, include_factors):
    row = draw_rows(problem, np.random.default_rng(seed), 1)[0]
    check_marginals(problem, row, memory_limit=memory_limit, include_factors=include_factors)


@given(problems(structured=True, max_variables=5), seeds, memory_limits)
def test_samples_follow_the_joint_distribution(problem, seed, memory_limit):
    row = draw_rows(problem, np.random.default_rng(seed), 1)[0]
    check_samples(problem, row, memory_limit=memory_limit)


@given(problems(structured=True, allow_infeasible=True), seeds, st.booleans(), st.booleans())
def test_large_structured_factors_give_the_same_answers(problem, seed, acyclic, include_factors):
    if acyclic:  # Keep a factor unless it closes a loop.
        roots, factors = list(range(len(problem.cardinalities))), []
        for factor in problem.factors:
            if len(joined := {roots[v] for v in factor.scope}) == len(factor.scope):
                roots = [min(joined) if root in joined else root for root in roots]
                factors.append(factor)
        problem = Problem(problem.cardinalities, factors)
    row = draw_rows(problem, np.random.default_rng(seed), 1)[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact_inference, "_SMALL_EXPANSION_ENTRIES", -1)
        check_marginals(problem, row, include_factors=include_factors)
        check_samples(problem, row, 300)
        if acyclic and any(
            group.has_fast_messages for group in condition(problem, get_evidence(row)).groups
        ):
            patch.setattr(
                exact_inference, "create_engine", Mock(side_effect=UnsupportedProblemError)
            )
            check_samples(problem, row, 300, method="exact")


def make_network(rng, count=8):
    """Return a Bayesian network with zeros, whose factors end with the child."""
    sizes, factors = rng.integers(2, 4, count), []
    for child in range(count):
        scope = [*rng.permutation(child)[: rng.integers(4)], child]
        weights = rng.random(sizes[scope]) * (rng.random(sizes[scope]) < 0.7)
        weights[..., 0] += weights.sum(axis=-1) == 0
        with np.errstate(divide="ignore"):
            factors.append(Table(scope, np.log(weights / weights.sum(axis=-1, keepdims=True))))
    return Problem(sizes, factors)


@settings(max_examples=120)
@given(st.none() | problems(allow_infeasible=True), seeds, memory_limits, st.booleans())
def test_any_request_on_a_batch_equals_enumeration(problem, seed, memory_limit, is_thorough):
    rng = np.random.default_rng(seed)
    is_bayesian, problem = problem is None and seed % 2, problem or make_network(rng)
    rows, joint = draw_rows(problem, rng, rng.choice([1, 3, 12])), joint_table(problem)
    variables, scope = (
        tuple(rng.permutation(joint.ndim)[: rng.integers(4)].tolist()) for _ in "ab"
    )
    request = Request(variables, scope, needs_partition=bool(rng.integers(2)))
    inference, offsets = ExactInference(problem, is_bayesian), problem.graph.label_offsets
    with pytest.MonkeyPatch.context() as patch:
        if is_thorough:  # Propagate zeros, and split rows and requests, however little that saves.
            for name in (
                "_CHEAP_WORK",
                "_PLAN_WORK",
                "_PLAN_WORK_PER_VARIABLE",
                "_MIN_SPLIT_WORK",
                "_MIN_SPLIT_GAIN",
            ):
                patch.setattr(planning, name, 0)
        inference.compute_marginals(rows[::-1], request, Limits(max(memory_limit, 100)))
        result = inference.compute_marginals(rows, request, Limits(max(memory_limit, 100)))
        scores, modes = inference.find_modes(rows, Limits(max(memory_limit, 100)))
    for index, row in enumerate(rows):
        log_partition, expected = enumerate_posterior(joint, row)
        if request.needs_partition or log_partition == -np.inf:
            assert result.log_partitions[index] == pytest.approx(log_partition, abs=1e-9)
        for variable in variables:
            actual = result.marginals[index, offsets[variable] : offsets[variable + 1]]
            np.testing.assert_allclose(actual, marginalize(expected, [variable]), 1e-9, 1e-300)
        if scope:
            actual = result.joints[index]
            np.testing.assert_allclose(actual, marginalize(expected, scope).ravel(), 1e-9, 1e-300)
        if log_partition > -np.inf:
            assert expected[tuple(modes[index])] == pytest.approx(expected.max())
            assert scores[index] == pytest.approx(joint[tuple(modes[index])], abs=1e-9)


@pytest.mark.parametrize("memory_limit", [2**30, 2**14])
@pytest.mark.parametrize("sizes", [(5000, 3, 2), (70, 70, 70), (3, 17, 300), [2] * 15, [3] * 9])
def test_buckets_of_any_shape_are_distributed(sizes, memory_limit, monkeypatch):
    rng, pairs = np.random.default_rng(0), combinations(range(len(sizes)), 2)
    factors = [Table((a, b), rng.normal(size=(sizes[a], sizes[b]))) for a, b in pairs]
    monkeypatch.setattr(recursion, "DEADLINE_CHECK_INTERVAL", 500)
    row = np.full(len(sizes), -1)
    check_marginals(Problem(sizes, factors), row, memory_limit=memory_limit, include_factors=True)


def test_scores_of_700_neither_overflow_nor_underflow():
    rng, edges = np.random.default_rng(0), make_grid_edges(3, 3)
    unaries, tables = rng.choice([-700, 700], (9, 2)), rng.choice([-700, 0, 700], (12, 2, 2))
    check_marginals(Problem.from_pairwise(unaries, edges, tables), np.full(9, -1))


@pytest.mark.parametrize("include_factors", [False, True])
@pytest.mark.parametrize("label_count", [1, 3])
def test_a_shared_table_gives_each_factor_its_own_marginal(label_count, include_factors):
    rng = np.random.default_rng(0)
    unaries, table = rng.normal(size=(9, label_count)), rng.normal(size=(label_count,) * 2)
    problem = Problem.from_pairwise(unaries, make_grid_edges(3, 3), table)
    check_marginals(problem, np.array([-1] * 8 + [0]), include_factors=include_factors)


def test_an_empty_problem_has_its_constant_as_log_partition():
    problem = Problem([], [Table((), 2.5)])
    assert compute_marginals(problem).log_partition == 2.5
    assert draw_samples(problem, 3).shape == (3, 0)
    assert draw_samples(Problem([2]), 0).shape == (0, 1)


def test_conditioning_agrees_with_elimination_on_a_larger_problem():
    problem = make_random_loopy_problem(1, 40)
    expected = compute_marginals(problem, method="exact")
    actual = compute_marginals(problem, method="exact", memory_limit=2**15)
    assert actual.log_partition == pytest.approx(expected.log_partition)
    np.testing.assert_allclose(np.hstack(actual.marginals), np.hstack(expected.marginals))


class AllEqual(Factor):
    """Scores `bonus` if all labels are equal."""

    def __init__(self, scope, bonus):
        self.scope, self.bonus = scope, bonus

    def compute_scores(self, labels):
        return self.bonus * (labels == labels[:, :1]).all(axis=1)

    def compute_messages(self, incoming, temperature):
        assert temperature == 1
        scores = np.array(incoming)
        others = ~np.eye(len(scores), dtype=bool)
        free = np.where(others, np.logaddexp.reduce(scores, axis=1), 0).sum(axis=1)
        equal = np.where(others[..., None], scores, 0).sum(axis=1)
        return np.logaddexp(free[:, None], equal + np.log(np.expm1(self.bonus)))


def test_a_users_factor_too_large_for_a_table_is_exact_on_a_forest():
    problem = Problem([2] * 30, [AllEqual(range(30), np.log(2**30 + 1.0))])
    result = compute_marginals(problem, {0: 1}, include_factors=True)
    assert result.is_exact
    assert result.factor_marginals == [None]
    assert result.log_partition == pytest.approx(np.log(3 * 2**29))
    assert result.marginals[7] == pytest.approx([1 / 6, 5 / 6])
    assert 0.4 < draw_samples(problem, 40, {0: 1}).all(axis=1).mean() < 0.9


def make_diagnosis_problem(cause_sizes):
    rng, count = np.random.default_rng(0), len(cause_sizes)
    probabilities = np.append([[0, 1], [1, 0]], rng.random((2, count - 2)) / 5, axis=1)
    factors = [NoisyOrFactor([*range(count), count + i], probabilities[i], 0.1 * i) for i in (0, 1)]
    return Problem([*cause_sizes, 2, 2], factors)


def test_large_noisy_ors_on_a_loop_are_summed_as_chains():
    row = np.array([-1] * 10 + [0, -1, 1])
    check_marginals(make_diagnosis_problem([2] * 10 + [3]), row)
    check_samples(make_diagnosis_problem([2] * 10 + [3]), row)
    problem = make_diagnosis_problem([2] * 60)
    expected = np.log(2 - problem.factors[0].activation_probabilities).sum()
    assert compute_marginals(problem, {60: 0}, "exact").log_partition == pytest.approx(expected)


def test_a_wide_cardinality_factor_needs_no_table():
    counts = np.arange(2001)
    problem = Problem(
        [2] * 2000, [CardinalityFactor(range(2000), np.where(counts == 500, 0, -np.inf))]
    )
    result = compute_marginals(problem, method="exact")
    assert result.log_partition == pytest.approx(gammaln(2001) - gammaln(501) - gammaln(1501))
    assert result.marginals[3] == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("method", ["exact", "loopy-bp"])
@pytest.mark.parametrize("include_factors", [False, True])
def test_a_small_factor_may_have_more_variables_than_an_array_has_axes(include_factors, method):
    problem = Problem([1] * 100 + [2], [CardinalityFactor(range(101), np.log(np.arange(1, 103)))])
    result = compute_marginals(problem, method=method, include_factors=include_factors)
    assert result.marginals[100] == pytest.approx([1 / 3, 2 / 3])


def test_a_joint_marginal_on_a_structured_forest():
    problem = Problem([2000, 2, 3], [PottsFactor((0, 1), 9.0), PottsFactor((0, 2), 8.0)])
    problem = Problem([*problem.cardinalities, 600], [*problem.factors, PottsFactor((0, 3), 0.0)])
    result = ExactInference(problem).compute_marginals(
        np.full((1, 4), -1), Request((), (2, 1)), Limits()
    )
    expected = np.exp(problem.factors[1].dense([2000, 2, 3])).T @ np.exp(
        problem.factors[0].dense([2000, 2])
    )
    assert result.joints[0] == pytest.approx(expected.ravel() / expected.sum())


def test_a_network_too_wide_as_a_whole_is_queried_in_parts():
    child = np.log([[[0.9, 0.1], [0.5, 0.5]], [[0.5, 0.5], [0.3, 0.7]]])
    pairs = enumerate(combinations(range(40), 2), 40)
    problem = Problem([2] * 820, [Table((*pair, index), child) for index, pair in pairs])
    result = compute_marginals(problem, {40: 1}, "exact", variables=[0, *range(77, 820, 2)])
    assert result.log_partition == pytest.approx(np.log(2**40 * 0.45))
    assert result.marginals[0] == pytest.approx([1 / 3, 2 / 3])
    assert result.marginals[819] == pytest.approx([0.55, 0.45])
    assert np.isnan(result.marginals[818]).all()


def test_samples_depend_only_on_the_seed():
    problem = make_random_loopy_problem(0)
    first, again, other = (draw_samples(problem, 50, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_exact_method_refuses_what_it_cannot_finish():
    clique = Problem.from_pairwise(np.zeros((60, 2)), list(combinations(range(60), 2)), np.eye(2))
    with pytest.raises(UnsupportedProblemError, match="operations"):
        compute_marginals(clique, method="exact")
    with pytest.raises(NotProvedError, match="time limit"):
        compute_marginals(make_random_loopy_problem(0), method="exact", time_limit=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"evidence": {5: 0}}, "unknown variable 5"),
        ({"evidence": {0: 2}}, "no label 2"),
        ({"evidence": {0: 0.5}}, "evidence must map"),
        ({"memory_limit": 0}, "memory_limit must be an integer >= 1, got 0"),
        ({"variables": [1]}, "unknown query variable 1"),
        ({"method": "exakt"}, "'exakt'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        compute_marginals(Problem([2]), **options)
