"""Local search over triples where the t-sets are too many to list, but those left open are not.

With uneven costs, many cheap edges in no pattern can cost far less than any construction. Most of
such a cover is held fixed; the sets that it leaves open are listed, and the rest is searched anew.
"""

from itertools import permutations
from math import comb

import numpy as np
from numpy.typing import NDArray

from detens_pgm.covering.budget import Budget
from detens_pgm.covering.constructions import construct
from detens_pgm.covering.incumbent import Incumbent
from detens_pgm.covering.moves import CALL_WORK, walk
from detens_pgm.covering.request import Columns, Request
from detens_pgm.covering.rows import pool_rows
from detens_pgm.covering.search_kernels import open_sets

MAX_PARTS = 62  # a set of parts is one machine word
ENTRIES = 400_000  # in the rows of one step
NODES, NODE_WORK = 5_000_000, 25  # of one listing
PASSES = 60  # a walk's work, for each entry


def search_openings(
    request: Request, budget: Budget, rng: np.random.Generator, enough: float, incumbent: Incumbent
) -> Columns | None:
    """Return a cover grown from the cheapest edges, or None if this search does not suit."""
    if request.size != 3 or request.n > MAX_PARTS or np.ptp(request.prices) == 0:
        return None
    cheapest = request.pool[np.argsort(request.prices[request.pool], kind="stable")]
    count = usual = len(construct(request.n, request.t, 3))
    best = None
    while best is None:
        if budget.spent or count > 8 * usual + 50:
            return None
        best = _refilled(request, cheapest[:count], cheapest[:0], budget, rng)
        if best is None and count >= len(cheapest):
            return None
        count = int(1.3 * count) + 1
    freed = len(best) / 4
    while not budget.spent and request.cost(best) > enough:
        incumbent.offer(best)
        order = best[_to_free(request, best, rng)]
        free, fixed = np.split(order, [int(freed) + 1])
        found = _refilled(request, fixed, free, budget, rng)
        best, freed = (
            (best, freed * 0.7) if found is None else (found, min(freed * 1.07, len(best)))
        )
    return incumbent.offer(best)


def _to_free(request: Request, chosen: Columns, rng: np.random.Generator) -> NDArray[np.int64]:
    """Order edges with the dear ones, or those on some random parts, likely to come first."""
    keys = request.prices[chosen] * rng.random(len(chosen))
    if rng.random() < 0.6:
        keys = rng.random(request.n)[request.edges[chosen]].sum(axis=1)
    return np.argsort(-keys, kind="stable")


def _refilled(
    request: Request, fixed: Columns, start: Columns, budget: Budget, rng: np.random.Generator
) -> Columns | None:
    """Complete `fixed` by a walk from `start`; None if it leaves too much open."""
    links = np.zeros((request.n, request.n), np.int64)
    for a, b, c in permutations(request.edges[fixed].T.astype(np.int64)):
        np.bitwise_or.at(links, (a, b), 1 << c)
    sets = np.empty((ENTRIES // comb(request.t, 3) + 1, request.t), np.uint8)
    count, left = open_sets(links, np.zeros((2, request.t), np.int64), sets, NODES)
    budget.work -= NODE_WORK * (NODES - left) + CALL_WORK + 200 * len(fixed)
    if count <= 0:
        return None if count else fixed
    rows = pool_rows(request, sets[:count])
    budget.work -= 30 * rows.matrix.nnz
    added = walk(rows, request.prices, start, PASSES * rows.matrix.nnz, budget, rng)
    return np.union1d(fixed, added)
