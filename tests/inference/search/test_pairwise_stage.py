"""The stage of `exact`, and what its components have in common."""

import signal
from itertools import count

import numpy as np
import pytest

from detens_pgm.evaluation.scenes import make_scene, scene_problem
from detens_pgm.inference import PottsFactor, Problem, Run, Table, make_grid_edges, slices, solve
from detens_pgm.inference.message_passing import trws
from detens_pgm.inference.search import pairwise_stage
from detens_pgm.inference.search.graph_cuts import max_flow
from detens_pgm.inference.search.pairwise_stage import run_pairwise_stage
from tests.inference.oracles import compute_max_score, compute_score
from tests.inference.pairwise import convert_to_tables, make_binary_problem, make_image_problem

CASES = {
    "submodular cut": ("graph-cut", make_binary_problem(1, is_submodular=True)),
    "roof duality": ("graph-cut", make_binary_problem(1)),
    "expansion": ("alpha-expansion", make_image_problem(4, 3)),
    "trws": ("trws", make_image_problem(4, 3)),
    "binary stage": ("exact", make_image_problem(4, 2)),
    "multi-label stage": ("exact", make_image_problem(4, 5, truncation=2, seed=4)),
}


@pytest.fixture
def short_slices(monkeypatch):
    """Treat a small problem as a large one."""
    for module in (slices, max_flow, trws):
        monkeypatch.setattr(module, "DEADLINE_CHECK_INTERVAL", 16)
    monkeypatch.setattr(pairwise_stage, "_MIN_EDGES", 1)
    monkeypatch.setattr(pairwise_stage, "_MIN_MULTI_LABEL_ENTRIES", 0)


@pytest.mark.usefixtures("short_slices")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("how", ["time", "ctrl-c"])
def test_a_run_stopped_after_any_slice_is_still_true(case, how, monkeypatch):
    backend, problem = CASES[case]
    optimum, complete = compute_max_score(problem), solve(problem, backend)
    for allowed_count in (int(1.05**power) + power for power in count()):
        checks = count()

        def check_time(_, checks=checks, allowed_count=allowed_count):
            is_late = next(checks) >= allowed_count
            if is_late and how == "ctrl-c":
                signal.raise_signal(signal.SIGINT)
            return is_late

        monkeypatch.setattr(Run, "out_of_time", property(check_time))
        solution = solve(problem, backend)
        assert solution.score == pytest.approx(compute_score(problem, solution.labels))
        assert solution.bound >= optimum - 1e-9
        if next(checks) <= allowed_count:
            break
    assert allowed_count > 10
    assert solution == complete


@pytest.mark.parametrize("backend", ["graph-cut", "alpha-expansion", "trws"])
def test_a_work_limit_gives_the_same_result_each_time(backend):
    problem = make_image_problem(60, 2 if backend == "graph-cut" else 6)
    first, second = (solve(problem, backend, work_limit=60_000) for _ in range(2))
    assert first == second
    assert first.score < solve(problem, backend).score


@pytest.mark.parametrize("backend", ["graph-cut", "alpha-expansion", "trws"])
def test_a_warm_start_is_never_made_worse(backend):
    problem = make_binary_problem(3, variable_count=14)
    best = solve(problem, "elimination")
    assert solve(problem, backend, initial_labels=best.labels).score >= best.score - 1e-9


@pytest.mark.parametrize("backend", ["graph-cut", "alpha-expansion", "trws"])
@pytest.mark.parametrize("problem", [Problem([]), Problem([2, 1], [Table((0,), [0, 1])])])
def test_a_problem_without_edges_is_proved(backend, problem):
    solution = solve(problem, backend)
    assert (solution.labels, solution.optimal) == ((1, 0)[: len(problem.cardinalities)], True)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_submodular_image_is_proved_without_the_compiled_graph(is_weighted):
    problem = make_image_problem(60, 2, is_weighted=is_weighted)
    assert solve(problem).optimal
    assert "graph" not in vars(problem)


def make_potts_factor_problem():
    shared = make_image_problem(30, 6)
    pairs = [PottsFactor(edge, 0.7) for edge in make_grid_edges(30, 30).tolist()]
    return Problem(shared.cardinalities, [*shared.factors[:900], *pairs])


@pytest.mark.parametrize(
    "make_problem",
    [
        lambda: make_image_problem(30, 6, truncation=3),
        lambda: convert_to_tables(make_image_problem(30, 6, is_weighted=True)),
        make_potts_factor_problem,
    ],
)
def test_the_stage_returns_with_a_small_gap_and_beats_expansion_alone(make_problem):
    problem = make_problem()
    run = Run(problem, None)
    run_pairwise_stage(problem, run)
    assert run.score == pytest.approx(problem.score(run.labels))
    assert run.score >= solve(problem, "alpha-expansion").score - 1e-9
    assert run.bound - run.score < 0.01 * abs(run.score)


def test_the_stage_leaves_other_problems_alone():
    rng, edges = np.random.default_rng(0), make_grid_edges(30, 30)
    unaries = rng.normal(size=(900, 4))
    spin_glass = rng.normal(size=(len(edges), 1, 1)) * np.eye(2)
    for problem in [
        Problem.from_pairwise(unaries, edges, rng.normal(size=(len(edges), 4, 4))),
        Problem.from_pairwise(unaries[:, :2], edges, spin_glass),
        Problem.from_pairwise(unaries, make_grid_edges(1, 900), np.eye(4)),
        make_image_problem(4, 3),
        scene_problem(make_scene(seed=1, k=30)),
    ]:
        run = Run(problem, None)
        assert not run_pairwise_stage(problem, run)
        assert (run.work, run.labels) == (0, None)
