"""Block-coordinate descent on the dual of the local-polytope relaxation.

After a factor's update its residual is at most 0. Once every factor has had one, the constant plus
each variable's highest belief is an upper bound on the score.
"""

import math

from detens_pgm.inference.factors.kernels import ENTAILED
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.state import (
    Reparameterization,
    get_beliefs,
    load_incoming,
    marginalize_factor,
)
from detens_pgm.inference.semiring import find_max
from detens_pgm.jit import subroutine

ALL_EDGES = -1


@subroutine
def sum_max_beliefs(graph: CompiledGraph, state: Reparameterization) -> float:
    """Return the dual objective, which is the bound."""
    total = graph.constant
    for variable in range(len(state.domain_sizes)):
        total += find_max(get_beliefs(graph, state, variable))
    return total


@subroutine
def apply_mplp_update(
    graph: CompiledGraph,
    state: Reparameterization,
    factor: int,
    target_edge: int,
    bound: float,
    threshold: float,
) -> float:
    """Replace the beliefs of a factor's variables by shares of its max-marginals.

    With `ALL_EDGES` the shares are equal, which is MPLP (Globerson and Jaakkola, 2007); otherwise
    `target_edge` gets all, which is dynamic programming. Labels and rows that cannot score above
    `threshold` are dropped. Returns `-inf` if none remain, and otherwise the new `bound`, which
    needs a finite `threshold`. The variable of axis `i` changed by `state.float_workspace[i]`,
    which is `inf` if its domain shrank.
    """
    start, stop, free_count = graph.edge_offsets[factor], graph.edge_offsets[factor + 1], 0
    for edge in range(start, stop):
        if threshold > -math.inf:
            bound -= find_max(get_beliefs(graph, state, graph.edge_variables[edge]))
        free_count += state.domain_sizes[graph.edge_variables[edge]] > 1
    load_incoming(graph, state, factor)
    threshold -= bound
    row_count = marginalize_factor(graph, state, factor, 0.0, threshold)
    state.is_absorbed[factor] = row_count == ENTAILED or free_count < 2
    if row_count != ENTAILED:
        state.row_counts[factor] = row_count
    for edge in range(start, stop):
        share = 1.0 if edge == target_edge else 0.0
        if free_count == 0:
            share = 1.0 if edge == start else 0.0
        elif target_edge == ALL_EDGES or free_count == 1:
            share = (state.domain_sizes[graph.edge_variables[edge]] > 1) / free_count
        change, max_belief = _set_beliefs(
            graph, state, edge, share, row_count == ENTAILED, threshold
        )
        state.float_workspace[edge - start], bound = change, bound + max_belief
    return bound


@subroutine
def _set_beliefs(
    graph: CompiledGraph,
    state: Reparameterization,
    edge: int,
    share: float,
    is_entailed: bool,
    threshold: float,
) -> tuple[float, float]:
    """Update one variable; return the range of the changes of its beliefs, and the highest one."""
    variable, offset = graph.edge_variables[edge], graph.message_offsets[edge]
    beliefs, messages = get_beliefs(graph, state, variable), state.messages[offset:]
    offset -= graph.message_offsets[graph.edge_offsets[graph.edge_factors[edge]]]
    incoming, marginals = state.incoming[offset:], state.marginals[offset:]
    min_change, max_change, max_belief = math.inf, -math.inf, -math.inf
    for label in range(len(beliefs)):
        if marginals[label] > threshold:
            belief = incoming[label] if is_entailed else share * marginals[label]
            change = belief - beliefs[label]
            beliefs[label], messages[label] = belief, belief - incoming[label]
            max_belief = belief if belief > max_belief else max_belief
            min_change = change if change < min_change else min_change
            max_change = change if change > max_change else max_change
        elif beliefs[label] > -math.inf:
            beliefs[label], min_change = -math.inf, -math.inf
            state.domain_sizes[variable] -= 1
    return max_change - min_change, max_belief


@subroutine
def apply_handshake(graph: CompiledGraph, state: Reparameterization, factor: int) -> None:
    """After an MPLP update, move each label's highest residual to its belief, axis by axis.

    The bound stays, but with many labels later updates converge several times sooner (MPLP++;
    Tourani, Shekhovtsov, Rother and Savchynskyy, 2018).
    """
    start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
    messages, index = state.messages[graph.message_offsets[start] :], 0
    for edge in range(start, stop):
        beliefs = get_beliefs(graph, state, graph.edge_variables[edge])
        for label in range(len(beliefs)):
            state.incoming[index] = -messages[index] if beliefs[label] > -math.inf else -math.inf
            index += 1
    for edge in range(start, stop):
        if state.domain_sizes[graph.edge_variables[edge]] > 1:
            marginalize_factor(graph, state, factor, 0.0, -math.inf)
            beliefs = get_beliefs(graph, state, graph.edge_variables[edge])
            offset = graph.message_offsets[edge] - graph.message_offsets[start]
            for label in range(len(beliefs)):
                residual = state.marginals[offset + label]
                if -math.inf < residual < 0:  # Above 0 is only the rounding of a huge penalty.
                    beliefs[label] += residual
                    messages[offset + label] += residual
                    state.incoming[offset + label] -= residual
