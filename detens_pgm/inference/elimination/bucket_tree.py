"""The bucket tree of an elimination order: which tables meet in which message (Dechter, 1999).

Variables are known by their position in the order, and one more position, the root, comes last. A
table is a factor, a variable's unaries or a message, and is an input of the bucket of its first
position. A bucket too large for one message is split into mini-buckets that each send their own,
and the result is then a bound (Dechter and Rish, 2003).
"""

import math
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints, Records, define_record
from detens_pgm.inference.elimination.ordering import MAX_WIDTH, EliminationOrder
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.jit import as_spans, span_kernel, subroutine

NO_TABLE = -1
_MAX_STORED_SIZE = 2**36  # Offsets count no more, so that they stay finite for hopeless trees.
_TOO_WIDE, _TOO_FEW_SLOTS = -1, -2

_BUCKET = define_record("cardinality first_input first_message message_stop last_message_mark")
_TABLE = define_record("offset scope_start scope_stop next_input output_message", "entry_count")


class BucketTree(NamedTuple):
    """Tables are numbered: the graph's factors, the unaries, then the messages.

    Their entries are in one array of values, which starts with the graph's values and unaries.
    """

    variables: Ints  # by position, without the root
    buckets: Records  # by position; `first_input` starts a list that is linked by `next_input`
    tables: Records
    scopes: Ints  # positions, rising within a table; variables with one label are left out
    strides: Ints

    @property
    def messages(self) -> Records:
        """The tables that elimination computes."""
        return self.tables[self.buckets[0]["first_message"] :]

    @property
    def value_count(self) -> float:
        """The length of the array of values."""
        return float((self.tables["offset"] + self.tables["entry_count"]).max(initial=0))

    @property
    def bucket_sizes(self) -> Floats:
        """The entries of each eliminated bucket's joint table, if none is split."""
        return np.asarray(
            self.messages["entry_count"] * self.buckets["cardinality"][: len(self.messages)]
        )

    def describe_order(self) -> EliminationOrder:
        """Return the order of a partial tree with no split bucket."""
        messages = self.messages
        width = int((messages["scope_stop"] - messages["scope_start"]).max(initial=0))
        variables, sizes = self.variables[: len(messages)], messages["entry_count"].copy()
        return EliminationOrder(variables, sizes, width, float(self.bucket_sizes.sum()))

    def get_variable_labels(self, position_labels: Ints) -> Ints:
        """Return an assignment of the positions in the order of the variables."""
        labels = np.empty_like(self.variables)
        labels[self.variables] = position_labels[:-1]
        return labels

    def get_scope(self, table: int) -> list[int]:
        """Return a table's positions."""
        _, start, stop, *_ = self.tables[table].item()
        return list(self.scopes[start:stop].tolist())

    def get_table(self, values: Floats, table: int) -> Floats:
        """Return a view of a table, with one axis for each position of its scope."""
        offset, start, stop, *_ = self.tables[table].item()
        shape = self.buckets["cardinality"][self.scopes[start:stop]].tolist()
        strides = [values.itemsize * stride for stride in self.strides[start:stop].tolist()]
        return np.ndarray(shape, values.dtype, values, values.itemsize * offset, strides)


def build_bucket_tree(
    graph: CompiledGraph, order: Ints, max_message_size: float = math.inf, is_partial: bool = False
) -> BucketTree | None:
    """Plan the elimination of the variables of `order`, in time linear in the sizes of the scopes.

    Buckets are split to keep each message within `max_message_size` entries, unless a factor is
    larger. If `is_partial`, the other variables follow and send no message. Returns `None` if a
    message would have more than `MAX_WIDTH` variables.
    """
    count, variables = graph.variable_count, order
    if is_partial:
        variables = np.concatenate([order, np.flatnonzero(np.bincount(order, None, count) == 0)])
    positions = np.empty(count, np.int64)
    positions[variables] = np.arange(count)
    message_count, scope_size = count + 1, len(graph.edge_variables) + 8 * count + 2 * MAX_WIDTH
    while True:
        tree = BucketTree(
            variables=variables,
            buckets=np.full((count + 1) * _BUCKET.itemsize // 8, -1).view(_BUCKET),
            tables=np.empty(graph.factor_count + count + message_count, _TABLE),
            scopes=np.empty(scope_size, np.int64),
            strides=np.empty(scope_size, np.int64),
        )
        tree.buckets["cardinality"] = np.append(graph.cardinalities[variables], 1)
        factors = graph.edge_offsets, positions[graph.edge_variables], graph.value_offsets
        stop = len(order) if is_partial else count + 1
        table_count = _plan_buckets(
            tree, factors, graph.label_offsets, len(graph.values), stop, float(max_message_size)
        )
        if table_count != _TOO_FEW_SLOTS:
            return tree._replace(tables=tree.tables[:table_count]) if table_count >= 0 else None
        message_count, scope_size = 3 * message_count, 3 * scope_size


def reuse_storage(tree: BucketTree) -> None:
    """Let each message overwrite those already used, if only the last one will be read."""
    first_message = int(tree.buckets[0]["first_message"])
    offsets, stored = tree.messages["offset"], list[tuple[int, int, int]]()
    start = int(offsets[0])
    for index, (size, consumer) in enumerate(
        tree.messages[["entry_count", "output_message"]].tolist()
    ):
        offset, stored = start, sorted(item for item in stored if item[2] >= first_message + index)
        for item_start, item_stop, _ in stored:
            if item_start - offset >= size:
                break
            offset = item_stop
        offsets[index] = offset
        stored.append((offset, offset + int(size), consumer))


@span_kernel
def _plan_buckets(
    tree: BucketTree,
    factors: tuple[Ints, Ints, Ints],
    label_offsets: Ints,
    unary_offset: int,
    stop: int,
    max_size: float,
) -> int:
    """Fill `tree` for the positions before `stop`; return the number of tables or an error code."""
    tree, factors, label_offsets = as_spans((tree, factors, label_offsets))
    edge_offsets, edge_positions, value_offsets = factors
    table, end = len(value_offsets), 0
    for factor in range(len(value_offsets)):
        start, stride = end, 1
        for edge in range(edge_offsets[factor + 1] - 1, edge_offsets[factor] - 1, -1):
            if tree.buckets[edge_positions[edge]].cardinality > 1:
                end = _insert_position(tree, start, end, edge_positions[edge], stride)
                stride *= tree.buckets[edge_positions[edge]].cardinality
        _add_table(tree, factor, value_offsets[factor], start, end)
    for position in range(len(tree.variables)):
        end = _insert_position(tree, end, end, position, 1)
        _add_table(
            tree, table, unary_offset + label_offsets[tree.variables[position]], end - 1, end
        )
        table += 1
    offset = unary_offset + label_offsets[len(tree.variables)]
    tree.buckets[0].first_message = table
    for position in range(stop):
        bucket, has_inputs_left = tree.buckets[position], True
        bucket.first_message = table
        while has_inputs_left:
            if table == len(tree.tables) or end + MAX_WIDTH > len(tree.scopes):
                return _TOO_FEW_SLOTS
            start = end
            end, has_inputs_left = _gather_inputs(tree, position, table, start, max_size)
            if end == _TOO_WIDE:
                return _TOO_WIDE
            size = 1
            for index in range(end - 1, start - 1, -1):
                tree.strides[index] = size
                size *= (
                    tree.buckets[tree.scopes[index]].cardinality if size < _MAX_STORED_SIZE else 1
                )
            _add_table(tree, table, offset, start, end)
            table, offset = (
                table + 1,
                offset + (size if size < _MAX_STORED_SIZE else _MAX_STORED_SIZE),
            )
        bucket.message_stop = table
    if stop == len(tree.buckets):  # The root's own message is the result, not an input.
        tree.buckets[stop - 1].first_input = tree.tables[table - 1].next_input
    return table


@subroutine
def _insert_position(tree: BucketTree, start: int, end: int, position: int, stride: int) -> int:
    """Insert a position into the sorted scope from `start` to `end`, and return the new end."""
    index = end
    while index > start and tree.scopes[index - 1] > position:
        tree.scopes[index], tree.strides[index] = tree.scopes[index - 1], tree.strides[index - 1]
        index -= 1
    tree.scopes[index], tree.strides[index] = position, stride
    return end + 1


@subroutine
def _add_table(tree: BucketTree, index: int, offset: int, start: int, end: int) -> None:
    """Record a table whose scope is written, and make it an input of its bucket."""
    table = tree.tables[index]
    bucket = tree.buckets[tree.scopes[start] if end > start else len(tree.variables)]
    table.offset, table.scope_start, table.scope_stop, table.entry_count = offset, start, end, 1.0
    for entry in range(start, end):
        table.entry_count *= (
            tree.buckets[tree.scopes[entry]].cardinality if table.entry_count < 1e100 else 1
        )
    table.next_input, table.output_message, bucket.first_input = bucket.first_input, NO_TABLE, index


@subroutine
def _gather_inputs(
    tree: BucketTree, position: int, message: int, start: int, max_size: float
) -> tuple[int, bool]:
    """Give `message` each remaining input that fits, widest first, and write its scope at `start`.

    Returns the end of the scope, and whether inputs remain.
    """
    end, size, has_inputs_left = start, 0.0, False
    min_arity = MAX_WIDTH + 2 if max_size < math.inf else 0
    max_arity = 2**62
    while min_arity >= 0:
        index, next_arity = tree.buckets[position].first_input, -1
        while index != NO_TABLE:
            table = tree.tables[index]
            arity = table.scope_stop - table.scope_start
            if table.output_message == NO_TABLE and arity < min_arity:
                next_arity = arity if arity > next_arity else next_arity
            elif table.output_message == NO_TABLE and arity < max_arity:
                new_size = size if size else 1.0
                for entry in range(table.scope_start + 1, table.scope_stop):
                    other = tree.buckets[tree.scopes[entry]]
                    new_size *= other.cardinality if other.last_message_mark != message else 1
                if size and new_size > max_size and new_size > size:
                    has_inputs_left = True
                else:
                    table.output_message, size = message, new_size
                    for entry in range(table.scope_start + 1, table.scope_stop):
                        if tree.buckets[tree.scopes[entry]].last_message_mark != message:
                            if end - start == MAX_WIDTH:
                                return _TOO_WIDE, False
                            tree.buckets[tree.scopes[entry]].last_message_mark = message
                            end = _insert_position(tree, start, end, tree.scopes[entry], 0)
            index = table.next_input
        min_arity, max_arity = next_arity, min_arity
    return end, has_inputs_left
