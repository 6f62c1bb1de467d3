"""Small problems end at the root of the search, so these tests force all members on them."""

import signal
from itertools import count
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.inference import InfeasibleError, Problem, Run, Table, backend_names, solve
from detens_pgm.inference.search import best_first, portfolio, scheduler
from detens_pgm.inference.search.branch_and_bound import BranchAndBound
from detens_pgm.inference.search.dead_ends import find_surviving_labels
from detens_pgm.inference.search.root import SharedRoot
from detens_pgm.inference.search.root_passes import RootPasses
from detens_pgm.inference.search.scheduler import Member, run_members
from detens_pgm.testing import check_backend, joint_table, problems
from tests.inference.models import make_random_loopy_problem, make_spin_glass
from tests.inference.oracles import compute_max_score, compute_score
from tests.inference.pairwise import make_binary_problem, seeds

loopy_problems = (
    seeds.map(lambda seed: make_random_loopy_problem(seed, 24, sparse=seed % 2))
    | seeds.map(lambda seed: make_spin_glass(7, seed, 2 + seed % 2))
    | seeds.map(lambda seed: make_binary_problem(seed, variable_count=16))
)


def solve_with_all_members(problem, *, time_limit=None, initial_labels=None, **options):
    with (
        patch.multiple(
            portfolio,
            _FIRST_BUDGET_SWEEPS=0.01,
            _SPARSE_FIRST_BUDGET=1,
            _MAX_EASY_BUDGET=0,
            _MAX_EASY_NODES=0,
        ),
        patch.multiple(best_first, _PROBE_SWEEPS=0, _MIN_PROBE_WORK=2**13),
    ):
        return portfolio.exact(
            problem, time_limit=time_limit, initial_labels=initial_labels, **options
        )


def assert_is_true(solution, problem, optimum):
    assert solution.score == pytest.approx(compute_score(problem, solution.labels))
    assert min(point.bound for point in solution.trace) >= optimum - 1e-8
    assert not solution.optimal or solution.score == pytest.approx(optimum)


def test_the_whole_portfolio_keeps_the_contract():
    strategy = problems(structured=True, min_variables=4, max_factors=14, allow_infeasible=True)
    check_backend(solve_with_all_members, strategy, exact=True, max_examples=100)


@given(loopy_problems, seeds, st.sampled_from([2**30, 10**5, 100]))
def test_the_whole_portfolio_proves_the_optimum(problem, seed, memory_limit):
    solution = solve_with_all_members(problem, seed=seed, memory_limit=memory_limit)
    assert solution.optimal
    assert_is_true(solution, problem, compute_max_score(problem))


@given(loopy_problems, st.integers(0, 400), st.booleans())
def test_the_portfolio_is_true_when_stopped_at_any_point(problem, check_count, is_interrupt):
    checks = count()

    def is_out_of_time(_):
        is_late = next(checks) >= check_count
        if is_late and is_interrupt:
            signal.raise_signal(signal.SIGINT)
        return is_late

    with patch.object(Run, "out_of_time", property(is_out_of_time)):
        solution = solve_with_all_members(problem)
    assert_is_true(solution, problem, compute_max_score(problem))


@given(loopy_problems, st.sampled_from([2**30, 2000]), st.sampled_from([1, 3, 32]))
def test_best_first_search_proves_the_optimum_with_tiny_probes(problem, memory_limit, depth):
    limits = {"_PROBE_SWEEPS": 0, "_MIN_PROBE_WORK": 2**14, "_MAX_SPLIT_DEPTH": depth + 1}
    with patch.multiple(best_first, **limits):
        solution = solve(problem, "best-first", memory_limit=memory_limit)
    assert solution.optimal
    assert_is_true(solution, problem, compute_max_score(problem))


@pytest.mark.parametrize("seed", [4, 11, 20])
def test_the_portfolio_takes_penalties_whose_sums_exceed_the_score_limit(seed):
    problem = make_binary_problem(seed, penalty=-1e200, variable_count=16)
    assert solve_with_all_members(problem).score == pytest.approx(joint_table(problem).max())


def test_best_first_search_has_a_lower_bound_than_depth_first_search():
    problem = make_spin_glass(20)
    bounds = [
        solve(problem, name, work_limit=1e8).bound for name in ("best-first", "branch-and-bound")
    ]
    assert bounds[0] < bounds[1] - 0.5


@given(seeds)
def test_dead_end_elimination_keeps_an_optimum(seed):
    problem = make_random_loopy_problem(seed, 8)
    joint, graph = joint_table(problem), problem.graph
    masks = np.split(find_surviving_labels(graph, Run(problem, None)), graph.label_offsets[1:-1])
    assert joint[np.ix_(*masks)].max() == pytest.approx(joint.max())


def test_dead_end_elimination_drops_only_dominated_labels():
    unary, pair = Table((0,), [5.0, 0.0, 4.5]), Table((0, 1), [[1, 0], [0, 4], [0, 1]])
    problem = Problem([3, 2], [unary, pair])
    is_kept = find_surviving_labels(problem.graph, Run(problem, None))
    assert is_kept.tolist() == [True, False, True, True, True]


@pytest.mark.parametrize("backend", [name for name in backend_names() if name != "toulbar2"])
def test_no_back_end_returns_worse_than_its_initial_labels(backend):
    problem = make_binary_problem(5, variable_count=10)
    optimum = solve(problem)
    solution = solve(problem, backend, time_limit=0, initial_labels=optimum.labels)
    assert solution.score == pytest.approx(optimum.score) == problem.score(solution.labels)
    assert solution.bound >= solution.score


@pytest.mark.parametrize("backend", ["exact", "branch-and-bound", "best-first"])
def test_a_warm_start_does_not_hide_an_optimum_of_all_zeros(backend):
    problem = Problem([2, 2], [Table((0, 1), np.diag([2.0, 1.0]))])
    assert solve(problem, backend, initial_labels=[1, 1]).labels == (0, 0)


@pytest.mark.parametrize(
    "backend", ["exact", "best-first", "tightening", "trws", "lns", "tabu", solve_with_all_members]
)
def test_a_warm_start_keeps_the_contract(backend):
    def solve_from_last_labels(problem, *, time_limit=None):
        labels = [size - 1 for size in problem.cardinalities]
        return solve(problem, backend, time_limit, initial_labels=labels)

    strategy = problems(structured=True, min_variables=1, allow_infeasible=True)
    check_backend(solve_from_last_labels, strategy, max_examples=60)


def test_initial_labels_also_apply_to_a_users_back_end():
    def solve_badly(problem, *, time_limit=None):
        return solve(problem, "icm", initial_labels=[0, 0])

    problem = Problem([2, 2], [Table((0, 1), np.diag([1.0, 2.0]))])
    assert solve(problem, solve_badly, initial_labels=[1, 1]).labels == (1, 1)


@pytest.mark.parametrize("labels", [[0], [0, 2], [0.5, 0], [[0, 0]], "ab"])
def test_invalid_initial_labels_are_refused(labels):
    with pytest.raises(ValueError, match="initial_labels"):
        solve(Problem([2, 2]), initial_labels=labels)


def test_infeasible_initial_labels_are_only_a_starting_point():
    differ = np.where(np.eye(2), -np.inf, 0.0)
    assert solve(Problem([2, 2], [Table((0, 1), differ)]), initial_labels=[0, 0]).score == 0
    with pytest.raises(InfeasibleError):
        solve(Problem([2], [Table((0,), [-np.inf] * 2)]), initial_labels=[0])


def test_a_member_that_makes_progress_gets_more_work():
    problem = Problem([2])
    run, totals = Run(problem, None, work_limit=1e4 * scheduler._MIN_ROUND_WORK), {}

    class Worker:
        def __init__(self, gain):
            self.gain, totals[gain] = gain, 0

        def advance(self, work):
            run.add_work(work)
            totals[self.gain] += work
            run.report(np.zeros(1, int), max(run.score, 0) + self.gain)

    run_members([Member(lambda: Worker(0), 0.3), Member(lambda: Worker(1), 0.3)], run)
    assert totals[1] > 3 * totals[0] > 0


def test_search_counts_its_work_in_the_run():
    problem = make_spin_glass(20)
    run = Run(problem, None)
    BranchAndBound(problem, run).advance(1e6)
    assert 1e6 <= run.work < 1.5e6


@given(
    loopy_problems | problems(structured=True, min_variables=4, max_factors=14),
    st.integers(0, 9000),
)
def test_search_is_right_after_sequential_passes_on_its_root(problem, work):
    expected = solve(problem, "elimination").score
    with Run(problem, None) as run:
        search = BranchAndBound(problem, run)
        search.advance(work)
        if not run.finished:
            RootPasses(SharedRoot(problem, search, run), run).advance(np.inf)
        if not run.finished:
            search.advance(np.inf)
    solution = run.solution()
    assert solution.optimal
    assert solution.score == pytest.approx(expected) == problem.score(solution.labels)
    assert min(point.bound for point in solution.trace) >= expected - 1e-8


def test_sequential_passes_carry_a_conflict_along_a_whole_chain():
    unaries = np.zeros((400, 2))
    unaries[0, 0] = unaries[-1, 1] = 5
    problem = Problem.from_pairwise(unaries, [(i, i + 1) for i in range(399)], 9 * np.eye(2) - 9)
    run = Run(problem, None)
    search = BranchAndBound(problem, run)
    search.propagate_root(1)
    assert run.bound > 9
    RootPasses(SharedRoot(problem, search, run), run).advance(1)
    assert run.bound == pytest.approx(5)
