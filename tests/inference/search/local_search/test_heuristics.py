"""The searches that improve an assignment."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.inference import (
    CardinalityFactor,
    PottsFactor,
    Problem,
    Run,
    SubstructureTable,
    Table,
    solve,
)
from detens_pgm.inference.search.local_search.subproblems import SubproblemSolver
from detens_pgm.inference.search.local_search.tabu import TabuSearch
from detens_pgm.inference.search.subtrees import GuidedSearch
from detens_pgm.testing import joint_table, problems
from tests.inference.models import HEURISTICS, make_random_loopy_problem, make_spin_glass
from tests.inference.oracles import compute_max_score
from tests.inference.pairwise import seeds

RANDOMISED = [name for name in HEURISTICS if name != "icm"]
any_problems = problems(
    structured=True, min_variables=3, max_factors=10, allow_extreme=False
) | seeds.map(lambda seed: make_random_loopy_problem(seed, 7, sparse=True))


def draw_labels(rng, problem):
    return rng.integers(problem.cardinalities)


def get_single_changes(joint, labels, variable):
    return joint[(*labels[:variable], slice(None), *labels[variable + 1 :])]


@given(any_problems, st.integers(1, 3000))
def test_the_incremental_scores_are_those_of_single_changes(problem, work):
    joint, search = joint_table(problem), TabuSearch(problem, Run(problem, None))
    search.advance(10_000 + work)
    labels, scores = search._state.labels.tolist(), search._state.label_scores
    if joint[tuple(labels)] > -np.inf:
        for variable, actual in enumerate(np.split(scores, problem.graph.label_offsets[1:-1])):
            expected = get_single_changes(joint, labels, variable) - joint[tuple(labels)]
            gains, is_feasible = actual - actual[labels[variable]], expected > -np.inf
            assert gains[is_feasible] == pytest.approx(expected[is_feasible], abs=1e-4)


@given(any_problems, seeds)
def test_icm_ends_where_no_single_change_gains(problem, seed):
    joint, start = joint_table(problem), draw_labels(np.random.default_rng(seed), problem)
    solution = solve(problem, "icm", initial_labels=start)
    assert solution.score >= joint[tuple(start)] - 1e-9
    for variable in range(joint.ndim):
        assert get_single_changes(joint, solution.labels, variable).max() <= solution.score + 1e-8


@given(any_problems, seeds)
def test_a_subproblem_gets_the_best_assignment_of_its_labels(problem, seed):
    rng, joint = np.random.default_rng(seed), joint_table(problem)
    labels = draw_labels(rng, problem)
    masks = [
        (rng.random(size) < 0.6) | (np.arange(size) == label)
        for size, label in zip(joint.shape, labels, strict=True)
    ]
    solver = SubproblemSolver(problem, Run(problem, None), seed)
    actual = solver.solve_subproblem(labels, np.concatenate(masks), np.inf).labels
    assert all(mask[label] for mask, label in zip(masks, actual, strict=True))
    assert joint[tuple(actual)] == pytest.approx(joint[np.ix_(*masks)].max(), abs=1e-8)


@given(seeds, st.sampled_from([1, 4, 30]))
def test_a_subproblem_with_a_cutset_is_never_worse_than_its_start(seed, max_message_size):
    problem = make_random_loopy_problem(seed, 20)
    labels = draw_labels(np.random.default_rng(seed), problem)
    solver, is_kept = (
        SubproblemSolver(problem, Run(problem, None), seed),
        np.ones(sum(problem.cardinalities), bool),
    )
    result = solver.solve_subproblem(labels, is_kept, max_message_size)
    assert problem.score(result.labels) >= problem.score(labels) - 1e-8
    assert (result.labels != labels).mean() <= 1 - result.cut_fraction + 1e-9


def test_fusion_takes_the_better_half_of_each_assignment():
    pairs = [Table((0, 1), np.diag([0.0, 2.0])), Table((2, 3), np.diag([3.0, 0.0]))]
    problem = Problem([2] * 4, pairs)
    run = Run(problem, None, initial_labels=[0, 0, 0, 0])
    SubproblemSolver(problem, run).fuse_labels(np.ones(4, np.int64))
    assert (run.labels.tolist(), run.score) == ([1, 1, 0, 0], 5)


@pytest.mark.parametrize("backend", RANDOMISED)
@pytest.mark.parametrize("seed", range(3))
def test_a_heuristic_finds_the_optimum_of_a_small_loopy_problem(backend, seed):
    problem = make_random_loopy_problem(seed, 18, sparse=seed == 2)
    assert solve(problem, backend, work_limit=2e7).score == pytest.approx(
        compute_max_score(problem)
    )


@pytest.mark.parametrize("backend", RANDOMISED)
def test_a_heuristic_handles_a_factor_that_has_no_table(backend):
    rng, count = np.random.default_rng(0), 60
    gains = rng.normal(size=count)
    exactly_five = CardinalityFactor(range(count), np.where(np.arange(count + 1) == 5, 0, -np.inf))
    ring = [PottsFactor((i, (i + 1) % count), 0.1) for i in range(count)]
    problem = Problem(
        [2] * count, [exactly_five, *ring, *(Table((i,), [0, g]) for i, g in enumerate(gains))]
    )
    solution = solve(problem, backend, work_limit=2e7)
    assert sum(solution.labels) == 5
    assert solution.score >= 0.8 * solve(problem).score


def test_decimation_colours_a_graph_by_propagation_alone():
    rng, differ = np.random.default_rng(0), np.where(np.eye(3), -np.inf, 0.0)
    colours = rng.integers(3, size=120)
    pairs = [
        (i, j)
        for i, j in combinations(range(120), 2)
        if colours[i] != colours[j] and rng.random() < 0.06
    ]
    problem = Problem([3] * 120, [Table(pair, differ) for pair in pairs])
    assert solve(problem, "decimation", repair=False).score == 0


@pytest.mark.parametrize("backend", [*RANDOMISED, "exact", "best-first", "tightening"])
def test_a_work_limit_gives_the_same_result_each_time(backend):
    problem = make_spin_glass(30)
    options = {"seed": 3} if backend in [*RANDOMISED, "exact"] else {}
    first, second = (solve(problem, backend, work_limit=3e7, **options) for _ in range(2))
    assert first == second
    assert [point[1:] for point in first.trace] == [point[1:] for point in second.trace]
    assert not first.optimal


@pytest.mark.parametrize("backend", RANDOMISED)
def test_the_seed_changes_the_search(backend):
    problem = make_spin_glass(20, label_count=3)
    first, second = (solve(problem, backend, work_limit=3e7, seed=seed) for seed in (1, 2))
    assert [point.score for point in first.trace] != [point.score for point in second.trace]


def test_annealing_at_a_high_temperature_is_worse_than_with_its_own_schedule():
    problem = make_spin_glass(20)
    hot = solve(
        problem, "annealing[initial_temperature=50,final_temperature=50,sweeps=5]", work_limit=1e7
    )
    assert hot.score < solve(problem, "annealing", work_limit=1e7).score


@pytest.mark.parametrize(("free_count", "is_solved"), [(1, True), (4, True), (12, False)])
def test_a_subproblem_makes_few_calls_of_a_large_factors_kernel(free_count, is_solved):
    problem = Problem([2] * 2000, [CardinalityFactor(range(2000), np.arange(2001.0))])
    solver = SubproblemSolver(problem, Run(problem, None))
    result = solver.solve_subproblem(
        np.zeros(2000, int), solver.label_variables < free_count, 2**16
    )
    assert (result is not None) == is_solved
    assert result is None or result.labels.sum() == free_count


def test_a_guided_dive_handles_labels_that_the_search_has_dropped():
    # Labels 1 and 3 are in no row, so the search graph has fewer labels than the problem.
    problem = Problem([4, 4], [SubstructureTable((0, 1), [[2, 2]], [1.0])])
    run = Run(problem, None)
    GuidedSearch(problem, run).dive(np.tile([0.0, 0.0, 5.0, 0.0], 2), 1e6)
    assert run.labels.tolist() == [2, 2]
