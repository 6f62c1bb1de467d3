"""Sweeps of Gibbs sampling in which each block is a tree (Hamze and de Freitas, 2004).

A block grows from a random root, through hard constraints first, while it forms no cycle. Given all
other variables, it is then sampled exactly from the messages of the factors' own kernels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.loopy_belief_propagation import estimate_sum_product_work
from detens_pgm.inference.arrays import Flags, Floats, Ints, Records, define_record
from detens_pgm.inference.elimination.forward_sampling import draw_label, exponentiate_scores
from detens_pgm.inference.factors.group import FactorGroup
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.limits import get_slice_work
from detens_pgm.inference.message_passing.state import (
    UNASSIGNED,
    Reparameterization,
    clamp_incoming,
    create_state,
    get_beliefs,
    load_incoming,
    marginalize_factor,
)
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.random_numbers import (
    create_random_state,
    draw_uniform,
)
from detens_pgm.inference.semiring import copy_scores
from detens_pgm.jit import as_spans, span_kernel, subroutine
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

_SKIP_PROBABILITY = 0.25  # in every other sweep, so that any tree can be a block
_NO_EDGE = -1

_CURSOR = define_record("sweep step work max_work max_block_work")
_NODE = define_record("last_sweep touch_count parent_edge edge_start edge_stop")


class _Blocks(NamedTuple):
    cursor: Any
    nodes: (
        Records  # by variable; `touch_count` counts its factors that have a variable in the block
    )
    roots: Ints  # the variables, shuffled
    queue: Ints  # double-ended
    members: Ints
    child_edges: Ints  # from each member to the factors that it touched first
    is_touched: Flags  # by factor
    is_hard: Flags  # by factor
    random_state: Ints


class BlockSampler:
    """Runs sweeps on any feasible assignments of `problem`."""

    def __init__(self, problem: Problem, generator: np.random.Generator) -> None:
        self._graph = graph = problem.graph
        self._state, count = create_state(problem, temperature=1.0), graph.variable_count
        self._blocks = _Blocks(
            cursor=np.array([(1, 0, 0, get_slice_work(problem) // 8, 2**62)], _CURSOR)[0],
            nodes=np.zeros(count, _NODE),
            roots=np.arange(count),
            queue=np.empty(2 * count + 1, np.int64),
            members=np.empty(count, np.int64),
            child_edges=np.empty(graph.factor_count, np.int64),
            is_touched=np.zeros(graph.factor_count, bool),
            is_hard=np.concatenate([np.empty(0, bool), *map(_find_hard_factors, problem.groups)]),
            random_state=create_random_state(generator),
        )
        mean_arity = graph.arities @ graph.arities // max(len(graph.edge_variables), 1)
        self.sweep_work = int(1 + mean_arity) * estimate_sum_product_work(problem) // 2 + 30 * count

    def run_sweeps(self, labels: Ints, samples: Ints, budget: Budget) -> None:
        """Update `labels` once for each row of `samples`, and copy it there."""
        budget.add_work(len(samples) * self.sweep_work)
        cursor, first_sweep = self._blocks.cursor, int(self._blocks.cursor["sweep"])
        if budget.deadline.is_finite:  # The clock is not read within a block.
            slice_count = 1 + int(budget.remaining_work) // (4 * DEADLINE_CHECK_INTERVAL)
            cursor["max_block_work"] = min(int(cursor["max_work"]) * slice_count, 2**62)
        arguments = self._graph, self._state, self._blocks, labels, samples.ravel(), first_sweep
        while not _run_sweeps(*arguments):
            budget.check_deadline()


def _find_hard_factors(group: FactorGroup) -> Flags:
    """Return which factors may rule out assignments; only a table shows that it does not."""
    if not group.is_dense:
        return np.ones(len(group.scopes), bool)
    offsets, table_indices = np.unique(group.value_offsets, return_inverse=True)
    return np.asarray(np.minimum.reduceat(group.values, offsets)[table_indices] == -math.inf)


@span_kernel
def _run_sweeps(
    graph: CompiledGraph,
    state: Reparameterization,
    blocks: _Blocks,
    labels: Ints,
    samples: Ints,
    first_sweep: int,
) -> bool:
    """Do a slice of work, and return whether `samples` is full."""
    graph, state, blocks, labels, samples = as_spans((graph, state, blocks, labels, samples))
    cursor, roots, count = blocks.cursor, blocks.roots, len(labels)
    cursor.work = 0
    while (cursor.sweep - first_sweep) * count < len(samples):
        if cursor.work > cursor.max_work:
            return False
        index = cursor.step + int(draw_uniform(blocks.random_state) * (count - cursor.step))
        root, roots[index] = roots[index], roots[cursor.step]
        roots[cursor.step], cursor.step = root, cursor.step + 1
        if blocks.nodes[root].last_sweep != cursor.sweep:
            _sample_block(graph, state, blocks, labels, _grow_block(graph, blocks, root))
        if cursor.step == count:
            for variable in range(count):
                samples[(cursor.sweep - first_sweep) * count + variable] = labels[variable]
            cursor.sweep, cursor.step = cursor.sweep + 1, 0
    return True


@subroutine
def _grow_block(graph: CompiledGraph, blocks: _Blocks, root: int) -> int:
    """List a tree of variables that this sweep has not updated, and return their number.

    It never depends on the labels, which would change the distribution of the chain.
    """
    cursor, nodes, queue = blocks.cursor, blocks.nodes, blocks.queue
    head, tail, member_count, edge_count, work = len(nodes), len(nodes) + 1, 0, 0, 0
    queue[head], nodes[root].parent_edge = root, _NO_EDGE
    while head < tail and (work < cursor.max_block_work or member_count < 2):
        variable, head = queue[head], head + 1
        node = nodes[variable]
        is_thinned = member_count > 0 and cursor.sweep % 2 == 0
        if node.touch_count > 1 or (
            is_thinned and draw_uniform(blocks.random_state) < _SKIP_PROBABILITY
        ):
            continue
        blocks.members[member_count], member_count = variable, member_count + 1
        node.last_sweep, node.edge_start = cursor.sweep, edge_count
        for index in range(
            graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
        ):
            own_edge = graph.adjacent_edges[index]
            factor = graph.edge_factors[own_edge]
            start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
            work += graph.message_offsets[stop] - graph.message_offsets[start]
            if blocks.is_touched[factor]:
                continue
            blocks.is_touched[factor], blocks.child_edges[edge_count] = True, own_edge
            edge_count, edge = edge_count + 1, own_edge
            for _ in range(stop - start - 1):
                edge = edge + 1 if edge + 1 < stop else start
                other = nodes[graph.edge_variables[edge]]
                other.touch_count += 1
                if other.touch_count == 1 and other.last_sweep != cursor.sweep:
                    other.parent_edge = edge
                    slot = head - 1 if blocks.is_hard[factor] else tail
                    queue[slot] = graph.edge_variables[edge]
                    head, tail = (slot, tail) if blocks.is_hard[factor] else (head, tail + 1)
        node.edge_stop = edge_count
    for index in range(edge_count):
        factor = graph.edge_factors[blocks.child_edges[index]]
        blocks.is_touched[factor] = False
        for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
            nodes[graph.edge_variables[edge]].touch_count = 0
    cursor.work += work + member_count
    return member_count


@subroutine
def _sample_block(
    graph: CompiledGraph,
    state: Reparameterization,
    blocks: _Blocks,
    labels: Ints,
    member_count: int,
) -> None:
    """Sum each member's subtree into its beliefs, and then draw from the root outwards."""
    for step in range(member_count - 1, -1, -1):
        variable = blocks.members[step]
        node, beliefs = blocks.nodes[variable], get_beliefs(graph, state, variable)
        labels[variable] = UNASSIGNED
        copy_scores(graph.unaries[graph.label_offsets[variable] :][: len(beliefs)], beliefs)
        for index in range(node.edge_start, node.edge_stop):
            copy_scores(_condition_edge(graph, state, labels, blocks.child_edges[index]), beliefs)
    for step in range(member_count):
        variable = blocks.members[step]
        scores, edge = get_beliefs(graph, state, variable), blocks.nodes[variable].parent_edge
        if edge != _NO_EDGE:
            scores = _condition_edge(graph, state, labels, edge)
        total = exponentiate_scores(scores, 1.0)[1]
        labels[variable] = draw_label(scores, total, draw_uniform(blocks.random_state))


@subroutine
def _condition_edge(
    graph: CompiledGraph, state: Reparameterization, labels: Ints, edge: int
) -> Floats:
    """Return a variable's beliefs plus a factor's message, given `labels` and the other beliefs."""
    factor = graph.edge_factors[edge]
    load_incoming(graph, state, factor)
    clamp_incoming(graph, state, factor, labels)
    marginalize_factor(graph, state, factor, 1.0, -math.inf)
    start = graph.message_offsets[edge] - graph.message_offsets[graph.edge_offsets[factor]]
    return state.marginals[start : start + graph.edge_cardinalities[edge]]
