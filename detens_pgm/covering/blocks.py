"""Local search where the t-sets are too many to list.

The cover is kept as disjoint blocks, whose tolerances add. Parts are renamed across all of them,
and a few blocks at a time are joined into a region small enough to search over every set.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from detens_pgm.covering import moves
from detens_pgm.covering.budget import Budget
from detens_pgm.covering.constructions import construct
from detens_pgm.covering.hitting import hitting_set
from detens_pgm.covering.hypergraph import component_labels
from detens_pgm.covering.incumbent import Incumbent
from detens_pgm.covering.request import Columns, Request
from detens_pgm.covering.rows import Rows, all_rows, entries
from detens_pgm.covering.subsets import Edges, ranks, subsets

REGION_ENTRIES = 200_000  # blocks join a region up to this size
BLOCK_ENTRIES = 1_000_000  # a single block is searched up to this size
STARTS = 2  # constructions tried first, beside the smallest
PATIENCE = 10  # regions in a row that gain nothing, for each block, before a new start
SWAPS = 600  # for each pair of parts, in one renaming


@dataclass(frozen=True, eq=False)
class Block:
    """Linked parts, of which at most `free` hold none of the `edges`."""

    parts: NDArray[np.int64]
    free: int
    edges: Edges


def search_blocks(
    request: Request, budget: Budget, rng: np.random.Generator, enough: float, incumbent: Incumbent
) -> Columns:
    """Return a (t, m) cover. It has edges from outside the pool if they could not be avoided."""
    n, t, size = request.n, request.t, request.size
    smallest = construct(n, t, size)
    best = incumbent.offer(request.columns(smallest))
    if (
        size <= 3 and np.ptp(request.prices) == 0
    ):  # the construction has already weighed every way to split
        return np.sort(best)
    relabel, rows_of = moves.Relabeller(request), lru_cache(maxsize=64)(all_rows)
    cheapest = np.argsort(request.prices, kind="stable")

    def renamed(edges: Edges) -> Columns:
        return incumbent.offer(relabel(edges, SWAPS * n * n, budget, rng))

    starts = [renamed(smallest), *(renamed(construct(n, t, size, rng)) for _ in range(STARTS))]
    if (n - t + 1) * size <= n and not budget.spent:
        starts += _disjoint_edges(request, cheapest[: min(10 * n, len(request.pool))], budget)
    best = start = incumbent.offer(min(starts, key=request.price))
    while not budget.spent and request.cost(best) > enough:
        if (found := _descend(request, start, cheapest, rows_of, budget, rng, incumbent)) is None:
            break
        best = min(best, found, key=request.price)
        start = renamed(request.edges[best] if rng.random() < 0.5 else construct(n, t, size, rng))
        budget.work -= 10 * moves.CALL_WORK
    return np.sort(best)


def _disjoint_edges(request: Request, columns: Columns, budget: Budget) -> list[Columns]:
    """Return the cheapest n - t + 1 disjoint edges among `columns`, if HiGHS finds so many.

    They are a cover, and one that swaps of parts are poor at finding.
    """
    from detens_pgm.mip import Mip

    uses = (request.edges[columns] == np.arange(request.n)[:, None, None]).any(axis=2)
    result = Mip(
        -request.prices[columns] / request.prices[columns].max(),
        np.vstack([uses, np.ones(len(columns))]),
        np.append(np.zeros(request.n), request.n - request.t + 1),
        np.append(np.ones(request.n), np.inf),
        mip_rel_gap=1e-4,
        mip_max_nodes=20,
        time_limit=budget.seconds / 2,
    )
    result.run()
    return [] if result.solution is None else [columns[result.solution]]


def _descend(
    request: Request,
    start: Columns,
    cheapest: Columns,
    rows_of: Callable[[int, int, int], Rows],
    budget: Budget,
    rng: np.random.Generator,
    incumbent: Incumbent,
) -> Columns | None:
    """Search regions until they stop paying. Returns None if every block is too large for one."""
    blocks, failures = _split(np.arange(request.n), request.edges[start]), 0
    while failures < PATIENCE * len(blocks) and not budget.spent:
        wanted = request.edges[cheapest[int(len(cheapest) ** rng.random()) - 1]]
        if not (region := _region(blocks, wanted, request.size, rng)):
            return None
        better = _search_region(request, region, rows_of, budget, rng)
        failures = failures + 1 if better is region else 0
        blocks = [block for block in blocks if block not in region] + better
        if better is not region:
            incumbent.offer(request.columns(np.concatenate([block.edges for block in blocks])))
        budget.work -= 2 * moves.CALL_WORK
    return request.columns(np.concatenate([block.edges for block in blocks]))


def _split(parts: NDArray[np.int64], edges: Edges) -> list[Block]:
    """Return the components of `edges`; each of `parts` in no edge is a block of its own."""
    n = int(parts.max()) + 1
    labels = component_labels(n, edges)
    blocks = []
    for label in np.unique(labels[parts]):
        linked, own = np.flatnonzero(labels == label), edges[labels[edges[:, 0]] == label]
        lost = hitting_set(n, own, Budget()) if len(own) > 1 else range(len(own))
        blocks.append(Block(linked, len(linked) - len(lost or ()), own))
    return blocks


def _shape(region: list[Block]) -> tuple[int, int]:
    """Return the n and t for which a region is a cover."""
    return sum(len(block.parts) for block in region), sum(block.free for block in region) + 1


def _region(blocks: list[Block], wanted: Edges, size: int, rng: np.random.Generator) -> list[Block]:
    """Return blocks to search together: first those that the edge `wanted` would join."""
    parts = set(wanted.tolist())
    order = [blocks[index] for index in rng.permutation(len(blocks))]
    order.sort(key=lambda block: parts.isdisjoint(block.parts.tolist()))
    first = next(
        (b for b in order if len(b.edges) and entries(*_shape([b]), size) <= BLOCK_ENTRIES), None
    )
    region = [first] if first else []
    for block in order if first else ():
        if block is not first and entries(*_shape([*region, block]), size) <= REGION_ENTRIES:
            region.append(block)
    return region


def _search_region(
    request: Request,
    region: list[Block],
    rows_of: Callable[[int, int, int], Rows],
    budget: Budget,
    rng: np.random.Generator,
) -> list[Block]:
    n, t = _shape(region)
    parts = np.sort(np.concatenate([block.parts for block in region]))
    edges = parts.astype(np.int32)[subsets(n, request.size)]
    prices = request.prices[ranks(request.n, edges)]
    start = np.sort(ranks(n, np.searchsorted(parts, np.concatenate([b.edges for b in region]))))
    rows = rows_of(n, t, request.size)
    work = 25 * len(start) * (300 + 8 * rows.matrix.nnz / len(edges))
    found = moves.walk(rows, prices, start, work, budget, rng)
    if np.array_equal(found, start):
        return region
    return _split(parts, edges[moves.prune(rows, found)])
