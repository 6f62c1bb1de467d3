"""The topology of an ensemble: its parts, and the sets of them that form substructures."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import networkx

MAX_PARTS = 1000
Edge = tuple[int, ...]


def whole(number: Any, name: str) -> int:
    """Return `number` as an `int`, or say that `name` must be one."""
    try:
        return operator.index(number)
    except TypeError:
        raise ValueError(f"{name} must be a whole number, not {number!r}") from None


def part_count(n: int) -> int:
    """Return a checked number of parts."""
    if not 0 <= whole(n, "the number of parts") <= MAX_PARTS:
        raise ValueError(f"the number of parts must be from 0 to {MAX_PARTS}, not {n}")
    return int(n)


def as_edge(parts: Iterable[int], n: int) -> Edge:
    """Return distinct part numbers below `n` as a sorted tuple."""
    try:
        edge = tuple(sorted(map(operator.index, parts)))
    except TypeError:
        raise ValueError(f"{parts!r} is not a set of part numbers") from None
    if not edge:
        raise ValueError("a set of parts is empty")
    if edge[0] < 0 or edge[-1] >= n:
        raise ValueError(f"{edge} names a part outside 0 to {n - 1}")
    if len(set(edge)) < len(edge):
        raise ValueError(f"{edge} names a part twice")
    return edge


@dataclass(frozen=True, init=False, repr=False)
class Hypergraph:
    """Parts `0` to `n - 1` and edges over them, one edge a substructure.

    Edges may differ in size. Each is sorted, and they keep the order given, so that a list of
    rates or costs lines up with them. An edge listed twice is an error.

    Examples
    --------
    >>> Hypergraph(5, [(2, 1, 0), (0, 3, 4)])
    Hypergraph(5, [(0, 1, 2), (0, 3, 4)])
    """

    n: int
    edges: tuple[Edge, ...]

    def __init__(self, n: int, edges: Iterable[Iterable[int]] = ()) -> None:
        n = part_count(n)
        seen: dict[Edge, None] = {}
        for parts in edges:
            if (edge := as_edge(parts, n)) in seen:
                raise ValueError(f"edge {edge} is listed twice")
            seen[edge] = None
        object.__setattr__(self, "n", n)
        object.__setattr__(self, "edges", tuple(seen))

    def __repr__(self) -> str:
        if len(self.edges) > 60:
            return f"<Hypergraph of {self.n} parts and {len(self.edges)} edges>"
        return f"Hypergraph({self.n}, {list(self.edges)})"

    @cached_property
    def members(self) -> NDArray[np.int32]:
        """The edges as read-only rows; shorter ones are padded with `n`, which is no part."""
        sizes = np.fromiter(map(len, self.edges), np.int64, len(self.edges))
        rows = np.full((len(sizes), sizes.max(initial=1)), self.n, np.int32)
        rows[np.arange(rows.shape[1]) < sizes[:, None]] = list(chain.from_iterable(self.edges))
        rows.flags.writeable = False
        return rows

    def components(self) -> list[tuple[int, ...]]:
        """Return the groups of parts that edges link; a part in no edge is a group of its own."""
        labels = component_labels(self.n, self.members)
        return [tuple(np.flatnonzero(labels == label).tolist()) for label in np.unique(labels)]

    def to_networkx(self) -> "networkx.Graph":
        """Return the incidence graph, which has the shape of the ensemble's factor graph.

        Parts are integer nodes with `bipartite=0`, and edges are tuple nodes with `bipartite=1`.
        """
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from(range(self.n), bipartite=0)
        graph.add_nodes_from(self.edges, bipartite=1)
        graph.add_edges_from((edge, part) for edge in self.edges for part in edge)
        return graph

    @classmethod
    def from_networkx(cls, graph: "networkx.Graph") -> "Hypergraph":
        """Read an incidence graph, or an ordinary graph as edges of size 2.

        Nodes with `bipartite=1` are edges. The others are parts: they keep their numbers if
        those are `0` to `n - 1`, and are otherwise numbered in the graph's order.
        """
        graph = graph.to_undirected(as_view=True)
        sides = dict(graph.nodes(data="bipartite"))
        parts = [node for node, side in sides.items() if side != 1]
        if set(parts) == set(range(len(parts))):
            parts.sort()
        number = {node: index for index, node in enumerate(parts)}
        groups = graph.edges()
        if len(parts) < len(sides):
            if any((a in number) == (b in number) for a, b in groups):
                raise ValueError("the graph has `bipartite` marks, but links two nodes of one side")
            groups = [graph[node] for node in sides if node not in number]
        edges = (frozenset(number[node] for node in group) for group in groups)
        return cls(len(parts), dict.fromkeys(edges))


def component_labels(n: int, members: NDArray[np.int32]) -> NDArray[np.int64]:
    """Label each part with the lowest part linked to it, given edges as rows padded with `n`."""
    from detens_pgm.components import find_component_roots  # loads numba

    return find_component_roots(n, np.where(members == n, members[:, :1], members))
