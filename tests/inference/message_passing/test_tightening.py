"""Dual descent with cycles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.inference import Problem, Table, solve
from detens_pgm.inference.message_passing import tightening
from detens_pgm.testing import joint_table
from tests.inference.models import make_spin_glass
from tests.inference.oracles import compute_max_score
from tests.inference.pairwise import seeds, solve_relaxation


def make_mixed_problem(seed, penalty):
    """Return pairs with unequal cardinalities, in both orders and repeated, and a few triples."""
    rng = np.random.default_rng(seed)
    sizes, factors = rng.integers(1, 5, 7).tolist(), []
    for arity in [2] * 16 + [3] * rng.integers(3):
        scope = rng.permutation(7)[:arity].tolist()
        scores = rng.normal(size=[sizes[variable] for variable in scope])
        scores.flat[1:] = np.where(rng.random(scores.size - 1) < 0.1, penalty, scores.flat[1:])
        factors.append(Table(scope, scores))
    return Problem(sizes, factors)


@given(seeds, st.sampled_from([0.0, -1e9, -1e18, -np.inf]), st.sampled_from([1, 12]))
def test_every_bound_holds(seed, penalty, iterations):
    problem = make_mixed_problem(seed, penalty)
    solution, optimum = (
        solve(problem, "tightening", iterations=iterations),
        joint_table(problem).max(),
    )
    assert min(point.bound for point in solution.trace) >= optimum - 1e-8
    assert not solution.optimal or solution.score == pytest.approx(optimum)


@pytest.mark.parametrize("length", [2, 3, 4, 9, 20])
def test_one_frustrated_cycle_is_found_and_closes_the_gap(length):
    weights = np.append(-1.0, np.linspace(1.5, 2, length - 1))
    edges = [(i, (i + 1) % length) for i in range(length)]
    unaries = 1e-3 * np.random.default_rng(0).random((length, 2))
    problem = Problem.from_pairwise(unaries, edges, weights[:, None, None] * np.eye(2))
    solution = solve(problem, "tightening")
    assert solution.optimal
    assert solution.score == pytest.approx(compute_max_score(problem))
    assert solution.bound < solve_relaxation(problem) - 0.9


@pytest.mark.parametrize(
    "problem",
    [make_spin_glass(8), make_spin_glass(6, 1, 3), make_spin_glass(10, 2)],
)
def test_cycles_close_most_of_the_gap_of_the_local_polytope(problem):
    optimum, bound = compute_max_score(problem), solve(problem, "tightening").bound
    assert -1e-8 <= bound - optimum < 0.25 * (solve_relaxation(problem) - optimum)


def test_no_cycle_is_added_beyond_the_memory_limit():
    problem = make_spin_glass(8)
    assert solve(problem, "tightening", memory_limit=1).bound >= solve_relaxation(problem) - 1e-6


def test_it_stops_by_itself_while_new_cycles_gain_little(monkeypatch):
    monkeypatch.setattr(tightening, "_MIN_DOUBLING_WORK", 2**20)
    monkeypatch.setattr(tightening, "_MIN_DOUBLING_GAIN", 0.5)
    rng, edges = np.random.default_rng(0), np.transpose(np.triu_indices(12, 1))
    problem = Problem.from_pairwise(np.zeros((12, 8)), edges, rng.normal(size=(len(edges), 8, 8)))
    assert solve(problem, "tightening").bound > solve(problem, "tightening", work_limit=1e8).bound
