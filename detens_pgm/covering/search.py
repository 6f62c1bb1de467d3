"""Find a cheap cover (Eq. 11): one function before four searches."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from detens_pgm.covering.budget import Budget
from detens_pgm.covering.hypergraph import Edge, Hypergraph, whole
from detens_pgm.covering.incumbent import Incumbent
from detens_pgm.covering.properties import tolerance
from detens_pgm.covering.request import Columns, Costs, PartSets, Request, make_request

Method = Literal["auto", "local", "exact", "greedy", "paper"]
METHODS: tuple[Method, ...] = get_args(Method)


@dataclass(frozen=True, repr=False)
class Cover:
    """A verified cover. No cover costs less than `bound`; `optimal` is claimed only with proof."""

    hypergraph: Hypergraph
    cost: float
    bound: float
    optimal: bool
    tolerance: int

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The chosen edges, in ascending order."""
        return self.hypergraph.edges

    def __repr__(self) -> str:
        proof = "optimal" if self.optimal else f"bound {self.bound:.6g}"
        return (
            f"<Cover of {self.hypergraph.n} parts by {len(self.edges)} edges: "
            f"tolerance {self.tolerance}, cost {self.cost:.6g}, {proof}>"
        )


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C ended `find_cover`, and `cover` is the best that it had found.

    It is still a `KeyboardInterrupt`, so that a caller that searches in a loop stops too.
    """

    def __init__(self, cover: Cover) -> None:
        super().__init__(cover)
        self.cover = cover


def find_cover(
    n: int,
    t: int,
    *,
    size: int = 3,
    costs: Costs | None = None,
    pool: PartSets | None = None,
    required: PartSets = (),
    method: str = "auto",
    time_limit: float | None = None,
    target: float = 0.0,
    alpha: float | None = None,
    seed: int = 0,
) -> Cover:
    """Return cheap edges of `size` parts such that any `t` of the `n` parts hold one.

    This is Eq. 11 of Dai et al.: the ensemble with the fewest false positives that tolerates
    `n - t` missing parts.

    Parameters
    ----------
    costs
        A mapping from edges to costs, whose keys are then the default pool; or a sequence in the
        order of `pool`. By default every edge costs 1.
    pool
        The edges that may be used; by default `itertools.combinations(range(n), size)`.
    required
        More sets of present parts that must each hold an edge, such as half a face.
    method
        `"local"` is local search from the known constructions; `"exact"` follows it with HiGHS;
        `"auto"` does so where a proof is in reach; `"greedy"`; `"paper"` is Fig. 4.
    time_limit
        Seconds to search for, after the kernels load. Without it a fixed amount of work is done,
        so that the result depends on the arguments alone.
    target
        Stop searching at this cost.
    alpha
        For `"paper"`: above 1; by default it suits the scale of the costs.

    Raises
    ------
    NoCoverError
        If the pool cannot cover; its `witness` is parts that hold none of the pool's edges.
    SearchInterrupted
        On Ctrl-C, once some cover is known; its `cover` is the best so far.

    Examples
    --------
    >>> find_cover(8, 5)
    <Cover of 8 parts by 8 edges: tolerance 3, cost 8, optimal>
    >>> find_cover(4, 3, size=2, costs=[9, 1, 9, 9, 2, 9]).edges
    ((0, 2), (1, 3))
    """
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    if alpha is not None and not (method == "paper" and 1 < alpha < math.inf):
        raise ValueError("alpha belongs to the method paper, and must be above 1")
    if whole(seed, "the seed") < 0:
        raise ValueError(f"the seed must be 0 or more, not {seed}")
    Budget.of_seconds(time_limit)  # refuses a bad limit before the kernels load
    request = make_request(n, t, size, costs, pool, required)

    from detens_pgm.covering.methods import run

    incumbent = Incumbent(request)
    try:
        chosen, bound = run(request, method, time_limit, target, alpha, seed, incumbent)
        return _verify_cover(request, incumbent.offer(chosen), bound)
    except KeyboardInterrupt:
        if incumbent.columns is None:
            raise
        best = _verify_cover(request, incumbent.columns, incumbent.bound)
        raise SearchInterrupted(best) from None


def _verify_cover(request: Request, chosen: Columns, bound: float) -> Cover:
    graph = Hypergraph(request.n, sorted(request.edges[chosen].tolist()))
    cost, found = request.cost(chosen), tolerance(graph)
    assert found >= request.n - request.t, "the search returned no cover"
    return Cover(graph, cost, min(bound, cost), bound >= cost, found)
