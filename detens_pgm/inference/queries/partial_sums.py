"""Sum some variables out of a problem, which leaves a problem on the others."""

from collections.abc import Collection, Sequence
from math import inf

import numpy as np

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.elimination.bucket_tree import BucketTree, build_bucket_tree
from detens_pgm.inference.elimination.ordering import find_elimination_order
from detens_pgm.inference.elimination.recursion import fill_buckets
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.expansion import expand_to_tables
from detens_pgm.inference.factors.base import Factor
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.context import QueryContext

_CHEAP_WORK = 2**18  # table entries; a search for another order would take longer

Order = Sequence[int]


def sum_out(
    problem: Problem, hidden: Collection[int], context: QueryContext | None = None
) -> Problem:
    """Return the marginal of the other variables. Those in `hidden` keep one feasible label.

    Raises `UnsupportedProblemError`, before building them, if the tables would be too large.

    Examples
    --------
    >>> round(sum_out(Problem([2, 2], [Table((0, 1), [[0, 0], [1, 1]])]), [1]).score([0, 0]), 3)
    0.693
    """
    context, variable_count = context or QueryContext(), len(problem.cardinalities)
    if not (hidden := find_free_variables(problem).intersection(hidden)):
        return problem
    expanded, hidden = expand_hidden_factors(problem, hidden)
    summed = sum_variables(expanded, find_summing_order(expanded, hidden, context), context)
    if len(summed.cardinalities) == variable_count:
        return summed
    return Problem(summed.cardinalities[:variable_count], summed.stored_factors)


def find_free_variables(problem: Problem) -> set[int]:
    """Return those with two or more feasible labels; over any other, a sum equals a maximum."""
    return set(np.flatnonzero(problem.graph.count_feasible_labels() > 1).tolist())


def _split_factors(problem: Problem, variables: set[int]) -> tuple[Problem, list[Factor]]:
    """Return the problem of the factors on any of `variables`, and the other factors."""
    others = [factor for factor in problem.stored_factors if variables.isdisjoint(factor.scope)]
    if not others:
        return problem, others
    touching = [
        factor for factor in problem.stored_factors if not variables.isdisjoint(factor.scope)
    ]
    return Problem(problem.cardinalities, touching), others


def expand_hidden_factors(problem: Problem, hidden: set[int]) -> tuple[Problem, set[int]]:
    """Make the factors on hidden variables dense; their auxiliary variables are hidden too."""
    if all(group.is_dense for group in problem.groups):
        return problem, hidden
    touching, others = _split_factors(problem, hidden)
    expanded = expand_to_tables(touching)
    auxiliaries = range(len(problem.cardinalities), len(expanded.cardinalities))
    return Problem(expanded.cardinalities, [*expanded.stored_factors, *others]), hidden.union(
        auxiliaries
    )


def find_full_order(problem: Problem, context: QueryContext) -> list[int]:
    """Return an elimination order of all variables, even if it is too wide to use."""
    order = find_elimination_order(problem.graph, context.check_deadline, context.remaining_work)
    return list(range(len(problem.cardinalities)) if order is None else order.variables.tolist())


def find_summing_order(problem: Problem, hidden: set[int], context: QueryContext) -> list[int]:
    """Take an order for the whole graph or one for the hidden part: either can be much better."""
    is_hidden = np.isin(np.arange(len(problem.cardinalities)), list(hidden))
    limits = context.check_deadline, context.remaining_work
    constrained = find_elimination_order(problem.graph, *limits, is_hidden)
    orders: list[list[int]] = [constrained.variables.tolist()] if constrained else []
    if constrained is None or constrained.work > _CHEAP_WORK:
        orders.append([v for v in find_full_order(problem, context) if v in hidden])
    return min(orders, key=lambda order: get_bucket_sizes(problem, order).sum())


def build_partial_tree(problem: Problem, order: Order) -> BucketTree | None:
    """Plan the elimination of `order` alone; `None` if it is too wide."""
    return build_bucket_tree(problem.graph, np.array(order, np.int64), is_partial=True)


def get_bucket_sizes(problem: Problem, order: Order) -> Floats:
    """Return the entries of the joint table of each bucket of `order`."""
    tree = build_partial_tree(problem, order)
    return np.array([inf]) if tree is None else np.append(tree.bucket_sizes, 0.0)


def _check_bucket_sizes(problem: Problem, order: Order, context: QueryContext) -> None:
    if (size := get_bucket_sizes(problem, order).max()) > context.max_entries:
        raise UnsupportedProblemError(
            f"summing out the other variables needs a table of {size:.3g} entries, and the limit "
            f"is {context.max_entries:.3g}; ask for all variables, or give more evidence"
        )


def eliminate_mixed(
    problem: Problem, order: Order, hidden: Collection[int], context: QueryContext
) -> list[Factor]:
    """Sum out the `hidden` variables of `order`, maximise out the rest; return what remains."""
    context.check_deadline()
    touching, remaining = _split_factors(problem, set(order))
    graph, tree = touching.graph, build_partial_tree(touching, order)
    assert tree is not None  # Callers check the sizes first.
    temperatures = np.zeros(graph.variable_count)
    temperatures[list(hidden)] = 1.0
    values = fill_buckets(graph, tree, context.check_deadline, temperatures)
    assert values is not None  # `check_deadline` raises instead.
    unaries = range(graph.factor_count, graph.factor_count + graph.variable_count)
    for table in np.flatnonzero(tree.tables["output_message"] < 0).tolist():
        if table not in unaries:  # Those are all 0.
            scope = tree.variables[tree.get_scope(table)].tolist()
            remaining.append(Table(scope, tree.get_table(values, table)))
    return remaining


def sum_variables(problem: Problem, order: Order, context: QueryContext) -> Problem:
    """Sum out the variables of `order`, whose factors are dense."""
    if not order:
        return problem
    _check_bucket_sizes(problem, order, context)
    summed = set(order)
    sizes = [1 if v in summed else size for v, size in enumerate(problem.cardinalities)]
    return Problem(sizes, eliminate_mixed(problem, order, summed, context))
