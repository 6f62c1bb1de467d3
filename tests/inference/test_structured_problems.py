"""Every back end on every kind of factor, small and large."""

from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.inference import (
    CardinalityFactor,
    DistanceFactor,
    Factor,
    MessagePassing,
    NoisyOrFactor,
    ParityFactor,
    PottsFactor,
    Problem,
    SparseTable,
    Table,
    UnsupportedProblemError,
    expansion,
    make_grid_edges,
    solve,
    why_not,
)
from detens_pgm.inference.evidence import condition, solve_given
from detens_pgm.pgm import MAPInference, factor_graph, to_problem
from detens_pgm.testing import check_backend, joint_table, problems
from tests.inference.models import HEURISTICS, reduce_scores
from tests.inference.oracles import compute_max_score, forbid_refusal

EXACT = ["exact", "branch-and-bound", "best-first", "elimination", "brute-force", "highs"]
EXACT += ["toulbar2"] if find_spec("pytoulbar2") else []


@pytest.mark.parametrize(
    "backend", [*EXACT, *HEURISTICS, "max-product", "mplp", "tightening", "pgmpy-ve", "pgmpy-bp"]
)
def test_the_contract_holds_on_all_kinds(backend):
    is_pgmpy = backend.startswith("pgmpy")
    strategy = problems(
        structured=True, max_arity=4, allow_infeasible=True, allow_extreme=not is_pgmpy
    )
    check_backend(
        forbid_refusal(backend),
        strategy,
        exact=backend in EXACT,
        max_examples=25 if is_pgmpy else 100,
    )


@given(
    problems(structured=True, max_variables=3, max_factors=1, max_states=3, allow_infeasible=True)
)
def test_a_decomposition_keeps_maxima_and_sums(problem):
    for factor in problem.factors:
        sizes = problem.cardinalities
        if decomposition := factor.decompose_into_factors(sizes, len(sizes)):
            joint = joint_table(Problem([*sizes, *decomposition[0]], decomposition[1]))
            expected = joint_table(Problem(sizes, [factor]))
            for temperature in (0, 1):
                actual = reduce_scores(joint.reshape(*sizes, -1), temperature, -1)
                assert actual == pytest.approx(expected)


def make_unaries(size, seed=0):
    gains = np.random.default_rng(seed).normal(size=size)
    return gains, [Table((variable,), [0, gain]) for variable, gain in enumerate(gains)]


@pytest.mark.parametrize("backend", ["exact", "max-product", "mplp", "elimination"])
@pytest.mark.parametrize("has_ties", [False, True])
def test_a_cardinality_factor_on_2000_variables_is_proved(backend, has_ties):
    gains, unaries = make_unaries(2000)
    count_scores = -np.abs(np.arange(2001) - 300.0) * 3
    if has_ties:
        gains, unaries = np.zeros(2000), []
    solution = solve(
        Problem([2] * 2000, [CardinalityFactor(range(2000), count_scores), *unaries]), backend
    )
    assert solution.optimal
    assert solution.score == pytest.approx(
        (np.append(0, np.sort(gains)[::-1].cumsum()) + count_scores).max()
    )


LARGE_FACTORS = {
    "parity": (ParityFactor(range(60), odd=True), lambda count: 0 if count % 2 else -np.inf),
    "at most 5": (
        CardinalityFactor(range(60), [0] * 6 + [-np.inf] * 55),
        lambda c: 0 if c < 6 else -np.inf,
    ),
    "clause": (SparseTable(range(60), [[0] * 60], [-50], 1), lambda count: 1 if count else -50),
    "noisy OR": (
        NoisyOrFactor([*range(60), 60], [0.02] * 60, 1e-9),
        lambda c: np.log1p(-(1 - 1e-9) * 0.98**c),
    ),
}


@pytest.mark.parametrize("backend", EXACT)
@pytest.mark.parametrize("name", LARGE_FACTORS)
def test_a_large_factor_in_a_loop_is_solved_or_refused_in_advance(backend, name):
    factor, score_count = LARGE_FACTORS[name]
    gains, unaries = make_unaries(60, seed=1)
    unaries = [Table(table.scope, table.log_values - [0, 2]) for table in unaries]
    loop = Table((0, 1), np.zeros((2, 2)))
    problem = Problem([2] * 61, [factor, loop, *unaries, Table((60,), [-np.inf, 0])])
    is_refused = backend == "brute-force" or (name == "noisy OR" and backend not in EXACT[:3])
    assert bool(why_not(backend, problem)) == is_refused
    if is_refused:
        with pytest.raises(UnsupportedProblemError):
            solve(problem, backend)
    else:
        totals = np.append(0, np.sort(gains - 2)[::-1].cumsum())
        expected = max(total + score_count(count) for count, total in enumerate(totals))
        assert solve(problem, backend).score == pytest.approx(expected, abs=1e-6)


def test_evidence_on_a_large_factor_is_kept():
    gains, unaries = make_unaries(40)
    problem = Problem([2] * 40, [CardinalityFactor(range(40), [0, 0] + [-np.inf] * 39), *unaries])
    solution = solve_given(problem, {3: 1, 5: 0})
    assert (np.flatnonzero(solution.labels).tolist(), solution.score) == (
        [3],
        pytest.approx(gains[3]),
    )


def test_a_chain_with_many_labels_needs_no_table(monkeypatch):
    monkeypatch.setattr(expansion, "decompose_problem", None)
    ends = [
        Table((v,), np.where(np.arange(50_000) == label, 0, -np.inf))
        for v, label in [(0, 0), (4, 40_000)]
    ]
    chain = Problem(
        [50_000] * 5, [*ends, *(DistanceFactor((v, v + 1), 1.0, exponent=2) for v in range(4))]
    )
    for backend in ("exact", "elimination"):
        assert solve(chain, backend).labels == (0, 10_000, 20_000, 30_000, 40_000)


@pytest.mark.parametrize("seed", range(6))
def test_exact_solves_a_frustrated_structured_grid(seed):
    rng, edges = np.random.default_rng(seed), make_grid_edges(6, 6).tolist()
    factors = [PottsFactor(edge, rng.normal()) for edge in edges[::2]]
    factors += [DistanceFactor(edge, rng.normal(), 1.5) for edge in edges[1::2]]
    factors += [ParityFactor((v, v + 1, v + 6, v + 7)) for v in range(0, 29, 7)]
    problem = Problem([3] * 36, factors)
    dense = Problem([3] * 36, [Table(f.scope, f.dense([3] * 36)) for f in factors])
    assert solve(problem).score == pytest.approx(compute_max_score(dense))


DISTANCES = np.abs(np.subtract.outer(np.arange(7), np.arange(7)))
SHARED_TABLES = {
    "Potts": (0.3 - 1.1 * (DISTANCES > 0), True),
    "repulsive Potts": (2.0 * (DISTANCES > 0), True),
    "equality": (np.where(DISTANCES, -np.inf, 0), True),
    "linear": (-0.7 * DISTANCES, True),
    "truncated linear": (1 - 0.7 * np.minimum(DISTANCES, 2.5), True),
    "truncated quadratic": (-0.1 * np.minimum(DISTANCES**2, 10), True),
    "almost Potts": (-1.0 * (DISTANCES > 0) + 1e-6 * np.eye(7, k=3), False),
    "asymmetric": (np.random.default_rng(0).normal(size=(7, 7)), False),
}


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("name", SHARED_TABLES)
def test_a_shared_table_acts_like_one_table_for_each_edge(name, temperature):
    (table, is_structured), edges = SHARED_TABLES[name], make_grid_edges(2, 3)
    unaries = np.random.default_rng(1).normal(size=(6, 7))
    shared = Problem.from_pairwise(unaries, edges, table)
    listed = [
        *(Table((v,), row) for v, row in enumerate(unaries)),
        *(Table(e, table) for e in edges),
    ]
    twins = [shared, Problem.from_pairwise(unaries, edges, [table] * 7), Problem([7] * 6, listed)]
    assert shared.graph.values.size == 49
    assert shared.groups[0].has_fast_messages == is_structured
    states = [MessagePassing(problem, temperature) for problem in twins]
    for state in states:
        state.run_iterations(5)
    expected = joint_table(twins[-1])
    for problem, state in zip(twins, states, strict=True):
        assert state.get_all_beliefs() == pytest.approx(states[-1].get_all_beliefs(), abs=1e-9)
        assert joint_table(problem) == pytest.approx(expected)
        for backend in ("exact", "elimination"):
            assert problem.score(solve(problem, backend).labels) == pytest.approx(expected.max())


@given(st.integers(1, 5), st.integers(1, 5))
def test_grid_edges_join_horizontal_and_vertical_neighbours(height, width):
    cells = [divmod(index, width) for index in range(height * width)]
    expected = [
        [i, j]
        for j, (y, x) in enumerate(cells)
        for i, (v, u) in enumerate(cells[:j])
        if abs(y - v) + abs(x - u) == 1
    ]
    assert sorted(make_grid_edges(height, width).tolist()) == sorted(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unaries": [0, 1]}, r"unaries must have shape \(n, k\).*got \(2,\)"),
        ({"unaries": [[0, 1], [0, np.nan]]}, r"unaries has the score NaN at index \(1, 1\)"),
        ({"edges": [[0, 2]]}, r"edges\[0\] has variable 2"),
        ({"edges": [[0, 1], [1, 1]]}, r"edges\[1\] repeats a variable: \(1, 1\)"),
        ({"edges": [[0, 0.5]]}, "edges must be integers, got 0.5"),
        ({"edges": [[0], [1]]}, r"edges must have shape \(m, 2\)"),
        ({"pairwise_scores": np.zeros((2, 2, 2))}, r"\(2, 2\) or \(1, 2, 2\), got \(2, 2, 2\)"),
        ({"pairwise_scores": [[0, np.inf], [0, 0]]}, r"pairwise_scores has the score inf"),
    ],
)
def test_malformed_pairwise_arrays_are_named(change, message):
    arrays = {"unaries": np.zeros((2, 2)), "edges": [[0, 1]], "pairwise_scores": np.eye(2)}
    with pytest.raises(ValueError, match=message):
        Problem.from_pairwise(**arrays | change)


def test_a_pairwise_problem_may_have_no_edges():
    assert solve(Problem.from_pairwise([[0, 1], [2, 0]], [], np.eye(2))).labels == (1, 0)


def test_evidence_keeps_a_shared_table_shared():
    problem = Problem.from_pairwise(np.zeros((6, 7)), make_grid_edges(2, 3), np.eye(7))
    assert condition(problem, {4: 5}).graph.values.size == 49
    assert solve_given(problem, {4: 5}).labels == (5,) * 6


@pytest.mark.parametrize("backend", EXACT[5:])
def test_an_outside_solver_refuses_to_copy_a_shared_table_for_a_whole_image(backend):
    problem = Problem.from_pairwise(
        np.zeros((120 * 160, 64)), make_grid_edges(120, 160), np.eye(64)
    )
    assert "shared table" in why_not(backend, problem)
    with pytest.raises(UnsupportedProblemError, match="shared table"):
        solve(problem, backend)


@pytest.mark.parametrize("backend", ["exact", "max-product"])
def test_ties_in_a_large_factor_take_few_kernel_calls(backend):
    class CountingFactor(Factor):
        call_count = 0

        def compute_scores(self, labels):
            return exactly_700.compute_scores(labels)

        def compute_messages(self, incoming, temperature):
            CountingFactor.call_count += 1
            return exactly_700.compute_messages(np.maximum(incoming, -1e5), temperature)

    exactly_700 = CardinalityFactor(range(1000), np.where(np.arange(1001) == 700, 0, -np.inf))
    solution = solve(Problem([2] * 1000, [CountingFactor(range(1000))]), backend)
    assert (sum(solution.labels), solution.optimal) == (700, True)
    assert CountingFactor.call_count < 100


def make_subset_sum_noisy_or(size):
    """Priors proportional to the activations leave no subset of parents dominated."""
    probabilities = np.random.default_rng(0).uniform(0.001, 0.2, size)
    unaries = [Table((v,), [0, np.log1p(-p)]) for v, p in enumerate(probabilities)]
    factor = NoisyOrFactor(range(size + 1), probabilities, 0.001)
    return Problem([2] * (size + 1), [factor, *unaries, Table((size,), [-np.inf, 0])])


@pytest.mark.parametrize("size", [11, 17])
def test_the_messages_of_a_hard_noisy_or_bound_the_maxima_and_search_proves_the_optimum(size):
    problem = make_subset_sum_noisy_or(size)
    joint, incoming = joint_table(problem), [table.log_values for table in problem.factors[1:]]
    for axis, message in enumerate(problem.factors[0].compute_messages(incoming, 0)[:-1]):
        excess = message + incoming[axis] - np.moveaxis(joint, axis, 0).reshape(2, -1).max(axis=1)
        assert -1e-12 < excess.min() <= excess.max() < (1e-12 if size <= 12 else 0.01)
    for backend in ("exact", "elimination", "branch-and-bound"):
        solution = solve(problem, backend)
        assert solution.optimal
        assert joint[solution.labels] == pytest.approx(joint.max(), abs=2e-9)


@pytest.mark.parametrize("backend", ["exact", "max-product", "mplp"])
def test_an_intractable_noisy_or_gives_an_assignment_and_a_bound(backend):
    solution = solve(make_subset_sum_noisy_or(50), backend, time_limit=1)
    assert -np.inf < solution.score <= np.log(0.25 / 0.999) <= solution.bound + 1e-6


def test_pgmpy_queries_take_evidence_on_a_large_factor():
    priors = [Table((v,), [0, -9 + v / 10]) for v in range(40)]
    problem = Problem([2] * 41, [NoisyOrFactor(range(41), [0.5] * 40), *priors])
    inference = MAPInference(factor_graph(problem))
    answers = [answer.states for answer in inference.m_best(2, evidence={"x40": 1})]
    assert inference.map_query(evidence={"x40": 1}) == answers[0]
    assert [[name for name, state in answer.items() if state] for answer in answers] == [
        ["x39"],
        ["x38"],
    ]


@given(problems(structured=True, allow_extreme=False))
def test_every_kind_converts_to_pgmpy_and_back(problem):
    graph, expected = factor_graph(problem), joint_table(problem)
    restored = to_problem(graph)
    assert [type(f) for f in restored.factors[: len(problem.factors)]] == list(
        map(type, problem.factors)
    )
    assert joint_table(restored) == pytest.approx(expected)
    for factor, converted in zip(problem.factors, graph.factors, strict=False):
        assert converted.values == pytest.approx(np.exp(factor.dense(problem.cardinalities)))
