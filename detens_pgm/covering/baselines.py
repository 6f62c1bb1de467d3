"""The two simple searches: the paper's Fig. 4, and the greedy rule for set cover."""

import math

import numpy as np

from detens_pgm.covering import moves
from detens_pgm.covering.budget import Budget
from detens_pgm.covering.incumbent import Incumbent
from detens_pgm.covering.request import Columns, Request
from detens_pgm.covering.rows import Rows

RESTARTS = 1000  # the paper's N
SHARPNESS = 20.0  # the default log(alpha), times the median cost


def paper_search(
    request: Request,
    rows: Rows,
    alpha: float | None,
    budget: Budget,
    rng: np.random.Generator,
    incumbent: Incumbent,
) -> Columns:
    """Run Fig. 4 of Dai et al.: from the whole pool, remove removable edges until none is left.

    Each is drawn with probability proportional to `alpha ** cost`, and the best of 1000 runs wins.
    An edge that cannot go now never can, so one pass over an order drawn with Gumbel keys has
    exactly the paper's distribution.
    """
    costs = request.costs[request.pool]
    if alpha is None:
        keys = SHARPNESS * (costs / np.median(costs[costs > 0] if costs.any() else 1))
    else:
        keys = math.log(alpha) * costs
    held = np.diff(rows.matrix.indptr).astype(np.int64)

    def run() -> Columns:
        order = np.argsort(-(keys + rng.gumbel(size=len(keys))), kind="stable")
        return incumbent.offer(moves.prune(rows, request.pool[order], held))

    best = run()
    for _ in range(RESTARTS - 1):
        if budget.spent:
            break
        best = min(best, run(), key=request.cost)
    return best


def greedy_search(request: Request, rows: Rows) -> Columns:
    """Take the edge that closes most open sets for its cost, until none is open; then prune.

    Within a factor 1 + ln(sets that one edge lies in) of the optimum (Chvátal, 1979).
    """
    starts, members = rows.by_edge.indptr, rows.by_edge.indices
    gain = np.diff(starts)
    is_open = np.ones(rows.matrix.shape[0], bool)
    chosen = []
    while gain[edge := int((gain / request.prices).argmax())]:
        closed = members[starts[edge] : starts[edge + 1]]
        closed = closed[is_open[closed]]
        is_open[closed] = False
        gain -= np.bincount(rows.matrix[closed].indices, minlength=len(gain))
        chosen.append(edge)
    return moves.prune(rows, moves.dearest_first(request, np.array(chosen)))
