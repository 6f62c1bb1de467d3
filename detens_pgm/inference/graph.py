"""The compiled graph: a problem as the flat arrays that every solver's kernels read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detens_pgm.inference.arrays import Floats, Ints, compute_offsets
from detens_pgm.inference.factors.group import NO_ROWS, FactorGroup


class CompiledGraph(NamedTuple):
    """A factor graph. Item `i` of a ragged array is `items[offsets[i] : offsets[i + 1]]`.

    Factors are numbered group after group; tables on one variable or none are not among them, but
    summed into `unaries` and `constant`. An edge is one variable of one factor's scope. Kernels do
    not check bounds, so `Problem` checks every index that they follow.
    """

    label_offsets: Ints  # by variable: its entries in `unaries`
    unaries: Floats
    constant: float
    edge_offsets: Ints  # by factor: its edges
    edge_variables: Ints
    edge_factors: Ints
    edge_cardinalities: Ints
    message_offsets: Ints  # by edge: its entries in an array of messages
    adjacency_offsets: Ints  # by variable: its entries in `adjacent_edges`
    adjacent_edges: Ints
    value_offsets: Ints  # by factor: where its parameters start, which other factors may share
    values: Floats
    row_offsets: Ints  # by factor: where its rows start
    rows: NDArray[np.int32]
    row_counts: Ints

    @property
    def variable_count(self) -> int:
        return len(self.label_offsets) - 1

    @property
    def factor_count(self) -> int:
        return len(self.edge_offsets) - 1

    @property
    def cardinalities(self) -> Ints:
        return self.label_offsets[1:] - self.label_offsets[:-1]

    @property
    def arities(self) -> Ints:
        return self.edge_offsets[1:] - self.edge_offsets[:-1]

    def count_feasible_labels(self) -> Ints:
        """Return how many of each variable's unaries are above `-inf`."""
        return count_feasible_labels(self.label_offsets, self.unaries)

    def list_scope_links(self) -> Ints:
        """Return pairs of variables that connect the same components as the factors do."""
        first_variables = self.edge_variables[self.edge_offsets[self.edge_factors]]
        return np.column_stack([first_variables, self.edge_variables])


def count_feasible_labels(label_offsets: Ints, unaries: Floats) -> Ints:
    """Return how many of each variable's `unaries` are above `-inf`."""
    if np.count_nonzero(is_feasible := unaries > -np.inf) == len(unaries):
        return label_offsets[1:] - label_offsets[:-1]
    return np.add.reduceat(is_feasible, label_offsets[:-1], dtype=np.int64)


def build_graph(
    label_offsets: Ints,
    unaries: Floats,
    constant: float,
    arities: Ints,
    edge_variables: Ints,
    value_offsets: Ints,
    values: Floats,
    rows: NDArray[np.int32] = NO_ROWS,
    row_counts: Ints | None = None,
) -> CompiledGraph:
    """Derive the remaining arrays, in linear time."""
    from detens_pgm.inference.edge_index import index_edges  # loads numba

    edge_count = len(edge_variables)
    derived_arrays = (
        np.empty(len(arities) + 1, np.int64),
        np.empty(edge_count, np.int64),
        np.empty(edge_count, np.int64),
        np.empty(edge_count + 1, np.int64),
        np.zeros(len(label_offsets), np.int64),
        np.empty(edge_count, np.int64),
    )
    index_edges(label_offsets, arities, edge_variables, *derived_arrays)
    if row_counts is None:
        row_offsets = row_counts = np.zeros(len(arities), np.int64)
    else:
        row_offsets = compute_offsets(arities * row_counts)[:-1]
    return CompiledGraph(
        label_offsets,
        unaries,
        constant,
        derived_arrays[0],
        edge_variables,
        *derived_arrays[1:],
        value_offsets,
        values,
        row_offsets,
        rows,
        row_counts,
    )


def compile_graph(
    label_offsets: Ints, unaries: Floats, constant: float, groups: Sequence[FactorGroup]
) -> CompiledGraph:
    """Concatenate the arrays of `groups`."""
    values, value_offsets, value_count = [], [], 0
    for group in groups:
        values.append(group.get_kernel_values())
        value_offsets.append(
            group.value_offsets + value_count if value_count else group.value_offsets
        )
        value_count += len(values[-1])
    rows = [group.get_rows() for group in groups]
    row_entries, row_counts = NO_ROWS, None
    if any(len(entries) for entries, _ in rows):
        row_entries = concatenate_arrays([entries for entries, _ in rows], np.int32)
        row_counts = concatenate_arrays([counts for _, counts in rows], np.int64)
    return build_graph(
        label_offsets,
        unaries,
        constant,
        arities=repeat_by_factor(groups, [group.scopes.shape[1] for group in groups]),
        edge_variables=concatenate_arrays([group.scopes.ravel() for group in groups], np.int64),
        value_offsets=concatenate_arrays(value_offsets, np.int64),
        values=concatenate_arrays(values, np.float64),
        rows=row_entries,
        row_counts=row_counts,
    )


def repeat_by_factor(groups: Sequence[FactorGroup], group_values: Sequence[int]) -> Ints:
    """Return, for each factor of the compiled graph, its group's value."""
    counts = [len(group.scopes) for group in groups]
    if len(set(group_values)) != 1:
        return np.array(group_values, np.int64).repeat(counts)
    values = np.empty(sum(counts), np.int64)
    values.fill(group_values[0])  # several times faster than `repeat` or `full`
    return values


def concatenate_arrays(arrays: Sequence[NDArray[Any]], dtype: type) -> NDArray[Any]:
    """Concatenate, without copying a single array."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.empty(0, dtype)])
