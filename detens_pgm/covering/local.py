"""Local search over every t-set: constructions, renamings of their parts and walks, in a race."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from detens_pgm.covering import moves
from detens_pgm.covering.budget import Budget
from detens_pgm.covering.constructions import construct
from detens_pgm.covering.incumbent import Incumbent
from detens_pgm.covering.request import Columns, Request
from detens_pgm.covering.rows import Rows
from detens_pgm.covering.subsets import Edges

FIELD = 4  # starts in one race; the better half goes on, with GROWTH times the work
GROWTH = 5
FLIPS = 90  # for each edge of the cover, in a start's first walk
SWAPS = 30  # for each pair of parts, in one renaming


def search_rows(
    request: Request,
    rows: Rows,
    budget: Budget,
    rng: np.random.Generator,
    enough: float,
    incumbent: Incumbent,
) -> Columns:
    """Return the best minimal cover met before the budget is spent or the cost is `enough`."""
    covers = map(incumbent.offer, _races(request, rows, budget, rng))
    best = next(covers)
    while not budget.spent and request.cost(best) > enough:
        best = min(best, next(covers), key=request.price)
    return moves.prune(rows, moves.dearest_first(request, best))


def _races(
    request: Request, rows: Rows, budget: Budget, rng: np.random.Generator
) -> Iterator[Columns]:
    """Yield covers without end. Each race has longer walks than the last."""
    n, t, size = request.n, request.t, request.size
    relabel, smallest = moves.Relabeller(request), construct(n, t, size)
    walk_work = FLIPS * len(smallest) * (300 + 6 * rows.matrix.nnz / len(request.pool))

    def improve(edges: Edges, effort: float) -> Columns:
        renamed = relabel(edges, SWAPS * n * n, budget, rng)
        start = renamed[np.isfinite(request.costs[renamed])]
        return moves.walk(rows, request.prices, start, walk_work * effort, budget, rng)

    yield (best := improve(smallest, 0.3))
    for race in count():
        effort = min(1 + race / 4, 20)
        # With uneven costs, most good covers resemble no construction.
        field = [construct(n, t, size, rng)] + [smallest[:0]] * (FIELD - 1)
        budget.work -= 5 * moves.CALL_WORK
        while field:
            results = {}
            for edges in field:
                yield (found := improve(edges, effort))
                results[request.price(found)] = found
            ranked = [results[price] for price in sorted(results)]
            best = min(ranked[0], best, key=request.price)
            if len(field) == 2 and race % 2:
                ranked = [best]
            field = [request.edges[found] for found in ranked[: len(field) // 2]]
            effort *= GROWTH
