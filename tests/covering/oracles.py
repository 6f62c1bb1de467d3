"""Covers and rates from their definitions, by listing every set or by an integer program."""

from itertools import combinations, product
from math import inf, prod

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, milp

from detens_pgm.covering import Hypergraph

RATES = st.sampled_from([0.0, 0.1, 0.5, 0.8, 0.95, 1.0])


@st.composite
def hypergraphs(draw, max_parts=8, max_edges=14):
    """Edges of mixed sizes, nested ones and parts in no edge included."""
    n = draw(st.integers(1, max_parts))
    edge = st.frozensets(
        st.integers(0, n - 1), min_size=min(n, draw(st.integers(1, 3))), max_size=4
    )
    return Hypergraph(n, draw(st.lists(edge, unique=True, max_size=max_edges)))


@st.composite
def rated_hypergraphs(draw):
    graph = draw(hypergraphs(max_parts=7))
    return graph, [draw(RATES) for _ in range(graph.n)], [draw(RATES) for _ in graph.edges]


def holds(parts, edges):
    return any(set(edge) <= set(parts) for edge in edges)


def covers(n, t, edges):
    return all(holds(parts, edges) for parts in combinations(range(n), t))


def tolerance_by_eq_9(graph):
    return max(
        (k for k in range(graph.n + 1) if covers(graph.n, graph.n - k, graph.edges)), default=-1
    )


def rate_by_eq_2(graph, part_rates, edge_rates, given_event):
    total = 0.0
    for event in product((False, True), repeat=graph.n):
        chance = prod(p if here else 1 - p for p, here in zip(part_rates, event, strict=True))
        pairs = zip(graph.edges, edge_rates, strict=True)
        total += chance * given_event([d for edge, d in pairs if all(event[i] for i in edge)])
    return total


def eq_4(complete):
    return 1 - prod(1 - rate for rate in complete)


def eq_6(complete):
    return max(complete, default=0)


def solve_set_cover(incidence, costs):
    """Return the least cost of columns of `incidence` that include a 1 in every row."""
    constraints = LinearConstraint(np.array(incidence, float), lb=1)
    return milp(costs, integrality=1, constraints=constraints, options={"mip_rel_gap": 0}).fun


def compute_tolerance_by_milp(n, edges):
    incidence = [[part in edge for part in range(n)] for edge in edges]
    return round(solve_set_cover(incidence, np.ones(n))) - 1


def least_cost(sets, costs, limit=inf):
    """Branch on the edges inside the first set that holds none yet."""
    if not sets:
        return 0
    for edge in sorted((e for e in costs if set(e) <= set(sets[0])), key=costs.get):
        if costs[edge] < limit:
            rest = [parts for parts in sets if not set(edge) <= set(parts)]
            limit = min(limit, costs[edge] + least_cost(rest, costs, limit - costs[edge]))
    return limit
