"""Eq. 11 as an integer program, solved by HiGHS, with the sets to cover added lazily."""

import math
from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array, vstack

from detens_pgm.covering.bounds import turan_lower_bound
from detens_pgm.covering.budget import Budget, OutOfBudgetError
from detens_pgm.covering.incumbent import Incumbent
from detens_pgm.covering.repair import complete
from detens_pgm.covering.request import Columns, Request
from detens_pgm.covering.rows import Rows, listed_rows
from detens_pgm.mip import Mip

FIRST_ROWS = 4000  # with more sets than this, HiGHS starts from a sample of the tight ones
TOLERANCE = 1e-9  # relative; `optimal` means that no cover is cheaper by more than this


def prove(
    request: Request,
    rows: Rows | None,
    best: Columns,
    budget: Budget,
    rng: np.random.Generator,
    incumbent: Incumbent,
) -> tuple[Columns, float]:
    """Return a cover no dearer than `best`, and a lower bound that equals its cost once proved.

    A solution to some of the rows bounds the optimum. Completing it gives a cover, and the rows
    that it left open join the program.
    """
    matrix, bound = _first_rows(request, rows, best, rng), 0.0
    while not budget.spent and bound < (cost := request.cost(best)):
        usable = np.flatnonzero(request.costs <= cost)
        # HiGHS has absolute tolerances; a power of two scales the costs with no rounding.
        shift = 20 - math.frexp(cost)[1]
        result, node_work = _build_program(request, matrix, usable, shift, budget)
        try:
            result.run()
        finally:  # After Ctrl-C too, HiGHS has a bound and perhaps a cheaper cover.
            bound = max(bound, math.ldexp(-result.bound, -shift) * (1 - TOLERANCE))
            incumbent.bound = max(incumbent.bound, bound)
            if rows and result.solution is not None and rows.counts(usable[result.solution]).all():
                incumbent.offer(usable[result.solution])
        budget.work -= node_work * (100 + result.nodes)
        if result.solution is None:
            break
        picked = usable[result.solution]
        if result.is_solved:
            bound = max(bound, request.cost(picked) * (1 - TOLERANCE))
        opened: list[Columns] = []
        with suppress(OutOfBudgetError):
            found, opened = complete(request, picked, budget, rng)
            best = min(best, incumbent.offer(found), key=request.cost)
        if bound >= request.cost(best) * (1 - 2 * TOLERANCE):
            return best, request.cost(best)
        if not result.is_solved or not opened:
            break
        matrix = vstack([matrix, listed_rows(request, opened).matrix], format="csr")
    return best, bound


def _first_rows(
    request: Request, rows: Rows | None, best: Columns, rng: np.random.Generator
) -> csr_array:
    if rows is None:
        return csr_array((0, len(request.costs)), dtype=np.int8)
    if rows.matrix.shape[0] <= FIRST_ROWS:
        return rows.matrix
    held = rows.counts(best)
    return rows.matrix[np.argsort(held + rng.random(len(held)))[:FIRST_ROWS]]


def _build_program(
    request: Request, matrix: csr_array, usable: Columns, shift: int, budget: Budget
) -> tuple[Mip, int]:
    """Return the program over the rows so far and the Turán bound, and the work of one node."""
    least = turan_lower_bound(request.n, request.t, request.size)
    matrix = matrix[:, usable]
    node_work = 1000 * (matrix.nnz + len(usable))
    program = Mip(
        -np.ldexp(request.costs[usable], shift),
        vstack([matrix, csr_array(np.ones((1, len(usable))))]),
        np.append(np.ones(matrix.shape[0]), least),
        math.inf,
        time_limit=budget.seconds,
        mip_max_nodes=int(np.clip(budget.work / node_work, 1, 2**30)),
    )
    return program, node_work
