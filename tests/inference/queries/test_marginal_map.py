"""Anytime marginal MAP against enumeration, by each of its three methods."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from detens_pgm import Problem, Table, solve_marginal_map
from detens_pgm.inference import InfeasibleError, UnsupportedProblemError, make_grid_edges
from detens_pgm.inference.queries import query_portfolio
from detens_pgm.limits import Deadline
from detens_pgm.testing import joint_table, problems
from tests.inference.models import draw_extreme_problem, make_random_loopy_problem


def enumerate_scores(problem, variables, evidence):
    """Return the score of each assignment of `variables`, with axes in their order."""
    joint = joint_table(problem)
    for variable, label in evidence.items():
        joint[np.indices(joint.shape)[variable] != label] = -np.inf
    joint = np.moveaxis(joint, variables, range(len(variables)))
    return logsumexp(joint.reshape(*joint.shape[: len(variables)], -1), axis=-1)


def force_method(patch, method):
    """Answer the portfolio's two questions: can it sum first, and can it eliminate everything?"""
    answers = iter({"sum": [True], "branch": [False, True], "mini-buckets": [False, False]}[method])
    patch.setattr(query_portfolio, "_can_eliminate", lambda *_: next(answers))


@pytest.mark.parametrize("method", ["sum", "branch", "mini-buckets"])
@settings(max_examples=30)
@given(
    problems(structured=True, allow_infeasible=True) | draw_extreme_problem(),
    st.lists(st.integers(0, 6), unique=True, max_size=5),
    st.dictionaries(st.integers(0, 6), st.integers(0, 3), max_size=2),
)
def test_the_proved_labels_maximise_the_sum(method, problem, chosen, observed):
    sizes = problem.cardinalities
    variables = [variable for variable in chosen if variable < len(sizes)]
    evidence = {v: label % sizes[v] for v, label in observed.items() if v < len(sizes)}
    scores = enumerate_scores(problem, variables, evidence)
    arguments = problem, variables, evidence, None, 1000 if method == "mini-buckets" else 2**20
    with pytest.MonkeyPatch.context() as patch:
        force_method(patch, method)
        if scores.max() == -np.inf:
            with pytest.raises(InfeasibleError):
                solve_marginal_map(*arguments)
            return
        solution = solve_marginal_map(*arguments)
    assert solution.optimal
    assert [solution.score, scores[solution.labels]] == pytest.approx([scores.max()] * 2, abs=1e-8)
    assert all(point.bound >= scores.max() - 1e-8 for point in solution.trace)


@pytest.mark.parametrize("memory_limit", [1500, 20_000])
@pytest.mark.parametrize("check_count", [0, 5, 20, 40, 80, 160])
def test_a_stopped_search_has_an_exact_score_and_a_true_bound(
    memory_limit, check_count, monkeypatch
):
    problem, variables = make_random_loopy_problem(5, 12), [11, 0, 3, 5, 7, 8, 2]
    scores, checks = enumerate_scores(problem, variables, {}), iter(range(check_count))
    monkeypatch.setattr(Deadline, "is_expired", property(lambda _: next(checks, None) is None))
    solution = solve_marginal_map(problem, variables, time_limit=60, memory_limit=memory_limit)
    assert solution.score in (-np.inf, pytest.approx(scores[solution.labels]))
    assert scores.max() - 1e-9 <= solution.bound < np.inf


def test_a_star_that_cannot_be_summed_first_is_proved():
    tables = np.random.default_rng(0).normal(size=(40, 2, 2)) + 2 * np.eye(2)
    problem = Problem([2] * 41, [Table((0, 1 + i), table) for i, table in enumerate(tables)])
    solution = solve_marginal_map(problem, range(1, 41))
    assert solution.optimal
    assert solution.score == pytest.approx(
        np.logaddexp(*(problem.score([h, *solution.labels]) for h in (0, 1)))
    )
    assert solution.score >= tables.max(axis=2).sum(axis=0).max()


def test_a_sum_beyond_the_limits_gives_its_reason():
    grid = Problem.from_pairwise(np.zeros((2500, 2)), make_grid_edges(50, 50), np.eye(2))
    with pytest.raises(UnsupportedProblemError, match="sum over the other variables"):
        solve_marginal_map(grid, [0], time_limit=5)


@pytest.mark.parametrize(
    ("variables", "message"),
    [([2], "unknown query variable 2"), ([0, 0], "twice"), (1, "sequence"), ([0.5], "0.5")],
)
def test_invalid_query_variables_are_named(variables, message):
    with pytest.raises(ValueError, match=message):
        solve_marginal_map(Problem([2, 2]), variables)
