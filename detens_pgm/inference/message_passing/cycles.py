"""Cycles of pairwise tables as clusters of the dual: finding frustrated ones, and their update.

A cycle adds a message to the table of each of its factors, and keeps minus their sum as a residual
of its own. An update makes that residual at most 0, so the beliefs still give a bound.
"""

import math
from typing import NamedTuple

from detens_pgm.inference.arrays import Floats, Ints, Records, define_record
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.state import Reparameterization, get_beliefs
from detens_pgm.inference.semiring import fill_scores, find_argmax
from detens_pgm.jit import as_spans, span_kernel, subroutine

MAX_LENGTH = 32
# A cycle enters a factor by `edge`. Its message has a row for each label of that edge's variable.
LINK = define_record("edge other_edge message_offset")
VISIT = define_record("mark link parity depth")  # by variable; `link` is the edge that reached it


class Cycles(NamedTuple):
    """The links of cycle `i` are `links[offsets[i] : offsets[i + 1]]`."""

    offsets: Ints
    links: Records
    messages: Floats
    incoming: Floats  # workspace, as long as one cycle's messages; as are the next
    marginals: Floats
    sweeps: Floats  # workspace: forward and backward scores, by position and label


@span_kernel
def update_cycles(
    graph: CompiledGraph, state: Reparameterization, cycles: Cycles, start: int, max_work: int
) -> tuple[int, int]:
    """Update the cycles from `start` on; return the next one and the work."""
    graph, state, cycles = as_spans((graph, state, cycles))
    cycle, work = start, 0
    while cycle < len(cycles.offsets) - 1 and work < max_work:
        links = cycles.links[cycles.offsets[cycle] : cycles.offsets[cycle + 1]]
        entry_count = _load_tables(graph, state, cycles, links)
        fill_scores(cycles.marginals[:entry_count], -math.inf)
        for label in range(graph.edge_cardinalities[links[0].edge]):
            _maximize_chain(graph, cycles, links, label)
            work += 2 * entry_count
        _store_tables(graph, state, cycles, links)
        cycle, work = cycle + 1, work + 4 * entry_count
    return cycle, work


@subroutine
def _get_table(graph: CompiledGraph, edge: int, other_edge: int) -> tuple[Floats, int, int]:
    """Return the table of a pairwise factor, and the strides of its two edges."""
    table = graph.values[graph.value_offsets[graph.edge_factors[edge]] :]
    if edge < other_edge:
        return table, graph.edge_cardinalities[other_edge], 1
    return table, 1, graph.edge_cardinalities[edge]


@subroutine
def _load_tables(
    graph: CompiledGraph, state: Reparameterization, cycles: Cycles, links: Records
) -> int:
    """Move the beliefs into the factors; set `incoming` to their residuals without the cycle."""
    entry = 0
    for index in range(len(links)):
        edge, other_edge = links[index].edge, links[index].other_edge
        table, stride, other_stride = _get_table(graph, edge, other_edge)
        beliefs = get_beliefs(graph, state, graph.edge_variables[edge])
        messages = state.messages[graph.message_offsets[edge] :]
        other_messages = state.messages[graph.message_offsets[other_edge] :]
        own_messages = cycles.messages[links[0].message_offset :]
        for row in range(len(beliefs)):
            if beliefs[row] > -math.inf:
                messages[row], beliefs[row] = messages[row] - beliefs[row], 0.0
            for column in range(graph.edge_cardinalities[other_edge]):
                score = table[row * stride + column * other_stride] - own_messages[entry]
                score += beliefs[row] - messages[row] - other_messages[column]
                cycles.incoming[entry], entry = score, entry + 1
    return entry


@subroutine
def _maximize_chain(graph: CompiledGraph, cycles: Cycles, links: Records, first_label: int) -> None:
    """Raise `marginals` to those of the chain that is left with the first variable fixed."""
    forward, start, entry = cycles.sweeps, 0, 0
    for label in range(graph.edge_cardinalities[links[0].edge]):
        forward[label] = 0.0 if label == first_label else -math.inf
    for index in range(len(links)):
        height = graph.edge_cardinalities[links[index].edge]
        width, following = (
            graph.edge_cardinalities[links[index].other_edge],
            forward[start + height :],
        )
        fill_scores(following[:width], -math.inf)
        for row in range(height):
            for column in range(width if forward[start + row] > -math.inf else 0):
                total = forward[start + row] + cycles.incoming[entry + row * width + column]
                following[column] = total if total > following[column] else following[column]
        start, entry = start + height, entry + height * width
    # Going back, each variable's forward scores are overwritten by its backward ones.
    for label in range(graph.edge_cardinalities[links[0].edge]):
        forward[start + label] = 0.0 if label == first_label else -math.inf
    for index in range(len(links) - 1, -1, -1):
        height = graph.edge_cardinalities[links[index].edge]
        width, backward = graph.edge_cardinalities[links[index].other_edge], forward[start:]
        start, entry = start - height, entry - height * width
        for row in range(height):
            prefix, max_suffix = forward[start + row], -math.inf
            scores, marginals = (
                cycles.incoming[entry + row * width :],
                cycles.marginals[entry + row * width :],
            )
            for column in range(width if prefix > -math.inf else 0):
                suffix = scores[column] + backward[column]
                max_suffix = suffix if suffix > max_suffix else max_suffix
                total = prefix + suffix
                marginals[column] = total if total > marginals[column] else marginals[column]
            forward[start + row] = max_suffix


@subroutine
def _store_tables(
    graph: CompiledGraph, state: Reparameterization, cycles: Cycles, links: Records
) -> None:
    """Give each factor an equal share of its max-marginals as its residual."""
    entry, share, own_messages = 0, 1 / len(links), cycles.messages[links[0].message_offset :]
    for index in range(len(links)):
        edge, other_edge = links[index].edge, links[index].other_edge
        table, stride, other_stride = _get_table(graph, edge, other_edge)
        messages = state.messages[graph.message_offsets[edge] :]
        other_messages = state.messages[graph.message_offsets[other_edge] :]
        state.is_absorbed[graph.edge_factors[edge]] = False
        for row in range(graph.edge_cardinalities[edge]):
            for column in range(graph.edge_cardinalities[other_edge]):
                residual = share * cycles.marginals[entry]
                table[row * stride + column * other_stride] = (
                    residual + messages[row] + other_messages[column]
                )
                own_messages[entry] = (
                    residual - cycles.incoming[entry] if residual > -math.inf else 0
                )
                entry += 1


@span_kernel
def compute_agreements(
    graph: CompiledGraph, state: Reparameterization, factors: Ints, agreements: Floats
) -> None:
    """Set how much each pair prefers that both or neither of its variables has its best label."""
    graph, state, factors, agreements = as_spans((graph, state, factors, agreements))
    for index in range(len(factors)):
        edge = graph.edge_offsets[factors[index]]
        table, stride, _ = _get_table(graph, edge, edge + 1)
        beliefs = get_beliefs(graph, state, graph.edge_variables[edge])
        other_beliefs = get_beliefs(graph, state, graph.edge_variables[edge + 1])
        best, other_best = find_argmax(beliefs), find_argmax(other_beliefs)
        messages, agreeing, differing = (
            state.messages[graph.message_offsets[edge] :],
            -1e300,
            -1e300,
        )
        for row in range(len(beliefs)):
            for column in range(len(other_beliefs)):
                score = table[row * stride + column] + beliefs[row] + other_beliefs[column]
                score -= messages[row] + messages[len(beliefs) + column]
                if (row == best) == (column == other_best):
                    agreeing = score if score > agreeing else agreeing
                else:
                    differing = score if score > differing else differing
        agreements[factors[index]] = agreeing - differing


@span_kernel
def find_frustrated_cycles(
    graph: CompiledGraph,
    agreements: Floats,
    factors: Ints,
    workspace: tuple[Records, Ints],
    paths: Ints,
    max_work: int,
) -> tuple[int, int]:
    """Find for each of `factors` a shortest cycle of stronger factors that cannot all be satisfied.

    Such a cycle has an odd number of negative agreements, and adding it lowers the bound by about
    the weakest one (Sontag, Choe and Li, 2012). Its entering edges go to the factor's `MAX_LENGTH`
    entries of `paths`. The length of the queue limits each search. Returns how many factors were
    done, and the work.
    """
    graph, agreements, factors = as_spans((graph, agreements, factors))
    (visits, queue), paths = as_spans((workspace, paths))
    index, work = 0, 0
    while index < len(factors) and work < max_work:
        first_edge = graph.edge_offsets[factors[index]]
        edge, search_work = _search_path(graph, agreements, first_edge, visits, queue)
        path, length = paths[index * MAX_LENGTH :], 0
        while edge >= 0:
            path[length], length = _get_other_edge(graph, edge), length + 1
            edge = visits[graph.edge_variables[edge]].link
        if length:
            path[length] = first_edge
        index, work = index + 1, work + search_work
    return index, work


@subroutine
def _get_other_edge(graph: CompiledGraph, edge: int) -> int:
    return int(2 * graph.edge_offsets[graph.edge_factors[edge]] + 1 - edge)


@subroutine
def _search_path(
    graph: CompiledGraph, agreements: Floats, first_edge: int, visits: Records, queue: Ints
) -> tuple[int, int]:
    """Go breadth first from one variable of a factor to the other; return the last edge or -1."""
    own_factor, target = graph.edge_factors[first_edge], graph.edge_variables[first_edge + 1]
    queue[0], count, head, work = graph.edge_variables[first_edge], 1, 0, 8
    root, min_strength = visits[queue[0]], abs(agreements[own_factor])
    root.mark, root.link, root.parity, root.depth = first_edge, -1, agreements[own_factor] < 0, 2
    while head < count:
        variable, visit, head = queue[head], visits[queue[head]], head + 1
        for index in range(
            graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
        ):
            edge, work = graph.adjacent_edges[index], work + 3
            agreement = agreements[graph.edge_factors[edge]]
            if abs(agreement) >= min_strength and graph.edge_factors[edge] != own_factor:
                neighbour = graph.edge_variables[_get_other_edge(graph, edge)]
                parity, other = visit.parity ^ (agreement < 0), visits[neighbour]
                if neighbour == target and parity:
                    return edge, work
                is_new = neighbour != target and other.mark != first_edge
                if is_new and count < len(queue) and visit.depth < MAX_LENGTH:
                    other.mark, other.link, other.parity = first_edge, edge, parity
                    other.depth, queue[count], count = visit.depth + 1, neighbour, count + 1
    return -1, work
