import pickle
from copy import deepcopy
from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from detens_pgm import Problem, Table, compute_marginals, draw_samples, fit_parameters
from detens_pgm.inference import (
    CardinalityFactor,
    InfeasibleError,
    PottsFactor,
    UnsupportedProblemError,
    compute_log_likelihoods,
    make_grid_edges,
)
from detens_pgm.testing import joint_table, problems
from tests.inference.models import AllEqual

METHODS = ["likelihood", "pseudo-likelihood"]


def enumerate_objective(problem, data, method):
    joint, total = joint_table(problem), 0.0
    neighbourhoods = [
        [v, *(u for factor in problem.factors if v in factor.scope for u in factor.scope)]
        for v in range(joint.ndim)
    ]
    for row in data:
        if method == "likelihood":
            key = tuple(slice(None) if label < 0 else label for label in row)
            total += logsumexp(joint[key]) - logsumexp(joint)
            continue
        for variable in (v for v, members in enumerate(neighbourhoods) if row[members].min() >= 0):
            scores = 0.0
            for factor in (factor for factor in problem.factors if variable in factor.scope):
                key = tuple(slice(None) if v == variable else row[v] for v in factor.scope)
                scores = scores + factor.dense(problem.cardinalities)[key]
            scores = np.broadcast_to(scores, joint.shape[variable])
            total += scores[row[variable]] - logsumexp(scores)
    return total


def assert_stationary(fitted, data, method, l2_penalty):
    """The penalised objective must have no slope along a random direction."""
    rng, step = np.random.default_rng(0), 1e-4
    arrays = [factor.get_learnable_parameters() for factor in fitted.factors]
    directions, values = [rng.normal(size=array.shape) for array in arrays], []
    for sign in (-1, 1):
        moved = [np.array(a + sign * step * d) for a, d in zip(arrays, directions, strict=True)]
        factors = [f.replace_parameters(a) for f, a in zip(fitted.factors, moved, strict=True)]
        penalty = l2_penalty / 2 * sum((array[np.isfinite(array)] ** 2).sum() for array in moved)
        problem = Problem(fitted.cardinalities, factors)
        values.append(enumerate_objective(problem, data, method) - penalty)
    assert (values[1] - values[0]) / (2 * step) == pytest.approx(0, abs=2e-3)


def hide_cells(data, rate, seed=1):
    is_hidden = np.random.default_rng(seed).random(data.shape) < rate
    is_hidden[0] = False
    return np.where(is_hidden, -1, data)


@settings(max_examples=40)
@given(problems(structured=True, max_variables=5), st.sampled_from(METHODS), st.booleans())
def test_the_fit_is_a_stationary_point_of_the_enumerated_objective(problem, method, has_missing):
    assume(any(np.isfinite(f.get_learnable_parameters()).any() for f in problem.factors))
    assume(len(set(map(id, problem.factors))) == len(problem.factors))
    data = hide_cells(draw_samples(problem, 8), 0.3 * has_missing)
    fitted = fit_parameters(problem, data, method, l2_penalty=0.5)
    assert list(map(type, fitted.factors)) == list(map(type, problem.factors))
    assert np.array_equal(np.isinf(joint_table(fitted)), np.isinf(joint_table(problem)))
    assert_stationary(fitted, data, method, 0.5)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_structured_factor_is_learned_beside_a_users_factor(method):
    rng, user_factor = np.random.default_rng(0), AllEqual((0, 1))
    data = rng.integers(2, size=(12, 12))
    data[:, 1] = data[:, 0]
    data[:4, 5] = -1
    factors = [CardinalityFactor(range(12), np.zeros(13)), PottsFactor((2, 3), 0.0), user_factor]
    fitted = fit_parameters(Problem([2] * 12, factors), data, method, l2_penalty=1)
    assert fitted.factors[2] is user_factor
    assert_stationary(fitted, data, method, 1)


def test_maximum_likelihood_matches_the_datas_marginals():
    data = np.random.default_rng(0).integers(3, size=(200, 3))
    pairs = list(combinations(range(3), 2))
    fitted = fit_parameters(Problem([3] * 3, [Table(p, np.zeros((3, 3))) for p in pairs]), data)
    joints = compute_marginals(fitted, include_factors=True).factor_marginals
    for (first, second), joint in zip(pairs, joints, strict=True):
        frequencies = np.bincount(3 * data[:, first] + data[:, second]) / len(data)
        assert joint.ravel() == pytest.approx(frequencies, abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_a_shared_table_stays_shared_and_is_recovered(method):
    edges, unaries = make_grid_edges(4, 4), np.zeros((16, 2))
    data = hide_cells(
        draw_samples(Problem.from_pairwise(unaries, edges, 0.8 * np.eye(2)), 1500), 0.1
    )
    start = Problem.from_pairwise(unaries, edges, np.zeros((2, 2)))
    fitted = fit_parameters(start, data, method, fixed=range(16))
    assert fitted.groups[0].shares_values
    assert not fitted.graph.unaries.any()
    table = fitted.factors[-1].log_values
    assert (np.trace(table) - np.trace(table[::-1])) / 2 == pytest.approx(0.8, abs=0.05)
    potts = Problem([2] * 16, [PottsFactor(edge, 0.0) for edge in edges])
    (penalty,) = {
        f.penalty for f in fit_parameters(potts, data, method, shared=[range(24)]).factors
    }
    assert penalty == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("copy", [deepcopy, lambda problem: pickle.loads(pickle.dumps(problem))])
def test_a_shared_table_stays_shared_in_a_copy_of_the_problem(copy):
    problem = Problem.from_pairwise(np.zeros((3, 2)), [[0, 1], [1, 2]], np.zeros((2, 2)))
    data = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1], [0, 1, 0]]
    expected = fit_parameters(problem, data, l2_penalty=1)  # This builds `problem.factors`.
    actual = fit_parameters(copy(problem), data, l2_penalty=1)
    assert joint_table(actual) == pytest.approx(joint_table(expected))


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_of_minus_infinity_forbids_every_row(method):
    problem = Problem([2], [Table((), -np.inf), Table((0,), [0, 0])])
    with pytest.raises(InfeasibleError, match="row 0 of data"):
        fit_parameters(problem, [[0], [1]], method)


def test_a_small_memory_limit_gives_the_same_fit():
    edges, rng = make_grid_edges(2, 3), np.random.default_rng(0)
    problem = Problem.from_pairwise(np.zeros((6, 2)), edges, np.zeros((2, 2)))
    data, weights = hide_cells(rng.integers(2, size=(6, 6)), 0.5), rng.random(6)
    expected, actual = (
        fit_parameters(problem, data, weights=weights, l2_penalty=1, memory_limit=limit)
        for limit in (2**30, 100)
    )
    np.testing.assert_allclose(joint_table(actual), joint_table(expected), atol=1e-4)


def test_a_latent_variable_explains_its_childrens_correlation():
    problem = Problem([2] * 4, [Table((0, child), np.zeros((2, 2))) for child in (1, 2, 3)])
    data = [[-1, 0, 0, 0], [-1, 1, 1, 1]]
    fitted = fit_parameters(problem, data, weights=[30, 10])
    assert np.exp(compute_log_likelihoods(fitted, data)) == pytest.approx([0.75, 0.25], abs=1e-3)


@given(problems(structured=True), st.integers(0, 100))
def test_log_likelihoods_equal_enumeration(problem, seed):
    labels = np.random.default_rng(seed).integers(
        problem.cardinalities, size=(3, len(problem.cardinalities))
    )
    data = hide_cells(labels, 0.4, seed)
    expected = [enumerate_objective(problem, [row], "likelihood") for row in data]
    assert compute_log_likelihoods(problem, data) == pytest.approx(expected, abs=1e-9)


def test_a_wide_model_needs_the_pseudo_likelihood():
    edges, data = (
        list(combinations(range(70), 2)),
        np.random.default_rng(0).integers(2, size=(20, 70)),
    )
    problem = Problem.from_pairwise(np.zeros((70, 2)), edges, np.eye(2))
    with pytest.raises(UnsupportedProblemError, match="pseudo-likelihood"):
        fit_parameters(problem, data)
    table = fit_parameters(problem, data, "pseudo-likelihood", l2_penalty=1).factors[-1].log_values
    assert np.trace(table) - np.trace(table[::-1]) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("method", METHODS)
def test_a_forbidden_row_is_named(method):
    problem = Problem([2, 2], [Table((0, 1), [[0, -np.inf], [0, 0]])])
    with pytest.raises(InfeasibleError, match="row 2 of data"):
        fit_parameters(problem, [[0, 0], [0, 0], [0, 1]], method)


def test_stopping_early_warns():
    problem = Problem([3], [Table((0,), np.zeros(3))])
    with pytest.warns(RuntimeWarning, match="max_iterations=1"):
        fit_parameters(problem, [[0], [1], [1], [2], [2], [2]], max_iterations=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": [0, 1]}, r"data must have shape \(rows, 2\), got \(2,\)"),
        ({"data": [[0, 2]]}, r"data\[0, 1\] is 2"),
        ({"data": [[0, np.nan]]}, "data must be integers, got nan"),
        ({"data": np.zeros((0, 2))}, "at least one row"),
        ({"data": [[0, -1]], "method": "pseudo-likelihood"}, "has no term"),
        ({"method": "em"}, "method must be one of"),
        ({"l2_penalty": -1}, "l2_penalty"),
        ({"weights": [-1]}, "weights must be finite and >= 0, got -1"),
        ({"shared": [[0, 1]]}, "differ in kind"),
        ({"shared": [0, 1]}, "each item of shared must be a list"),
        ({"fixed": [2]}, "fixed has factor 2"),
        ({"fixed": [0, 1]}, "no parameters to learn"),
    ],
)
def test_bad_arguments_are_named(options, message):
    problem = Problem([2, 2], [Table((0,), [0, 0]), PottsFactor((0, 1), 1.0)])
    with pytest.raises(ValueError, match=message):
        fit_parameters(problem, **{"data": [[0, 1]]} | options)
