"""A move lets each variable choose between two labels; its best outcome is a minimum cut.

A variable on the source side takes its second label. The flow on an edge is a reparameterisation:
it moves score from the edge's first variable to its second. Any flow is therefore a valid start,
once it is clipped to the capacities (Kohli and Torr, 2005), and any flow gives a bound.
"""

import math
import sys
from collections.abc import Generator
from typing import NamedTuple

from detens_pgm.inference.arrays import Ints
from detens_pgm.inference.search.graph_cuts.assignments import clip_score
from detens_pgm.inference.search.graph_cuts.max_flow import SOURCE_TREE, FlowNetwork
from detens_pgm.inference.search.graph_cuts.pairwise_model import PairwiseModel
from detens_pgm.inference.slices import split_range
from detens_pgm.jit import as_spans, span_kernel, subroutine

_ROUNDING_ERROR = 2 * sys.float_info.epsilon  # relative to the score that an edge hands over


class Move(NamedTuple):
    """Two labels for each variable, which may be equal, and how to read the scores."""

    first_labels: Ints
    second_labels: Ints
    infeasible_score: float = -math.inf  # replaces `-inf`
    rounding_offset: float = 0.0  # Adding and subtracting it rounds a score to its last bit.


class MoveErrors(NamedTuple):
    """How far the network can understate the score of an outcome, by cause."""

    truncation: float  # 0 if every edge is submodular
    rounding: float


def load_move(
    model: PairwiseModel, move: Move, network: FlowNetwork
) -> Generator[int, None, MoveErrors]:
    """Set the residual capacities that go with `network.flows`.

    An edge that is not submodular gets lower scores for its two mixed choices (Rother, Kumar,
    Kolmogorov and Blake, 2005). With `-inf` as `infeasible_score`, a variable whose two labels are
    both infeasible gets the excess NaN.
    """
    truncation = rounding = 0.0
    for start, stop, work in split_range(model.variable_count, 1):
        _load_variables(model, move, network, start, stop)
        yield work
    for start, stop, work in split_range(model.edge_count, 3):
        shortfall, magnitude = _load_edges(model, move, network, start, stop)
        truncation, rounding = truncation + shortfall, rounding + _ROUNDING_ERROR * magnitude
        yield work
    return MoveErrors(truncation, rounding)


@subroutine
def _round_score(move: Move, score: float) -> float:
    return (score + move.rounding_offset) - move.rounding_offset


@span_kernel
def _load_variables(
    model: PairwiseModel, move: Move, network: FlowNetwork, start: int, stop: int
) -> None:
    model, move, network = as_spans((model, move, network))
    for variable in range(start, stop):
        unaries = model.unaries[model.label_offsets[variable] :]
        first = clip_score(unaries[move.first_labels[variable]], move.infeasible_score)
        second = clip_score(unaries[move.second_labels[variable]], move.infeasible_score)
        network.excesses[variable] = _round_score(move, second - first)


@span_kernel
def _load_edges(
    model: PairwiseModel, move: Move, network: FlowNetwork, start: int, stop: int
) -> tuple[float, float]:
    """Return the truncation, and the magnitude of all that the edges hand to their variables.

    `sij` is the edge's score if its first variable takes choice i and its second choice j.
    """
    model, move, network = as_spans((model, move, network))
    excesses, floor, truncation, magnitude = network.excesses, move.infeasible_score, 0.0, 0.0
    for edge in range(start, stop):
        first, second = model.endpoints[2 * edge], model.endpoints[2 * edge + 1]
        row0 = model.offsets[edge] + move.first_labels[first] * model.row_strides[edge]
        row1 = model.offsets[edge] + move.second_labels[first] * model.row_strides[edge]
        column0, column1 = move.first_labels[second], move.second_labels[second]
        s00 = clip_score(model.values[row0 + column0], floor)
        s01 = clip_score(model.values[row0 + column1], floor)
        s10 = clip_score(model.values[row1 + column0], floor)
        s11 = clip_score(model.values[row1 + column1], floor)
        if s00 + s11 == -math.inf:
            # An infeasible row or column is a unary constraint; the other one then stands for it.
            if s00 == s01 == -math.inf:
                excesses[first], s00, s01 = excesses[first] + math.inf, s10, s11
            if s10 == s11 == -math.inf:
                excesses[first], s10, s11 = excesses[first] - math.inf, s00, s01
            if s00 == s10 == -math.inf:
                excesses[second], s00, s10 = excesses[second] + math.inf, s01, s11
            if s01 == s11 == -math.inf:
                excesses[second], s01, s11 = excesses[second] - math.inf, s00, s10
            if s00 + s11 == -math.inf:  # Leave out an edge that no finite change makes submodular.
                truncation, s00, s01, s10, s11 = math.inf, 0.0, 0.0, 0.0, 0.0
        min_flow, max_flow = _round_score(move, s01 - s11), _round_score(move, s00 - s10)
        if min_flow > max_flow:
            truncation += (min_flow - max_flow) / 2
            min_flow = max_flow = (min_flow + max_flow) / 2
        flow = network.flows[edge]
        if 0 < move.rounding_offset < abs(flow):  # A huge flow would absorb the other scores.
            flow = 0.0
        flow = flow if flow > min_flow else min_flow
        flow = flow if flow < max_flow else max_flow
        network.flows[edge], second_gain = flow, _round_score(move, s11 - s00) + flow
        network.residuals[2 * edge] = max_flow - flow
        network.residuals[2 * edge + 1] = flow - min_flow
        excesses[first] -= flow
        excesses[second] += second_gain
        magnitude += abs(flow) + abs(second_gain)
    return truncation, magnitude


@span_kernel
def select_labels(move: Move, network: FlowNetwork, labels: Ints) -> int:
    """Set `labels` to the outcome of the current cut; return the size of its source side."""
    move, network, labels = as_spans((move, network, labels))
    count = 0
    for variable in range(len(labels)):
        is_second = network.trees[variable] == SOURCE_TREE
        first, second = move.first_labels[variable], move.second_labels[variable]
        labels[variable], count = second if is_second else first, count + is_second
    return count


@span_kernel
def compute_cut_capacity(model: PairwiseModel, network: FlowNetwork) -> float:
    """Return the residual capacity of the current cut: the most that another cut can gain."""
    model, network = as_spans((model, network))
    capacity = 0.0
    for variable in range(len(network.trees)):
        excess = network.excesses[variable]
        loss = -excess if network.trees[variable] == SOURCE_TREE else excess
        capacity += loss if loss > 0 else 0.0
    for arc in range(0, len(model.endpoints), 2):
        is_first = network.trees[model.endpoints[arc]] == SOURCE_TREE
        is_second = network.trees[model.endpoints[arc + 1]] == SOURCE_TREE
        if is_first != is_second:
            capacity += network.residuals[arc + is_second]
    return capacity
