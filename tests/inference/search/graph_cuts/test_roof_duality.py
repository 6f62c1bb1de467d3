import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.inference import (
    InfeasibleError,
    Problem,
    Run,
    SparseTable,
    Table,
    UnsupportedProblemError,
    make_grid_edges,
    solve,
    why_not,
)
from detens_pgm.inference.evidence import solve_given
from detens_pgm.inference.search.graph_cuts.roof_duality import (
    NOT_PERSISTENT,
    find_persistent_labels,
)
from detens_pgm.testing import check_backend, joint_table, problems
from tests.inference.models import make_spin_glass
from tests.inference.oracles import forbid_refusal
from tests.inference.pairwise import (
    make_binary_problem,
    make_image_problem,
    seeds,
    solve_relaxation,
)

penalties = st.sampled_from([None, -np.inf, -1e9, -1e18, -1e200])


def test_the_contract():
    strategy = problems(max_states=2, max_arity=2, structured=True, allow_infeasible=True)
    check_backend(forbid_refusal("graph-cut"), strategy, max_examples=100, tolerance=1e-9)


@given(seeds, st.sampled_from([None, -np.inf]))
def test_a_submodular_problem_is_proved_optimal_or_infeasible(seed, penalty):
    problem = make_binary_problem(seed, is_submodular=True, penalty=penalty)
    if (optimum := joint_table(problem).max()) == -np.inf:
        with pytest.raises(InfeasibleError):
            solve(problem, "graph-cut", polish=False)
    else:
        solution = solve(problem, "graph-cut", polish=False)
        assert solution.optimal
        assert solution.score == pytest.approx(optimum, abs=1e-9)


@given(seeds)
def test_the_bound_is_that_of_the_linear_relaxation(seed):
    problem = make_binary_problem(seed)
    assert solve(problem, "graph-cut").bound == pytest.approx(solve_relaxation(problem), abs=1e-6)


@given(seeds, st.booleans(), penalties)
def test_the_bound_and_the_persistent_labels_hold_at_any_magnitude(seed, is_submodular, penalty):
    problem = make_binary_problem(seed, is_submodular=is_submodular, penalty=penalty)
    joint, run = joint_table(problem), Run(problem, None)
    labels = find_persistent_labels(problem, run)
    restricted = joint[tuple(slice(None) if x == NOT_PERSISTENT else x for x in labels)]
    optimum = pytest.approx(joint.max(), rel=2e-12, abs=2e-9)
    assert restricted.max() == optimum
    assert run.bound >= joint.max() or run.bound == optimum


def test_only_a_frustrated_cycle_is_not_persistent():
    triangle = [Table(pair, 1 - np.eye(2)) for pair in [(0, 1), (1, 2), (2, 0)]]
    tail = [Table((2, 3), 0.1 * np.eye(2)), Table((3, 4), 1 - np.eye(2)), Table((4,), [0, 3])]
    problem = Problem([2] * 5, triangle + tail)
    labels = find_persistent_labels(problem, Run(problem, None))
    assert labels.tolist() == [NOT_PERSISTENT] * 3 + [0, 1]


def test_no_label_is_persistent_if_the_run_ends_first():
    problem = make_binary_problem(0, is_submodular=True)
    assert (find_persistent_labels(problem, Run(problem, 0)) == NOT_PERSISTENT).all()


@pytest.mark.parametrize("scale", [1e-3, 1, 1e9])
def test_rounding_in_a_long_flow_does_not_prevent_the_proof(scale):
    unaries = scale * np.random.default_rng(0).normal(size=(120 * 120, 2))
    problem = Problem.from_pairwise(unaries, make_grid_edges(120, 120), scale * 0.9 * np.eye(2))
    solution = solve(problem, "graph-cut", polish=False)
    assert solution.optimal
    assert solution.score == pytest.approx(problem.score(solution.labels), rel=1e-13)


def test_no_single_change_improves_polished_labels():
    problem = make_spin_glass(10)
    solution = solve(problem, "graph-cut")
    neighbours = np.array(solution.labels) ^ np.eye(100, dtype=int)
    assert max(map(problem.score, neighbours)) <= solution.score + 1e-9


def test_evidence_and_infeasible_labels_leave_a_problem_binary():
    unaries = [[0, -np.inf, 1], [-np.inf, 2, 0], [0, 0, 5]]
    problem = Problem.from_pairwise(unaries, [[0, 1], [1, 2], [2, 0]], 4 * np.eye(3))
    assert "variable 2 has 3" in why_not("graph-cut", problem)
    solution = solve_given(problem, {2: 1}, "graph-cut")
    assert (solution.labels, solution.optimal) == ((2, 1, 1), True)


def test_the_reason_for_a_refusal_is_given_in_advance():
    triple = Problem([2] * 3, [Table((0,), [0, 1]), Table((0, 1, 2), np.zeros((2, 2, 2)))])
    assert "factor 1 has 3" in why_not("graph-cut", triple)
    sparse = Problem([10_000] * 2, [SparseTable((0, 1), [[1, 1]], [0.0])])
    assert "1e+08 entries as dense tables" in why_not("alpha-expansion", sparse)
    assert "alpha-expansion" in why_not("graph-cut", make_image_problem(2, 3))


def test_persistent_labels_are_refused_for_more_than_two_labels():
    problem = make_image_problem(2, 3)
    with pytest.raises(UnsupportedProblemError, match="variable 0 has 3"):
        find_persistent_labels(problem, Run(problem, None))
