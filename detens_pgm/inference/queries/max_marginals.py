"""Max-marginals: from one elimination if its tables fit, and otherwise from many solves."""

from collections.abc import Iterable
from math import inf

import numpy as np

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.elimination.bucket_tree import BucketTree, build_bucket_tree
from detens_pgm.inference.elimination.ordering import find_elimination_order
from detens_pgm.inference.elimination.recursion import create_workspace, fill_buckets, get_result
from detens_pgm.inference.errors import InfeasibleError, UnsupportedProblemError
from detens_pgm.inference.expansion import expand_to_tables
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.context import QueryContext


def maximize_buckets(
    problem: Problem, context: QueryContext
) -> tuple[BucketTree, Floats, float] | None:
    """Return a bucket tree, its values and the optimum; `None` if the tables are too large."""
    try:
        graph = expand_to_tables(problem, context.max_entries).graph
    except UnsupportedProblemError:
        return None
    order = find_elimination_order(graph, context.check_deadline)
    if order is None or order.work > context.max_entries:
        return None
    tree = build_bucket_tree(graph, order.variables)
    assert tree is not None  # The order is within `MAX_WIDTH`.
    values = fill_buckets(graph, tree, context.check_deadline)
    assert values is not None  # `check_deadline` raises instead.
    if (optimum := get_result(graph, tree, values)) == -inf:
        raise InfeasibleError
    return tree, values, optimum


def max_marginals(
    problem: Problem, variables: Iterable[int], context: QueryContext | None = None
) -> dict[int, Floats]:
    """Return, for each label of each of `variables`, the best score of an assignment that has it.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> max_marginals(Problem([2, 2], [Table((0, 1), [[0, 3], [2, 1]])]), [0, 1])
    {0: array([3., 2.]), 1: array([2., 3.])}
    """
    context = context or QueryContext()
    if (maximized := maximize_buckets(problem, context)) is not None:
        marginals = _propagate_downwards(*maximized, context)
        return {variable: marginals[variable] for variable in variables}
    best = context.solve_to_optimality(problem)

    def find_best_score(variable: int, label: int) -> float:
        if best.labels[variable] == label:
            return best.score
        solution = context.solve_if_feasible(problem, {variable: label})
        return solution.score if solution else -inf

    sizes = problem.cardinalities
    return {
        v: np.array([find_best_score(v, label) for label in range(sizes[v])]) for v in variables
    }


def _propagate_downwards(
    tree: BucketTree, values: Floats, optimum: float, context: QueryContext
) -> list[Floats]:
    """Return each variable's max-marginals, which are the beliefs of its unaries."""
    from detens_pgm.inference.elimination.downward import DownwardPass

    table_count, variable_count = len(tree.tables) - len(tree.buckets), len(tree.variables)
    is_unary = np.arange(table_count) >= table_count - variable_count
    values[tree.tables[-1]["offset"]] = optimum
    downward = DownwardPass(tree, create_workspace(tree, 0.0), 0.0, is_unary)
    beliefs = downward.run(values, context.check_deadline)
    assert beliefs is not None  # `check_deadline` raises instead.
    unaries = tree.tables[:table_count][is_unary][np.argsort(tree.variables)]
    bounds = zip(unaries["offset"].tolist(), unaries["entry_count"].tolist(), strict=True)
    return [beliefs[offset : offset + int(size)].copy() for offset, size in bounds]
