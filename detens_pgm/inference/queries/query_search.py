"""Best-first search for marginal MAP, bounded by weighted mini-buckets (Marinescu et al., 2017).

The query variables are eliminated last, at temperature 0, so their buckets bound each of their
partial assignments. A node is extended greedily to a leaf, which is then scored exactly.
"""

import heapq
import math
from collections.abc import Callable
from itertools import count

import numpy as np

from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.node_splitting import Relaxation
from detens_pgm.inference.approximations.particles import sum_messages
from detens_pgm.inference.approximations.weighted_mini_buckets import WeightedMiniBuckets
from detens_pgm.inference.arrays import Flags, Floats, Ints, compute_offsets
from detens_pgm.inference.elimination.bucket_tree import BucketTree
from detens_pgm.inference.elimination.decoding import add_bucket_scores
from detens_pgm.inference.semiring import fill_scores, find_argmax
from detens_pgm.inference.solution import Run, compute_pruning_threshold
from detens_pgm.jit import as_spans, span_kernel

_SMOOTHING_TEMPERATURES = (0.3, 0.05)  # A maximum has no gradient, so tightening approaches it.
_NODE_BYTES, _NODE_WORK, _DIVE_WORK = 256, 300, 5000

_Node = tuple[float, int, Ints, int, int]
"""Minus the bound, a serial number, labels by position, and a position with its own label."""


def tighten_mixed_buckets(
    relaxation: Relaxation, is_query: Flags, budget: Budget
) -> WeightedMiniBuckets:
    """Return tightened mini-buckets that sum the other variables and maximise the query's."""
    buckets = WeightedMiniBuckets(relaxation, np.ones(len(is_query)))
    for index, temperature in enumerate(_SMOOTHING_TEMPERATURES):
        buckets.temperatures = np.where(is_query, temperature, 1.0)
        buckets.tighten_bound(budget.take_share(1 / (len(_SMOOTHING_TEMPERATURES) - index)))
    buckets.temperatures = np.where(is_query, 0.0, 1.0)
    return buckets


class BestFirstSearch:
    """The open nodes. While they fill `memory_limit`, new ones are explored depth first."""

    def __init__(
        self, buckets: WeightedMiniBuckets, run: Run, memory_limit: int, budget: Budget
    ) -> None:
        self._run, self._values = run, buckets.fill_tables(budget)
        self._tree = tree = buckets.relaxation.tree
        self._first_position = int(np.count_nonzero(buckets.temperatures))
        sizes = tree.buckets["cardinality"]
        self._label_offsets, self._positions = (
            compute_offsets(sizes),
            np.arange(len(sizes)).repeat(sizes),
        )
        self._max_node_count = memory_limit // (_NODE_BYTES + 8 * len(sizes))
        root_bound = buckets.relaxation.graph.constant + self._values[tree.tables[-1]["offset"]]
        root = (-float(root_bound), 0, np.zeros(len(sizes), np.int64), len(sizes) - 1, 0)
        self._heap: list[_Node] = [root]
        self._stack: list[_Node] = []
        self._serial_numbers = count(1)
        run.report(bound=float(root_bound))

    def advance(self, score_leaf: Callable[[Ints, Budget], object], budget: Budget) -> None:
        """Search until `budget` ends. `score_leaf` must report an assignment to the run."""
        run, heap, stack = self._run, self._heap, self._stack
        while not (run.finished or budget.is_exhausted()):
            if (
                labels := self._dive(stack.pop() if stack else heapq.heappop(heap), budget)
            ) is not None:
                score_leaf(self._tree.get_variable_labels(labels), budget)
            if not stack:
                run.report(bound=-heap[0][0] if heap else -math.inf)

    def _dive(self, node: _Node, budget: Budget) -> Ints | None:
        """Open the siblings on a greedy path; return its leaf unless that is pruned."""
        labels, position = node[2].copy(), node[3]
        labels[position], threshold = node[4], compute_pruning_threshold(self._run.score)
        bounds = np.full(self._label_offsets[-1], -math.inf)
        limits = self._first_position, position, -node[0], threshold
        leaf_bound = _extend_greedily(
            self._tree, self._values, labels, self._label_offsets, bounds, *limits
        )
        entries = np.flatnonzero(bounds > threshold)[::-1]
        budget.add_work(
            _DIVE_WORK + _NODE_WORK * len(entries) + 50 * (position - self._first_position)
        )
        is_depth_first = bool(self._stack) or len(self._heap) >= self._max_node_count
        positions = self._positions[entries]
        columns = bounds[entries], positions, entries - self._label_offsets[positions]
        for bound, position, label in zip(*(column.tolist() for column in columns), strict=True):
            sibling = (-bound, next(self._serial_numbers), labels, position, label)
            if is_depth_first:
                self._stack.append(sibling)
            else:
                heapq.heappush(self._heap, sibling)
        return labels if leaf_bound > threshold else None


@span_kernel
def _extend_greedily(
    tree: BucketTree,
    values: Floats,
    labels: Ints,
    label_offsets: Ints,
    bounds: Floats,
    start: int,
    stop: int,
    bound: float,
    threshold: float,
) -> float:
    """Assign the positions from `stop - 1` down to `start` while the bound exceeds `threshold`.

    Returns the last bound, and writes to `bounds` those of the labels that were not taken.
    """
    tree, values, labels, label_offsets, bounds = as_spans(
        (tree, values, labels, label_offsets, bounds)
    )
    for position in range(stop - 1, start - 1, -1):
        if bound <= threshold:
            break
        bound -= sum_messages(tree, values, labels, position)
        scores = bounds[label_offsets[position] : label_offsets[position + 1]]
        fill_scores(scores, bound)
        add_bucket_scores(tree, values, labels, position, scores)
        labels[position] = find_argmax(scores)
        bound, scores[labels[position]] = scores[labels[position]], -math.inf
    return bound
