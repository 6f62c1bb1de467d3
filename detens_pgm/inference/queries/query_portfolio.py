"""Choose how to solve marginal MAP, by the sizes of the tables that each method needs."""

from functools import partial
from math import inf

import numpy as np

from detens_pgm.inference.approximations.approximation import compute_trivial_bound, find_labels
from detens_pgm.inference.approximations.budget import Budget, OutOfTimeError
from detens_pgm.inference.approximations.node_splitting import compute_sweep_order, plan_relaxation
from detens_pgm.inference.arrays import Flags, Ints
from detens_pgm.inference.elimination.planning import Limits
from detens_pgm.inference.errors import NotProvedError
from detens_pgm.inference.expansion import expand_to_tables
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.context import BYTES_PER_ENTRY, QueryContext
from detens_pgm.inference.queries.partial_sums import (
    Order,
    build_partial_tree,
    expand_hidden_factors,
    find_free_variables,
    find_full_order,
    find_summing_order,
    sum_variables,
)
from detens_pgm.inference.queries.query_branching import branch_on_query
from detens_pgm.inference.queries.query_scores import QueryScorer
from detens_pgm.inference.queries.query_search import BestFirstSearch, tighten_mixed_buckets
from detens_pgm.inference.solution import Run

_FIRST_WORK, _MAX_WORK, _WORK_GROWTH = 2.0**24, 2.0**50, 4
_START_WORK = 2.0**29  # at most, for the best full assignment
_PASSES_PER_ROUND = 24
_SUMS_PER_TIME_LIMIT, _BOUNDS_PER_TIME_LIMIT = 8, 1000  # A method must be able to afford this many.


def maximize_marginal(problem: Problem, hidden: set[int], context: QueryContext, run: Run) -> None:
    """Report to `run` assignments and bounds of the problem with `hidden` summed out.

    Raises `NotProvedError` when the time is up, or the back end gives no proof.
    """
    run.report(bound=compute_trivial_bound(problem))
    if hidden := hidden & find_free_variables(problem):
        problem, hidden = expand_hidden_factors(problem, hidden)
    order = find_summing_order(problem, hidden, context) if hidden else []
    if not hidden or _can_eliminate(problem, order, context, _SUMS_PER_TIME_LIMIT):
        _solve_summed(context, run, problem, order, {})
        return
    dense = expand_to_tables(problem, check_deadline=context.check_deadline)
    hidden = hidden.union(range(len(problem.cardinalities), len(dense.cardinalities)))
    is_query = ~np.isin(np.arange(len(dense.cardinalities)), list(hidden))
    memory_limit = max(BYTES_PER_ENTRY * context.max_entries, 1)
    scorer = QueryScorer(dense, is_query, Limits(memory_limit // 2 + 1, context.deadline), run)
    full_order = find_full_order(dense, context)
    try:
        budget = Budget(context.deadline)
        share = Budget(budget.take_share(0.25).deadline, _START_WORK)
        scorer.restart_climb(find_labels(dense, share, memory_limit), budget)
        scorer.climb(budget.take_share(0.1))
        if _can_eliminate(dense, full_order, context, _BOUNDS_PER_TIME_LIMIT):
            branch_on_query(
                dense, full_order, hidden, context, run, partial(_solve_summed, context, run)
            )
        else:
            orders = full_order, [*order, *full_order], compute_sweep_order(dense.graph).tolist()
            constrained = [_put_query_last(variables, is_query) for variables in orders]
            _search_in_rounds(dense, constrained, is_query, scorer, context, run)
    except OutOfTimeError:
        raise NotProvedError("the time limit passed before the answer was proved") from None


def _can_eliminate(
    problem: Problem, order: Order, context: QueryContext, repeat_count: int
) -> bool:
    if (tree := build_partial_tree(problem, order)) is None:
        return False
    return bool(
        tree.bucket_sizes.max() <= context.max_entries
        and 8 * tree.messages["entry_count"].sum() <= BYTES_PER_ENTRY * context.max_entries
        and tree.bucket_sizes.sum() <= max(context.remaining_work / repeat_count, _FIRST_WORK / 64)
    )


def _solve_summed(
    context: QueryContext, run: Run, problem: Problem, order: Order, fixed: dict[int, int]
) -> None:
    """Sum `order` out, and let the back end solve the rest; its bound holds if none is `fixed`."""
    error = None
    try:
        solution = context.solve_to_optimality(sum_variables(problem, order, context))
    except NotProvedError as not_proved:
        if not_proved.solution is None:
            raise
        solution, error = not_proved.solution, not_proved
    labels = np.array([fixed.get(v, label) for v, label in enumerate(solution.labels)], np.int64)
    run.report(labels, solution.score, inf if fixed else solution.bound)
    if solution.interrupted:
        raise KeyboardInterrupt
    if error:
        raise error


def _put_query_last(variables: Order, is_query: Flags) -> Ints:
    order = np.array(list(dict.fromkeys(variables)), np.int64)
    return order[np.argsort(is_query[order], kind="stable")]


def _search_in_rounds(
    problem: Problem,
    orders: list[Ints],
    is_query: Flags,
    scorer: QueryScorer,
    context: QueryContext,
    run: Run,
) -> None:
    """Give growing, equal budgets to larger mini-buckets, to their search and to local search."""
    work, memory_limit = _FIRST_WORK, BYTES_PER_ENTRY * context.max_entries
    search, pass_work, sweep_bound = None, 0.0, -inf
    while not run.finished:
        is_affordable = search is None or 2 * work < context.remaining_work
        plans = [
            plan_relaxation(problem.graph, o, memory_limit / 2, work / _PASSES_PER_ROUND)
            for o in orders
            if is_affordable
        ]
        if plans and plans[0].pass_work > pass_work:
            search = None  # Free the old tables first.
            if sweep_bound <= run.bound:
                sweep_bound = _compute_sweep_bound(problem, is_query, context, work)
                run.report(bound=sweep_bound)
            candidates = [
                tighten_mixed_buckets(plan, is_query, Budget(context.deadline, work))
                for plan in plans
            ]
            best = int(np.argmin([buckets.bound for buckets in candidates]))
            orders, pass_work = [orders[best]], plans[best].pass_work
            search = BestFirstSearch(
                candidates[best], run, memory_limit // 4, Budget(context.deadline, work)
            )
        assert search is not None
        old_score, turn_work = run.score, min(work, max(context.remaining_work / 4, _FIRST_WORK))
        search.advance(scorer.score_labels, Budget(context.deadline, turn_work))
        budget = Budget(context.deadline, turn_work)
        if run.labels is not None and run.score > old_score:
            scorer.restart_climb(run.labels, budget)
        scorer.climb(budget)
        work = min(_WORK_GROWTH * work, _MAX_WORK)
    context.check_deadline()


def _compute_sweep_bound(
    problem: Problem, is_query: Flags, context: QueryContext, work: float
) -> float:
    """Maximise the query variables where a sweep meets them. That bounds, but guides no search."""
    graph, budget = problem.graph, Budget(context.deadline, work)
    limits = BYTES_PER_ENTRY * context.max_entries / 2, work / _PASSES_PER_ROUND
    buckets = tighten_mixed_buckets(
        plan_relaxation(graph, compute_sweep_order(graph), *limits), is_query, budget
    )
    buckets.fill_tables(budget)
    return buckets.bound
