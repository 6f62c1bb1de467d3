"""The component of `exact` that works on the reduced problem: mini-buckets and AND/OR search."""

import numpy as np

from detens_pgm.inference.elimination.bucket_tree import BucketTree, build_bucket_tree
from detens_pgm.inference.elimination.decoding import decode_buckets
from detens_pgm.inference.elimination.ordering import EliminationOrder, find_elimination_order
from detens_pgm.inference.elimination.recursion import fill_buckets, get_result
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.search.and_or import CACHE_ENTRY_BYTES, AndOrSearch
from detens_pgm.inference.search.reduction import ReducedProblem
from detens_pgm.inference.search.root import SharedRoot
from detens_pgm.inference.solution import Run, compute_pruning_threshold

BUDGET_GROWTH = 4
_EXACT_BUDGETS = 4  # Exact elimination ends the run, so it may take this many budgets.
_MAX_PROMISING_WORK = 2.0**64  # of exact elimination; beyond it mini-buckets bound too loosely
_ORDER_WORK = 500  # for each variable and factor
_NODE_WORK = 128  # about the steps of one AND/OR node, to size the cache


class MiniBucketSearch:
    """Rebuilds its tables at each turn, until memory is full and the incumbent stays the same."""

    def __init__(self, root: SharedRoot, run: Run, memory_limit: int) -> None:
        self._root, self._run, self._score = root, run, run.score
        self._max_entries = memory_limit * 3 // 4 // 8
        self._max_cache_size = memory_limit // 4 // CACHE_ENTRY_BYTES
        self._current: tuple[ReducedProblem, BucketTree, AndOrSearch] | None = None
        self._is_memory_full = False
        self.is_promising = False  # whether the width is low, or exact elimination would fit

    def advance(self, work: float) -> None:
        """Take a turn of about `work` steps for the tables, and as many for the search."""
        if not self._is_memory_full or self._current is None or self._run.score > self._score:
            self._current, self.is_promising = None, False  # Free the old tables first.
            self._rebuild(work)
        if self._current is not None:
            reduced, tree, and_or = self._current
            and_or.advance(work, self._run)
            if and_or.labels is not None:
                self._root.report_labels(reduced, tree.get_variable_labels(and_or.labels))
            if and_or.is_done:
                self._run.report(bound=self._run.score)

    def _rebuild(self, work: float) -> None:
        run, root = self._run, self._root
        if (reduced := root.reduce_problem(self._max_entries // 4)) is None:
            return
        graph = reduced.graph
        order = find_elimination_order(graph, lambda: run.finished, work)
        run.add_work(_ORDER_WORK * (graph.variable_count + graph.factor_count))
        if order is None:
            return
        has_low_width = 4 * order.width <= graph.variable_count and order.work < _MAX_PROMISING_WORK
        self.is_promising = bool(has_low_width or order.message_sizes.sum() < self._max_entries)
        tree = self._plan_tree(graph, order, work)
        if (values := fill_buckets(graph, tree, lambda: run.finished)) is None:
            return
        root.report_labels(reduced, tree.get_variable_labels(decode_buckets(tree, values)[0]))
        is_exact = len(tree.messages) == len(tree.buckets)
        run.report(bound=run.score if is_exact else get_result(graph, tree, values))
        run.add_work(min(work, order.work) / 2)
        if not run.finished and (unsplit_tree := build_bucket_tree(graph, order.variables)):
            threshold = compute_pruning_threshold(run.score) - graph.constant
            useful_size = self._max_cache_size if self._is_memory_full else work / _NODE_WORK
            cache_size = max(int(min(self._max_cache_size, useful_size)), 1)
            search = AndOrSearch(unsplit_tree, tree, values, threshold, cache_size)
            self._current, self._score = (reduced, tree, search), run.score

    def _plan_tree(self, graph: CompiledGraph, order: EliminationOrder, work: float) -> BucketTree:
        """Plan the largest messages that the budget and the memory allow."""
        sizes, cardinalities = order.message_sizes, graph.cardinalities[order.variables]
        limit = float(sizes.max(initial=1))
        if order.work > _EXACT_BUDGETS * work:
            limit = min(limit, work)
            # A split bucket has two or more mini-buckets, and each is visited twice.
            while limit > 1 and 4 * np.minimum(sizes, limit) @ cardinalities > work:
                limit /= 2
        limit = min(limit, self._max_entries)
        while True:
            tree = build_bucket_tree(graph, order.variables, limit)
            assert tree is not None  # The order is within `MAX_WIDTH`.
            if tree.value_count <= self._max_entries:
                return tree
            self._is_memory_full = True
            if limit < 1:
                return tree
            limit /= 2
