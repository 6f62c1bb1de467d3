"""Improve an elimination order by simulated annealing on its tree of buckets.

A move is a rotation: a variable changes places with its parent. Only the lower bucket's message
changes, so a move costs about as much as reading a few scopes. A move is judged by the ratio of the
two buckets' sizes after and before, which improves the small buckets as well as the largest.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints, Records, define_record
from detens_pgm.inference.elimination.bucket_tree import build_bucket_tree
from detens_pgm.inference.elimination.ordering import MAX_WIDTH, EliminationOrder, run_min_fill
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.jit import as_spans, span_kernel, subroutine

_NO_NODE = -1
_EXTRA_WIDTH = 8  # how far a message may exceed the width of the initial order
_REFINING_TEMPERATURE, _RESTART_TEMPERATURE, _FINAL_TEMPERATURE = 0.35, 0.55, 0.07
_MOVE_WORK = 64  # A move takes the time of 16 table entries, and search may add a quarter.
_TYPICAL_DEGREE = 16  # A move reads the factors of a variable, so beyond this it takes longer.
_MIN_MOVES, _MIN_SWEEPS, _MAX_MOVES = 2**13, 64, 2**25
_MIN_STEP_COUNT, _MAX_MOVES_PER_STEP = 24, 2**16
_THRESHOLD_COUNT = 4093  # A prime, so that a node meets other thresholds in each sweep.

_NODE = define_record("variable parent first_child next_sibling width", "message_size")


class _Forest(NamedTuple):
    nodes: Records
    scopes: Ints  # by node and slot: the variables of its message; the last row is scratch space
    marks: Ints  # by variable: 1 while it may still join the new message
    cardinalities: Ints


def improve_order(
    graph: CompiledGraph,
    order: EliminationOrder,
    use_count: float = 1,
    max_work: float = math.inf,
    should_stop: Callable[[], bool] = bool,
) -> EliminationOrder:
    """Search for a cheaper order, while that is cheap beside using it `use_count` times.

    `order` must hold the variables that have more than one label. Ever longer runs alternately
    refine the best order and start from a new min-fill order. The search takes at most a quarter
    of the time of `max_work` entries, and counts moves, so that its result is reproducible.
    """
    move_count, total_moves = max(_MIN_MOVES, _MIN_SWEEPS * len(order.variables)), 0
    if order.width <= 2 or use_count * order.work < move_count * _MOVE_WORK:
        return order
    degrees = np.diff(graph.adjacency_offsets)[order.variables]
    move_cost = max(degrees @ degrees / degrees.sum() / _TYPICAL_DEGREE, 1)
    for seed in itertools.count():
        total_moves, work = total_moves + move_count, use_count * order.work
        if work > max_work:  # The wider the gap, the less likely it is to close.
            work = max_work * (max_work / work) ** 0.75
        if total_moves * move_cost > min(work / _MOVE_WORK, _MAX_MOVES) or should_stop():
            break
        start, temperature = order, _REFINING_TEMPERATURE
        if seed % 2:
            start = run_min_fill(graph, should_stop, seed, graph.cardinalities > 1) or order
            temperature = _RESTART_TEMPERATURE
        other = anneal_order(graph, start, move_count, temperature, seed, should_stop)
        order = min(order, start, other, key=lambda candidate: candidate.work)
        move_count *= 2 - seed % 2
    return order


def anneal_order(
    graph: CompiledGraph,
    order: EliminationOrder,
    move_count: int,
    initial_temperature: float,
    seed: int = 0,
    should_stop: Callable[[], bool] = bool,
) -> EliminationOrder:
    """Return the order after about `move_count` moves; it can be worse than `order`."""
    forest, generator = _create_forest(graph, order), np.random.default_rng(seed)
    step_count = max(_MIN_STEP_COUNT, move_count // _MAX_MOVES_PER_STEP)
    sweep_count = max(move_count // step_count // len(forest.nodes), 1)
    for temperature in np.geomspace(initial_temperature, _FINAL_TEMPERATURE, step_count):
        thresholds = np.exp(generator.exponential(temperature, _THRESHOLD_COUNT))
        _run_sweeps(graph, forest, thresholds, sweep_count)
        if should_stop():
            return order
    nodes = forest.nodes[_list_children_first(forest.nodes["parent"].tolist())]
    variables, sizes = nodes["variable"].copy(), nodes["message_size"].copy()
    work = float(sizes @ forest.cardinalities[variables])
    return EliminationOrder(variables, sizes, int(nodes["width"].max()), work)


def _create_forest(graph: CompiledGraph, order: EliminationOrder) -> _Forest:
    tree = build_bucket_tree(graph, order.variables, is_partial=True)
    assert tree is not None  # The order is within `MAX_WIDTH`.
    starts, count = tree.messages["scope_start"], len(order.variables)
    nodes = np.full(count, _NO_NODE, _NODE)
    nodes["variable"], nodes["message_size"] = order.variables, order.message_sizes
    nodes["width"] = widths = tree.messages["scope_stop"] - starts
    nodes["parent"] = np.where(widths > 0, tree.scopes[starts], _NO_NODE)
    scopes = np.zeros((count + 1, min(order.width + _EXTRA_WIDTH, MAX_WIDTH)), np.int64)
    positions = tree.scopes[starts[0] : starts[0] + widths.sum()]
    scopes[:-1][np.arange(scopes.shape[1]) < widths[:, None]] = tree.variables[positions]
    first_children, siblings = [_NO_NODE] * (count + 1), []
    for node, parent in enumerate(nodes["parent"].tolist()):
        siblings.append(first_children[parent])
        first_children[parent] = node
    nodes["first_child"], nodes["next_sibling"] = first_children[:-1], siblings
    marks = np.zeros(graph.variable_count, np.int64)
    return _Forest(nodes, scopes.ravel(), marks, graph.cardinalities)


def _list_children_first(parents: list[int]) -> list[int]:
    """Return the nodes in postorder, in which a message is mostly used while still in the cache."""
    children: list[list[int]] = [[] for _ in range(len(parents) + 1)]
    for node, parent in enumerate(parents):
        children[parent].append(node)
    preorder, stack = [], children[_NO_NODE]
    while stack:
        preorder.append(stack.pop())
        stack += children[preorder[-1]]
    return preorder[::-1]


@span_kernel
def _run_sweeps(graph: CompiledGraph, forest: _Forest, thresholds: Floats, count: int) -> None:
    """Rotate each node in turn, if its cost grows by a factor below the next of `thresholds`."""
    graph, forest, thresholds = as_spans((graph, forest, thresholds))
    draw, sizes = 0, forest.cardinalities
    for _ in range(count):
        for node in range(len(forest.nodes)):
            lower = forest.nodes[node]
            if lower.parent != _NO_NODE:
                upper, draw = forest.nodes[lower.parent], draw + 1
                draw = draw if draw < len(thresholds) else 0
                cost = upper.message_size * sizes[upper.variable]
                cost += lower.message_size * sizes[lower.variable]
                budget = cost * thresholds[draw] - upper.message_size * sizes[lower.variable]
                width, message_size = _compute_rotated_scope(graph, forest, node)
                fits = width <= len(forest.scopes) // (len(forest.nodes) + 1)
                if fits and message_size * sizes[upper.variable] <= budget:
                    _rotate(forest, node, width, message_size)


@subroutine
def _get_scope(forest: _Forest, node: int, width: int) -> Ints:
    slot_count = len(forest.scopes) // (len(forest.nodes) + 1)
    return forest.scopes[node * slot_count :][: width if width < slot_count else slot_count]


@subroutine
def _contains(forest: _Forest, node: int, variable: int) -> bool:
    scope = _get_scope(forest, node, forest.nodes[node].width)
    index = 0
    while index < len(scope) and scope[index] != variable:
        index += 1
    return index < len(scope)


@subroutine
def _compute_rotated_scope(graph: CompiledGraph, forest: _Forest, node: int) -> tuple[int, float]:
    """Write to the scratch row the scope that the parent's variable would send from `node`.

    It is the part of the parent's present scope that is adjacent to that variable, or is in the
    message of a child that contains it, followed by the variable of `node`.
    """
    lower, marks = forest.nodes[node], forest.marks
    upper = forest.nodes[lower.parent]
    candidates = _get_scope(forest, lower.parent, upper.width)
    for index in range(len(candidates)):
        marks[candidates[index]] = 1
    for entry in range(
        graph.adjacency_offsets[upper.variable], graph.adjacency_offsets[upper.variable + 1]
    ):
        factor = graph.edge_factors[graph.adjacent_edges[entry]]
        for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
            marks[graph.edge_variables[edge]] = 0
    for side in range(2):
        child = lower.first_child if side else upper.first_child
        while child != _NO_NODE:
            if child != node and (side == 0 or _contains(forest, child, upper.variable)):
                scope = _get_scope(forest, child, forest.nodes[child].width)
                for index in range(len(scope)):
                    marks[scope[index]] = 0
            child = forest.nodes[child].next_sibling
    scope = _get_scope(forest, len(forest.nodes), upper.width + 1)
    scope[0], width, size = lower.variable, 1, float(forest.cardinalities[lower.variable])
    for index in range(len(candidates)):
        if not marks[candidates[index]]:
            if width < len(scope):
                scope[width] = candidates[index]
            width, size = width + 1, size * forest.cardinalities[candidates[index]]
    return width, size


@subroutine
def _rotate(forest: _Forest, node: int, width: int, message_size: float) -> None:
    """Exchange the variables of `node` and its parent; each child follows the one it needs."""
    lower = forest.nodes[node]
    upper = forest.nodes[lower.parent]
    source, target = _get_scope(forest, len(forest.nodes), width), _get_scope(forest, node, width)
    for index in range(width):
        target[index] = source[index]
    lower.width, lower.message_size = width, message_size
    lower.variable, upper.variable = upper.variable, lower.variable
    upper_child, lower_child = upper.first_child, lower.first_child
    upper.first_child = lower.first_child = _NO_NODE
    for side in range(2):
        child = lower_child if side else upper_child
        while child != _NO_NODE:
            record = forest.nodes[child]
            is_below = child != node and (side == 0 or _contains(forest, child, lower.variable))
            record.parent = node if is_below else lower.parent
            parent, following = forest.nodes[record.parent], record.next_sibling
            record.next_sibling, parent.first_child = parent.first_child, child
            child = following
