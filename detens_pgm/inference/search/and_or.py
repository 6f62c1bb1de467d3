"""AND/OR branch and bound with caching (Marinescu and Dechter, 2009), guided by mini-buckets.

A position's context is the scope of its message in the unsplit bucket tree, and its parent is the
first position there. Once the context is assigned, the position's subtree is a problem of its own,
bounded by the mini-bucket messages that leave it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints, Records, compute_offsets, define_record
from detens_pgm.inference.elimination.bucket_tree import NO_TABLE, BucketTree
from detens_pgm.inference.elimination.decoding import add_table_scores, decode_buckets
from detens_pgm.inference.elimination.ordering import HASH_MULTIPLIER
from detens_pgm.inference.semiring import fill_scores, find_argmax
from detens_pgm.inference.solution import Run, compute_pruning_threshold
from detens_pgm.jit import as_spans, span_kernel, subroutine
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

_ENTER, _NEXT_LABEL, _NEXT_CHILD = range(3)
_UNFINISHED, _FOUND, _NONE_BETTER = range(3)
_NONE = -1

_SCALARS = define_record("position root work stage")
_NODE = define_record(
    # The pseudo-tree. If no bucket of the subtree is split, its message is exact.
    "parent first_child next_sibling is_split label_offset heuristic_offset leaving_start "
    # The stack frame. The subtree matters only if its value is above `threshold`.
    "leaving_stop best_label next_child cache_key",
    "threshold best_value total",
)
_CACHE_ENTRY = define_record("key best_label", "value")  # With no label, the value is only a bound.
CACHE_ENTRY_BYTES = _CACHE_ENTRY.itemsize

_compute_threshold = subroutine(compute_pruning_threshold)


class _State(NamedTuple):
    scalars: Any
    nodes: Records  # by position
    leaving_messages: Ints  # those that leave each subtree
    labels: Ints
    label_upper_bounds: Floats  # `-inf` once a label has been tried
    heuristic_values: Floats  # for each subtree, by label of its parent
    cache: Records


class AndOrSearch:
    """A search for the best assignment of the positions, if its value is above `threshold`.

    `tree` is a split version of `unsplit_tree`, and `values` holds its messages.
    """

    def __init__(
        self,
        unsplit_tree: BucketTree,
        tree: BucketTree,
        values: Floats,
        threshold: float,
        cache_size: int,
    ) -> None:
        root, sizes, contexts = (
            len(tree.variables),
            tree.buckets["cardinality"],
            unsplit_tree.messages,
        )
        nodes, has_context = np.full(root + 1, _NONE, _NODE), contexts["entry_count"] > 1
        nodes["parent"], nodes["is_split"], nodes["threshold"] = root, 0, threshold
        nodes["parent"][has_context] = unsplit_tree.scopes[contexts["scope_start"][has_context]]
        nodes["label_offset"] = compute_offsets(sizes)[:-1]
        nodes["heuristic_offset"] = compute_offsets(sizes[nodes["parent"]])[:-1]
        leaving_messages = np.empty(16 * len(nodes), np.int64)
        while not _link_nodes(tree, linked_nodes := nodes.copy(), leaving_messages):
            leaving_messages = np.empty(4 * len(leaving_messages), np.int64)
        self._arguments = unsplit_tree, tree, values
        self._state = _State(
            scalars=np.array([(root, root, 0, _ENTER)], _SCALARS)[0],
            nodes=linked_nodes,
            leaving_messages=leaving_messages,
            labels=np.zeros(len(nodes), np.int64),
            label_upper_bounds=np.empty(sizes.sum()),
            heuristic_values=np.empty(sizes[nodes["parent"]].sum()),
            cache=np.zeros(1 << cache_size.bit_length() - 1, _CACHE_ENTRY),
        )
        self.is_done = False
        self.labels: Ints | None = None

    def advance(self, work: float, run: Run) -> None:
        """Search for about `work` steps. When `is_done`, `labels` is set unless none was better."""
        state, scalars = self._state, self._state.scalars
        end = scalars["work"] + int(work)
        while not (self.is_done or run.finished or scalars["work"] >= end):
            slice_end = int(min(end, scalars["work"] + DEADLINE_CHECK_INTERVAL))
            start, outcome = (
                int(scalars["work"]),
                _advance_search(*self._arguments, state, slice_end),
            )
            run.add_work(int(scalars["work"]) - start)
            if outcome == _FOUND:
                labels = np.where(state.nodes["is_split"], state.labels, _NONE)
                self.labels = decode_buckets(*self._arguments[1:], labels)[0]
            self.is_done = outcome != _UNFINISHED


@span_kernel
def _link_nodes(tree: BucketTree, nodes: Records, leaving_messages: Ints) -> bool:
    """Link the children, and list the leaving messages; false if those need a longer array."""
    tree, nodes, leaving_messages = as_spans((tree, nodes, leaving_messages))
    end = 0
    for position in range(len(tree.variables)):
        node, bucket = nodes[position], tree.buckets[position]
        if end + bucket.message_stop - tree.buckets[0].first_message > len(leaving_messages):
            return False
        node.leaving_start = end
        for message in range(bucket.first_message, bucket.message_stop):
            leaving_messages[end], end = message, end + 1
        node.is_split |= end - node.leaving_start > 1
        child = node.first_child
        while child != _NONE:
            for index in range(nodes[child].leaving_start, nodes[child].leaving_stop):
                if tree.tables[leaving_messages[index]].output_message >= bucket.message_stop:
                    leaving_messages[end], end = leaving_messages[index], end + 1
            child = nodes[child].next_sibling
        parent, node.leaving_stop = nodes[node.parent], end
        node.next_sibling, parent.first_child = parent.first_child, position
        parent.is_split |= node.is_split
    return True


@subroutine
def _expand_node(tree: BucketTree, values: Floats, state: _State, position: int) -> None:
    """Bound each label: the bucket's own factors, plus a heuristic for each child's subtree."""
    node, size = state.nodes[position], tree.buckets[position].cardinality
    bounds = state.label_upper_bounds[node.label_offset : node.label_offset + size]
    fill_scores(bounds, 0.0)
    table, child, work = tree.buckets[position].first_input, node.first_child, 32
    while table != NO_TABLE:
        if table < tree.buckets[0].first_message:
            add_table_scores(tree, values, state.labels, table, position, bounds)
            work += tree.tables[table].scope_stop - tree.tables[table].scope_start + size + 3
        table = tree.tables[table].next_input
    while child != _NONE:
        offset = state.nodes[child].heuristic_offset
        heuristics = state.heuristic_values[offset : offset + size]
        fill_scores(heuristics, 0.0)
        for index in range(state.nodes[child].leaving_start, state.nodes[child].leaving_stop):
            table = state.leaving_messages[index]
            add_table_scores(tree, values, state.labels, table, position, heuristics)
            work += tree.tables[table].scope_stop - tree.tables[table].scope_start + size + 3
        for label in range(size):
            bounds[label] += heuristics[label]
        child = state.nodes[child].next_sibling
    node.best_value, node.best_label = -math.inf, _NONE
    state.scalars.work += work


@subroutine
def _compute_cache_key(unsplit_tree: BucketTree, labels: Ints, position: int) -> int:
    """Number a position with its context's labels from 1; 0 if there are too many to number."""
    context, key = unsplit_tree.tables[unsplit_tree.buckets[position].first_message], 0
    if context.entry_count * len(labels) >= 2.0**62:
        return 0
    for index in range(context.scope_start, context.scope_stop):
        other = unsplit_tree.scopes[index]
        key = key * unsplit_tree.buckets[other].cardinality + labels[other]
    return key * len(labels) + position + 1


@subroutine
def _get_cache_entry(state: _State, key: int) -> Any:
    return state.cache[int(key) * HASH_MULTIPLIER >> 32 & len(state.cache) - 1]


@subroutine
def _get_label_threshold(node: Any) -> float:
    """Return what a label must exceed: slightly more than the best, so that ties are skipped."""
    if node.best_label == _NONE:
        return float(node.threshold)
    return float(node.best_value + 0.01 * (_compute_threshold(node.best_value) - node.best_value))


@span_kernel
def _advance_search(
    unsplit_tree: BucketTree, tree: BucketTree, values: Floats, state: _State, max_work: int
) -> int:
    """Solve the root; then assign each split subtree from the top down, mostly from the cache.

    A solved subtree has a best label and its exact value, or else a bound at most its threshold.
    """
    unsplit_tree, tree, values, state = as_spans((unsplit_tree, tree, values, state))
    scalars, nodes, labels = state.scalars, state.nodes, state.labels
    position, stage = scalars.position, scalars.stage
    while scalars.work < max_work:
        node, is_solved = nodes[position], False
        if stage == _ENTER:
            node.cache_key, stage = _compute_cache_key(unsplit_tree, labels, position), _NEXT_LABEL
            entry = _get_cache_entry(state, node.cache_key)
            if node.cache_key and entry.key == node.cache_key:
                node.best_value, node.best_label = entry.value, entry.best_label
                is_solved = entry.best_label != _NONE or entry.value <= node.threshold
                scalars.work += 32
            if not is_solved:
                _expand_node(tree, values, state, position)
        elif stage == _NEXT_LABEL:
            bounds = state.label_upper_bounds[node.label_offset :]
            label = find_argmax(bounds[: tree.buckets[position].cardinality])
            if bounds[label] > _get_label_threshold(node):
                labels[position], node.total, bounds[label] = label, bounds[label], -math.inf
                node.next_child, stage = node.first_child, _NEXT_CHILD
            else:
                if node.best_label == _NONE:
                    node.best_value = min(max(node.best_value, bounds[label]), node.threshold)
                entry, is_solved = _get_cache_entry(state, node.cache_key), True
                entry.key, entry.value = node.cache_key, node.best_value
                entry.best_label = node.best_label
        else:
            child = node.next_child
            while child != _NONE and not nodes[child].is_split:
                child = nodes[child].next_sibling
            if child == _NONE:
                node.best_value, node.best_label, stage = node.total, labels[position], _NEXT_LABEL
            else:
                node.next_child = nodes[child].next_sibling
                node.total -= state.heuristic_values[
                    nodes[child].heuristic_offset + labels[position]
                ]
                nodes[child].threshold = _get_label_threshold(node) - node.total
                position, stage = child, _ENTER
        if not is_solved:
            continue
        is_better = node.best_label != _NONE and node.best_value > node.threshold
        if position != scalars.root:
            position, parent = node.parent, nodes[node.parent]
            parent.total += node.best_value
            stage = _NEXT_CHILD if is_better else _NEXT_LABEL
            if not is_better and parent.best_label == _NONE:
                parent.best_value = max(parent.best_value, parent.total)
        elif not is_better:
            return _NONE_BETTER
        else:
            labels[position], position, stage = node.best_label, position - 1, _ENTER
            while position >= 0 and not nodes[position].is_split:
                position -= 1
            if position < 0:
                return _FOUND
            scalars.root, nodes[position].threshold = position, -math.inf
    scalars.position, scalars.stage = position, stage
    return _UNFINISHED
