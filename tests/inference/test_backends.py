"""The contract, and the faults that users of other engines report, on every back end."""

import signal
from functools import cache
from importlib.util import find_spec
from itertools import combinations

import numpy as np
import pytest

from detens_pgm.inference import (
    InfeasibleError,
    Problem,
    Run,
    SubstructureTable,
    Table,
    UnsupportedProblemError,
    solve,
)
from detens_pgm.testing import check_backend, joint_table
from tests.inference.models import HEURISTICS
from tests.inference.oracles import compute_max_score, compute_score, forbid_refusal

PROVING = ["exact", "branch-and-bound", "best-first", "elimination", "brute-force"]
BOUNDING = [*PROVING, "max-product", "mplp", "tightening"]
OURS = [*BOUNDING, *HEURISTICS]
SCALING = [name for name in BOUNDING if name not in ("brute-force", "tightening")]
ADAPTERS = ["highs", *(["toulbar2"] if find_spec("pytoulbar2") else [])]
DIFFER = [[-np.inf, 0.0], [0.0, -np.inf]]

every_backend = pytest.mark.parametrize("backend", OURS + ADAPTERS)


@pytest.mark.parametrize("backend", OURS)
def test_the_contract(backend):
    check_backend(
        forbid_refusal(backend), exact=backend in PROVING, max_examples=120, tolerance=1e-9
    )


@every_backend
def test_variables_that_must_differ_get_a_consistent_labelling(backend):
    ring = [Table((i, (i + 1) % 6), DIFFER) for i in range(6)]
    assert solve(Problem([2] * 6, ring), backend).labels in [(0, 1) * 3, (1, 0) * 3]


@pytest.mark.parametrize("backend", SCALING)
def test_a_long_chain_neither_underflows_nor_overflows_the_stack(backend):
    tables = np.log(np.random.default_rng(0).uniform(1e-9, 1e-8, (4000, 3, 3)))
    viterbi = np.zeros(3)
    for table in tables:
        viterbi = (viterbi[:, None] + table).max(axis=0)
    chain = Problem([3] * 4001, [Table((i, i + 1), table) for i, table in enumerate(tables)])
    solution = solve(chain, backend)
    assert solution.optimal
    assert solution.score == pytest.approx(viterbi.max(), abs=1e-6) == chain.score(solution.labels)


CORNER = np.arange(8.0).reshape(2, 2, 2)
SHAPES = {
    "nothing": Problem([]),
    "only a constant": Problem([], [Table((), -2.5)]),
    "no factor": Problem([3, 1, 2]),
    "only unaries": Problem([2, 3], [Table((0,), [0, 1]), Table((1,), [-5, -1, -3])]),
    "only triples": Problem([2] * 5, [Table((0, 1, 2), CORNER), Table((4, 3, 2), -2 * CORNER)]),
    "disconnected": Problem([2] * 5, [Table((0, 3), np.diag([1, 2])), Table((4, 1), DIFFER)]),
    "equal factors": Problem(
        [2, 2], [Table((0, 1), np.diag([0, 1]))] * 2 + [Table((0,), [1.5, 0])]
    ),
    "equal substructures": Problem(
        [2, 2], [SubstructureTable((0, 1), [[1, 1]], [1])] * 2 + [Table((0,), [1.5, 0])]
    ),
}


@pytest.mark.parametrize("backend", [name for name in OURS + ADAPTERS if name != "icm"])
@pytest.mark.parametrize("shape", SHAPES)
def test_unusual_shapes_of_model(backend, shape):
    joint, solution = joint_table(SHAPES[shape]), solve(SHAPES[shape], backend)
    assert solution.score == pytest.approx(joint.max()) == joint[solution.labels]


IMPOSSIBLE = {
    "unary": Problem([2], [Table((0,), [-np.inf] * 2)]),
    "constant": Problem([2], [Table((), -np.inf)]),
    "table": Problem([2, 2], [Table((0, 1), np.full((2, 2), -np.inf))]),
    "odd ring": Problem([2] * 5, [Table((i, (i + 1) % 5), DIFFER) for i in range(5)]),
    "substructure": Problem(
        [2, 2], [SubstructureTable((0, 1), [], []), *(Table((i,), [-np.inf, 0]) for i in (0, 1))]
    ),
}


@every_backend
@pytest.mark.parametrize("cause", IMPOSSIBLE)
def test_a_model_with_no_allowed_labelling_is_an_error(backend, cause):
    with pytest.raises(InfeasibleError, match="no feasible assignment"):
        solve(IMPOSSIBLE[cause], backend)


@pytest.mark.parametrize("backend", PROVING)
@pytest.mark.parametrize("penalty", [-1e9, -1e18, -1e100])
def test_a_huge_penalty_does_not_drown_the_other_scores(backend, penalty):
    rng = np.random.default_rng(0)
    for _ in range(30):
        tables = np.where(rng.random((15, 3, 3)) < 0.25, penalty, rng.normal(size=(15, 3, 3)))
        problem = Problem([3] * 6, map(Table, combinations(range(6), 2), tables))
        assert solve(problem, backend).score == pytest.approx(joint_table(problem).max())


@pytest.mark.parametrize("backend", ["exact", "branch-and-bound", "max-product", "mplp"])
def test_a_substructure_is_never_made_dense(backend):
    rows = [[7, 19_999, 3], [8, 2, 3]]
    factors = [SubstructureTable(scope, rows, [1.5, 2]) for scope in [(0, 1, 2), (0, 3, 2)]]
    problem = Problem([20_000] * 4, [*factors, Table((1,), np.linspace(0, 5, 20_000))])
    assert solve(problem, backend).score == pytest.approx(8)


def glass(size):
    rng = np.random.default_rng(size)
    pairs = combinations(range(size), 2)
    return Problem([2] * size, [Table(pair, rng.normal() * np.eye(2)) for pair in pairs])


@cache
def compute_glass_optimum(size):
    return compute_max_score(glass(size))


@pytest.mark.parametrize("backend", OURS)
@pytest.mark.parametrize("how", ["time", "ctrl-c"])
def test_a_run_stopped_at_any_look_at_the_clock_is_still_true(backend, how, monkeypatch):
    problem = glass(23)
    optimum, cut_short = compute_glass_optimum(23), 0
    for allowed in [0, 1, 2, 4, 8, 16]:
        looks = iter(range(10**9))

        def out_of_time(_, looks=looks, allowed=allowed):
            late = next(looks) >= allowed
            if late and how == "ctrl-c":
                signal.raise_signal(signal.SIGINT)
            return late

        monkeypatch.setattr(Run, "out_of_time", property(out_of_time))
        solution = solve(problem, backend)
        assert solution.score == pytest.approx(compute_score(problem, solution.labels))
        assert solution.bound >= optimum - 1e-9
        assert solution.interrupted == (how == "ctrl-c" and next(looks) > allowed)
        cut_short += not solution.optimal
    assert cut_short


@pytest.mark.parametrize("backend", ["exact", "branch-and-bound", "max-product", "mplp"])
def test_a_time_limit_ends_a_hopeless_run(backend):
    endless = {"iterations": 10**9, "tolerance": 0} if backend in ("max-product", "mplp") else {}
    problem = glass(100)
    solution = solve(problem, backend, time_limit=0.1, **endless)
    assert not solution.optimal
    assert 0 < solution.score < solution.bound < np.inf
    assert solution.score == pytest.approx(compute_score(problem, solution.labels))


@pytest.mark.parametrize("backend", ["elimination", "brute-force"])
def test_an_exhaustive_back_end_refuses_an_intractable_problem(backend):
    with pytest.raises(UnsupportedProblemError):
        solve(glass(100), backend, time_limit=60)


@pytest.mark.parametrize("backend", OURS)
def test_the_trace_converges_to_the_answer(backend):
    solution = solve(glass(18), backend)
    seconds, scores, bounds = np.transpose(solution.trace)
    assert (seconds[1:] >= seconds[:-1]).all()
    assert (scores[1:] >= scores[:-1]).all()
    assert (bounds[1:] <= bounds[:-1]).all()
    assert (scores[-1], bounds[-1]) == (solution.score, solution.bound)
    assert scores[-1] - 1e-9 <= compute_glass_optimum(18) <= bounds[-1] + 1e-9
