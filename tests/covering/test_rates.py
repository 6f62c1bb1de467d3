from math import comb

import numpy as np
import pytest
from hypothesis import given

from detens_pgm.covering import (
    Hypergraph,
    conservative_rate,
    detection_rate,
    elimination,
    false_positives,
    guaranteed_rate,
    k_fan,
    observed_rate,
    random_ensemble,
    trade_off,
)
from tests.covering.oracles import eq_4, eq_6, rate_by_eq_2, rated_hypergraphs


@given(rated_hypergraphs())
def test_rates_are_the_sum_over_every_event(case):
    assert detection_rate(*case).value == pytest.approx(rate_by_eq_2(*case, eq_4), abs=1e-12)
    assert conservative_rate(*case).value == pytest.approx(rate_by_eq_2(*case, eq_6), abs=1e-12)
    assert detection_rate(*case).exact


@given(rated_hypergraphs())
def test_observing_every_event_as_often_as_it_occurs_gives_eq_2(case):
    graph, part_rates, edge_rates = case
    events = np.indices((2,) * graph.n).reshape(graph.n, -1).T
    weights = np.where(events, part_rates, 1 - np.array(part_rates)).prod(axis=1)
    observed = observed_rate(graph, events, edge_rates, weights=weights)
    assert observed.value == pytest.approx(rate_by_eq_2(*case, eq_4), abs=1e-12)


@pytest.mark.parametrize(("n", "exact"), [(25, True), (30, False)])
def test_a_tiny_miss_rate_keeps_its_digits(n, exact):
    terms = (comb(n, k) * 0.9**k * 0.1 ** (n - k) * 0.05 ** comb(k, 3) for k in range(n + 1))
    rate = detection_rate(random_ensemble(n, comb(n, 3)), 0.9, 0.95)
    assert rate.exact == exact
    assert rate.miss == pytest.approx(sum(terms), rel=1e-9 if exact else 0.1, abs=0)


def test_large_edges_that_share_one_part_are_exact():
    edges = [(0, *range(start, start + 12)) for start in (1, 13, 25)]
    rate = detection_rate(Hypergraph(37, edges), 0.95, [1.0, 0.5, 0.8])
    assert rate.exact
    assert rate.value == pytest.approx(0.95 * (1 - np.prod(1 - 0.95**12 * np.array([1, 0.5, 0.8]))))


def test_a_sparse_ensemble_of_68_parts_is_exact():
    rate = detection_rate(k_fan(68), 0.5, 0.1)
    assert rate.exact
    assert rate.value == pytest.approx(0.25 * (1 - 0.95**66))
    best_of_two = conservative_rate(k_fan(68), 0.5, [0.9] + [0.6] * 65)
    assert best_of_two.value == pytest.approx(0.25 * (0.5 * 0.9 + 0.5 * 0.6))


@pytest.mark.parametrize("seed", range(3))
def test_an_estimate_lies_within_its_error_of_the_exact_rate(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    graph = Hypergraph(16, [*random_ensemble(16, 40, seed=seed).edges, (0, 1), (2,), (3, 4, 5, 6)])
    case = graph, [1, *rng.uniform(0.5, 0.99, 15)], rng.uniform(0.5, 1, 43)
    _, part_rates, edge_rates = case
    events = np.indices((2,) * 16).reshape(16, -1).T.astype(bool)
    misses = np.where(events, part_rates, 1 - np.array(part_rates)).prod(axis=1)
    for edge, edge_rate in zip(graph.edges, edge_rates, strict=True):
        misses[events[:, list(edge)].all(axis=1)] *= 1 - edge_rate
    exact = misses.sum()
    assert detection_rate(*case).miss == pytest.approx(exact, rel=1e-9, abs=0)
    monkeypatch.setattr(elimination, "_ALWAYS_ENUMERATED_PARTS", 0)
    monkeypatch.setattr(elimination, "_ENUMERATION_SPEEDUP", 0)
    assert detection_rate(*case).miss == pytest.approx(exact, rel=1e-9, abs=0)
    monkeypatch.setattr(elimination, "MAX_ENTRIES", 0)
    estimate = detection_rate(*case)
    assert abs(estimate.miss - exact) < 4 * estimate.error < 0.3 * exact
    assert "estimated" in repr(estimate)


@pytest.mark.parametrize("rate", [detection_rate, conservative_rate, guaranteed_rate])
@pytest.mark.parametrize(
    ("parts", "edges", "cause"),
    [
        (1.5, 1, "from 0 to 1, not 1.5"),
        (1, np.nan, "not nan"),
        ([1, 1], 1, "one number or 4"),
        (1, {(0, 1, 2): 1}, r"lack edge \(0, 1, 3\)"),
    ],
)
def test_bad_rates_are_refused(rate, parts, edges, cause):
    with pytest.raises(ValueError, match=cause):
        rate(k_fan(4), parts, edges)


def test_visibility_codes_are_not_taken_for_flags():
    with pytest.raises(ValueError, match="true and false"):
        observed_rate(k_fan(4), [[2, 2, 1, 0]])


def test_a_trade_off_ends_where_the_pool_does():
    costs = {(0, 1, 2): 3, (3, 4, 5): 4, (0, 1, 3): 1}
    designs = trade_off(6, costs=costs, pool=iter(costs))
    assert [(d.t, d.cover.cost) for d in designs] == [(6, 1), (5, 7)]
    assert false_positives(designs[1].cover.hypergraph, costs) == 7


def test_two_rates_for_one_edge_are_refused():
    with pytest.raises(ValueError, match=r"\(0, 1, 2\) two values"):
        detection_rate(Hypergraph(3, [(0, 1, 2)]), 0.8, {(0, 1, 2): 0.1, (2, 1, 0): 0.9})
