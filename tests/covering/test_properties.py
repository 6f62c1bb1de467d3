from itertools import combinations

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.covering import (
    Hypergraph,
    hitting,
    is_connected,
    is_cover,
    is_minimal,
    random_ensemble,
    smallest_hitting_set,
    tolerance,
)
from tests.covering.oracles import (
    compute_tolerance_by_milp,
    covers,
    holds,
    hypergraphs,
    tolerance_by_eq_9,
)


@given(hypergraphs())
def test_tolerance_is_eq_9_and_its_witness_defeats_every_edge(graph):
    lost = smallest_hitting_set(graph)
    assert tolerance(graph) == tolerance_by_eq_9(graph) == len(lost) - 1
    assert not holds(set(range(graph.n)) - set(lost), graph.edges)


@given(hypergraphs(), st.data())
def test_cover_and_minimality_follow_definition_1(graph, data):
    t = data.draw(st.integers(0, graph.n))
    cover, minimal = is_cover(graph, t), is_minimal(graph, t)
    assert bool(cover) == covers(graph.n, t, graph.edges)
    if not cover:
        assert len(cover.witness) == t
        assert not holds(cover.witness, graph.edges)
        assert minimal == cover
        return
    removable = [edge for edge in graph.edges if covers(graph.n, t, set(graph.edges) - {edge})]
    assert minimal.witness in (removable or [None])


@given(hypergraphs())
def test_a_disconnected_witness_shares_no_edge_with_the_rest(graph):
    verdict = is_connected(graph)
    primal = nx.empty_graph(graph.n)
    primal.add_edges_from(pair for edge in graph.edges for pair in combinations(edge, 2))
    assert bool(verdict) == nx.is_connected(primal)
    group = set(verdict.witness or ())
    assert verdict or 0 < len(group) < graph.n
    assert all(group.isdisjoint(edge) or group >= set(edge) for edge in graph.edges)


@given(hypergraphs(max_parts=9, max_edges=30), st.integers(2, 9))
def test_the_cluster_bound_changes_no_answer(graph, largest):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hitting, "FIRST_WORK", 0)
        patch.setattr(hitting, "VISITS", 1)
        patch.setattr("detens_pgm.covering.clusters.MAX_CLUSTER", largest)
        expected = tolerance_by_eq_9(graph)
        assert tolerance(graph) == expected
        for t in range(graph.n + 1):
            assert bool(is_cover(graph, t)) == (t >= graph.n - expected)


@pytest.mark.parametrize("count", [68, 110])
def test_tolerance_of_68_parts_agrees_with_highs(count):
    graph = random_ensemble(68, count)
    assert tolerance(graph) == compute_tolerance_by_milp(68, graph.edges)


def test_cliques_with_bridges_are_within_reach():
    cliques = [e for first in range(0, 66, 6) for e in combinations(range(first, first + 6), 3)]
    bridges = [(first, first + 6, first + 7) for first in range(0, 60, 6)]
    assert tolerance(Hypergraph(66, cliques + bridges)) == 11 * 4 - 1


def test_a_check_that_runs_out_of_time_says_so():
    with pytest.raises(ValueError, match="not settled"):
        tolerance(random_ensemble(120, 2000), time_limit=0)
