import csv
import json
import pickle
from collections import Counter
from itertools import combinations
from math import comb, inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.covering import (
    Hypergraph,
    NoCoverError,
    baselines,
    exact,
    find_cover,
    is_cover,
    methods,
    turan_lower_bound,
)
from detens_pgm.covering.constructions import construct
from detens_pgm.covering.search import METHODS
from tests.covering.oracles import (
    compute_tolerance_by_milp,
    covers,
    holds,
    least_cost,
    solve_set_cover,
)


@pytest.fixture
def brief(monkeypatch):
    """A small fraction of the usual effort, for tests of validity rather than quality."""
    monkeypatch.setattr(methods, "_work", lambda request, rows: 1e7)
    monkeypatch.setattr(baselines, "RESTARTS", 5)


def random_costs(n, seed=0):
    return np.random.default_rng(seed).lognormal(size=comb(n, 3))


@st.composite
def requests(draw):
    n = draw(st.integers(1, 6))
    size = draw(st.integers(1, min(n, 4)))
    cost = st.sampled_from([1, 1, 2, 3, 7, 0.5, 0, 100, inf])
    costs = {edge: draw(cost) for edge in combinations(range(n), size)}
    scale = draw(st.sampled_from([1, 1e-20, 1e20]))
    required = st.lists(st.sets(st.integers(0, n - 1), min_size=size), max_size=2)
    pool = {edge: cost * scale for edge, cost in costs.items() if cost < inf}
    return n, draw(st.integers(size, n)), size, pool, draw(required)


def check_against_enumeration(case, method):
    n, t, size, costs, required = case
    sets = [*combinations(range(n), t), *required]
    if not all(holds(parts, costs) for parts in sets):
        with pytest.raises(NoCoverError) as caught:
            find_cover(n, t, size=size, costs=costs, required=required, method=method)
        assert set(caught.value.witness) in map(set, sets)
        assert not holds(caught.value.witness, costs)
        return
    found = find_cover(n, t, size=size, costs=costs, required=required, method=method)
    least = least_cost(sets, costs)
    assert all(holds(parts, found.edges) for parts in sets)
    assert found.cost == pytest.approx(sum(costs[edge] for edge in found.edges), rel=1e-8, abs=0)
    assert found.bound <= least * (1 + 1e-9)
    assert found.tolerance >= n - t
    assert found.optimal or method != "exact"
    if found.optimal:
        assert found.cost == pytest.approx(least, rel=1e-8, abs=0)


@pytest.mark.parametrize("method", METHODS)
@given(case=requests())
def test_every_method_covers_with_a_true_bound_or_gives_a_witness(brief, method, case):
    check_against_enumeration(case, method)


@pytest.mark.parametrize(("method", "word"), [("local", 62), ("local", 0), ("exact", 0)])
@given(case=requests())
def test_the_same_holds_with_no_list_of_sets(brief, monkeypatch, method, word, case):
    monkeypatch.setattr("detens_pgm.covering.openings.MAX_PARTS", word)
    monkeypatch.setattr(methods, "LISTED_ENTRIES", 0)
    check_against_enumeration(case, method)


def test_lazy_rows_reach_the_same_proof_from_a_poor_start(monkeypatch):
    costs = random_costs(8)
    whole = find_cover(8, 5, costs=costs, method="exact")
    monkeypatch.setattr(exact, "FIRST_ROWS", 3)
    monkeypatch.setattr(methods, "_work", lambda request, rows: 0)
    assert find_cover(8, 5, costs=costs, method="local").cost > whole.cost
    assert find_cover(8, 5, costs=costs, method="exact") == whole
    assert whole.optimal
    triples, part_sets = list(combinations(range(8), 3)), combinations(range(8), 5)
    incidence = [[set(triple) <= set(parts) for triple in triples] for parts in part_sets]
    assert whole.cost == pytest.approx(solve_set_cover(incidence, costs))


@pytest.mark.parametrize("method", METHODS)
def test_covers_are_minimal_even_where_edges_are_free(brief, method):
    found = find_cover(9, 5, costs=random_costs(9).round(), method=method)
    assert covers(9, 5, found.edges)
    assert not any(covers(9, 5, set(found.edges) - {edge}) for edge in found.edges)


def test_fig_4_removes_an_edge_in_proportion_to_alpha_to_its_cost(monkeypatch):
    monkeypatch.setattr(baselines, "RESTARTS", 1)
    search = {"size": 1, "costs": [1, 2], "method": "paper", "alpha": 3}
    kept = Counter(find_cover(2, 2, seed=seed, **search).edges for seed in range(400))
    assert kept[((0,),)] / 400 == pytest.approx(9 / (3 + 9), abs=0.06)


@pytest.mark.parametrize("t", [48, 23])
def test_68_parts_with_occlusion_patterns(brief, t):
    halves = [range(first, first + 12) for first in range(0, 56, 4)]
    found = find_cover(68, t, costs=random_costs(68), required=halves)
    assert found.tolerance == compute_tolerance_by_milp(68, found.edges) >= 68 - t
    assert all(holds(half, found.edges) for half in halves)
    assert 0 < found.bound <= found.cost


def test_68_parts_from_a_pool_of_neighbours(brief):
    pool = [edge for edge in combinations(range(68), 3) if edge[2] - edge[0] < 7]
    found = find_cover(68, 36, pool=pool)
    assert set(found.edges) <= set(pool)
    assert found.tolerance == compute_tolerance_by_milp(68, found.edges) >= 32
    with pytest.raises(NoCoverError) as caught:
        find_cover(68, 12, pool=pool)
    assert not holds(pickle.loads(pickle.dumps(caught.value)).witness, pool)


def test_listing_only_open_sets_comes_close_to_listing_them_all(monkeypatch):
    monkeypatch.setattr(methods, "LOCAL_WORK", 3e8)
    whole = find_cover(16, 7, costs=random_costs(16))
    monkeypatch.setattr(methods, "LISTED_ENTRIES", 0)
    found = find_cover(16, 7, costs=random_costs(16))
    assert covers(16, 7, found.edges)
    assert found.cost <= 1.03 * whole.cost


def test_without_a_time_limit_the_clock_plays_no_part(monkeypatch):
    monkeypatch.setattr(methods, "LOCAL_WORK", 5e7)
    first = find_cover(15, 6, costs=random_costs(15))
    ticks = iter(range(0, 10**12, 1000))
    monkeypatch.setattr("detens_pgm.limits.perf_counter", lambda: next(ticks))
    assert find_cover(15, 6, costs=random_costs(15)) == first


@pytest.mark.parametrize("method", METHODS)
def test_no_time_at_all_still_gives_a_cover(method):
    assert covers(9, 5, find_cover(9, 5, costs=random_costs(9), method=method, time_limit=0).edges)


@pytest.mark.parametrize("n", range(9, 34, 2))
def test_odd_5_3_covers_meet_the_formula_of_bluskov_de_heer_and_sidorenko(n):
    half, edges = n // 2, construct(n, 5, 3)
    assert is_cover(Hypergraph(n, edges.tolist()), 5)
    assert len(edges) == -(-half * (half - 2) * n // 6) + (n in (11, 15, 27))


def test_constructions_meet_every_known_size_and_bounds_pass_none(shared):
    with (shared / "covers" / "turan.csv").open() as file:
        rows = [
            [int(row[k]) for k in ("n", "t", "m", "best_known")] for row in csv.DictReader(file)
        ]
    assert rows
    for n, t, size, best in rows:
        assert turan_lower_bound(n, t, size) <= best
        if size <= 3:
            edges = construct(n, t, size).tolist()
            assert len(edges) <= best
            assert is_cover(Hypergraph(n, edges), t)


def test_best_known_weighted_costs_are_met(shared):
    lines = (shared / "covers" / "weighted.jsonl").read_text().splitlines()
    assert lines
    for line in lines:
        case = json.loads(line)
        goal = case["best_known"] * (1 if case["proved"] else 1.002)
        edges = find_cover(case["n"], case["t"], costs=case["costs"], target=goal).edges
        costs = dict(zip(combinations(range(case["n"]), 3), case["costs"], strict=True))
        assert sum(costs[edge] for edge in edges) <= goal
        assert covers(case["n"], case["t"], edges)


@pytest.mark.parametrize(
    ("n", "t", "options", "cause"),
    [
        (5, 6, {}, "cannot exceed the 5 parts"),
        (5, 2, {}, "at least 3"),
        (5, 4, {"size": 0}, "at least 1"),
        (5, 4.5, {}, "whole number"),
        (10**9, 5, {}, "past the limit of 200"),
        (200, 20, {"size": 10}, "past the limit of 1,500,000"),
        (68, 30, {"method": "paper"}, "past the limit of 20,000,000"),
        (68, 30, {"method": "exact"}, "past the limit of 10,000"),
        (4, 4, {"costs": [1, 1, -1, 1]}, r"edge \(0, 2, 3\) costs -1"),
        (4, 4, {"costs": {(0, 1, 2): np.nan}}, "costs nan"),
        (4, 4, {"costs": [1, 1]}, "4 edges need as many costs"),
        (4, 4, {"costs": {(0, 1, 2): 1}, "pool": [(1, 2, 3)]}, "has no cost"),
        (4, 4, {"pool": [(0, 1)]}, "edge size is 3"),
        (4, 4, {"pool": []}, r"parts \(0, 1, 2, 3\) hold none"),
        (4, 4, {"required": [(0, 1)]}, "too few"),
        (4, 4, {"method": "best"}, "choose from auto"),
        (4, 4, {"method": "paper", "alpha": 1}, "above 1"),
        (4, 4, {"time_limit": np.nan}, "time limit"),
    ],
)
def test_impossible_requests_name_their_cause(n, t, options, cause):
    with pytest.raises(ValueError, match=cause):
        find_cover(n, t, **options)
