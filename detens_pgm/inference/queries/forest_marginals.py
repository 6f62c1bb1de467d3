"""Exact marginals and samples on a forest, from the factors' own messages and with no table."""

import math
from functools import reduce

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.forward_sampling import draw_label, exponentiate_scores
from detens_pgm.inference.elimination.planning import Limits
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.factors.base import MAX_EXPANDED_ENTRIES, count_entries
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.state import (
    UNASSIGNED,
    Reparameterization,
    clamp_incoming,
    create_state,
    get_beliefs,
    load_incoming,
    marginalize_factor,
)
from detens_pgm.inference.message_passing.traversal import Traversal, compute_breadth_first_order
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.exact_inference import RowMarginals, split_by_variable
from detens_pgm.inference.semiring import copy_scores, reduce_scores
from detens_pgm.inference.table_arrays import UNOBSERVED
from detens_pgm.jit import as_spans, span_kernel, subroutine

_MAX_JOINT_ENTRIES = 2**16  # Each takes a pass over the forest.


class _Forest:
    """The two sweeps of sum-product. Unlike loopy ones, they keep what they normalise away."""

    def __init__(self, problem: Problem, limits: Limits) -> None:
        self.graph, self.state, self._limits = problem.graph, create_state(problem, 1.0), limits
        self.traversal = compute_breadth_first_order(self.graph)

    def send_inwards(self, row: Ints | None = None) -> float:
        """Return log Z given the observed labels of `row`."""
        graph, state = self.graph, self.state
        self._limits.check_deadline()
        state.messages[:], state.beliefs[:] = 0, graph.unaries
        if row is not None:
            labels = row.repeat(graph.cardinalities)
            indices = np.arange(len(labels)) - graph.label_offsets[:-1].repeat(graph.cardinalities)
            state.beliefs[(labels != UNOBSERVED) & (labels != indices)] = -math.inf
        return graph.constant + _run_sweep(graph, state, self.traversal, True)

    def send_outwards(self) -> Floats:
        """Return all marginals, after an inward sweep that found Z > 0."""
        self._limits.check_deadline()
        _run_sweep(self.graph, self.state, self.traversal, False)
        return np.exp(self.state.beliefs)


def compute_forest_marginals(
    problem: Problem, joint_scope: tuple[int, ...], limits: Limits
) -> RowMarginals:
    """Return the answer for one row with no evidence."""
    forest, shape = _Forest(problem, limits), [problem.cardinalities[v] for v in joint_scope]
    if math.prod(shape) > _MAX_JOINT_ENTRIES:
        raise UnsupportedProblemError(
            f"a joint marginal beside large structured factors may have {_MAX_JOINT_ENTRIES:,} "
            f"entries, got {math.prod(shape):,}"
        )
    marginals, joint = np.zeros(len(forest.graph.unaries)), np.zeros(shape or 0)
    if (log_partition := forest.send_inwards()) > -math.inf:
        marginals, row = forest.send_outwards(), np.full(len(problem.cardinalities), UNOBSERVED)
        for labels in np.ndindex(joint.shape):
            row[list(joint_scope)] = labels
            joint[labels] = math.exp(forest.send_inwards(row) - log_partition)
    return RowMarginals(np.array([log_partition]), marginals[None], joint.reshape(1, -1))


def compute_forest_factor_marginals(
    problem: Problem, row: Ints, limits: Limits
) -> tuple[float, Floats, list[Floats | None]]:
    """Return log Z, the marginals, and the joint marginal of each factor that is small enough."""
    forest, graph, sizes = _Forest(problem, limits), problem.graph, problem.cardinalities
    if (log_partition := forest.send_inwards(row)) == -math.inf:
        return log_partition, graph.unaries, []
    probabilities, joints = forest.send_outwards(), list[Floats | None]()
    beliefs = split_by_variable(forest.state.beliefs, graph.label_offsets)
    messages = split_by_variable(forest.state.messages, graph.message_offsets)
    indices = [index for group in problem.groups for index in group.factor_indices.tolist()]
    first_edges = dict(zip(indices, graph.edge_offsets.tolist(), strict=False))
    for index, factor in enumerate(problem.stored_factors):
        limits.check_deadline()
        if count_entries(factor, sizes) > MAX_EXPANDED_ENTRIES:
            joints.append(None)
        elif index in first_edges:
            edges = enumerate(factor.scope, first_edges[index])
            incoming = [beliefs[variable] - messages[edge] for edge, variable in edges]
            scores = factor.dense(sizes) + reduce(np.add.outer, incoming)
            weights = np.exp(scores - scores.max())
            joints.append(weights / weights.sum())
        else:
            joints.append(np.exp(beliefs[factor.scope[0]]) if factor.scope else np.ones(()))
    return log_partition, probabilities, joints


def draw_forest_samples(
    problem: Problem, count: int, limits: Limits, generator: np.random.Generator
) -> tuple[float, Ints]:
    """Return log Z, and samples of shape (count, variables)."""
    forest = _Forest(problem, limits)
    samples = np.full((count, len(problem.cardinalities)), UNASSIGNED)
    log_partition, scores = forest.send_inwards(), np.empty(max(problem.cardinalities))
    for labels in samples if log_partition > -math.inf else ():
        limits.check_deadline()
        uniforms = generator.random(len(labels))
        _draw_outwards(forest.graph, forest.state, forest.traversal, uniforms, scores, labels)
    return log_partition, samples


@span_kernel
def _run_sweep(
    graph: CompiledGraph, state: Reparameterization, traversal: Traversal, is_inward: bool
) -> float:
    """Update the beliefs towards the roots or from them; inwards, the result is log Z."""
    graph, state, traversal = as_spans((graph, state, traversal))
    log_partition, count = 0.0, len(traversal.factors)
    for variable in range(len(traversal.variables) if is_inward else 0):
        log_partition += _normalize(get_beliefs(graph, state, variable))
    for step in range(count):
        if log_partition == -math.inf:
            break
        factor = traversal.factors[count - 1 - step if is_inward else step]
        load_incoming(graph, state, factor)
        marginalize_factor(graph, state, factor, 1.0, -math.inf)
        first = graph.message_offsets[graph.edge_offsets[factor]]
        for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
            if (edge == traversal.parent_edges[factor]) == is_inward:
                beliefs = get_beliefs(graph, state, graph.edge_variables[edge])
                marginals = state.marginals[graph.message_offsets[edge] - first :][: len(beliefs)]
                log_partition += _normalize(marginals)
                for label in range(len(beliefs)):
                    if marginals[label] > -math.inf:
                        change = marginals[label] - beliefs[label]
                        state.messages[graph.message_offsets[edge] + label] = change
                    beliefs[label] = marginals[label]
    return log_partition


@subroutine
def _normalize(scores: Floats) -> float:
    """Subtract and return the log of the scores' total probability."""
    total = reduce_scores(scores, 1.0)
    for index in range(len(scores) if total > -math.inf else 0):
        scores[index] -= total
    return total


@span_kernel
def _draw_outwards(
    graph: CompiledGraph,
    state: Reparameterization,
    traversal: Traversal,
    uniforms: Floats,
    scores: Floats,
    labels: Ints,
) -> None:
    """Draw each root from its beliefs, and each other variable from its factor's marginal."""
    graph, state, traversal = as_spans((graph, state, traversal))
    uniforms, scores, labels = as_spans((uniforms, scores, labels))
    for step in range(len(labels)):
        variable = traversal.variables[step]
        source = get_beliefs(graph, state, variable)
        for entry in range(
            graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
        ):
            edge = graph.adjacent_edges[entry]
            factor = graph.edge_factors[edge]
            if edge != traversal.parent_edges[factor]:
                load_incoming(graph, state, factor)
                clamp_incoming(graph, state, factor, labels)
                marginalize_factor(graph, state, factor, 1.0, -math.inf)
                first = graph.message_offsets[graph.edge_offsets[factor]]
                source = state.marginals[graph.message_offsets[edge] - first :][: len(source)]
        copy_scores(source, scores)
        total = exponentiate_scores(scores[: len(source)], 1.0)[1]
        labels[variable] = draw_label(scores[: len(source)], total, uniforms[step])
