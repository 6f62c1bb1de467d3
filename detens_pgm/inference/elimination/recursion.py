"""Compute the messages of a bucket tree: add a bucket's inputs, and eliminate its variable.

Each variable has its own temperature, so the one recursion serves max, sum and any mix. The
mini-buckets of a split bucket first agree on their variable's max-marginals, which tightens the
bound (moment matching; Ihler, Flerova, Dechter and Otten, 2012).

A message is computed in blocks that span its last axes, in loops that vectorise. Partial sums are
kept for each of the other axes, so an input is added again only when one of its own labels changes.
The sum over a block's labels (`summation`) and the downward pass (`downward`) are block kernels.
They are called by address, so that maximisation does not wait for them to compile.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints, Records, define_record
from detens_pgm.inference.elimination.bucket_tree import NO_TABLE, BucketTree, build_bucket_tree
from detens_pgm.inference.elimination.decoding import get_entry
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.semiring import (
    combine_scores,
    copy_scores,
    fill_scores,
    find_max,
)
from detens_pgm.jit import as_spans, inline_kernel, span_kernel, subroutine, vectorize_loops
from detens_pgm.jit.addresses import call_address, get_address
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

_MIN_BLOCK, _PREFERRED_BLOCK, _MAX_BLOCK = 16, 256, 4096
_MAX_BUFFER = 2**18  # labels times block
CONSTANT, CONTIGUOUS, SCATTERED = range(3)  # how an input's entries lie within a block

# A split bucket has two tasks for each mini-bucket: first all max-marginals, then all messages.
_CURSOR = define_record("step position task entry")
_INPUT = define_record("table next_slot layout")
_STAGE = define_record("first_slot buffer_offset")  # stage s follows the first s axes


class Workspace(NamedTuple):
    """The state of one pass over the buckets."""

    cursor: Any
    positions: Ints  # the buckets to visit
    temperatures: Floats  # by position
    labels: Ints  # by position
    max_marginals: Floats  # by mini-bucket and label
    stages: Records
    buffers: Floats  # by stage, label and entry of the block: the partial sums
    inputs: Records  # by slot
    block_offsets: Ints  # by slot and entry of the block
    block_kernel: int  # the address of what takes each `Block`, except to maximise it upwards
    is_downward: bool
    scratch: Floats  # for the block kernel, as are the next three
    beliefs: Floats
    belief_shifts: Ints
    entropies: Floats  # by position, or empty


class _Stages(NamedTuple):
    """The part of `Workspace` that partial sums need; each further field would slow compilation."""

    cursor: Any
    labels: Ints
    max_marginals: Floats
    stages: Records
    buffers: Floats
    inputs: Records
    block_offsets: Ints


class Block(NamedTuple):
    """The argument of a block kernel, which may overwrite `sums`."""

    tree: BucketTree
    values: Floats
    workspace: Workspace
    message: int
    outer_count: int  # the message's axes that are outside the block
    size: int
    sums: Floats  # by label and entry of the block: the sum of the bucket's inputs


def fill_buckets(
    graph: CompiledGraph,
    tree: BucketTree,
    should_stop: Callable[[], bool] = bool,
    temperatures: Floats | float = 0.0,
) -> Floats | None:
    """Return the values of all tables, or `None` once `should_stop()`.

    `graph` must be dense. `temperatures` is by variable, and must be 0 for a split bucket.
    """
    values = np.empty(max(int(tree.value_count), len(graph.values) + len(graph.unaries)))
    np.concatenate(
        [graph.values, graph.unaries], out=values[: len(graph.values) + len(graph.unaries)]
    )
    workspace = create_workspace(tree, temperatures)
    return values if run_pass(tree, values, workspace, should_stop) else None


def create_workspace(tree: BucketTree, temperatures: Floats | float) -> Workspace:
    """Prepare the upward pass, which computes the messages."""
    buckets, tables = tree.buckets, tree.tables
    sizes, arities = buckets["cardinality"], tables["scope_stop"] - tables["scope_start"]
    slot_count = np.bincount(tables["output_message"][arities > 1] + 1, minlength=1).max() + 1
    max_size, stage_count = int(sizes.max()), int(arities.max(initial=0)) + 1
    max_message = tree.messages["entry_count"].max(initial=1)
    max_block = int(min(max_message, max(_PREFERRED_BLOCK, _MIN_BLOCK * max_size), _MAX_BLOCK))
    position_temperatures = np.zeros(len(sizes))
    is_array = isinstance(temperatures, np.ndarray)
    position_temperatures[:-1] = np.take(temperatures, tree.variables) if is_array else temperatures
    block_kernel = 0
    if np.count_nonzero(position_temperatures):
        from detens_pgm.inference.elimination.summation import sum_block

        block_kernel = get_block_kernel_address(sum_block)
    return Workspace(
        cursor=np.zeros(1, _CURSOR)[0],
        positions=np.arange(np.count_nonzero(buckets["message_stop"] >= 0)),
        temperatures=position_temperatures,
        labels=np.zeros(len(sizes), np.int64),
        max_marginals=np.empty(
            max(((buckets["message_stop"] - buckets["first_message"]) * sizes).max(), 0)
        ),
        stages=np.empty(stage_count, _STAGE),
        buffers=np.empty(stage_count * max(max_size, min(max_size * max_block, _MAX_BUFFER))),
        inputs=np.empty(slot_count, _INPUT),
        block_offsets=np.empty(slot_count * max_block, np.int64),
        block_kernel=block_kernel,
        is_downward=False,
        scratch=np.empty(max_block),
        beliefs=np.empty(0),
        belief_shifts=np.empty(0, np.int64),
        entropies=np.empty(0),
    )


def run_pass(
    tree: BucketTree, values: Floats, workspace: Workspace, should_stop: Callable[[], bool]
) -> bool:
    """Visit the workspace's buckets; return false, without finishing, once `should_stop()`."""
    cursor = workspace.cursor
    cursor["step"] = cursor["task"] = cursor["entry"] = 0
    while not _advance_recursion(tree, values, workspace, 2 * DEADLINE_CHECK_INTERVAL):
        if should_stop():
            return False
    return True


@cache
def get_block_kernel_address(kernel: Any) -> int:
    """Compile or load an `indirect_kernel` that takes a `Block`, and return its address."""
    tree = build_bucket_tree(Problem([1]).graph, np.zeros(1, np.int64))
    assert tree is not None  # It has one variable.
    values = np.empty(0)
    return get_address(kernel, Block(tree, values, create_workspace(tree, 0.0), 0, 0, 0, values))


def get_result(graph: CompiledGraph, tree: BucketTree, values: Floats) -> float:
    """Return what is left after eliminating all variables: the optimum, log Z, or a bound."""
    return graph.constant + float(values[tree.tables[-1]["offset"]])


@span_kernel
def _advance_recursion(tree: BucketTree, values: Floats, workspace: Workspace, work: int) -> bool:
    """Continue for about `work` entries, and return whether all messages are computed."""
    vectorize_loops()
    tree, values, workspace = as_spans((tree, values, workspace))
    cursor = workspace.cursor
    while cursor.step < len(workspace.positions):
        if work <= 0:
            return False
        cursor.position = workspace.positions[cursor.step]
        bucket = tree.buckets[cursor.position]
        count = bucket.message_stop - bucket.first_message
        if cursor.task == 0 and cursor.entry == 0:
            fill_scores(workspace.max_marginals[: count * bucket.cardinality], -math.inf)
        is_max_marginal_pass = count > 1 and cursor.task < count
        message = bucket.first_message + cursor.task - (count if cursor.task >= count else 0)
        work -= _compute_blocks(tree, values, workspace, message, is_max_marginal_pass, work)
        if cursor.entry == tree.tables[message].entry_count:
            cursor.entry, cursor.task = 0, cursor.task + 1
            if not is_max_marginal_pass and message + 1 == bucket.message_stop:
                cursor.step, cursor.task = cursor.step + 1, 0
    return True


@inline_kernel
def _compute_blocks(
    tree: BucketTree,
    values: Floats,
    workspace: Workspace,
    message: int,
    is_max_marginal_pass: bool,
    max_work: int,
) -> int:
    """Compute blocks of a message from the cursor on, and return the work done."""
    cursor, labels, record = workspace.cursor, workspace.labels, tree.tables[message]
    bucket, scope = (
        tree.buckets[cursor.position],
        tree.scopes[record.scope_start : record.scope_stop],
    )
    outer_count, block = _choose_block(tree, scope, bucket.cardinality)
    remainder = cursor.entry
    for axis in range(len(scope)):
        stride = tree.strides[record.scope_start + axis]
        labels[scope[axis]] = remainder // stride if remainder else 0
        remainder -= labels[scope[axis]] * stride
    stages = _Stages(
        cursor,
        labels,
        workspace.max_marginals,
        workspace.stages,
        workspace.buffers,
        workspace.inputs,
        workspace.block_offsets,
    )
    _start_first_stage(tree, stages, message, is_max_marginal_pass, block)
    _assign_stages(tree, values, stages, message, outer_count, block)
    sums = workspace.buffers[workspace.stages[outer_count].buffer_offset :]
    sums = sums[: block * bucket.cardinality]
    marginals = workspace.max_marginals[(message - bucket.first_message) * bucket.cardinality :]
    uses_block_kernel = workspace.is_downward or workspace.temperatures[cursor.position] > 0
    work, changed_axis = 64, 0
    while cursor.entry < record.entry_count and (work < max_work or work == 64):
        for stage in range(changed_axis + 1, outer_count + 1):
            _compute_stage(tree, values, stages, stage, block)
        if uses_block_kernel:
            arguments = Block(tree, values, workspace, message, outer_count, block, sums)
            call_address(workspace.block_kernel, arguments)
        for label in range(0 if uses_block_kernel else bucket.cardinality):
            row = sums[label * block : (label + 1) * block]
            if is_max_marginal_pass:
                marginals[label] = combine_scores(marginals[label], find_max(row), 0.0)
            else:
                _maximize_row(row, values[record.offset + cursor.entry :], label)
        cursor.entry, work, changed_axis = (
            cursor.entry + block,
            work + block * bucket.cardinality,
            outer_count,
        )
        while changed_axis:
            changed_axis -= 1
            labels[scope[changed_axis]] += 1
            if labels[scope[changed_axis]] < tree.buckets[scope[changed_axis]].cardinality:
                break
            labels[scope[changed_axis]] = 0
    return work


@subroutine
def _maximize_row(row: Floats, output: Floats, label: int) -> None:
    if label == 0:
        copy_scores(row, output)
    else:
        for index in range(len(row)):
            output[index] = row[index] if row[index] > output[index] else output[index]


@subroutine
def _choose_block(tree: BucketTree, scope: Ints, label_count: int) -> tuple[int, int]:
    """Return how many axes are outside a block, and the block's size."""
    outer_count, block = len(scope), 1
    while outer_count:
        grown = block * tree.buckets[scope[outer_count - 1]].cardinality
        limit = _MAX_BLOCK if block < _MIN_BLOCK else _PREFERRED_BLOCK
        if grown > limit or grown * label_count > _MAX_BUFFER:
            break
        outer_count, block = outer_count - 1, grown
    return outer_count, block


@subroutine
def _start_first_stage(
    tree: BucketTree, workspace: _Stages, message: int, is_max_marginal_pass: bool, block: int
) -> None:
    """Start from the shift that moves this mini-bucket's max-marginals to the mean of all."""
    bucket = tree.buckets[workspace.cursor.position]
    count, size = bucket.message_stop - bucket.first_message, bucket.cardinality
    for label in range(size):
        shift = 0.0
        if count > 1 and not is_max_marginal_pass:
            for index in range(count):
                shift += workspace.max_marginals[index * size + label] / count
            if shift > -math.inf:
                shift -= workspace.max_marginals[(message - bucket.first_message) * size + label]
        fill_scores(workspace.buffers[label * block : (label + 1) * block], shift)


@subroutine
def _assign_stages(
    tree: BucketTree,
    values: Floats,
    workspace: _Stages,
    message: int,
    outer_count: int,
    block: int,
) -> None:
    """Give each input to the stage of its last outer axis. Those with none are added at once."""
    bucket, stages, slot = tree.buckets[workspace.cursor.position], workspace.stages, 0
    for stage in range(outer_count + 1):
        stages[stage].first_slot, stages[stage].buffer_offset = -1, 0
    table = bucket.first_input
    while table != NO_TABLE:
        if tree.tables[table].output_message == message:
            offsets = workspace.block_offsets[slot * block :]
            stage, layout = compute_block_offsets(tree, message, table, outer_count, offsets)
            record = workspace.inputs[slot]
            record.table, record.layout, record.next_slot = table, layout, stages[stage].first_slot
            if stage:
                stages[stage].first_slot, slot = slot, slot + 1
            else:
                _add_input(tree, values, workspace, slot, workspace.buffers, block)
        table = tree.tables[table].next_input
    for stage in range(1, outer_count + 1):
        size = block * bucket.cardinality if stages[stage].first_slot >= 0 else 0
        stages[stage].buffer_offset = stages[stage - 1].buffer_offset + size


@subroutine
def compute_block_offsets(
    tree: BucketTree, message: int, table: int, outer_count: int, offsets: Ints
) -> tuple[int, int]:
    """Write where a block's entries are in an input, and return its stage and layout."""
    scope = tree.scopes[tree.tables[message].scope_start : tree.tables[message].scope_stop]
    first, index = tree.tables[table].scope_start, tree.tables[table].scope_stop - 1
    offsets[0], count, is_constant, is_contiguous, stage = 0, 1, True, True, 0
    for axis in range(len(scope) - 1, -1, -1):
        stride = tree.strides[index] if index > first and tree.scopes[index] == scope[axis] else 0
        if axis < outer_count and stride:
            stage = axis + 1
            break
        if axis >= outer_count:
            is_constant, is_contiguous = (
                is_constant and not stride,
                is_contiguous and stride == count,
            )
            for entry in range(count * (tree.buckets[scope[axis]].cardinality - 1)):
                offsets[count + entry] = offsets[entry] + stride
            count, index = count * tree.buckets[scope[axis]].cardinality, index - (stride > 0)
    return stage, CONSTANT if is_constant else CONTIGUOUS if is_contiguous else SCATTERED


@subroutine
def _compute_stage(
    tree: BucketTree, values: Floats, workspace: _Stages, stage: int, block: int
) -> None:
    """Set a stage's buffer to the previous one plus its inputs."""
    position, slot = workspace.cursor.position, workspace.stages[stage].first_slot
    source = workspace.buffers[workspace.stages[stage - 1].buffer_offset :]
    target = workspace.buffers[workspace.stages[stage].buffer_offset :]
    if slot >= 0:
        copy_scores(source[: block * tree.buckets[position].cardinality], target)
    while slot >= 0:
        _add_input(tree, values, workspace, slot, target, block)
        slot = workspace.inputs[slot].next_slot


@subroutine
def _add_input(
    tree: BucketTree, values: Floats, workspace: _Stages, slot: int, sums: Floats, block: int
) -> None:
    vectorize_loops()
    position, record = workspace.cursor.position, workspace.inputs[slot]
    entry, stride = get_entry(tree, workspace.labels, record.table, position)
    offsets = workspace.block_offsets[slot * block :]
    for label in range(tree.buckets[position].cardinality):
        source, target = values[entry + label * stride :], sums[label * block :]
        if record.layout == CONSTANT:
            score = source[0]
            for index in range(block):
                target[index] += score
        elif record.layout == CONTIGUOUS:
            for index in range(block):
                target[index] += source[index]
        else:
            for index in range(block):
                target[index] += source[offsets[index]]
