from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.inference import DistanceFactor, PottsFactor, Problem, Run, Table, solve
from detens_pgm.inference.search.graph_cuts.alpha_expansion import AlphaExpansion
from detens_pgm.testing import check_backend, joint_table, problems
from tests.inference.oracles import forbid_refusal
from tests.inference.pairwise import make_image_problem, seeds


def make_metric_problem(seed):
    """Mix the kinds of factor, their weights and the cardinalities."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, 6).tolist()
    factors = [Table((v,), 2 * rng.normal(size=size)) for v, size in enumerate(sizes)]
    for pair in combinations(rng.permutation(6).tolist(), 2):
        points, weight = rng.normal(size=(4, 2)), rng.choice([0.5, rng.random()])
        distances = np.linalg.norm(
            points[: sizes[pair[0]], None] - points[: sizes[pair[1]]], axis=2
        )
        kinds = PottsFactor(pair, weight), DistanceFactor(pair, weight, 2), Table(pair, -distances)
        factors.append(kinds[rng.integers(3)])
    return Problem(sizes, factors)


def test_the_contract():
    strategy = problems(max_arity=2, structured=True, allow_infeasible=True)
    check_backend(forbid_refusal("alpha-expansion"), strategy, max_examples=100, tolerance=1e-9)


@given(seeds, st.sampled_from([1, 2**30]))
def test_no_expansion_improves_the_result_on_a_metric(seed, memory_limit):
    problem = make_metric_problem(seed)
    joint, solution = (
        joint_table(problem),
        solve(problem, "alpha-expansion", memory_limit=memory_limit),
    )
    for alpha in range(4):
        pairs = zip(solution.labels, problem.cardinalities, strict=True)
        choices = [[label, alpha] if alpha < size else [label] for label, size in pairs]
        assert joint[np.ix_(*choices)].max() <= solution.score + 1e-7


@given(problems(max_arity=2), seeds)
def test_the_score_never_falls_on_any_tables(problem, seed):
    labels = np.random.default_rng(seed).integers(problem.cardinalities)
    solution = solve(problem, "alpha-expansion", initial_labels=labels)
    assert solution.score == pytest.approx(joint_table(problem)[solution.labels])
    assert solution.score >= problem.score(labels)


def test_moves_remove_the_violations_of_an_infeasible_start():
    unaries = np.array([[3, 0, 0], [0, 4, 0], [0, 0, 3], [0, 0, 2]])
    chain = Problem.from_pairwise(
        unaries, [[0, 1], [1, 2], [2, 3]], np.where(np.eye(3), 0, -np.inf)
    )
    assert solve(chain, "alpha-expansion").labels == (2, 2, 2, 2)


def test_reusing_flows_saves_work_and_changes_no_label():
    problem, runs = make_image_problem(64, 12, truncation=6), []
    for memory_limit in (2**30, 1):
        runs.append(Run(problem, None))
        AlphaExpansion(problem, runs[-1], memory_limit=memory_limit).advance()
    assert (runs[0].labels == runs[1].labels).all()
    assert runs[0].work < runs[1].work


def test_cycles_caps_the_passes_over_the_labels():
    problem = make_image_problem(30, 8, truncation=3)
    assert (
        solve(problem, "alpha-expansion[cycles=1]").score < solve(problem, "alpha-expansion").score
    )


def test_a_restart_fuses_its_proposal_with_the_best_assignment():
    pair = np.full((4, 4), -9.0)
    pair[0, 1], pair[2, 3] = 0, 1
    problem = Problem.from_pairwise(np.zeros((4, 4)), [[0, 1], [2, 3]], pair)
    run = Run(problem, None, initial_labels=[0, 1, 2, 3])
    moves = AlphaExpansion(problem, run)
    moves.advance()
    assert run.score == 1
    moves.restart(np.array([2, 3, 0, 1]))
    moves.advance()
    assert run.labels.tolist() == [2, 3, 2, 3]
