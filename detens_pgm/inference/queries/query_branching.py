"""Branch and bound for marginal MAP, where the whole problem can be eliminated.

Maximising a variable before a sum, rather than after, can only overestimate. Any elimination order
therefore gives a bound, and query variables are fixed until one is exact (Park and Darwiche, 2003).
"""

from collections.abc import Callable
from math import inf

from detens_pgm.inference.evidence import condition
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.context import QueryContext
from detens_pgm.inference.queries.partial_sums import (
    Order,
    build_partial_tree,
    eliminate_mixed,
    get_bucket_sizes,
    sum_variables,
)
from detens_pgm.inference.solution import Run, compute_pruning_threshold

_BOUND_ENTRIES = 2**17  # what a bound may spend to be tighter


def branch_on_query(
    problem: Problem,
    order: Order,
    hidden: set[int],
    context: QueryContext,
    run: Run,
    solve_leaf: Callable[[Problem, Order, dict[int, int]], object],
) -> None:
    """Search a dense problem depth first, with the bounds of `order`, and report them to `run`.

    `solve_leaf(problem, summing_order, fixed_labels)` must report a leaf's best assignment.
    """
    problem = sum_variables(problem, _find_leading_sums(problem, order, hidden), context)
    branch_variables, orders = _plan_branches(problem, order, hidden, context)
    stack = [(inf, dict[int, int]())]
    while stack:
        run.report(bound=max(bound for bound, _ in stack))
        upper_bound, fixed = stack.pop()
        if upper_bound <= compute_pruning_threshold(run.score):
            continue
        if len(fixed) == len(branch_variables):
            solve_leaf(condition(problem, fixed), [v for v in orders[-1] if v in hidden], fixed)
            continue
        variable, children = branch_variables[len(fixed)], []
        for label in range(problem.cardinalities[variable]):
            child = fixed | {variable: label}
            constants = eliminate_mixed(
                condition(problem, child), orders[len(child)], hidden, context
            )
            children.append((sum(factor.dense(()).item() for factor in constants), child))
        stack += sorted(children, key=lambda pair: pair[0])
    run.report(bound=run.score)


def _find_leading_sums(problem: Problem, order: Order, hidden: set[int]) -> list[int]:
    """Return the sums of `order` that no maximisation precedes, which every bound would repeat."""
    tree, leading, blocked = build_partial_tree(problem, order), [], set[int]()
    assert tree is not None  # The caller checks the sizes first.
    for position, variable in enumerate(order):
        if variable in hidden and position not in blocked:
            leading.append(variable)
        else:
            blocked.update(tree.get_scope(tree.buckets["first_message"][position]))
    return leading


def _plan_branches(
    problem: Problem, order: Order, hidden: set[int], context: QueryContext
) -> tuple[list[int], list[list[int]]]:
    """Choose the variables to branch on, and an order for each depth; the last order is exact."""
    order = [variable for variable in order if problem.cardinalities[variable] > 1]
    budget = min(_BOUND_ENTRIES, context.max_entries)
    budget = max(budget, 2 * get_bucket_sizes(problem, order).sum())
    early = [variable for variable in reversed(order) if variable not in hidden]
    branch_variables, orders = list[int](), list[list[int]]()
    while True:
        for variable in list(early):  # Maximise last whatever the budget allows.
            context.check_deadline()
            postponed = [other for other in order if other != variable] + [variable]
            sizes = get_bucket_sizes(problem, postponed)
            if sizes.sum() <= budget and sizes.max() <= context.max_entries:
                order = postponed
                early.remove(variable)
        orders.append(order)
        if not early:
            return branch_variables, orders
        branch_variables.append(early.pop(0))
        problem = condition(problem, {branch_variables[-1]: 0})
        order = [variable for variable in order if variable != branch_variables[-1]]
