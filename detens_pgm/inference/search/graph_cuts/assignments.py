"""Assignments of a `PairwiseModel`: the one to start from, and the score of any."""

import math
from collections.abc import Generator

import numpy as np

from detens_pgm.inference.arrays import Ints
from detens_pgm.inference.search.graph_cuts.pairwise_model import PairwiseModel
from detens_pgm.inference.semiring import find_argmax
from detens_pgm.inference.slices import split_range
from detens_pgm.jit import as_spans, span_kernel, subroutine

_BLOCK_SIZE = 256  # Summing in blocks keeps the rounding error of a long sum small.


@subroutine
def clip_score(score: float, infeasible_score: float) -> float:
    """Return `score`, with `infeasible_score` in place of `-inf`."""
    return score if score > infeasible_score else infeasible_score


def select_best_unaries(model: PairwiseModel) -> Generator[int, None, Ints]:
    """Return the assignment that ignores the edges."""
    labels = np.empty(model.variable_count, np.int64)
    for start, stop, work in split_range(len(labels), 1 + len(model.unaries) // (len(labels) + 1)):
        _find_best_unaries(model, labels, start, stop)
        yield work
    return labels


@span_kernel
def _find_best_unaries(model: PairwiseModel, labels: Ints, start: int, stop: int) -> None:
    model, labels = as_spans((model, labels))
    offsets = model.label_offsets
    for variable in range(start, stop):
        labels[variable] = find_argmax(model.unaries[offsets[variable] : offsets[variable + 1]])


def score_labels(
    model: PairwiseModel, labels: Ints, infeasible_score: float = -math.inf
) -> Generator[int, None, float]:
    """Return the score of `labels`, in which each infeasible term counts `infeasible_score`."""
    score = max(model.constant, infeasible_score)
    for start, stop, work in split_range(max(model.variable_count, model.edge_count), 1):
        score += _sum_scores(model, labels, infeasible_score, start, stop)
        yield work
    return score


@span_kernel
def _sum_scores(model: PairwiseModel, labels: Ints, floor: float, start: int, stop: int) -> float:
    """Sum over the variables, and the edges, whose indices are in the given range."""
    model, labels = as_spans((model, labels))
    total = 0.0
    for block_start in range(start, stop, _BLOCK_SIZE):
        block_stop, subtotal = min(block_start + _BLOCK_SIZE, stop), 0.0
        for variable in range(block_start, min(block_stop, len(labels))):
            score = model.unaries[model.label_offsets[variable] + labels[variable]]
            subtotal += clip_score(score, floor)
        for edge in range(block_start, min(block_stop, len(model.offsets))):
            row, column = labels[model.endpoints[2 * edge]], labels[model.endpoints[2 * edge + 1]]
            score = model.values[model.offsets[edge] + row * model.row_strides[edge] + column]
            subtotal += clip_score(score, floor)
        total += subtotal
    return total
