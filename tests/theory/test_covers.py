"""Sections 3.3 and 4 of Dai et al., statement by statement, and where the print is wrong."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from detens_pgm.covering import (
    Hypergraph,
    baselines,
    conservative_rate,
    detection_rate,
    find_cover,
    guaranteed_rate,
    is_cover,
    is_minimal,
    k_fan,
    observed_rate,
    random_ensemble,
    table_1,
    tolerance,
    turan_lower_bound,
)
from tests.covering.oracles import (
    RATES,
    hypergraphs,
    rate_by_eq_2,
    rated_hypergraphs,
    tolerance_by_eq_9,
)

ROUNDING = 1e-12
ALL_RATES = guaranteed_rate, conservative_rate, detection_rate


@given(rated_hypergraphs())
def test_eq_10_is_at_most_eq_6_which_is_at_most_eq_4(case):
    eq_10, eq_6, eq_4 = (rate(*case).value for rate in ALL_RATES)
    assert eq_10 <= eq_6 + ROUNDING
    assert eq_6 <= eq_4 + ROUNDING


@given(hypergraphs(max_parts=7), RATES, RATES)
def test_with_equal_rates_eq_2_is_eq_7_and_the_bound_is_a_binomial_tail(graph, p, d):
    eq_7 = rate_by_eq_2(graph, [p] * graph.n, graph.edges, lambda held: 1 - (1 - d) ** len(held))
    present = range(graph.n - tolerance_by_eq_9(graph), graph.n + 1)
    eq_10 = d * sum(comb(graph.n, k) * p**k * (1 - p) ** (graph.n - k) for k in present)
    assert detection_rate(graph, p, d).value == pytest.approx(eq_7, abs=ROUNDING)
    assert guaranteed_rate(graph, p, d).value == pytest.approx(eq_10, abs=ROUNDING)


@given(rated_hypergraphs())
def test_an_added_edge_never_lowers_the_tolerance_or_the_rate(case):
    after, part_rates, edge_rates = case
    assume(after.edges)
    before = Hypergraph(after.n, after.edges[:-1])
    assert tolerance(before) <= tolerance(after) <= tolerance(before) + 1
    for rate in (conservative_rate, detection_rate):
        assert rate(before, part_rates, edge_rates[:-1]).value <= rate(*case).value + ROUNDING


@given(hypergraphs())
def test_a_t_cover_is_a_t_plus_1_cover(graph):
    least_t = graph.n - tolerance_by_eq_9(graph)
    cover_sizes = [t for t in range(graph.n + 1) if is_cover(graph, t)]
    assert cover_sizes == list(range(least_t, graph.n + 1))


@given(hypergraphs(), st.data())
def test_losing_k_parts_in_any_pattern_leaves_a_substructure(graph, data):
    assume(graph.edges)
    lost = data.draw(st.sets(st.integers(0, graph.n - 1), max_size=tolerance(graph)))
    assert observed_rate(graph, [[part not in lost for part in range(graph.n)]]).value == 1


@given(rated_hypergraphs(), st.data())
def test_renaming_the_parts_changes_nothing(case, data):
    graph, part_rates, edge_rates = case
    name = data.draw(st.permutations(range(graph.n)))
    renamed = Hypergraph(graph.n, [[name[part] for part in edge] for edge in graph.edges])
    moved_rates = np.array(part_rates)[np.argsort(name)]
    assert tolerance(renamed) == tolerance(graph)
    for rate in ALL_RATES:
        assert rate(renamed, moved_rates, edge_rates).value == pytest.approx(rate(*case).value)


@given(st.integers(4, 9), st.integers(1, 4), st.data())
def test_no_cover_has_fewer_edges_than_the_turan_bound(n, size, data):
    count, seed = data.draw(st.integers(1, comb(n, size))), data.draw(st.integers(0, 99))
    graph = random_ensemble(n, count, size=size, seed=seed)
    assert count >= turan_lower_bound(n, n - tolerance(graph), size)


def test_a_cover_outdoes_a_fan_with_as_many_edges():
    cover, fan = find_cover(7, 5).hypergraph, k_fan(7)
    assert len(cover.edges) == len(fan.edges)
    assert detection_rate(fan, 0.8, 0.95).value < guaranteed_rate(cover, 0.8, 0.95).value


def test_table_1_is_as_printed_but_for_one_rounding():
    printed = {
        3: [(10, 10.5), (20, 6.6), (35, 5.4), (56, 5.1), (84, 5.0), (120, 5.0)],
        4: [(3, 30.0), (6, 14.4), (12, 8.2), (20, 6.0), (30, 5.3), (45, 5.1)],
        5: [(1, 68.9), (2, 37.7), (5, 19.1), (8, 10.4), (12, 6.9), (20, 5.6)],
        6: [None, (1, 75.1), (2, 45.2), (4, 24.3), (7, 13.1), (10, 8.1)],
    }
    computed = {key: (edges, round(100 * miss, 1)) for key, (edges, miss) in table_1().items()}
    wrong = {(n, t): cell for (n, t), cell in computed.items() if cell != printed[t][n - 5]}
    assert len(computed) == 23
    assert wrong == {(8, 5): (8, 10.3)}


def test_t_counts_parts_present_though_section_4_2_says_missing():
    assert find_cover(8, 5).tolerance == 3


def test_the_papers_minimum_covers_are_only_minimal_so_fig_4_can_miss(monkeypatch):
    monkeypatch.setattr(baselines, "RESTARTS", 1)
    found = [find_cover(8, 5, method="paper", seed=seed).hypergraph for seed in range(10)]
    assert all(is_minimal(graph, 5) for graph in found)
    assert max(len(graph.edges) for graph in found) > find_cover(8, 5).cost == 8


def test_a_veto_applied_after_the_search_breaks_eq_10():
    graph = Hypergraph(8, combinations(range(8), 3))
    vetoed = rate_by_eq_2(
        graph, [0.8] * 8, graph.edges, lambda held: bool(held) * 0.95 ** len(held)
    )
    assert vetoed == pytest.approx(0.30, abs=0.01)
    assert guaranteed_rate(graph, 0.8, 0.95).value == pytest.approx(0.95, abs=0.002)


def test_eq_10_needs_parts_to_go_missing_independently():
    cover = find_cover(8, 5).hypergraph
    half_hidden = np.ones(8, bool)
    half_hidden[[part for group in cover.components() for part in group[:2]]] = False
    events, weights = [np.ones(8), half_hidden, ~half_hidden], [0.6, 0.2, 0.2]
    assert np.average(events, axis=0, weights=weights) == pytest.approx(0.8)
    correlated = observed_rate(cover, events, 0.95, weights=weights)
    assert correlated.value < 0.6 < 0.89 < guaranteed_rate(cover, 0.8, 0.95).value
