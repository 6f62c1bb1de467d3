"""Connected components of a hypergraph, by union-find."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detens_pgm.jit import as_spans, span_kernel, subroutine

Ints = NDArray[np.int64]


def find_component_roots(node_count: int, edges: ArrayLike) -> Ints:
    """Return, for each node, the lowest node of its component. `edges` has a row for each edge.

    Examples
    --------
    >>> find_component_roots(5, [[4, 1], [3, 4]]).tolist()
    [0, 1, 2, 1, 1]
    """
    roots, edges = np.arange(node_count), np.asarray(edges)
    if edges.size:
        _merge_edges(edges.astype(np.int64).ravel(), edges.shape[1], roots)
    return roots


@subroutine
def find_root(parents: Ints, node: int) -> int:
    """In a kernel, return the root of `node` in the union-find forest `parents`."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@span_kernel
def _merge_edges(nodes: Ints, edge_size: int, parents: Ints) -> None:
    nodes, parents = as_spans((nodes, parents))
    for index in range(len(nodes)):
        if index % edge_size:
            low, high = find_root(parents, nodes[index - 1]), find_root(parents, nodes[index])
            parents[high if high > low else low] = low if high > low else high
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]
