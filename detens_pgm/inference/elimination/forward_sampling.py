"""Draw assignments from a filled bucket tree, each variable given those eliminated after it."""

import math
from collections.abc import Callable

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.bucket_tree import BucketTree
from detens_pgm.inference.elimination.decoding import add_bucket_scores
from detens_pgm.inference.semiring import fill_scores, find_argmax, find_max
from detens_pgm.jit import as_spans, span_kernel, subroutine

_LABELS_PER_CALL = 2**18


def draw_assignments(
    tree: BucketTree,
    values: Floats,
    rows: Ints,
    generator: np.random.Generator | None,
    check_deadline: Callable[[], object],
) -> Ints:
    """Return an assignment for each of `rows`; with no `generator`, the best one.

    The last variable, unless it is eliminated, is the axis of rows, and has the label in `rows`.
    """
    count, sizes = len(tree.messages), tree.buckets["cardinality"]
    assignments = np.zeros((len(rows), len(tree.variables)), np.int64)
    assignments[:, -1:] = rows[:, None]
    step, labels = max(_LABELS_PER_CALL // int(sizes.sum()), 1), np.zeros(len(sizes), np.int64)
    for start in range(0, len(rows) if count else 0, step):
        check_deadline()
        chunk = assignments[start : start + step]
        uniforms = np.empty(0) if generator is None else generator.random(len(chunk) * count)
        _draw_assignments(tree, values, uniforms, labels, np.empty(sizes.max()), chunk.ravel())
    return assignments


@span_kernel
def _draw_assignments(
    tree: BucketTree, values: Floats, uniforms: Floats, labels: Ints, scores: Floats, output: Ints
) -> None:
    tree, values, uniforms = as_spans((tree, values, uniforms))
    labels, scores, output = as_spans((labels, scores, output))
    count, last = len(tree.tables) - tree.buckets[0].first_message, len(tree.variables) - 1
    for sample in range(len(output) // len(tree.variables)):
        assignment = output[sample * len(tree.variables) :]
        labels[last] = assignment[tree.variables[last]]
        for position in range(count - 1, -1, -1):
            own_scores = scores[: tree.buckets[position].cardinality]
            fill_scores(own_scores, 0.0)
            add_bucket_scores(tree, values, labels, position, own_scores)
            if len(uniforms):
                total = exponentiate_scores(own_scores, 1.0)[1]
                label = draw_label(own_scores, total, uniforms[sample * count + position])
            else:
                label = find_argmax(own_scores)
            labels[position] = assignment[tree.variables[position]] = label


@subroutine
def exponentiate_scores(scores: Floats, temperature: float) -> tuple[float, float]:
    """Replace `scores` by exp((score - max) / temperature); return that maximum and their sum."""
    max_score, total, scale = find_max(scores), 0.0, 1 / temperature
    for label in range(len(scores)):
        if scores[label] == -math.inf:
            scores[label] = 0.0
        elif scores[label] == max_score:
            scores[label] = 1.0
        else:
            scores[label] = math.exp((scores[label] - max_score) * scale)
        total += scores[label]
    return max_score, total


@subroutine
def draw_label(weights: Floats, total: float, uniform: float) -> int:
    """Return a label with probability `weights[label] / total`; never one of weight 0."""
    remainder, drawn = total * uniform, 0
    for label in range(len(weights)):
        drawn = label if remainder >= 0 and weights[label] > 0 else drawn
        remainder -= weights[label]
    return drawn
