"""The tables of a query: a dense graph's, cut down to the labels that remain, for rows of evidence.

A variable that every row observes is *sliced*: it leaves its tables, which gain an axis for the
rows instead. A variable that only some rows observe is *masked*: its unaries gain that axis, and
forbid the other labels. The axis is one more variable, which is last and is never eliminated. The
recursion therefore vectorises over the rows, and computes once what does not depend on them.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detens_pgm.inference.arrays import Flags, Floats, Ints, compute_offsets
from detens_pgm.inference.graph import CompiledGraph, build_graph
from detens_pgm.inference.table_arrays import UNOBSERVED
from detens_pgm.jit import as_spans, span_kernel, subroutine, vectorize_loops


class SourceTables(NamedTuple):
    """Tables in one array of values: the graph's factors, then its unaries as tables of one axis.

    A table of zeros can follow, whose belief is the joint marginal of its scope.
    """

    label_offsets: Ints  # by variable
    edge_offsets: Ints  # by table
    edge_variables: Ints
    value_offsets: Ints  # by table
    is_target: Flags  # by table: whether its belief is asked for
    is_unary: Flags
    has_shared_values: bool


class _Layout(NamedTuple):
    source: SourceTables
    is_sliced: Flags
    domain_offsets: Ints  # by variable: its entries in `domain_labels`
    domain_labels: Ints
    has_rows: Flags  # by table
    value_offsets: Ints
    row_count: int
    entries: Ints  # scratch space for one table, as is the next
    row_shifts: Ints


def list_source_tables(
    graph: CompiledGraph,
    is_kept: Flags,
    is_target: Flags,
    joint_scope: tuple[int, ...],
    has_shared_values: bool,
) -> SourceTables:
    """Select tables; both masks are by factor and then by variable."""
    count, ones = graph.variable_count, np.ones(1 if joint_scope else 0, bool)
    is_kept, is_target = np.concatenate([is_kept, ones]), np.concatenate([is_target, ones])
    arities = np.concatenate([graph.arities, np.ones(count, np.int64), ones * len(joint_scope)])
    variables = [graph.edge_variables, np.arange(count), np.array(joint_scope, np.int64)]
    unary_offsets = len(graph.values) + graph.label_offsets[: count + len(ones)]
    is_unary = np.zeros(len(is_kept), bool)
    is_unary[graph.factor_count : graph.factor_count + count] = True
    return SourceTables(
        graph.label_offsets,
        compute_offsets(arities[is_kept]),
        np.concatenate(variables)[is_kept.repeat(arities)],
        np.concatenate([graph.value_offsets, unary_offsets])[is_kept],
        is_target[is_kept],
        is_unary[is_kept],
        has_shared_values,
    )


class Slicing:
    """Source tables, with the labels that remain. `is_allowed` is by label, as the unaries are.

    A variable that is neither sliced nor in a table must be allowed one label.
    """

    def __init__(
        self, source: SourceTables, is_allowed: Flags, is_sliced: Flags, is_masked: Flags
    ) -> None:
        self.source, self.is_allowed = source, is_allowed
        self.is_sliced, self.is_masked = is_sliced, is_masked
        starts = source.label_offsets[:-1]
        self.domain_sizes = np.add.reduceat(is_allowed, starts, dtype=np.int64)
        self.domain_offsets = compute_offsets(self.domain_sizes)
        self.domain_labels = is_allowed.nonzero()[0] - starts.repeat(self.domain_sizes)
        self.cardinalities = np.where(is_sliced, 1, self.domain_sizes)
        self.table_sizes = self.reduce_scopes(np.multiply, self.cardinalities)

    def reduce_scopes(self, operation: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """Combine, for each table, the `values` of its variables."""
        edge_values = values[self.source.edge_variables]
        return np.asarray(operation.reduceat(edge_values, self.source.edge_offsets[:-1]))

    def slice_variable(self, variable: int) -> "Slicing":
        """Return the slicing in which the rows also fix `variable`."""
        is_sliced = self.is_sliced.copy()
        is_sliced[variable] = True
        return Slicing(self.source, self.is_allowed, is_sliced, self.is_masked & ~is_sliced)

    def get_domain(self, variable: int) -> Ints:
        """Return a variable's allowed labels."""
        return self.domain_labels[self.domain_offsets[variable] : self.domain_offsets[variable + 1]]

    @cached_property
    def graph(self) -> CompiledGraph:
        """The structure of the tables of one row. It has no values."""
        arities = self.source.edge_offsets[1:] - self.source.edge_offsets[:-1]
        return self.build_graph(self.cardinalities, arities, self.source.edge_variables)

    def build_graph(
        self, cardinalities: Ints, arities: Ints, edge_variables: Ints
    ) -> CompiledGraph:
        """Return a graph with this structure, whose values are still to be laid out."""
        label_offsets, empty = compute_offsets(cardinalities), np.empty(0)
        return build_graph(label_offsets, empty, 0.0, arities, edge_variables, arities, empty)


class RowTables:
    """Lays out the tables of `row_count` rows, and copies entries from and to the source.

    If `separates_rows`, each target has the axis of rows, so that each row has its own belief.
    """

    def __init__(self, slicing: Slicing, row_count: int, separates_rows: bool) -> None:
        source, graph, sizes = slicing.source, slicing.graph, slicing.table_sizes
        has_rows = slicing.reduce_scopes(np.logical_or, slicing.is_sliced)
        has_rows |= source.is_unary & slicing.reduce_scopes(np.logical_or, slicing.is_masked)
        has_rows |= source.is_target & separates_rows
        if row_count > 1:
            row_edges = source.edge_offsets[1:][has_rows]
            edge_variables = np.insert(source.edge_variables, row_edges, graph.variable_count)
            cardinalities = np.append(slicing.cardinalities, row_count)
            graph = slicing.build_graph(cardinalities, graph.arities + has_rows, edge_variables)
            sizes = np.where(has_rows, sizes * row_count, sizes)
        representatives = _find_representatives(slicing, has_rows)
        self._is_representative = representatives == np.arange(len(representatives))
        offsets = compute_offsets(sizes * self._is_representative)
        # Only the lengths matter to the bucket tree, and an untouched array takes no memory.
        self.graph = graph._replace(
            value_offsets=offsets[representatives], values=np.empty(offsets[-1])
        )
        self._layout = _Layout(
            source,
            slicing.is_sliced,
            slicing.domain_offsets,
            slicing.domain_labels,
            has_rows,
            offsets,
            row_count,
            entries=np.empty(slicing.table_sizes.max(initial=0), np.int64),
            row_shifts=np.empty(row_count, np.int64),
        )

    def load_values(self, source: Floats, labels: Ints, values: Floats, is_first: bool) -> None:
        """Fill the tables for `labels`, shape (rows, variables); later, only those that change."""
        tables = self._is_representative if is_first else self._layout.has_rows
        _transfer_tables(self._layout, tables, labels.ravel(), source, values, False, 0, 0)

    def add_beliefs(self, beliefs: Floats, labels: Ints, output: Floats, start: int) -> None:
        """Add the targets' beliefs to `output`, whose last axis is the source's from `start` on.

        A first axis is for the rows; without one they are summed.
        """
        tables = self._is_representative & self._layout.source.is_target
        stride, flat = output.shape[1] if output.ndim == 2 else 0, output.reshape(-1)
        _transfer_tables(self._layout, tables, labels.ravel(), flat, beliefs, True, start, stride)


def _find_representatives(slicing: Slicing, has_rows: Flags) -> Ints:
    """Return each table's index, or that of the first one that holds the same entries."""
    source, representatives = slicing.source, np.arange(len(has_rows))
    if source.has_shared_values:
        is_reduced = slicing.cardinalities < np.diff(source.label_offsets)
        whole = np.flatnonzero(~(has_rows | slicing.reduce_scopes(np.logical_or, is_reduced)))
        _, first_indices, inverse = np.unique(source.value_offsets[whole], True, True)
        representatives[whole] = whole[first_indices[inverse]]
    return representatives


@span_kernel
def _transfer_tables(
    layout: _Layout,
    is_selected: Flags,
    labels: Ints,
    source: Floats,
    values: Floats,
    is_reversed: bool,
    source_start: int,
    source_stride: int,
) -> None:
    """Copy entries from `source` to `values`; or if `is_reversed`, add them the other way."""
    vectorize_loops()
    layout, is_selected, labels, source, values = as_spans(
        (layout, is_selected, labels, source, values)
    )
    entries, shifts, variable_count = layout.entries, layout.row_shifts, len(layout.is_sliced)
    for table in range(len(is_selected)):
        if not is_selected[table]:
            continue
        row_count = layout.row_count if layout.has_rows[table] else 1
        for row in range(row_count):
            shifts[row] = layout.source.value_offsets[table] - source_start + row * source_stride
        entry_count = _list_entries(layout, table, labels, row_count)
        own = values[layout.value_offsets[table] :]
        for entry in range(entry_count):
            for row in range(row_count):
                if is_reversed:
                    source[entries[entry] + shifts[row]] += own[entry * row_count + row]
                else:
                    own[entry * row_count + row] = source[entries[entry] + shifts[row]]
        variable = layout.source.edge_variables[layout.source.edge_offsets[table]]
        if layout.source.is_unary[table] and not (is_reversed or layout.is_sliced[variable]):
            for row in range(row_count):
                label = labels[row * variable_count + variable]
                for entry in range(0 if label == UNOBSERVED else entry_count):
                    if entries[entry] != label:
                        own[entry * row_count + row] = -math.inf


@subroutine
def _list_entries(layout: _Layout, table: int, labels: Ints, row_count: int) -> int:
    """Write where a table's remaining entries are in its source, and return their number.

    The sliced variables add to each row's shift instead.
    """
    source, entries = layout.source, layout.entries
    entries[0], count, stride = 0, 1, 1
    for edge in range(source.edge_offsets[table + 1] - 1, source.edge_offsets[table] - 1, -1):
        variable = source.edge_variables[edge]
        if layout.is_sliced[variable]:
            for row in range(row_count):
                layout.row_shifts[row] += stride * labels[row * len(layout.is_sliced) + variable]
        else:
            start, stop = layout.domain_offsets[variable], layout.domain_offsets[variable + 1]
            for index in range(stop - start - 1, -1, -1):
                shift, copy = stride * layout.domain_labels[start + index], entries[index * count :]
                for entry in range(count):
                    copy[entry] = entries[entry] + shift
            count *= stop - start
        stride *= source.label_offsets[variable + 1] - source.label_offsets[variable]
    return count
