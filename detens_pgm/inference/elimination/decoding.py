"""Read the tables of a filled bucket tree at an assignment, and decode the best assignment."""

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.bucket_tree import NO_TABLE, BucketTree
from detens_pgm.inference.semiring import find_argmax
from detens_pgm.jit import as_spans, span_kernel, subroutine


def decode_buckets(
    tree: BucketTree, values: Floats, labels: Ints | None = None
) -> tuple[Ints, Floats]:
    """Give each position its best label, from the root down; keep those of `labels` that are >= 0.

    With no bucket split that is an optimum. Also returns each bucket's sum for each of its labels,
    position after position.
    """
    labels = np.full(len(tree.buckets), -1) if labels is None else labels.copy()
    scores = np.zeros(tree.buckets["cardinality"].sum())
    _decode_buckets(tree, values, labels, scores)
    return labels, scores


@subroutine
def get_entry(tree: BucketTree, labels: Ints, table: int, position: int) -> tuple[int, int]:
    """Return a table's entry for `labels` with 0 at `position`, and that position's stride."""
    record, stride = tree.tables[table], 0
    start, entry = record.scope_start, record.offset
    if start < record.scope_stop and tree.scopes[start] == position:
        start, stride = start + 1, tree.strides[start]
    for index in range(start, record.scope_stop):
        entry += tree.strides[index] * labels[tree.scopes[index]]
    return entry, stride


@subroutine
def add_table_scores(
    tree: BucketTree, values: Floats, labels: Ints, table: int, position: int, scores: Floats
) -> None:
    """Add to `scores` a table's entry for each label of `position`, given the later `labels`."""
    entry, stride = get_entry(tree, labels, table, position)
    for label in range(len(scores)):
        scores[label] += values[entry + label * stride]


@subroutine
def add_bucket_scores(
    tree: BucketTree, values: Floats, labels: Ints, position: int, scores: Floats
) -> None:
    """Call `add_table_scores` on each input of a bucket."""
    table = tree.buckets[position].first_input
    while table != NO_TABLE:
        add_table_scores(tree, values, labels, table, position, scores)
        table = tree.tables[table].next_input


@span_kernel
def _decode_buckets(tree: BucketTree, values: Floats, labels: Ints, scores: Floats) -> None:
    tree, values, labels, scores = as_spans((tree, values, labels, scores))
    stop = len(scores)
    for position in range(len(labels) - 1, -1, -1):
        start = stop - tree.buckets[position].cardinality
        add_bucket_scores(tree, values, labels, position, scores[start:stop])
        if labels[position] < 0:
            labels[position] = find_argmax(scores[start:stop])
        stop = start
