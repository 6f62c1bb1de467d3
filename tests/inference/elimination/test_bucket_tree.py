from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.inference import Problem, Table, UnsupportedProblemError, make_grid_edges, solve
from detens_pgm.inference.elimination import recursion
from detens_pgm.inference.elimination.bucket_tree import build_bucket_tree, reuse_storage
from detens_pgm.inference.elimination.ordering import run_min_fill
from detens_pgm.inference.elimination.recursion import fill_buckets, get_result
from detens_pgm.inference.elimination.rotations import anneal_order, improve_order
from detens_pgm.testing import joint_table
from tests.inference.models import make_random_loopy_problem, reduce_scores
from tests.inference.oracles import compute_max_score

seeds = st.integers(0, 10**6)


@given(seeds)
def test_min_fill_always_takes_a_variable_of_least_fill(seed):
    problem, graph = make_random_loopy_problem(seed, 16), nx.empty_graph(16)
    sizes, order = problem.cardinalities, run_min_fill(problem.graph)
    graph.add_edges_from(pair for f in problem.factors for pair in combinations(f.scope, 2))

    def compute_fill(v):
        return sum(sizes[a] * sizes[b] for a, b in combinations(graph[v], 2) if b not in graph[a])

    assert sorted(order.variables) == list(range(16))
    tree = build_bucket_tree(problem.graph, order.variables)
    for position, variable in enumerate(order.variables):
        assert compute_fill(variable) == min(map(compute_fill, graph))
        context = tree.variables[tree.get_scope(tree.buckets["first_message"][position])]
        assert set(context) == set(graph[variable])
        assert order.message_sizes[position] == np.prod([sizes[v] for v in context])
        graph.add_edges_from(list(combinations(graph[variable], 2)))
        graph.remove_node(variable)


@given(seeds)
def test_an_annealed_order_reports_the_sizes_of_its_bucket_tree(seed):
    graph = make_random_loopy_problem(seed, 20).graph
    order = anneal_order(graph, run_min_fill(graph), 2000, 1.0, seed)
    expected = build_bucket_tree(graph, order.variables, is_partial=True).describe_order()
    assert sorted(order.variables) == list(range(20))
    assert np.array_equal(order.message_sizes, expected.message_sizes)
    assert (order.width, order.work) == (expected.width, expected.work)


def test_the_search_for_an_order_beats_min_fill_on_a_grid():
    graph = Problem.from_pairwise(np.zeros((400, 2)), make_grid_edges(20, 20), np.eye(2)).graph
    order = run_min_fill(graph)
    assert improve_order(graph, order).work < order.work / 3


@given(seeds, st.booleans())
def test_one_recursion_maximises_sums_and_mixes_them(seed, reuses_storage):
    problem, rng = make_random_loopy_problem(seed), np.random.default_rng(seed)
    order, temperatures = rng.permutation(10), rng.choice([0, 1, 0.5], 10)
    expected = joint_table(problem).transpose(order)
    for variable in order:
        expected = reduce_scores(expected, temperatures[variable], 0)
    tree = build_bucket_tree(problem.graph, order)
    if reuses_storage:
        reuse_storage(tree)
    values = fill_buckets(problem.graph, tree, temperatures=temperatures)
    assert get_result(problem.graph, tree, values) == pytest.approx(expected)


@pytest.mark.parametrize("max_size", [1000, np.inf])
def test_filling_buckets_in_slices_changes_nothing(max_size, monkeypatch):
    problem = make_random_loopy_problem(1, 40)
    tree = build_bucket_tree(problem.graph, run_min_fill(problem.graph).variables, max_size)
    expected, optimum = fill_buckets(problem.graph, tree), compute_max_score(problem)
    bound = get_result(problem.graph, tree, expected)
    assert optimum - 1e-9 <= bound <= (optimum + 1e-9 if max_size == np.inf else np.inf)
    monkeypatch.setattr(recursion, "DEADLINE_CHECK_INTERVAL", 50)
    assert np.array_equal(fill_buckets(problem.graph, tree), expected)


@pytest.mark.parametrize("sizes", [(5000, 3, 2), (70, 70, 70), (3, 17, 300), (600, 600, 1)])
def test_buckets_of_any_shape_are_eliminated(sizes):
    rng, pairs = np.random.default_rng(0), combinations(range(3), 2)
    problem = Problem(
        sizes, [Table((a, b), rng.normal(size=(sizes[a], sizes[b]))) for a, b in pairs]
    )
    for order in ([0, 1, 2], [2, 1, 0]):
        tree = build_bucket_tree(problem.graph, np.array(order))
        values = fill_buckets(problem.graph, tree)
        assert get_result(problem.graph, tree, values) == pytest.approx(joint_table(problem).max())


@pytest.mark.parametrize("hub_count", [1, 2])
def test_a_large_star_is_eliminated(hub_count):
    unaries = np.random.default_rng(0).normal(size=(100_000, 2))
    edges = [(hub, leaf) for hub in range(hub_count) for leaf in range(hub_count, len(unaries))]
    expected = max(
        unaries[range(hub_count), hubs].sum()
        + (unaries[hub_count:] + np.eye(2)[list(hubs)].sum(0)).max(1).sum()
        for hubs in np.ndindex(*[2] * hub_count)
    )
    assert solve(
        Problem.from_pairwise(unaries, edges, np.eye(2)), "elimination"
    ).score == pytest.approx(expected)


@pytest.mark.parametrize(("size", "message"), [(40, "bytes of memory"), (140, "over 128")])
def test_elimination_refuses_a_wide_problem(size, message):
    clique = Problem([2] * size, [Table(pair, np.eye(2)) for pair in combinations(range(size), 2)])
    with pytest.raises(UnsupportedProblemError, match=message):
        solve(clique, "elimination")
    assert solve(clique).score == size * (size - 1) / 2
