"""The M best assignments: from one elimination if its tables fit, or else from many solves."""

import heapq
from collections.abc import Iterator
from itertools import count, islice
from math import inf

import numpy as np

from detens_pgm.inference.arrays import Floats, compute_offsets
from detens_pgm.inference.elimination.bucket_tree import BucketTree
from detens_pgm.inference.elimination.decoding import decode_buckets
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.context import QueryContext
from detens_pgm.inference.queries.max_marginals import maximize_buckets

Labels = tuple[int, ...]


def m_best(
    problem: Problem, m: int, context: QueryContext | None = None
) -> list[tuple[Labels, float]]:
    """Return the `m` best assignments with their scores, best first; fewer if fewer are feasible.

    Each assignment found partitions the remaining ones by the first variable that differs from it
    (Lawler, 1972; Nilsson, 1998).

    Examples
    --------
    >>> m_best(Problem([2, 2], [Table((0, 1), [[0, 3], [2, -inf]])]), 5)
    [((0, 1), 3.0), ((1, 0), 2.0), ((0, 0), 0.0)]
    """
    if m < 1:
        raise ValueError(f"m must be >= 1, got {m}")
    context = context or QueryContext()
    if (maximized := maximize_buckets(problem, context)) is None:
        return list(islice(_rank_by_solving(problem, context), m))
    ranked = islice(_rank_by_decoding(*maximized, m, context), m)
    return [(labels[: len(problem.cardinalities)], score) for labels, score in ranked]


def _rank_by_decoding(
    tree: BucketTree, values: Floats, optimum: float, m: int, context: QueryContext
) -> Iterator[tuple[Labels, float]]:
    """Decode from the root down. Any other label loses exactly what its bucket says."""
    sizes, serial_numbers = tree.buckets["cardinality"], count()
    offsets, positions = compute_offsets(sizes), np.arange(len(sizes)).repeat(sizes)
    # An entry: minus the score, a tie-breaker, the deviating position and label, and the source.
    heap = [(-optimum, next(serial_numbers), len(sizes) - 1, 0, np.zeros(len(sizes), np.int64))]
    while heap:
        context.check_deadline()
        cost, _, start, label, source = heapq.heappop(heap)
        labels = np.concatenate([np.full(start, -1), [label], source[start + 1 :]])
        labels, scores = decode_buckets(tree, values, labels)
        yield tuple(tree.get_variable_labels(labels).tolist()), 0.0 - cost
        chosen = offsets[:-1] + labels
        losses = (scores[chosen][positions] - scores)[: offsets[start]]
        losses[chosen[:start]] = inf
        for index in np.argsort(losses, kind="stable")[:m].tolist():
            if losses[index] < inf:
                position = int(positions[index])
                deviation = position, index - int(offsets[position]), labels
                heapq.heappush(
                    heap, (cost + float(losses[index]), next(serial_numbers), *deviation)
                )
        if len(heap) > 2 * m:
            heap = heapq.nsmallest(m, heap)


def _rank_by_solving(problem: Problem, context: QueryContext) -> Iterator[tuple[Labels, float]]:
    sizes, best, serial_numbers = (
        problem.cardinalities,
        context.solve_to_optimality(problem),
        count(),
    )
    # An entry also has the first variable that is not fixed, and the labels excluded from it.
    heap = [(-best.score, next(serial_numbers), best.labels, 0, list[int]())]
    while heap:
        cost, _, labels, start, excluded = heapq.heappop(heap)
        yield labels, -cost
        for variable in range(start, len(sizes)):
            tried = [labels[variable], *(excluded if variable == start else ())]
            if len(tried) < sizes[variable]:
                scores = np.where(np.isin(range(sizes[variable]), tried), -inf, 0)
                subproblem = Problem(sizes, [*problem.stored_factors, Table((variable,), scores)])
                if found := context.solve_if_feasible(
                    subproblem, dict(enumerate(labels[:variable]))
                ):
                    entry = -found.score, next(serial_numbers), found.labels, variable, tried
                    heapq.heappush(heap, entry)
