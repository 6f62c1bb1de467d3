"""Elimination orders by weighted min-fill (Kjaerulff, 1990), with the fill kept up to date.

A variable's fill is the sum, over the pairs of its neighbours that are not adjacent, of the product
of their cardinalities. Eliminating the variable with the least keeps tables small. A new edge costs
O(the lower degree of its ends), so a star takes no longer than a chain.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Flags, Floats, Ints, Records, define_record
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.tournament_tree import create_tournament_tree, set_key
from detens_pgm.jit import as_spans, span_kernel, subroutine
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

MAX_WIDTH = 128  # Beyond this, tables over a part of a bucket bound nothing.
_MIN_EDGES, _MAX_EDGES = 2**13, 2**24
_UNFINISHED, _FINISHED, _TOO_FEW_LINKS = range(3)
HASH_MULTIPLIER = 0x2545F4914F6CDD1D
_MAX_TRIES = 32
_TRY_WORK = 2000  # One more order costs about as much as this many entries for each variable.

# `first_link` starts a linked list of neighbours, from which eliminated ones are removed lazily.
_NODE = define_record(
    "cardinality degree first_link is_eliminated is_eligible",
    "neighbour_cardinality_sum fill_in noise cut_weight",
)
_CURSOR = define_record("factor keyed_count step width work")
_LINK = define_record("neighbour next_link")
_END = 0  # of a list; link 0 holds the number of links instead


class EliminationOrder(NamedTuple):
    """Variables in the order of elimination, and the size of the message that each sends."""

    variables: Ints
    message_sizes: Floats
    width: int  # the most variables in a message
    work: float  # the entries that exact elimination visits


class _InteractionGraph(NamedTuple):
    nodes: Records
    links: Records
    edge_set: Ints  # a hash table of the adjacent pairs
    tree: Ints
    keys: Floats
    clique: Ints
    cursor: Any


def find_elimination_order(
    graph: CompiledGraph,
    should_stop: Callable[[], bool] = bool,
    max_work: float = math.inf,
    is_eligible: Flags | None = None,
) -> EliminationOrder | None:
    """Try `run_min_fill` while that is cheap beside `max_work`, and beside elimination itself."""
    best = run_min_fill(graph, should_stop, 0, is_eligible)
    for seed in range(1, _MAX_TRIES):
        if best is None or 8 * seed * _TRY_WORK * (graph.variable_count + 1) > min(
            max_work, best.work
        ):
            break
        other = run_min_fill(graph, should_stop, seed, is_eligible)
        best = other if other is not None and other.work < best.work else best
    return best


def run_min_fill(
    graph: CompiledGraph,
    should_stop: Callable[[], bool] = bool,
    seed: int = 0,
    is_eligible: Flags | None = None,
    *,
    max_message_size: float = math.inf,
    cut_weights: Floats | float = 1.0,
) -> EliminationOrder | None:
    """Order the eligible variables, by default all. Seeds other than 0 perturb the fill.

    While the next message would exceed `max_message_size`, the variable of its scope with the
    highest degree times `cut_weights` is taken to be fixed, and is listed with a message size of 0.
    Those variables are a w-cutset (Bidyuk and Dechter, 2004). All variables must then be eligible.

    Returns `None` if the order is wider than `MAX_WIDTH`, or once `should_stop()`.
    """
    arities = np.bincount(graph.edge_factors, graph.edge_cardinalities > 1)
    if arities.max(initial=0) > MAX_WIDTH:
        return None
    variables = np.empty(graph.variable_count if is_eligible is None else is_eligible.sum(), int)
    sizes, scopes = np.empty(len(variables)), (graph.edge_offsets, graph.edge_variables)
    max_edges = min(max(_MIN_EDGES, 1 << int(arities @ (arities - 1)).bit_length()), _MAX_EDGES)
    while max_edges <= _MAX_EDGES:
        interactions = _create_interaction_graph(graph, max_edges, seed, is_eligible)
        interactions.nodes["cut_weight"], cursor = cut_weights, interactions.cursor
        status = _UNFINISHED
        while status == _UNFINISHED:
            status = _eliminate_variables(
                scopes, interactions, variables, sizes, float(max_message_size)
            )
            if should_stop() or (width := int(cursor["width"])) > MAX_WIDTH:
                return None
        if status == _FINISHED:
            work = float(sizes @ graph.cardinalities[variables])
            return EliminationOrder(variables, sizes, width, work)
        max_edges *= 4
    return None


def _create_interaction_graph(
    graph: CompiledGraph, max_edges: int, seed: int, is_eligible: Flags | None
) -> _InteractionGraph:
    """Return the variables with no edges yet."""
    count = graph.variable_count
    nodes = np.zeros(count, _NODE)
    nodes["cardinality"] = graph.cardinalities
    nodes["is_eligible"] = True if is_eligible is None else is_eligible
    nodes["noise"] = np.random.default_rng(seed).uniform(1, 1.5, count) if seed else 1
    return _InteractionGraph(
        nodes=nodes,
        links=np.zeros(2 * max_edges + 1, _LINK),
        edge_set=np.zeros(2 * max_edges, np.int64),
        tree=create_tournament_tree(count),
        keys=np.full(count, math.inf),
        clique=np.empty(MAX_WIDTH + 1, np.int64),
        cursor=np.zeros(1, _CURSOR)[0],
    )


@span_kernel
def _eliminate_variables(
    scopes: tuple[Ints, Ints],
    graph: _InteractionGraph,
    variables: Ints,
    message_sizes: Floats,
    max_message_size: float,
) -> int:
    """Do a slice of connecting the factors' scopes, and then of choosing the `variables`."""
    (edge_offsets, edge_variables), graph = as_spans((scopes, graph))
    variables, message_sizes = as_spans((variables, message_sizes))
    cursor, factor_count = graph.cursor, len(edge_offsets) - 1
    cursor.work = 0
    while cursor.factor < factor_count and cursor.work < DEADLINE_CHECK_INTERVAL:
        start, stop = edge_offsets[cursor.factor], edge_offsets[cursor.factor + 1]
        if not _connect_all(graph, edge_variables[start:stop]):
            return _TOO_FEW_LINKS
        cursor.factor += 1
    while cursor.keyed_count < len(graph.nodes) and cursor.work < DEADLINE_CHECK_INTERVAL:
        _update_key(graph, cursor.keyed_count)
        cursor.keyed_count, cursor.work = cursor.keyed_count + 1, cursor.work + 8
    while cursor.step < len(variables) and cursor.width <= MAX_WIDTH:
        if cursor.work >= DEADLINE_CHECK_INTERVAL:
            return _UNFINISHED
        step, cursor.step, cursor.work = cursor.step, cursor.step + 1, cursor.work + 256
        variable = variables[step] = graph.tree[1]
        node = graph.nodes[variable]
        if max_message_size < math.inf:
            neighbour, message_size = _find_cut_neighbour(graph, variable)
            if message_size > max_message_size:
                variables[step], message_sizes[step] = neighbour, 0.0
                _remove_variable(graph, neighbour)
                continue
        cursor.width = node.degree if node.degree > cursor.width else cursor.width
        if cursor.width > MAX_WIDTH:
            break
        set_key(graph.tree, graph.keys, variable, math.inf)
        link, message_size = node.first_link, 1.0
        for index in range(node.degree):
            link = _skip_eliminated(graph, link)
            graph.clique[index], link = graph.links[link].neighbour, graph.links[link].next_link
            # The keys of the clique are updated once, after all its new edges.
            set_key(graph.tree, graph.keys, graph.clique[index], math.inf)
        if node.fill_in > 0 and not _connect_all(graph, graph.clique[: node.degree]):
            return _TOO_FEW_LINKS
        node.is_eliminated = 1
        for index in range(node.degree):
            other = graph.nodes[graph.clique[index]]
            other.degree -= 1
            other.neighbour_cardinality_sum -= node.cardinality
            outside = other.neighbour_cardinality_sum - node.neighbour_cardinality_sum
            other.fill_in -= node.cardinality * (outside + other.cardinality)
            _update_key(graph, graph.clique[index])
            message_size *= other.cardinality if message_size < 1e100 else 1
        message_sizes[step] = message_size
    return _FINISHED


@subroutine
def _find_cut_neighbour(graph: _InteractionGraph, variable: int) -> tuple[int, float]:
    """Return the neighbour that is best fixed, and the size of the variable's message."""
    link, selected, max_key, message_size = graph.nodes[variable].first_link, 0, -1.0, 1.0
    for _ in range(graph.nodes[variable].degree):
        link = _skip_eliminated(graph, link)
        neighbour, link = graph.links[link].neighbour, graph.links[link].next_link
        other = graph.nodes[neighbour]
        if other.degree * other.cut_weight > max_key:
            selected, max_key = neighbour, other.degree * other.cut_weight
        message_size *= other.cardinality if message_size < 1e100 else 1
    return selected, message_size


@subroutine
def _remove_variable(graph: _InteractionGraph, variable: int) -> None:
    """Take a variable out without connecting its neighbours."""
    node = graph.nodes[variable]
    link, node.is_eliminated = node.first_link, 1
    set_key(graph.tree, graph.keys, variable, math.inf)
    for _ in range(node.degree):
        link = _skip_eliminated(graph, link)
        neighbour, link = graph.links[link].neighbour, graph.links[link].next_link
        other = graph.nodes[neighbour]
        other.degree -= 1
        other.neighbour_cardinality_sum -= node.cardinality
        other_link, graph.cursor.work = other.first_link, graph.cursor.work + 2 * other.degree
        for _ in range(other.degree):
            other_link = _skip_eliminated(graph, other_link)
            third, other_link = graph.links[other_link].neighbour, graph.links[other_link].next_link
            if graph.edge_set[_find_edge_slot(graph, third, variable)[0]] == 0:
                other.fill_in -= node.cardinality * graph.nodes[third].cardinality
        _update_key(graph, neighbour)


@subroutine
def _update_key(graph: _InteractionGraph, variable: int) -> None:
    """Rank an eligible variable by its fill, with ties going to the smaller table."""
    node = graph.nodes[variable]
    if node.is_eligible:
        key = (node.fill_in + 1e-3 * node.neighbour_cardinality_sum) * node.noise
        set_key(graph.tree, graph.keys, variable, key)


@subroutine
def _skip_eliminated(graph: _InteractionGraph, link: int) -> int:
    """Return the first link from `link` on whose neighbour remains; there must be one."""
    while graph.nodes[graph.links[link].neighbour].is_eliminated:
        link = graph.links[link].next_link
    return link


@subroutine
def _find_edge_slot(graph: _InteractionGraph, first: int, second: int) -> tuple[int, int]:
    """Return a pair's slot in `edge_set`, which holds 0 if it is not adjacent, and its key."""
    key = first << 32 | second if first > second else second << 32 | first
    mask = len(graph.edge_set) - 1
    slot = int(key) * HASH_MULTIPLIER >> 32 & mask
    while graph.edge_set[slot] and graph.edge_set[slot] != key:
        slot = (slot + 1) & mask
    return slot, key


@subroutine
def _connect_all(graph: _InteractionGraph, clique: Ints) -> bool:
    """Make all pairs adjacent, except variables with one label; false if `graph.links` is full."""
    graph.cursor.work += 2 * len(clique) ** 2
    for i in range(len(clique)):
        for j in range(i if graph.nodes[clique[i]].cardinality > 1 else 0):
            slot, key = _find_edge_slot(graph, clique[i], clique[j])
            if graph.edge_set[slot] == 0 and graph.nodes[clique[j]].cardinality > 1:
                if graph.links[_END].neighbour + 2 >= len(graph.links):
                    return False
                _add_edge(graph, clique[i], clique[j])
                graph.edge_set[slot] = key
    return True


@subroutine
def _add_edge(graph: _InteractionGraph, first: int, second: int) -> None:
    if graph.nodes[first].degree > graph.nodes[second].degree:
        first, second = second, first
    weight, shared_sum = graph.nodes[first].cardinality * graph.nodes[second].cardinality, 0
    link, previous = graph.nodes[first].first_link, _END
    graph.cursor.work += 16 + 4 * graph.nodes[first].degree
    for _ in range(graph.nodes[first].degree):
        link = _skip_eliminated(graph, link)
        if previous == _END:
            graph.nodes[first].first_link = link
        else:
            graph.links[previous].next_link = link
        neighbour, previous, link = graph.links[link].neighbour, link, graph.links[link].next_link
        if graph.edge_set[_find_edge_slot(graph, neighbour, second)[0]]:
            shared_sum += graph.nodes[neighbour].cardinality
            graph.nodes[neighbour].fill_in -= weight
            if graph.keys[neighbour] < math.inf:
                _update_key(graph, neighbour)
    for _ in range(2):
        graph.links[_END].neighbour += 1
        link, node, size = (
            graph.links[_END].neighbour,
            graph.nodes[first],
            graph.nodes[second].cardinality,
        )
        graph.links[link].neighbour, graph.links[link].next_link = second, node.first_link
        node.first_link, node.degree = link, node.degree + 1
        node.fill_in += size * (node.neighbour_cardinality_sum - shared_sum)
        node.neighbour_cardinality_sum += size
        first, second = second, first
