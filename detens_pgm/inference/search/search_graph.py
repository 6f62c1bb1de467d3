"""The graph that search works on: a private copy whose tables are lists of rows.

Search can then drop a table's rows as it does those of a sparse factor. Labels that no optimum
needs are left out.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.factors.kernels import get_kernel_address, load_group_kernel
from detens_pgm.inference.factors.kernels.rows import marginalize_rows
from detens_pgm.inference.graph import CompiledGraph, repeat_by_factor
from detens_pgm.inference.message_passing.state import Reparameterization, create_state
from detens_pgm.inference.problem import Problem
from detens_pgm.jit import as_spans, span_kernel, subroutine

_MAX_ROW_ENTRIES = 2**27  # Larger tables stay dense.


class SearchGraph(NamedTuple):
    """A graph with the optimum of its problem, and its reparameterisation."""

    graph: CompiledGraph
    state: Reparameterization
    has_sparse_rows: Ints  # by factor
    original_labels: Ints  # by label of `graph`

    def get_original_labels(self, labels: Ints) -> Ints:
        """Return the problem's assignment for one of `graph`."""
        return self.original_labels.take(self.graph.label_offsets[:-1] + labels)


def build_search_graph(problem: Problem) -> SearchGraph:
    """Build it in time linear in the size of the tables and rows."""
    groups, graph = problem.groups, problem.graph
    is_listed, addresses, entry_count, row_entry_count = [], [], 0, 0
    for group in groups:
        is_table = group.is_dense and not group.has_fast_messages
        size = group.entry_count if is_table else math.inf
        is_listed.append(row_entry_count + size * group.scopes.shape[1] <= _MAX_ROW_ENTRIES)
        if is_listed[-1]:
            entry_count += int(size)
            row_entry_count += int(size) * group.scopes.shape[1]
            addresses.append(get_kernel_address(marginalize_rows))
        else:
            addresses.append(load_group_kernel(group, 0.0))
    is_sparse = [group.has_sparse_rows for group in groups]
    has_rows = repeat_by_factor(groups, [a or b for a, b in zip(is_listed, is_sparse, strict=True)])
    if any(is_listed):
        copied_values = graph.values[:0] if all(is_listed) else graph.values
        source, graph = graph, graph._replace(
            value_offsets=graph.value_offsets.copy(),
            values=_extend_array(copied_values, entry_count),
            row_offsets=graph.row_offsets.copy(),
            rows=_extend_array(graph.rows, row_entry_count),
            row_counts=graph.row_counts.copy(),
        )  # fmt: skip
        is_selected = repeat_by_factor(groups, is_listed) if any(is_sparse) else has_rows
        cursors = np.empty(max([group.scopes.shape[1] for group in groups]), np.int64)
        _list_rows(graph, source.values, is_selected, len(copied_values), len(source.rows), cursors)
    elif any(is_sparse):
        graph = graph._replace(values=graph.values.copy(), rows=graph.rows.copy())
    if any(is_sparse):
        graph, original_labels = _drop_dominated_labels(graph, has_rows)
    else:
        original_labels = np.empty(len(graph.unaries), np.int64)
        _list_labels(graph.label_offsets, original_labels)
    return SearchGraph(
        graph, create_state(problem, 0.0, graph, addresses), has_rows, original_labels
    )


def _extend_array(array: NDArray[Any], extra_count: int) -> NDArray[Any]:
    """Return a copy with `extra_count` more entries, which are not initialised."""
    extended = np.empty(len(array) + extra_count, array.dtype)
    if len(array):
        extended[: len(array)] = array
    return extended


@span_kernel
def _list_labels(label_offsets: Ints, labels: Ints) -> None:
    label_offsets, labels = as_spans((label_offsets, labels))
    for variable in range(len(label_offsets) - 1):
        for index in range(label_offsets[variable], label_offsets[variable + 1]):
            labels[index] = index - label_offsets[variable]


@span_kernel
def _list_rows(
    graph: CompiledGraph,
    tables: Floats,
    is_selected: Ints,
    value_offset: int,
    row_offset: int,
    cursors: Ints,
) -> None:
    """Write the feasible entries of the selected factors as rows, from the given offsets on."""
    graph, tables, is_selected, cursors = as_spans((graph, tables, is_selected, cursors))
    for factor in range(len(is_selected)):
        if not is_selected[factor]:
            continue
        entry, start = graph.value_offsets[factor], graph.edge_offsets[factor]
        arity, offsets = graph.edge_offsets[factor + 1] - start, graph.message_offsets[start:]
        graph.value_offsets[factor], graph.row_offsets[factor] = value_offset, row_offset
        for axis in range(arity):
            cursors[axis] = offsets[axis]
        while cursors[0] < offsets[1]:
            if tables[entry] > -math.inf:
                graph.values[value_offset] = tables[entry]
                for axis in range(arity):
                    graph.rows[row_offset + axis] = cursors[axis] - offsets[0]
                value_offset, row_offset = value_offset + 1, row_offset + arity
            entry, axis = entry + 1, arity - 1
            cursors[axis] += 1
            while axis and cursors[axis] == offsets[axis + 1]:
                cursors[axis], axis = offsets[axis], axis - 1
                cursors[axis] += 1
        graph.row_counts[factor] = value_offset - graph.value_offsets[factor]


def _drop_dominated_labels(graph: CompiledGraph, has_rows: Ints) -> tuple[CompiledGraph, Ints]:
    """Return the graph without them, and the original label of each that remains.

    Labels in no row differ only in their unary, and label 0 is feasible wherever they are. So at
    most the best of them matters, if it is better than label 0.
    """
    size, label_offsets = len(graph.unaries), graph.label_offsets.copy()
    unaries, original_labels = np.empty(size), np.empty(size, np.int64)
    cardinalities, message_offsets = graph.edge_cardinalities.copy(), graph.message_offsets.copy()
    outputs = label_offsets, unaries, original_labels, cardinalities, message_offsets
    label_count = _renumber_labels(graph, has_rows, np.zeros(size, np.int64), outputs)
    return graph._replace(
        label_offsets=label_offsets,
        unaries=unaries[:label_count],
        edge_cardinalities=cardinalities,
        message_offsets=message_offsets,
    ), original_labels


@span_kernel
def _renumber_labels(
    graph: CompiledGraph,
    has_rows: Ints,
    new_labels: Ints,
    outputs: tuple[Ints, Floats, Ints, Ints, Ints],
) -> int:
    """Mark the labels in use in `new_labels`, number those to keep, and rewrite the rows.

    Returns how many are kept.
    """
    graph, has_rows, new_labels, outputs = as_spans((graph, has_rows, new_labels, outputs))
    new_offsets, new_unaries, original_labels, cardinalities, message_offsets = outputs
    for edge in range(len(graph.edge_variables)):
        factor, start = graph.edge_factors[edge], graph.label_offsets[graph.edge_variables[edge]]
        rows, arity, shift = _get_column(graph, edge)
        for row in range(graph.row_counts[factor]):
            new_labels[rows[row * arity] + shift] = 1
        for label in range(0 if has_rows[factor] else graph.edge_cardinalities[edge]):
            new_labels[start + label] = 1
    count = 0
    for variable in range(len(new_offsets) - 1):
        start, stop = graph.label_offsets[variable], graph.label_offsets[variable + 1]
        best_unused = start
        for index in range(start + 1, stop):
            if new_labels[index] == 0 and graph.unaries[index] > graph.unaries[best_unused]:
                best_unused = index
        new_labels[start] = new_labels[best_unused] = 1
        for index in range(start, stop):
            if new_labels[index]:
                new_unaries[count], original_labels[count] = graph.unaries[index], index - start
                new_labels[index], count = count - new_offsets[variable], count + 1
        new_offsets[variable + 1] = count
    offset = 0
    for edge in range(len(graph.edge_variables)):
        factor, variable = graph.edge_factors[edge], graph.edge_variables[edge]
        offset = 0 if edge == graph.edge_offsets[factor] else offset
        rows, arity, shift = _get_column(graph, edge)
        for row in range(graph.row_counts[factor]):
            rows[row * arity] = offset + new_labels[rows[row * arity] + shift]
        cardinalities[edge] = new_offsets[variable + 1] - new_offsets[variable]
        message_offsets[edge + 1] = message_offsets[edge] + cardinalities[edge]
        offset += cardinalities[edge]
    return count


@subroutine
def _get_column(graph: CompiledGraph, edge: int) -> tuple[Any, int, int]:
    """Return an edge's column of rows, its stride, and the shift from an entry to its label."""
    factor = graph.edge_factors[edge]
    start = graph.edge_offsets[factor]
    shift = graph.message_offsets[start] - graph.message_offsets[edge]
    shift += graph.label_offsets[graph.edge_variables[edge]]
    column = graph.rows[graph.row_offsets[factor] + edge - start :]
    return column, graph.edge_offsets[factor + 1] - start, shift
