"""Small problems end at the root of the search, so these tests reach each stage on its own."""

import json
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.evaluation.scenes import make_scene, scene_problem
from detens_pgm.formats.uai import read_evidence, read_uai
from detens_pgm.inference import Problem, Run, SubstructureTable, Table, solve
from detens_pgm.inference.elimination.bucket_tree import build_bucket_tree
from detens_pgm.inference.elimination.ordering import run_min_fill
from detens_pgm.inference.elimination.recursion import fill_buckets, get_result
from detens_pgm.inference.evidence import solve_given
from detens_pgm.inference.search.and_or import AndOrSearch
from detens_pgm.inference.search.branch_and_bound import BranchAndBound
from detens_pgm.inference.search.root import SharedRoot
from detens_pgm.testing import joint_table, problems
from tests.inference.models import make_random_loopy_problem
from tests.inference.oracles import compute_max_score, compute_score
from tests.inference.pairwise import make_binary_problem

seeds = st.integers(0, 10**6)


@given(seeds, st.sampled_from([1, 4, 30]), st.sampled_from([1, 4096]))
def test_mini_buckets_bound_the_optimum_and_and_or_search_finds_it(seed, max_size, cache_size):
    problem = make_random_loopy_problem(seed)
    graph, run, optimum = problem.graph, Run(problem, None), joint_table(problem).max()
    order = run_min_fill(graph, seed=seed).variables
    tree = build_bucket_tree(graph, order, max_size)
    values = fill_buckets(graph, tree)
    assert get_result(graph, tree, values) >= optimum - 1e-9
    for threshold in (-np.inf, optimum - 0.01, optimum + 0.01):
        search = AndOrSearch(build_bucket_tree(graph, order), tree, values, threshold, cache_size)
        while not search.is_done:
            search.advance(100, run)
        if threshold > optimum:
            assert search.labels is None
        else:
            assert problem.score(tree.get_variable_labels(search.labels)) == pytest.approx(optimum)


@given(
    problems(structured=True, min_variables=4, max_factors=14)
    | seeds.map(lambda seed: make_random_loopy_problem(seed, 6, sparse=True))
    | seeds.map(make_binary_problem),
    st.integers(0, 3000),
    st.booleans(),
)
def test_the_reduced_problem_keeps_an_optimum_and_all_scores(problem, work, drops_dominated_labels):
    joint, run = joint_table(problem), Run(problem, None)
    search = BranchAndBound(problem, run)
    search.advance(work)
    if run.finished:
        assert run.score == pytest.approx(joint.max())
        return
    root = SharedRoot(problem, search, run)
    root.drops_dominated_labels = drops_dominated_labels
    reduced, kept = root.reduce_problem(10**6), np.full_like(joint, -np.inf)
    if run.finished:
        assert run.score == pytest.approx(joint.max())
        return
    graph, sizes = reduced.graph, reduced.graph.cardinalities
    scopes = np.split(graph.edge_variables, graph.edge_offsets[1:])[:-1]
    for labels in (np.array(row, int) for row in product(*map(range, sizes))):
        entries = [np.ravel_multi_index(labels[s], sizes[s]) if len(s) else 0 for s in scopes]
        kept[tuple(reduced.get_original_labels(labels))] = (
            graph.constant
            + graph.unaries[graph.label_offsets[:-1] + labels].sum()
            + graph.values[graph.value_offsets + np.array(entries, int)].sum()
        )
    assert kept[kept > -np.inf] == pytest.approx(joint[kept > -np.inf], abs=1e-8)
    assert max(kept.max(), run.score) == pytest.approx(joint.max())


@given(seeds, st.sampled_from([2**30, 100_000, 100]))
def test_exact_and_elimination_find_the_optimum_of_a_loopy_problem(seed, memory_limit):
    problem = make_random_loopy_problem(seed, 30, sparse=True)
    expected = pytest.approx(compute_max_score(problem))
    for solution in solve(problem, memory_limit=memory_limit), solve(problem, "elimination"):
        assert solution.optimal
        assert solution.score == expected
        assert compute_score(problem, solution.labels) == expected


def test_a_few_large_tables_are_eliminated_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    problem = Problem([2] * 17, [Table(range(i, i + 16), rng.random((2,) * 16)) for i in (0, 1)])
    monkeypatch.setattr(BranchAndBound, "__init__", None)
    solution, joint = solve(problem), joint_table(problem)
    assert solution.optimal
    assert solution.score == pytest.approx(joint.max()) == joint[solution.labels]


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_exact_and_elimination_find_the_optimum_of_a_scene(seed, strict):
    problem = scene_problem(make_scene(seed, 5, unaries=seed > 3), 56, strict=strict)
    expected = pytest.approx(compute_max_score(problem))
    for solution in solve(problem), solve(problem, "elimination"):
        assert solution.score == expected
        assert compute_score(problem, solution.labels) == expected


def test_an_object_of_68_parts_drops_the_part_that_its_vetoes_share():
    triples = list(combinations(range(68), 3))[::16]
    vetoed = [triple for triple in triples if 40 in triple][::20]
    factors = [
        SubstructureTable(t, *(([], []) if t in vetoed else ([[1, 1, 1]], [1.0]))) for t in triples
    ]
    solution = solve(Problem([2] * 68, factors))
    assert solution.optimal
    assert solution.labels == tuple(int(part != 40) for part in range(68))


def test_exact_proves_the_public_instances(shared):
    lines = (shared / "uai/index.jsonl").read_text().splitlines()
    assert lines
    for line in lines:
        entry = json.loads(line)
        problem, name = read_uai(shared / "uai" / entry["file"]), entry["evidence_file"]
        solution = solve_given(
            problem, read_evidence(shared / "uai" / name, problem) if name else {}
        )
        assert solution.optimal
        assert problem.score(solution.labels) == pytest.approx(entry["optimum"], abs=1e-6), entry[
            "file"
        ]
