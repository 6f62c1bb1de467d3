"""Marginal MAP, max-marginals and the M best, by elimination and by search, against the joint."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from detens_pgm import Problem, Table
from detens_pgm.inference import InfeasibleError, UnsupportedProblemError
from detens_pgm.inference.errors import NotProvedError
from detens_pgm.inference.queries.context import QueryContext
from detens_pgm.inference.queries.m_best import m_best
from detens_pgm.inference.queries.marginal_map import marginal_map
from detens_pgm.inference.queries.max_marginals import max_marginals
from detens_pgm.inference.queries.partial_sums import sum_out
from detens_pgm.testing import joint_table, problems

BOTH_WAYS = pytest.mark.parametrize("max_entries", [10**6, 0], ids=["elimination", "search"])


def summed(problem, asked):
    hidden = tuple(v for v in range(len(problem.cardinalities)) if v not in asked)
    return hidden, logsumexp(joint_table(problem), axis=hidden, keepdims=True)


def star(leaves, seed):
    """A hidden centre, whose sum joins all the leaves in one table."""
    values = np.random.default_rng(seed).normal(size=(leaves, 3, 2))
    return Problem([3] + [2] * leaves, [Table((0, 1 + i), t) for i, t in enumerate(values)])


@given(problems(structured=True), st.sets(st.integers(0, 5)))
def test_marginal_map_maximises_the_summed_joint(problem, chosen):
    count = len(problem.cardinalities)
    asked = {variable % count for variable in chosen}
    hidden, marginal = summed(problem, asked)
    assert joint_table(sum_out(problem, hidden)) == pytest.approx(marginal, abs=1e-9)
    labels = marginal_map(problem, asked)
    reached = marginal[tuple(labels.get(v, 0) for v in range(count))]
    assert reached == pytest.approx(marginal.max(), abs=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_marginal_map_searches_when_the_sum_is_too_large(seed):
    problem, leaves = star(9, seed), range(1, 10)
    context = QueryContext(max_entries=[6, 30, 100][seed % 3])
    with pytest.raises(UnsupportedProblemError, match="entries"):
        sum_out(problem, [0], context)
    marginal = summed(problem, leaves)[1]
    assert marginal[0, *marginal_map(problem, leaves, context).values()] == marginal.max()


@BOTH_WAYS
@given(problems(structured=True))
def test_max_marginals_are_the_best_scores_with_each_label(max_entries, problem):
    joint = joint_table(problem)
    found = max_marginals(problem, range(joint.ndim), QueryContext(max_entries=max_entries))
    for v in range(joint.ndim):
        expected = np.moveaxis(joint, v, 0).reshape(joint.shape[v], -1).max(axis=1)
        assert found[v] == pytest.approx(expected, abs=1e-8)


@BOTH_WAYS
@given(problems(structured=True), st.integers(1, 12))
def test_the_m_best_are_distinct_and_head_the_sorted_joint(max_entries, problem, m):
    joint = joint_table(problem)
    labellings, scores = zip(
        *m_best(problem, m, QueryContext(max_entries=max_entries)), strict=True
    )
    assert scores == pytest.approx(np.sort(joint[joint > -np.inf])[::-1][:m], abs=1e-8)
    assert scores == pytest.approx([joint[labels] for labels in labellings], abs=1e-8)
    assert len(set(labellings)) == len(labellings)


QUERIES = {
    "marginal MAP": lambda problem, context: marginal_map(problem, [1], context),
    "max-marginals": lambda problem, context: max_marginals(problem, [1], context),
    "M best": lambda problem, context: m_best(problem, 2, context),
}


@pytest.mark.parametrize("query", QUERIES)
def test_a_forbidden_piece_elsewhere_makes_any_query_infeasible(query):
    with pytest.raises(InfeasibleError):
        QUERIES[query](Problem([2, 2], [Table((0,), [-np.inf] * 2)]), QueryContext())


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_out_of_time_gives_no_answer(query):
    with pytest.raises(NotProvedError, match="time limit"):
        QUERIES[query](star(5, 0), QueryContext(time_limit=0))
