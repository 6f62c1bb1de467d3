import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.inference import Problem, Run, make_grid_edges, solve
from detens_pgm.inference.message_passing.trws import TreeReweightedPassing
from detens_pgm.testing import check_backend, joint_table, problems
from tests.inference.models import make_random_loopy_problem
from tests.inference.oracles import forbid_refusal
from tests.inference.pairwise import make_binary_problem, seeds, solve_relaxation


def compute_textbook_bound(unaries, edges, tables, iteration_count):
    """Run TRW-S on dense tables, with one message for each direction."""
    matrices = dict(zip(map(tuple, edges), tables, strict=True))
    matrices |= {(v, u): table.T for (u, v), table in matrices.items()}
    messages = {pair: np.zeros(unaries.shape[1]) for pair in matrices}
    for direction in [1, -1] * iteration_count:
        bound = 0.0
        for u in range(len(unaries))[::direction]:
            adjacent = [v for first, v in matrices if first == u]
            later = [v for v in adjacent if direction * (v - u) > 0]
            beliefs = unaries[u] + sum(messages[v, u] for v in adjacent)
            bound += beliefs.max()
            for v in later:
                share = (beliefs - beliefs.max()) / max(len(later), len(adjacent) - len(later))
                messages[u, v] = ((share - messages[v, u])[:, None] + matrices[u, v]).max(axis=0)
    return bound


def test_the_contract():
    strategy = problems(structured=True, allow_infeasible=True)
    check_backend(forbid_refusal("trws"), strategy, max_examples=100, tolerance=1e-9)


@pytest.mark.parametrize("shape", ["potts", "linear", "quadratic", "mixed", "random"])
def test_the_bound_is_the_textbook_algorithms(shape):
    rng, edges = np.random.default_rng(0), make_grid_edges(5, 6)
    distances = abs(np.subtract.outer(np.arange(6), np.arange(6)))
    costs = {"potts": distances > 0, "linear": distances.clip(0, 3), "quadratic": distances**2}
    tables = rng.normal(size=(len(edges), 1, 1)) - rng.uniform(1, 2, (len(edges), 1, 1)) * (
        rng.random((6, 6)) if shape == "random" else costs.get(shape, costs["potts"])
    )
    tables[-1, 2, 3] += shape == "mixed"
    unaries = rng.normal(size=(30, 6))
    problem = Problem.from_pairwise(unaries, edges, tables)
    assert (problem.groups[0].find_fast_kernel(bool) is not None) == (shape in costs)
    expected = compute_textbook_bound(unaries, edges, tables, 2)
    assert solve(problem, "trws", iterations=2).bound == pytest.approx(expected, abs=1e-9)


@given(seeds)
def test_the_bound_converges_to_the_relaxation_of_a_binary_problem(seed):
    problem = make_binary_problem(seed)
    assert solve(problem, "trws").bound == pytest.approx(solve_relaxation(problem), abs=1e-4)


@given(seeds, st.booleans())
def test_no_pass_raises_the_bound_or_makes_it_false_at_higher_order(seed, sparse):
    problem, bounds = make_random_loopy_problem(seed, 7, sparse), []
    run = Run(problem, None)
    run.report = lambda labels=None, score=None, bound=None: bounds.append(bound)
    TreeReweightedPassing(problem, run, iterations=6).advance()
    bounds = np.array([bound for bound in bounds if bound is not None])
    assert (bounds[1:] <= bounds[:-1] + 1e-9).all()
    assert bounds[-1] >= joint_table(problem).max() - 1e-9


@given(seeds, st.sampled_from([-1e9, -1e18, -1e200]))
def test_a_huge_penalty_does_not_make_the_bound_false(seed, penalty):
    problem = make_binary_problem(seed, penalty=penalty)
    optimum = joint_table(problem).max()
    assert solve(problem, "trws", iterations=30).bound >= optimum - 2e-9 - 2e-12 * abs(optimum)


@pytest.mark.parametrize("degree", range(3, 12))
def test_no_belief_rounds_to_above_the_bound_under_huge_penalties(degree):
    rng, edges = np.random.default_rng(degree), np.transpose(np.triu_indices(degree + 1, 1))
    unaries = rng.normal(size=(degree + 1, 8))
    unaries[:, 2:] = -1e30 * rng.uniform(1, 2, (degree + 1, 6))
    problem = Problem.from_pairwise(unaries, edges, rng.normal(size=(len(edges), 8, 8)))
    passes = TreeReweightedPassing(problem, run := Run(problem, None), iterations=2)
    passes.advance()
    assert passes.state.beliefs.reshape(-1, 8).max(axis=1).sum() <= run.bound + 1e-6
