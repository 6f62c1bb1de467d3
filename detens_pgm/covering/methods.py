"""Which searches run for a method and a size, and how they share the budget."""

import math

import numpy as np

from detens_pgm.covering import moves, repair
from detens_pgm.covering.baselines import greedy_search, paper_search
from detens_pgm.covering.blocks import search_blocks
from detens_pgm.covering.bounds import cost_lower_bound, row_lower_bound
from detens_pgm.covering.budget import Budget
from detens_pgm.covering.incumbent import Incumbent
from detens_pgm.covering.local import search_rows
from detens_pgm.covering.openings import search_openings
from detens_pgm.covering.properties import EXACT_WORK
from detens_pgm.covering.request import Columns, NoCoverError, Request
from detens_pgm.covering.rows import Rows, request_entries, request_rows

LISTED_ENTRIES = 4_000_000  # past this, local search lists only some sets at a time
LOCAL_WORK = 2e9  # about a second
PROOF_SETS = 300  # t-sets up to which "auto" tries for a proof; with a time limit, it grows
MAX_EXACT_EDGES = 10_000


def run(
    request: Request,
    method: str,
    time_limit: float | None,
    target: float,
    alpha: float | None,
    seed: int,
    incumbent: Incumbent,
) -> tuple[Columns, float]:
    """Return a cover and a lower bound on the cost of any. `incumbent` tracks both meanwhile."""
    if method == "exact" and len(request.pool) > MAX_EXACT_EDGES:
        raise ValueError(
            f"a pool of {len(request.pool):,} edges is past the limit of {MAX_EXACT_EDGES:,} for "
            "the method exact; use auto, or a smaller pool"
        )
    if request.t == request.size:  # every edge is needed
        if len(lacking := request.edges[np.isinf(request.costs)]):
            raise NoCoverError(lacking[0])
        return request.pool, request.cost(request.pool)
    listed = method in ("greedy", "paper") or request_entries(request) <= LISTED_ENTRIES
    moves.load_kernels()
    budget, rng = Budget.of_seconds(time_limit), np.random.default_rng(seed)
    rows = request_rows(request) if listed else None
    bound = incumbent.bound = _rounded_up(request, cost_lower_bound(request))
    proving = method == "exact" or (method == "auto" and _provable(request, budget))

    if rows is not None and method == "greedy":
        best = greedy_search(request, rows)
    elif rows is not None and method == "paper":
        best = paper_search(request, rows, alpha, budget, rng, incumbent)
    else:
        share = budget.share(0.3 if proving else 0.9)
        if proving or not share.deadline.is_finite:
            share.work = _work(request, rows)
        best = _search_locally(request, rows, share, budget, rng, max(bound, target), incumbent)
    incumbent.offer(best)

    if request.cost(best) <= max(bound, target):
        return best, bound
    if proving and not budget.spent:
        from detens_pgm.covering.exact import prove

        if not budget.deadline.is_finite:
            budget.work = EXACT_WORK if method == "exact" else LOCAL_WORK
        best, proved = prove(request, rows, best, budget, rng, incumbent)
        if rows is not None:
            best = moves.prune(rows, moves.dearest_first(request, best))
        bound = max(bound, proved)
    elif rows is not None and np.ptp(request.prices) > 0:
        bound = max(bound, row_lower_bound(request, rows, budget))
    return best, _rounded_up(request, bound)


def _provable(request: Request, budget: Budget) -> bool:
    """Guess whether HiGHS can finish. Equal costs leave it too many symmetries past 9 parts."""
    seconds = budget.seconds if budget.deadline.is_finite else 0
    if np.ptp(request.prices) == 0 and request.n > 8 + math.log10(1 + seconds):
        return False
    sets = math.comb(request.n, request.t) + len(request.required)
    small = request_entries(request) <= 100 * PROOF_SETS * (1 + seconds)
    return small and sets <= min(PROOF_SETS * math.sqrt(1 + seconds / 2), 3500)


def _work(request: Request, rows: Rows | None) -> float:
    """Return the default effort of local search, which is less for small requests."""
    if rows is None:
        return 2 * LOCAL_WORK
    work = min(LOCAL_WORK, 5e6 + 100_000.0 * rows.matrix.nnz)
    constructed = request.size <= 3 and not request.required and np.ptp(request.prices) == 0
    return work / 10 if constructed else work


def _search_locally(
    request: Request,
    rows: Rows | None,
    share: Budget,
    budget: Budget,
    rng: np.random.Generator,
    enough: float,
    incumbent: Incumbent,
) -> Columns:
    if rows is not None:
        return search_rows(request, rows, share, rng, enough, incumbent)
    repair.check_pool(request)
    share = share.share(0.7 if request.required else 1)
    if (grown := search_openings(request, share.share(0.75), rng, enough, incumbent)) is not None:
        share.work /= 4
    found = search_blocks(request, share, rng, enough, incumbent)
    if grown is not None:
        found = min(found, grown, key=request.price)
    start = found[np.isfinite(request.costs[found])]
    if len(start) == len(found) and not request.required:
        return found
    # Some cover must come back, so completing one may outlast a short time limit.
    patience = budget if 60 < budget.seconds < math.inf else Budget(EXACT_WORK)
    best, _ = repair.complete(request, start, patience, rng)
    incumbent.offer(best)
    if len(best) == len(start) == len(found):
        return best
    return repair.thin(request, best, Budget(2 * LOCAL_WORK, budget.deadline))


def _rounded_up(request: Request, bound: float) -> float:
    """With whole costs every total is whole."""
    costs = request.costs[request.pool]
    return float(math.ceil(bound)) if (costs == costs.round()).all() else bound
