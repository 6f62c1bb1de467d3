"""The downward pass, which extends the belief of each message to its bucket and that one's inputs.

A table's belief is its scope's marginal probabilities at temperature 1, and its max-marginals at
temperature 0. A bucket's belief is that of its message, times the conditional distribution of its
variable, so no message is divided by another. The pass reverses the recursion's stages: a stage's
belief is accumulated until its labels change, and only then passed to its inputs.

A message's values are not needed once its consumer is done, so its belief replaces them.
"""

import math
from collections.abc import Callable

import numpy as np

from detens_pgm.inference.arrays import Flags, Floats, Ints
from detens_pgm.inference.elimination.bucket_tree import NO_TABLE, BucketTree
from detens_pgm.inference.elimination.decoding import get_entry
from detens_pgm.inference.elimination.recursion import (
    CONSTANT,
    CONTIGUOUS,
    Block,
    Workspace,
    compute_block_offsets,
    get_block_kernel_address,
    run_pass,
)
from detens_pgm.inference.elimination.summation import exponentiate_rows, subtract_maxima
from detens_pgm.inference.semiring import copy_scores
from detens_pgm.jit import as_spans, indirect_kernel, span_kernel, subroutine, vectorize_loops

_NO_BELIEF = 2**62  # in place of a table's shift from its values to its belief
_MIN_ENTROPY_TERM = 1e-14  # Smaller probabilities add nothing that a weight's step would notice.


class DownwardPass:
    """Computes the beliefs of the factors and unaries with `is_target`, in an unsplit tree.

    `upward` is the workspace of the upward pass. With `temperature` 0 it must have maximised
    throughout. With 1 each variable may have its own positive temperature: the beliefs are then the
    derivatives of the result by the tables, and `entropies` those by the temperatures.
    """

    def __init__(
        self,
        tree: BucketTree,
        upward: Workspace,
        temperature: float,
        is_target: Flags,
        has_entropies: bool = False,
    ) -> None:
        self._tree, self._zero = tree, 0.0 if temperature else -math.inf
        shifts = np.full(len(tree.tables), _NO_BELIEF)
        shifts[: len(is_target)][is_target] = 0
        tables = tree.tables[: len(is_target)]
        self._table_size = int((tables["offset"] + tables["entry_count"]).max(initial=0))
        size = _assign_beliefs(tree, self._table_size, shifts)
        self.entropies = np.zeros(len(tree.buckets) if has_entropies else 0)
        """By position, after `run`: the variable's entropy given the scope of its message."""
        self._workspace = upward._replace(
            positions=np.flatnonzero(shifts[len(is_target) :] != _NO_BELIEF)[::-1].copy(),
            temperatures=np.where(upward.temperatures > 0, upward.temperatures, float(temperature)),
            block_kernel=get_block_kernel_address(_distribute_block),
            is_downward=True,
            scratch=np.empty(len(upward.buffers) + len(upward.scratch)),
            beliefs=np.empty(size),
            belief_shifts=shifts,
            entropies=self.entropies,
        )

    def run(self, values: Floats, should_stop: Callable[[], bool] = bool) -> Floats | None:
        """Return the targets' beliefs, at the offsets of their values, or `None` if stopped.

        In `values`, each message that no bucket takes must have been replaced by its belief. The
        other messages are overwritten.
        """
        beliefs = self._workspace.beliefs[: self._table_size]
        beliefs.fill(self._zero)
        self.entropies.fill(0.0)
        return beliefs if run_pass(self._tree, values, self._workspace, should_stop) else None


@span_kernel
def _assign_beliefs(tree: BucketTree, start: int, shifts: Ints) -> int:
    """Give a belief to each message with a target below it, and return the size of all beliefs.

    The messages into one bucket lie side by side from `start` on; the next bucket reuses the space.
    """
    tree, shifts = as_spans((tree, shifts))
    size, first_message = start, tree.buckets[0].first_message
    for position in range(len(tree.tables) - first_message):
        table, offset = tree.buckets[position].first_input, start
        while table != NO_TABLE:
            if shifts[table] != _NO_BELIEF:
                shifts[first_message + position] = 0
                if table >= first_message:
                    shifts[table] = offset - tree.tables[table].offset
                    offset += int(tree.tables[table].entry_count)
            table = tree.tables[table].next_input
        size = offset if offset > size else size
    return size


@indirect_kernel
def _distribute_block(block: Block) -> int:
    """Turn a block's sums into its beliefs, and pass on those of each stage that ends with it."""
    vectorize_loops()
    tree, workspace, cursor = block.tree, block.workspace, block.workspace.cursor
    is_sum, record = workspace.temperatures[cursor.position] > 0, tree.tables[block.message]
    zero = 0.0 if is_sum else -math.inf
    if cursor.entry == 0:
        _clear(workspace.scratch[: workspace.stages[block.outer_count].buffer_offset], zero)
        _visit_messages(block, zero, False)
    message_beliefs = block.values[record.offset + cursor.entry :][: block.size]
    _compute_beliefs(block, message_beliefs, is_sum)
    if len(workspace.entropies):
        entropy = _compute_entropy(block.sums) - _compute_entropy(message_beliefs)
        workspace.entropies[cursor.position] += entropy
    stage, beliefs = block.outer_count, block.sums
    while True:
        slot = workspace.stages[stage].first_slot
        table = tree.buckets[cursor.position].first_input if stage == 0 else NO_TABLE
        while slot >= 0 or table != NO_TABLE:
            if stage:
                target, layout = workspace.inputs[slot].table, workspace.inputs[slot].layout
                offsets = workspace.block_offsets[slot * block.size :]
                slot, own_stage = workspace.inputs[slot].next_slot, stage
            else:  # The first stage keeps no slots, and the others are done with theirs.
                target, offsets = table, workspace.block_offsets
                table = tree.tables[table].next_input
                if workspace.belief_shifts[target] == _NO_BELIEF:
                    continue
                own_stage, layout = compute_block_offsets(
                    tree, block.message, target, block.outer_count, offsets
                )
            if own_stage == stage and workspace.belief_shifts[target] != _NO_BELIEF:
                _add_to_input(block, beliefs, target, layout, offsets, is_sum)
        if stage == 0:
            _visit_messages(block, zero, True)
            return 0
        outer = workspace.scratch[workspace.stages[stage - 1].buffer_offset :][: len(beliefs)]
        if workspace.stages[stage].first_slot >= 0:  # Otherwise they share one buffer.
            _accumulate(beliefs, outer, is_sum)
            _clear(beliefs[: 0 if stage == block.outer_count else len(beliefs)], zero)
        stage, beliefs = stage - 1, outer
        position = tree.scopes[record.scope_start + stage]
        if workspace.labels[position] + 1 < tree.buckets[position].cardinality:
            return 0


@subroutine
def _visit_messages(block: Block, zero: float, is_done: bool) -> None:
    """Clear the beliefs of the bucket's input messages, or if `is_done` move them to `values`."""
    tree, workspace = block.tree, block.workspace
    table = tree.buckets[workspace.cursor.position].first_input
    while table != NO_TABLE:
        record, shift = tree.tables[table], workspace.belief_shifts[table]
        if table >= tree.buckets[0].first_message and shift != _NO_BELIEF:
            beliefs = workspace.beliefs[record.offset + shift :][: int(record.entry_count)]
            if is_done:
                copy_scores(beliefs, block.values[record.offset :])
            else:
                _clear(beliefs, zero)
        table = record.next_input


@subroutine
def _compute_beliefs(block: Block, message_beliefs: Floats, is_sum: bool) -> None:
    """Normalise the sums over the labels, and multiply them by the message's belief."""
    vectorize_loops()
    scales = block.workspace.scratch[len(block.workspace.buffers) :][: block.size]
    subtract_maxima(block.sums, scales)
    if is_sum:
        temperature = block.workspace.temperatures[block.workspace.cursor.position]
        exponentiate_rows(block.sums, temperature, scales)
        for index in range(block.size):
            scales[index] = message_beliefs[index] / (scales[index] if scales[index] > 1 else 1.0)
    for start in range(0, len(block.sums), block.size):
        row = block.sums[start:]
        if is_sum:
            for index in range(block.size):
                row[index] *= scales[index]
        else:
            for index in range(block.size):
                row[index] += message_beliefs[index]


@subroutine
def _compute_entropy(probabilities: Floats) -> float:
    entropy = 0.0
    for index in range(len(probabilities)):
        if probabilities[index] > _MIN_ENTROPY_TERM:
            entropy -= probabilities[index] * math.log(probabilities[index])
    return entropy


@subroutine
def _add_to_input(
    block: Block, beliefs: Floats, table: int, layout: int, offsets: Ints, is_sum: bool
) -> None:
    """Marginalise a stage's beliefs onto one of its inputs."""
    workspace, position = block.workspace, block.workspace.cursor.position
    entry, stride = get_entry(block.tree, workspace.labels, table, position)
    for label in range(block.tree.buckets[position].cardinality):
        row = beliefs[label * block.size :][: block.size]
        target = workspace.beliefs[entry + workspace.belief_shifts[table] + label * stride :]
        if layout == CONTIGUOUS:
            _accumulate(row, target, is_sum)
        elif not is_sum:
            for index in range(block.size):
                old = target[offsets[index]]
                target[offsets[index]] = row[index] if row[index] > old else old
        elif layout == CONSTANT:
            target[0] += _sum_row(row)
        else:
            for index in range(block.size):
                target[offsets[index]] += row[index]


@subroutine
def _accumulate(source: Floats, target: Floats, is_sum: bool) -> None:
    if is_sum:
        for index in range(len(source)):
            target[index] += source[index]
    else:
        for index in range(len(source)):
            target[index] = source[index] if source[index] > target[index] else target[index]


@subroutine
def _clear(beliefs: Floats, zero: float) -> None:
    vectorize_loops()  # `fill_scores` is optimised for size, and its masked stores are slow.
    for index in range(len(beliefs)):
        beliefs[index] = zero


@subroutine
def _sum_row(row: Floats) -> float:
    """Keep four partial sums, so that each addition need not wait for the previous one."""
    first = second = third = fourth = 0.0
    for index in range(0, len(row) - 3, 4):
        first, second = first + row[index], second + row[index + 1]
        third, fourth = third + row[index + 2], fourth + row[index + 3]
    for index in range(len(row) & ~3, len(row)):
        first += row[index]
    return first + second + third + fourth
