"""A breadth-first order of the factor graph, which is exact on a forest in either direction."""

from typing import NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Flags, Ints
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.jit import as_spans, span_kernel


class Traversal(NamedTuple):
    """Variables and factors from each component's root outwards."""

    variables: Ints
    factors: Ints
    parent_edges: Ints  # by factor: the edge by which it was reached
    is_acyclic: bool


def compute_breadth_first_order(graph: CompiledGraph) -> Traversal:
    """Traverse `graph` in time O(edges)."""
    variables = np.empty(graph.variable_count, np.int64)
    factors, parent_edges = np.empty(graph.factor_count, np.int64), np.full(graph.factor_count, -1)
    is_acyclic = _traverse(graph, variables, factors, parent_edges, np.zeros(len(variables), bool))
    return Traversal(variables, factors, parent_edges, is_acyclic)


@span_kernel
def _traverse(
    graph: CompiledGraph, variables: Ints, factors: Ints, parent_edges: Ints, is_visited: Flags
) -> bool:
    graph, variables, factors = as_spans((graph, variables, factors))
    parent_edges, is_visited = as_spans((parent_edges, is_visited))
    variable_count, factor_count, root, is_acyclic = 0, 0, 0, True
    for step in range(len(variables)):
        if step == variable_count:
            while is_visited[root]:
                root += 1
            variables[step], is_visited[root], variable_count = root, True, step + 1
        variable = variables[step]
        for index in range(
            graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
        ):
            parent_edge = graph.adjacent_edges[index]
            factor = graph.edge_factors[parent_edge]
            if parent_edges[factor] >= 0:
                continue
            parent_edges[factor], factors[factor_count] = parent_edge, factor
            factor_count += 1
            for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
                child = graph.edge_variables[edge]
                if not is_visited[child]:
                    variables[variable_count], is_visited[child] = child, True
                    variable_count += 1
                elif edge != parent_edge:
                    is_acyclic = False
    return is_acyclic
