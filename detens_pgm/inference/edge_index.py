"""The kernel of `build_graph`, in its own file so that importing `Problem` does not load numba."""

from detens_pgm.inference.arrays import Ints
from detens_pgm.jit import as_spans, span_kernel


@span_kernel
def index_edges(
    label_offsets: Ints,
    arities: Ints,
    edge_variables: Ints,
    edge_offsets: Ints,
    edge_factors: Ints,
    edge_cardinalities: Ints,
    message_offsets: Ints,
    adjacency_offsets: Ints,
    adjacent_edges: Ints,
) -> None:
    """Fill the last six arrays, of which `adjacency_offsets` must be 0."""
    label_offsets, arities, edge_variables = as_spans((label_offsets, arities, edge_variables))
    edge_offsets, edge_factors = as_spans((edge_offsets, edge_factors))
    edge_cardinalities, message_offsets = as_spans((edge_cardinalities, message_offsets))
    adjacency_offsets, adjacent_edges = as_spans((adjacency_offsets, adjacent_edges))
    edge_offsets[0] = message_offsets[0] = edge = 0
    for factor in range(len(arities)):
        edge_offsets[factor + 1] = edge + arities[factor]
        while edge < edge_offsets[factor + 1]:
            variable = edge_variables[edge]
            size = label_offsets[variable + 1] - label_offsets[variable]
            edge_factors[edge], edge_cardinalities[edge] = factor, size
            message_offsets[edge + 1] = message_offsets[edge] + size
            adjacency_offsets[variable] += 1
            edge += 1
    # A counting sort: each variable's offset starts at the end of its edges, and moves back.
    for variable in range(1, len(adjacency_offsets)):
        adjacency_offsets[variable] += adjacency_offsets[variable - 1]
    while edge:
        edge -= 1
        adjacency_offsets[edge_variables[edge]] -= 1
        adjacent_edges[adjacency_offsets[edge_variables[edge]]] = edge
