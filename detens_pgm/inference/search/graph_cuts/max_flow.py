"""Maximum flow by two search trees that are repaired, not rebuilt, after each augmentation.

This is the algorithm of Boykov and Kolmogorov (2004), with the distance heuristics of Kolmogorov's
thesis (2003). Edge `e` has the arcs `2 * e`, from its first node to its second, and `2 * e + 1`.
The terminals are implicit: a node's excess is its capacity from the source if positive, and to the
sink if negative. Capacities may be infinite. An augmentation subtracts the smallest capacity of its
path, so it saturates that arc exactly in floating point too.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detens_pgm.inference.arrays import Floats, Ints, Records, define_record
from detens_pgm.inference.slices import Slices, split_range
from detens_pgm.jit import as_spans, span_kernel, subroutine
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

SOURCE_TREE, FREE, SINK_TREE = 1, 0, -1
_TERMINAL, _ORPHAN = -1, -2  # in place of a parent
_UNREACHABLE = 2**31 - 1
_MAX_INITIAL_PUSH = 1e6  # A larger capacity stands for a constraint, and would absorb other flows.

_ARC = np.dtype((np.record, [("head", "i4"), ("arc", "i4")]))
# `arc` joins the node and its parent, in the direction from the source to the sink. `distance`
# from the terminal was valid after augmentation number `timestamp`.
_NODE = np.dtype(
    (
        np.record,
        [("timestamp", "i8"), *((f, "i4") for f in ("parent", "arc", "distance", "queued"))],
    )
)
_SCALARS = define_record("queue_start queue_stop orphan_start orphan_stop timestamp is_unbounded")


class FlowNetwork(NamedTuple):
    """A residual network. Its user sets `excesses`, `residuals` and `flows`."""

    excesses: Floats  # by node
    residuals: Floats  # by arc
    flows: Floats  # by edge: the net flow from its first node to its second
    trees: NDArray[np.int8]  # by node; in the end, `SOURCE_TREE` is what the source reaches
    arc_offsets: NDArray[np.int32]  # by node: its entries in `arcs`
    arcs: Records
    nodes: Records
    queue: NDArray[np.int32]  # the active nodes; this and `orphans` are ring buffers
    orphans: NDArray[np.int32]
    scalars: Records  # one record

    @property
    def is_unbounded(self) -> bool:
        """Whether the last flow met a path of infinite capacity."""
        return bool(self.scalars[0]["is_unbounded"])


def build_network(node_count: int, endpoints: Ints) -> Generator[int, None, FlowNetwork]:
    """Build the network in which arc `a` leaves the node `endpoints[a]`, with zero flow."""
    arc_count, offsets = len(endpoints), np.zeros(node_count + 1, np.int32)
    network = FlowNetwork(
        excesses=np.empty(node_count),
        residuals=np.empty(arc_count),
        flows=np.zeros(arc_count // 2),
        trees=np.zeros(node_count, np.int8),
        arc_offsets=offsets,
        arcs=np.empty(arc_count, _ARC),
        nodes=np.empty(node_count, _NODE),
        queue=np.empty(node_count + 1, np.int32),
        orphans=np.empty(node_count + 1, np.int32),
        scalars=np.zeros(1, _SCALARS),
    )
    for is_counting in (True, False):
        for start, stop, work in split_range(arc_count, 1):
            _sort_arcs(network, endpoints, start, stop, is_counting)
            yield work
        if is_counting:
            np.cumsum(offsets, out=offsets)
    return network


@span_kernel
def _sort_arcs(
    network: FlowNetwork, endpoints: Ints, start: int, stop: int, is_counting: bool
) -> None:
    """Run a slice of either pass of a counting sort, from the last arc to the first."""
    network, endpoints = as_spans((network, endpoints))
    for step in range(start, stop):
        arc = len(endpoints) - 1 - step
        index = network.arc_offsets[endpoints[arc]] + (1 if is_counting else -1)
        network.arc_offsets[endpoints[arc]] = index
        if not is_counting:
            network.arcs[index].head, network.arcs[index].arc = endpoints[arc ^ 1], arc


def maximize_flow(network: FlowNetwork) -> Slices:
    """Augment the flow until it is maximal or `is_unbounded`."""
    network.scalars.fill(0)
    for start, stop, work in split_range(len(network.nodes), 6):
        _initialize_trees(network, start, stop)
        yield work
    while work := _search_paths(network, DEADLINE_CHECK_INTERVAL):
        yield work


@span_kernel
def _initialize_trees(network: FlowNetwork, start: int, stop: int) -> None:
    """Push each node's excess on to later nodes; what keeps an excess is a root.

    Excesses of opposite signs cancel on the way, which saves most of the short augmentations.
    Only the source's roots start active: the flow is maximal once the source tree cannot grow.
    """
    network = as_spans(network)
    queue_stop = network.scalars[0].queue_stop
    for index in range(start, stop):
        node, excess = network.nodes[index], network.excesses[index]
        for entry in range(network.arc_offsets[index], network.arc_offsets[index + 1]):
            head, arc = network.arcs[entry].head, network.arcs[entry].arc
            if head > index:
                capacity, reverse_capacity = network.residuals[arc], network.residuals[arc ^ 1]
                amount = capacity if capacity < excess else excess
                amount = amount if amount > -reverse_capacity else -reverse_capacity
                if abs(amount) < _MAX_INITIAL_PUSH:
                    _push_flow(network, arc, amount)
                    network.excesses[head] += amount
                    excess -= amount
        network.excesses[index] = excess
        network.trees[index] = int(excess > 0) - int(excess < 0)
        node.parent, node.distance, node.timestamp, node.queued = _TERMINAL, 1, 0, excess > 0
        network.queue[queue_stop] = index
        queue_stop += excess > 0
    network.scalars[0].queue_stop = queue_stop


@span_kernel
def _search_paths(network: FlowNetwork, max_work: int) -> int:
    """Grow the trees, and augment where they meet; return the work, which is 0 in the end."""
    network = as_spans(network)
    scalars, work = network.scalars[0], 0
    while work < max_work and scalars.queue_start != scalars.queue_stop:
        if scalars.is_unbounded:
            break
        node = network.queue[scalars.queue_start]
        work += 2 + network.arc_offsets[node + 1] - network.arc_offsets[node]
        index = _grow_tree(network, node) if network.trees[node] != FREE else -1
        if index < 0:
            network.nodes[node].queued = False
            scalars.queue_start = _increment_index(network, scalars.queue_start)
            continue
        scalars.timestamp += 1
        first, second, arc = node, network.arcs[index].head, network.arcs[index].arc
        if network.trees[node] == SINK_TREE:
            first, second, arc = second, first, arc ^ 1
        work += _augment_path(network, first, second, arc)
        while scalars.orphan_start != scalars.orphan_stop:
            orphan = network.orphans[scalars.orphan_start]
            scalars.orphan_start = _increment_index(network, scalars.orphan_start)
            work += _adopt_orphan(network, orphan)
    return work


@subroutine
def _increment_index(network: FlowNetwork, index: int) -> int:
    return index + 1 if index + 1 < len(network.queue) else 0


@subroutine
def _activate_node(network: FlowNetwork, node: int) -> None:
    if not network.nodes[node].queued:
        scalars = network.scalars[0]
        network.nodes[node].queued, network.queue[scalars.queue_stop] = True, node
        scalars.queue_stop = _increment_index(network, scalars.queue_stop)


@subroutine
def _add_orphan(network: FlowNetwork, node: int) -> None:
    scalars = network.scalars[0]
    network.nodes[node].parent, network.orphans[scalars.orphan_stop] = _ORPHAN, node
    scalars.orphan_stop = _increment_index(network, scalars.orphan_stop)


@subroutine
def _grow_tree(network: FlowNetwork, node: int) -> int:
    """Attach the node's free neighbours; return an entry of `arcs` to the other tree, or -1."""
    tree, parent = network.trees[node], network.nodes[node]
    for index in range(network.arc_offsets[node], network.arc_offsets[node + 1]):
        head, arc = network.arcs[index].head, network.arcs[index].arc ^ (tree == SINK_TREE)
        child, head_tree = network.nodes[head], network.trees[head]
        if head_tree == tree and (
            child.distance <= parent.distance or child.timestamp > parent.timestamp
        ):
            continue
        if network.residuals[arc] > 0:
            if head_tree == -tree:
                return index
            child.parent, child.arc = node, arc
            child.timestamp, child.distance = parent.timestamp, parent.distance + 1
            if head_tree == FREE:
                network.trees[head] = tree
                _activate_node(network, head)
    return -1


@subroutine
def _push_flow(network: FlowNetwork, arc: int, amount: float) -> None:
    network.residuals[arc] -= amount
    network.residuals[arc ^ 1] += amount
    network.flows[arc >> 1] += amount * (1 - 2 * (arc & 1))


@subroutine
def _augment_path(network: FlowNetwork, first: int, second: int, middle_arc: int) -> int:
    """Saturate the path whose `middle_arc` leads from the source tree to the sink tree."""
    nodes, amount, work = network.nodes, network.residuals[middle_arc], 16
    for side in range(2):
        node = second if side else first
        while nodes[node].parent != _TERMINAL:
            residual, node, work = network.residuals[nodes[node].arc], nodes[node].parent, work + 2
            amount = residual if residual < amount else amount
        capacity = abs(network.excesses[node])
        amount = capacity if capacity < amount else amount
    if amount == math.inf:
        network.scalars[0].is_unbounded = True
        return work
    _push_flow(network, middle_arc, amount)
    for side in range(2):
        node = second if side else first
        while nodes[node].parent != _TERMINAL:
            arc, parent = nodes[node].arc, nodes[node].parent
            _push_flow(network, arc, amount)
            if network.residuals[arc] == 0:
                _add_orphan(network, node)
            node = parent
        network.excesses[node] += amount if side else -amount
        if network.excesses[node] == 0:
            _add_orphan(network, node)
    return work


@subroutine
def _find_distance(network: FlowNetwork, start: int) -> tuple[int, int]:
    """Return a node's distance from its terminal, which its path then caches, and the work."""
    nodes, timestamp, node, length = network.nodes, network.scalars[0].timestamp, start, 0
    while nodes[node].timestamp != timestamp and nodes[node].parent >= 0:
        node, length = nodes[node].parent, length + 1
    if nodes[node].parent == _ORPHAN:
        return _UNREACHABLE, length
    distance, node = nodes[node].distance + length, start
    for step in range(length):
        nodes[node].timestamp, nodes[node].distance = timestamp, distance - step
        node = nodes[node].parent
    return distance, length


@subroutine
def _adopt_orphan(network: FlowNetwork, orphan: int) -> int:
    """Give `orphan` the parent nearest to its terminal, or else free it; return the work."""
    tree, node = network.trees[orphan], network.nodes[orphan]
    start, stop = network.arc_offsets[orphan], network.arc_offsets[orphan + 1]
    min_distance, parent, work = _UNREACHABLE, _ORPHAN, 4 * int(stop - start)
    for index in range(start, stop):
        head, arc = network.arcs[index].head, network.arcs[index].arc ^ (tree == SOURCE_TREE)
        if network.trees[head] == tree and network.residuals[arc] > 0:
            distance, length = _find_distance(network, head)
            work += length
            if distance < min_distance:
                min_distance, parent, node.arc = distance, head, arc
    if parent != _ORPHAN:
        node.parent, node.distance = parent, min_distance + 1
        node.timestamp = network.scalars[0].timestamp
        return work
    network.trees[orphan] = FREE
    for index in range(start, stop):
        head, arc = network.arcs[index].head, network.arcs[index].arc ^ (tree == SOURCE_TREE)
        if network.trees[head] == tree:
            if network.residuals[arc] > 0:
                _activate_node(network, head)
            if network.nodes[head].parent == orphan:
                _add_orphan(network, head)
    return work
