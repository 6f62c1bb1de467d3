"""Dense tables of mixed arity in flat arrays: checking them, grouping them and slicing them."""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import (
    Floats,
    Ints,
    Records,
    as_floats,
    as_integers,
    check_scores,
    compute_offsets,
    define_record,
    find_invalid_score,
)
from detens_pgm.inference.factors.base import MAX_ARITY, Factor
from detens_pgm.inference.factors.dense import Table, TableGroup
from detens_pgm.inference.factors.group import describe_kind
from detens_pgm.jit import as_spans, span_kernel, subroutine

UNOBSERVED = -1  # in place of a label
_GROUP = define_record("arity table_stop edge_stop value_stop value_start label_count")


class TableArrays(NamedTuple):
    """Table `i` has `arities[i]` variables; the offsets need not rise."""

    label_offsets: Ints  # by variable
    arities: Ints
    edge_offsets: Ints  # by table: where its scope starts in `variables`
    value_offsets: Ints  # by table: where its scores start in `values`
    variables: Ints
    values: Floats


class GroupedTables(NamedTuple):
    """Tables whose `variables` and `values` are stored group after group."""

    tables: TableArrays
    groups: tuple[TableGroup, ...]  # one for each arity above 1; their arrays are views
    unaries: Floats  # the sum of the tables on one variable
    constant: float  # the sum of those on none


def parse_tables(
    label_offsets: Ints, arities: ArrayLike, scope_variables: ArrayLike, log_values: ArrayLike
) -> TableArrays:
    """Check the arrays of `Problem.from_tables`, which kernels index without bounds checks."""
    arities, variables = (
        as_integers(arities, "arities"),
        as_integers(scope_variables, "scope_variables"),
    )
    values, variable_count = as_floats(log_values, "log_values"), len(label_offsets) - 1
    if arities.ndim != 1:
        raise ValueError(f"arities must have one axis, got shape {arities.shape}")
    if np.count_nonzero(is_invalid := arities.view(np.uint64) > MAX_ARITY):
        table = is_invalid.argmax()
        raise ValueError(
            f"factor {table} has arity {arities[table]}; it must be from 0 to {MAX_ARITY}"
        )
    edge_offsets = compute_offsets(arities)
    if variables.shape != (edge_offsets[-1],):
        raise ValueError(
            f"scope_variables must have shape ({edge_offsets[-1]},), got {variables.shape}"
        )
    edge_tables = np.arange(len(arities)).repeat(arities)

    def describe_table(table: int) -> str:
        scope = variables[edge_offsets[table] : edge_offsets[table + 1]]
        return f"factor {table} ({describe_kind(Table, scope.tolist())})"

    if np.count_nonzero(is_invalid := variables.view(np.uint64) >= variable_count):
        edge = is_invalid.argmax()
        raise ValueError(
            f"{describe_table(edge_tables[edge])} has variable {variables[edge]}, "
            f"but the problem has {variable_count} variables"
        )
    keys = edge_tables * variable_count + variables
    keys.sort()
    if np.count_nonzero(is_invalid := keys[1:] == keys[:-1]):
        table, variable = divmod(keys[is_invalid.argmax()], variable_count)
        raise ValueError(f"{describe_table(table)} repeats a variable: {variable}")
    shapes, sizes = (label_offsets[1:] - label_offsets[:-1])[variables], np.ones(len(arities))
    with np.errstate(over="ignore"):
        np.multiply.at(sizes, edge_tables, shapes.astype(np.float64))  # Integers could wrap around.
        value_count = np.add.reduce(sizes)
    if values.shape != (value_count,):
        raise ValueError(f"log_values must have shape ({value_count:.15g},), got {values.shape}")
    value_offsets = compute_offsets(sizes.astype(np.int64))
    if (entry := find_invalid_score(values)) is not None:
        table = value_offsets.searchsorted(entry, "right") - 1
        scores = values[value_offsets[table] : value_offsets[table + 1]]
        check_scores(scores.reshape(shapes[edge_tables == table]), describe_table(int(table)))
    return TableArrays(
        label_offsets, arities, edge_offsets[:-1], value_offsets[:-1], variables, values
    )


def group_tables(source: TableArrays, label_offsets: Ints, observed_labels: Ints) -> GroupedTables:
    """Slice the tables at `observed_labels` and group them by arity, in linear time.

    `label_offsets` gives each observed variable one label. As in `Problem`, groups are in the order
    of their first tables.
    """
    table_count, edge_count = len(source.arities), len(source.variables)
    arities, factor_indices = np.empty(table_count, np.int64), np.empty(table_count, np.int64)
    edge_offsets, value_offsets = np.empty(table_count, np.int64), np.empty(table_count, np.int64)
    group_offsets = np.empty(table_count, np.int64)
    variables, shapes = np.empty(edge_count, np.int64), np.empty(edge_count, np.int64)
    values, unaries = np.empty(len(source.values)), np.zeros(label_offsets[-1])
    tables = TableArrays(label_offsets, arities, edge_offsets, value_offsets, variables, values)
    bounds = np.zeros(MAX_ARITY + 1, _GROUP)
    group_count, constant = _fill_groups(
        source, observed_labels, tables, bounds, factor_indices, group_offsets, shapes, unaries
    )
    groups, start, edge_start = [], 0, 0
    for arity, stop, edge_stop, value_stop, value_start, label_count in bounds[
        :group_count
    ].tolist():
        if arity > 1:
            groups.append(
                TableGroup(
                    factor_indices[start:stop],
                    variables[edge_start:edge_stop].reshape(-1, arity),
                    shapes[edge_start:edge_stop].reshape(-1, arity),
                    values[value_start:value_stop],
                    group_offsets[start:stop],
                )
            )
            # The kernel has counted these cached properties, which would each take a reduction.
            groups[-1].entry_count = float(value_stop - value_start)
            groups[-1].message_entry_count = label_count
        start, edge_start = stop, edge_stop
    return GroupedTables(tables, tuple(groups), unaries, constant)


def build_table_objects(tables: TableArrays) -> tuple[Factor, ...]:
    """Return a `Table` for each table, in order, as read-only views of `tables.values`."""
    factors, cardinalities = np.empty(len(tables.arities), object), np.diff(tables.label_offsets)
    for arity in np.unique(tables.arities):
        indices = np.flatnonzero(tables.arities == arity)
        scopes = tables.variables[tables.edge_offsets[indices, None] + np.arange(arity)]
        offsets = tables.value_offsets[indices]
        group = TableGroup(indices, scopes, cardinalities[scopes], tables.values, offsets)
        factors[indices] = group.get_factors()
    return cast(tuple[Factor, ...], tuple(factors))


@span_kernel
def _fill_groups(
    source: TableArrays,
    observed_labels: Ints,
    target: TableArrays,
    groups: Records,
    factor_indices: Ints,
    group_offsets: Ints,
    shapes: Ints,
    unaries: Floats,
) -> tuple[int, float]:
    """Run a counting sort by arity; return the number of groups, and the constant."""
    source, observed_labels, target, groups = as_spans((source, observed_labels, target, groups))
    factor_indices, group_offsets = as_spans((factor_indices, group_offsets))
    shapes, unaries = as_spans((shapes, unaries))
    group_count, constant = 0, 0.0
    # Until a table is copied, its offsets in `target` hold its group and its size.
    for table in range(len(source.arities)):
        scope, arity, size, index = source.variables[source.edge_offsets[table] :], 0, 1, 0
        for axis in range(source.arities[table]):
            arity += observed_labels[scope[axis]] == UNOBSERVED
            size *= _get_cardinality(target, scope[axis])
        while index < group_count and groups[index].arity != arity:
            index += 1
        group_count += index == group_count
        target.arities[table], target.edge_offsets[table], target.value_offsets[table] = (
            arity,
            index,
            size,
        )
        group = groups[index]
        group.arity = arity
        group.table_stop += 1
        group.value_stop += size
    table_count = edge_count = value_count = 0
    for index in range(group_count):
        group = groups[index]
        group.edge_stop, edge_count = edge_count, edge_count + group.arity * group.table_stop
        group.table_stop, table_count = table_count, table_count + group.table_stop
        group.value_stop, value_count = value_count, value_count + group.value_stop
        group.value_start = group.value_stop
    for table in range(len(source.arities)):
        group, size = groups[target.edge_offsets[table]], target.value_offsets[table]
        target.edge_offsets[table], target.value_offsets[table] = group.edge_stop, group.value_stop
        factor_indices[group.table_stop] = table
        group_offsets[group.table_stop] = group.value_stop - group.value_start
        scores = target.values[group.value_stop : group.value_stop + size]
        group.table_stop += 1
        group.value_stop += size
        scope = source.variables[source.edge_offsets[table] :]
        for axis in range(source.arities[table]):
            if observed_labels[scope[axis]] == UNOBSERVED:
                target.variables[group.edge_stop] = scope[axis]
                shapes[group.edge_stop] = _get_cardinality(target, scope[axis])
                group.label_count += shapes[group.edge_stop]
                group.edge_stop += 1
        _slice_table(source, table, observed_labels, scores)
        if group.arity == 0:
            constant += scores[0]
        elif group.arity == 1:
            start = target.label_offsets[target.variables[group.edge_stop - 1]]
            for label in range(size):
                unaries[start + label] += scores[label]
    return group_count, constant


@subroutine
def _get_cardinality(tables: TableArrays, variable: int) -> int:
    return int(tables.label_offsets[variable + 1] - tables.label_offsets[variable])


@subroutine
def _slice_table(source: TableArrays, table: int, observed_labels: Ints, scores: Floats) -> None:
    """Copy the entries that agree with `observed_labels`, one contiguous run at a time."""
    scope = source.variables[source.edge_offsets[table] :]
    outer_arity, run_length = source.arities[table], 1
    while outer_arity and observed_labels[scope[outer_arity - 1]] == UNOBSERVED:
        outer_arity -= 1
        run_length *= _get_cardinality(source, scope[outer_arity])
    run = 0
    while run * run_length < len(scores):
        entry, stride, remainder, axis = source.value_offsets[table], run_length, run, outer_arity
        while axis:
            axis -= 1
            label, size = observed_labels[scope[axis]], _get_cardinality(source, scope[axis])
            if label == UNOBSERVED:
                label, remainder = remainder % size, remainder // size
            entry, stride = entry + label * stride, stride * size
        for index in range(run_length):
            scores[run * run_length + index] = source.values[entry + index]
        run += 1
