"""The reparameterisation of a compiled graph, which message passing and search share.

Each factor sends a message to each of its variables. A variable's beliefs are its unaries plus its
messages, and a factor's residual is its score minus its messages, so that for every assignment

    score = constant + sum of beliefs + sum of residuals.

A label is in its variable's domain while its belief is above `-inf`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Flags, Floats, Ints
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.factors.kernels import ALL_AXES, KernelArguments, load_group_kernel
from detens_pgm.inference.graph import CompiledGraph, repeat_by_factor
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.problem import Problem
from detens_pgm.jit import subroutine
from detens_pgm.jit.addresses import call_address

UNASSIGNED = -1  # in place of a label


class Reparameterization(NamedTuple):
    """Messages, beliefs and domains, with the workspaces of the factor being updated."""

    beliefs: Floats
    messages: Floats
    domain_sizes: Ints  # by variable; only dual updates maintain this and the next two
    row_counts: Ints  # by factor: the rows that search has not dropped
    is_absorbed: Flags  # by factor: its residual is 0 on the domains, so it needs no update
    kernel_addresses: Ints  # by factor
    incoming: Floats
    marginals: Floats
    float_workspace: Floats
    int_workspace: Ints
    extra_work: Ints


def create_state(
    problem: Problem,
    temperature: float = 0.0,
    graph: CompiledGraph | None = None,
    kernel_addresses: Sequence[int] | None = None,
) -> Reparameterization:
    """Return zero messages for `problem.graph`, or for a `graph` that search derived from it."""
    if reason := get_unsupported_reason(problem):
        raise UnsupportedProblemError(reason)
    graph, groups = graph or problem.graph, problem.groups
    if kernel_addresses is None:
        kernel_addresses = [load_group_kernel(group, temperature) for group in groups]
    label_count, workspace_size = _get_workspace_sizes(problem)
    return Reparameterization(
        beliefs=graph.unaries.copy(),
        messages=np.zeros(graph.message_offsets[-1]),
        domain_sizes=graph.count_feasible_labels(),
        row_counts=graph.row_counts.copy(),
        is_absorbed=np.zeros(graph.factor_count, bool),
        kernel_addresses=repeat_by_factor(groups, kernel_addresses),
        incoming=np.empty(label_count),
        marginals=np.empty(label_count),
        float_workspace=np.empty(workspace_size),
        int_workspace=np.empty(workspace_size, np.int64),
        extra_work=np.zeros(1, np.int64),
    )


def _get_workspace_sizes(problem: Problem) -> tuple[int, int]:
    """Return upper bounds on the labels of one scope, and on a kernel's workspace."""
    sizes, label_count, workspace_size = problem.cardinalities, 0, 0
    max_size, total_size = max(sizes, default=0), len(problem.graph.unaries)
    for group in problem.groups:
        count = min(group.scopes.shape[1] * max_size, total_size)
        label_count = max(label_count, count)
        workspace_size = max(workspace_size, group.get_workspace_size(count))
    return label_count, workspace_size


@subroutine
def get_beliefs(graph: CompiledGraph, state: Reparameterization, variable: int) -> Floats:
    return state.beliefs[graph.label_offsets[variable] : graph.label_offsets[variable + 1]]


@subroutine
def load_incoming(graph: CompiledGraph, state: Reparameterization, factor: int) -> None:
    """Set `state.incoming` to the variable-to-factor messages: beliefs minus the factor's own."""
    index = 0
    messages = state.messages[graph.message_offsets[graph.edge_offsets[factor]] :]
    for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
        beliefs = state.beliefs[graph.label_offsets[graph.edge_variables[edge]] :]
        for label in range(graph.edge_cardinalities[edge]):
            belief, difference = beliefs[label], beliefs[label] - messages[index]
            state.incoming[index], index = difference if belief > -math.inf else belief, index + 1


@subroutine
def clamp_incoming(
    graph: CompiledGraph, state: Reparameterization, factor: int, labels: Ints
) -> None:
    """Fix `state.incoming` at the label of each variable that is not `UNASSIGNED`."""
    start = 0
    for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
        assigned, size = labels[graph.edge_variables[edge]], graph.edge_cardinalities[edge]
        for label in range(0 if assigned == UNASSIGNED else size):
            state.incoming[start + label] = 0.0 if label == assigned else -math.inf
        start += size


@subroutine
def marginalize_factor(
    graph: CompiledGraph,
    state: Reparameterization,
    factor: int,
    temperature: float,
    threshold: float,
) -> int:
    """Call the factor's kernel on `state.incoming`; see `factors.kernels`."""
    return marginalize_axis(graph, state, factor, temperature, threshold, ALL_AXES)


@subroutine
def marginalize_axis(
    graph: CompiledGraph,
    state: Reparameterization,
    factor: int,
    temperature: float,
    threshold: float,
    axis: int,
) -> int:
    """Do the same for a caller that reads the marginals of one `axis` alone."""
    start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
    label_count = graph.message_offsets[stop] - graph.message_offsets[start]
    arguments = KernelArguments(
        graph.edge_cardinalities[start:stop],
        graph.values[graph.value_offsets[factor] :],
        graph.rows[graph.row_offsets[factor] :],
        state.row_counts[factor],
        state.incoming[:label_count],
        state.marginals[:label_count],
        state.float_workspace,
        state.int_workspace,
        state.extra_work,
        temperature,
        threshold,
        axis,
    )
    return call_address(state.kernel_addresses[factor], arguments)


@subroutine
def evaluate_labels(graph: CompiledGraph, state: Reparameterization, labels: Ints) -> float:
    """Return an assignment's score, or `-inf` if it uses a row that search has dropped.

    A factor's score is its marginal with all variables fixed, so this does not round as a sum of
    beliefs and residuals would.
    """
    score = graph.constant
    for variable in range(len(labels)):
        score += graph.unaries[graph.label_offsets[variable] + labels[variable]]
    for factor in range(len(graph.row_counts)):
        if score == -math.inf:
            break
        clamp_incoming(graph, state, factor, labels)
        marginalize_factor(graph, state, factor, 0.0, -math.inf)
        score += state.marginals[labels[graph.edge_variables[graph.edge_offsets[factor]]]]
    return score
