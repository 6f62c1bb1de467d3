"""Mini-buckets as exact elimination of a relaxed problem (Choi, Chavira and Darwiche, 2007).

Each mini-bucket gets its own clone of its variable, with its own unaries and temperature. The one
recursion then serves weighted mini-buckets, join-graph propagation and marginal MAP.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.ragged import list_segment_entries
from detens_pgm.inference.arrays import Floats, Ints, compute_offsets
from detens_pgm.inference.elimination.bucket_tree import BucketTree, build_bucket_tree
from detens_pgm.inference.elimination.downward import DownwardPass
from detens_pgm.inference.elimination.ordering import find_elimination_order
from detens_pgm.inference.elimination.recursion import create_workspace, fill_buckets, get_result
from detens_pgm.inference.errors import InfeasibleError
from detens_pgm.inference.graph import CompiledGraph, build_graph
from detens_pgm.inference.message_passing.traversal import compute_breadth_first_order
from detens_pgm.jit import as_spans, span_kernel

_STEPS_PER_ENTRY, _STEPS_PER_TABLE, _STEPS_PER_PASS = 5, 50, 50_000


class Gradient(NamedTuple):
    """The derivatives of a relaxation's result (Liu and Ihler, 2011)."""

    table_marginals: Floats  # laid out like the values of the graph's factors
    clone_marginals: Floats  # by label of a clone
    entropies: Floats  # by clone, given the scope of its message


class Relaxation:
    """A dense `graph` whose variables are cloned as the mini-buckets of `tree` require.

    Clone `i` belongs to message `i` of `tree`. From the values of `eliminate_clones`, `tree` reads
    the original tables and unaries, and the clones' messages.
    """

    def __init__(self, graph: CompiledGraph, tree: BucketTree) -> None:
        self.graph, self.tree = graph, tree
        buckets = tree.buckets[:-1]
        counts = buckets["message_stop"] - buckets["first_message"]
        self.variables = tree.variables.repeat(counts)
        """By clone: its variable."""
        self.clone_counts = np.bincount(self.variables, minlength=graph.variable_count)
        sizes = graph.cardinalities[self.variables]
        self.original_labels = list_segment_entries(graph.label_offsets[self.variables], sizes)
        """By label of a clone: its index in the unaries of `graph`."""
        edge_clones = np.argsort(tree.variables)[graph.edge_variables]
        _assign_clones(tree, graph.edge_factors, edge_clones, np.empty_like(tree.scopes))
        self.clone_graph = build_graph(
            compute_offsets(sizes),
            graph.unaries[self.original_labels],
            graph.constant,
            graph.arities,
            edge_clones,
            graph.value_offsets,
            np.concatenate([graph.values, graph.unaries]),
        )
        clone_tree = build_bucket_tree(self.clone_graph, np.arange(len(sizes)))
        assert clone_tree is not None  # Its messages are those of `tree`.
        self._clone_tree, overhead = clone_tree, _STEPS_PER_TABLE * len(tree.tables)
        self.pass_work = _estimate_entry_work(tree) + overhead + _STEPS_PER_PASS
        tree.messages["offset"] = clone_tree.messages["offset"]

    @property
    def is_split(self) -> bool:
        """Whether any variable has several clones; if not, elimination is exact."""
        return len(self.variables) > self.graph.variable_count

    def eliminate_clones(
        self, unaries: Floats, temperatures: Floats, budget: Budget
    ) -> tuple[float, Floats]:
        """Return the result, and the values of all tables."""
        budget.check_deadline()
        budget.add_work(self.pass_work)
        graph = self.clone_graph._replace(unaries=unaries)
        values = fill_buckets(graph, self._clone_tree, budget.check_deadline, temperatures)
        assert values is not None  # `check_deadline` raises instead.
        return get_result(graph, self._clone_tree, values), values

    def compute_gradient(
        self,
        values: Floats,
        temperatures: Floats,
        budget: Budget,
        includes_factors: bool = False,
        has_entropies: bool = False,
    ) -> Gradient:
        """Differentiate a result of `eliminate_clones` at temperatures > 0; overwrite `values`."""
        graph, tree = self.clone_graph, self._clone_tree
        if get_result(graph, tree, values) == -inf:
            raise InfeasibleError
        budget.add_work(self.pass_work)
        is_target = np.arange(graph.factor_count + graph.variable_count) >= graph.factor_count
        workspace = create_workspace(tree, temperatures)
        downward = DownwardPass(tree, workspace, 1.0, is_target | includes_factors, has_entropies)
        values[tree.tables[-1]["offset"]] = 1.0
        beliefs = downward.run(values, budget.check_deadline)
        assert beliefs is not None  # `check_deadline` raises instead.
        tables, clones = np.split(beliefs.copy(), [len(graph.values)])
        return Gradient(tables, clones, downward.entropies[:-1])

    def sum_labels(self, clone_scores: Floats) -> Floats:
        """Return, for each label of `graph`, the sum over its variable's clones."""
        return np.asarray(
            np.bincount(self.original_labels, clone_scores, len(self.graph.unaries)), np.float64
        )

    def compute_conditioned_sum(self, labels: Ints, budget: Budget) -> float:
        """Return a lower bound on log Z: the sum with each split variable fixed at `labels`."""
        graph = self.graph
        counts = self.clone_counts.repeat(graph.cardinalities)
        is_kept = counts == 1
        is_kept[graph.label_offsets[:-1] + labels] = True
        unaries = np.where(is_kept, graph.unaries / counts, -inf)[self.original_labels]
        return self.eliminate_clones(unaries, np.ones(len(self.variables)), budget)[0]


def list_relaxation_orders(
    graph: CompiledGraph, should_stop: Callable[[], bool], max_work: float
) -> list[Ints]:
    """Return a min-fill order, unless that is too wide or too slow, and a sweep."""
    order = find_elimination_order(graph, should_stop, max_work)
    return [
        *([_arrange_depth_first(graph, order.variables)] if order else []),
        compute_sweep_order(graph),
    ]


def compute_sweep_order(graph: CompiledGraph) -> Ints:
    """Return a breadth-first order reversed. On a grid it splits less harmfully than min-fill."""
    return compute_breadth_first_order(graph).variables[::-1].copy()


def _arrange_depth_first(graph: CompiledGraph, order: Ints) -> Ints:
    """Return an order of the same bucket tree in which each subtree is contiguous, largest first.

    A sampler, which goes in reverse, then has few unfinished subtrees, each of which adds variance.
    """
    tree = build_bucket_tree(graph, order)
    assert tree is not None  # The order is within `MAX_WIDTH`.
    root, messages = len(order), tree.messages
    parents = (messages["output_message"][:-1] - tree.buckets[0]["first_message"]).tolist()
    sizes, children = messages["entry_count"].tolist(), [list[int]() for _ in messages]
    for position, parent in enumerate(parents):
        sizes[parent] += sizes[position]
        children[parent].append(position)
    preorder, stack = [], [root]
    while stack:
        preorder.append(stack.pop())
        stack += sorted(children[preorder[-1]], key=sizes.__getitem__, reverse=True)
    return order[preorder[:0:-1]]


def _estimate_entry_work(tree: BucketTree) -> float:
    """Return the steps of one pass that depend on the sizes of the mini-buckets."""
    buckets = tree.buckets
    sizes = buckets["cardinality"].repeat(buckets["message_stop"] - buckets["first_message"])
    return _STEPS_PER_ENTRY * float(tree.messages["entry_count"] @ sizes)


def plan_relaxation(
    graph: CompiledGraph, order: Ints, memory_limit: float, max_pass_work: float
) -> Relaxation:
    """Return the least split relaxation within the limits; its messages take half of the memory.

    The other half is for the beliefs of one bucket, or for particles. If no relaxation fits, no
    message is larger than a factor.
    """

    def build_tree(exponent: int) -> tuple[BucketTree, bool]:
        tree = build_bucket_tree(graph, order, 2 ** (exponent / 2))
        assert tree is not None  # A message of limited size has few variables.
        byte_count = 16 * tree.messages["entry_count"].sum()
        return tree, byte_count <= memory_limit and _estimate_entry_work(tree) <= max_pass_work

    low, high = 0, 2 * int(min(memory_limit / 16, max_pass_work)).bit_length()
    best = None
    while high - low > 1:
        tree, fits = build_tree(middle := (low + high) // 2)
        best, low, high = (tree, middle, high) if fits else (best, low, middle)
        if fits and len(tree.messages) == len(tree.buckets):
            break
    return Relaxation(graph, build_tree(0)[0] if best is None else best)


@span_kernel
def _assign_clones(tree: BucketTree, edge_factors: Ints, edges: Ints, scope_clones: Ints) -> None:
    """Replace each of `edges`, a position, by the message in which the factor meets that bucket."""
    tree, edge_factors, edges, scope_clones = as_spans((tree, edge_factors, edges, scope_clones))
    first_message = tree.buckets[0].first_message
    for table in range(len(tree.tables) - 2, -1, -1):
        record = tree.tables[table]
        output_index = tree.tables[record.output_message].scope_start
        for index in range(record.scope_start, record.scope_stop):
            if index == record.scope_start:
                scope_clones[index] = record.output_message - first_message
                continue
            while tree.scopes[output_index] != tree.scopes[index]:
                output_index += 1
            scope_clones[index] = scope_clones[output_index]
    for edge in range(len(edges)):
        record, position = tree.tables[edge_factors[edge]], edges[edge]
        edges[edge] = tree.buckets[position].first_message - first_message  # if it has one label
        for index in range(record.scope_start, record.scope_stop):
            if tree.scopes[index] == position:
                edges[edge] = scope_clones[index]
