"""Dead-end elimination: drop a label if another is at least as good whatever its neighbours do.

This is the criterion of Goldstein (1994), with each variable's best belief as the other label. At
least one optimum keeps all its labels.
"""

import math

import numpy as np

from detens_pgm.inference.arrays import Flags, Floats
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.semiring import fill_scores, find_argmax
from detens_pgm.inference.solution import Run
from detens_pgm.jit import as_spans, span_kernel, subroutine
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

_MAX_PASSES = 8
_MIN_GAIN = 0.01  # Passes end when one drops less than this fraction of the labels.


def find_surviving_labels(graph: CompiledGraph, run: Run) -> Flags:
    """Return, by label of a dense graph with no shared table, whether to keep it."""
    graph = graph._replace(unaries=graph.unaries.copy(), values=graph.values.copy())
    count = len(graph.unaries)
    for _ in range(_MAX_PASSES):
        variable = 0
        while variable < graph.variable_count and not run.finished:
            variable, work = _drop_dead_ends(graph, variable)
            run.add_work(work)
        previous_count, count = count, int(np.count_nonzero(graph.unaries > -math.inf))
        if count >= (1 - _MIN_GAIN) * previous_count:
            break
    return graph.unaries > -math.inf


@span_kernel
def _drop_dead_ends(graph: CompiledGraph, start: int) -> tuple[int, int]:
    """Make dead ends infeasible, from variable `start` on; return the next one and the work."""
    graph = as_spans(graph)
    variable, work = start, 0
    while variable < len(graph.label_offsets) - 1 and work < DEADLINE_CHECK_INTERVAL:
        unaries = graph.unaries[graph.label_offsets[variable] : graph.label_offsets[variable + 1]]
        first, stop = graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
        best = find_argmax(unaries)
        for label in range(len(unaries)):
            if label == best or unaries[label] == -math.inf:
                continue
            margin = unaries[best] - unaries[label]
            for index in range(first, stop):
                table, stride = _get_table(graph, graph.adjacent_edges[index])
                margin += _find_min_difference(table, stride, len(unaries), best, label)
                work += 8 + len(table) // len(unaries)
            if not margin < 0:  # NaN if the label is infeasible in one of its tables
                unaries[label] = -math.inf
                for index in range(first, stop):
                    table, stride = _get_table(graph, graph.adjacent_edges[index])
                    for entry in range(label * stride, len(table), len(unaries) * stride):
                        fill_scores(table[entry : entry + stride], -math.inf)
        variable, work = variable + 1, work + len(unaries)
    return variable, work


@subroutine
def _get_table(graph: CompiledGraph, own_edge: int) -> tuple[Floats, int]:
    """Return the table of an edge's factor, and the edge's stride in it."""
    factor, size, stride = graph.edge_factors[own_edge], 1, 1
    for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
        size *= graph.edge_cardinalities[edge]
        stride *= graph.edge_cardinalities[edge] if edge > own_edge else 1
    return graph.values[graph.value_offsets[factor] : graph.value_offsets[factor] + size], stride


@subroutine
def _find_min_difference(table: Floats, stride: int, size: int, best: int, label: int) -> float:
    """Return the least that `best` gains over `label`, among the feasible entries of `label`."""
    min_difference = math.inf
    for start in range(0, len(table), size * stride):
        for entry in range(start, start + stride):
            score = table[entry + label * stride]
            if score > -math.inf:
                difference = table[entry + best * stride] - score
                min_difference = difference if difference < min_difference else min_difference
    return min_difference
