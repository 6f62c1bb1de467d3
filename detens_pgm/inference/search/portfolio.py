"""The default back end: a portfolio of components that share the incumbent and the bound.

Special structures go to the algorithm that suits them. Branch and bound solves most other problems,
and all that come from detection, at or near its root. For the rest, the members in `components`
take turns. A component is imported, and so compiled, only when a problem reaches it.
"""

from numpy.typing import ArrayLike

from detens_pgm.inference.message_passing.forests import solve_structured_forest
from detens_pgm.inference.message_passing.limits import estimate_set_up_work, get_unsupported_reason
from detens_pgm.inference.options import Count, NonNegative, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.branch_and_bound import BranchAndBound
from detens_pgm.inference.search.pairwise_stage import run_pairwise_stage
from detens_pgm.inference.solution import Run, Solution
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT

_FIRST_BUDGET_SWEEPS, _LARGE_BUDGET_SWEEPS = 12, 3
_MAX_EASY_BUDGET = 2**24  # Most problems need no more, and so never load the heuristics.
_MAX_EASY_NODES = 2**13  # Ordering more variables and factors can take longer than that.
_MIN_LARGE_WORK = 2**21  # Search then takes long to reach its first good assignment.
_BUDGET_RATIO, _PASS_RATIO = 16, 2
_MEMBER_MEMORY_RATIO = 16
_LARGE_TABLE_ENTRIES = 128  # for each variable and factor
_SPARSE_FIRST_BUDGET = 2**29  # about a second, so that detection never loads the other kernels


@refuses(get_unsupported_reason)
@validate_options
def exact(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    memory_limit: Count = DEFAULT_MEMORY_LIMIT,
    seed: NonNegative = 0,
) -> Solution:
    """Prove the optimum, in time that is exponential at worst.

    Tables, caches and open nodes keep within `memory_limit` bytes; less only makes it slower.
    Budgets count steps of a few nanoseconds, as `work_limit` does. So unless `time_limit` ends the
    run, the same problem and `seed` always give the same result.
    """
    with Run(problem, time_limit, initial_labels=initial_labels, work_limit=work_limit) as run:
        if not run_pairwise_stage(problem, run, memory_limit):
            if is_large := (set_up_work := estimate_set_up_work(problem)) > _MIN_LARGE_WORK:
                run.stop_if_late(set_up_work)
            if not (
                solve_structured_forest(problem, run)
                or _eliminate_large_tables(problem, run, memory_limit)
            ):
                _run_portfolio(problem, run, memory_limit, seed, is_large)
    return run.solution()


def _eliminate_large_tables(problem: Problem, run: Run, memory_limit: int) -> bool:
    """Eliminate if that costs less than even listing the rows; return whether the run is over."""
    graph, groups = problem.graph, problem.groups
    min_entries = _LARGE_TABLE_ENTRIES * (
        graph.variable_count + graph.factor_count + _LARGE_TABLE_ENTRIES
    )
    is_dense = all(group.is_dense and not group.has_fast_messages for group in groups)
    if not is_dense or sum(group.entry_count for group in groups) < min_entries:
        return False
    from detens_pgm.inference.elimination.ordering import find_elimination_order
    from detens_pgm.inference.elimination.variable_elimination import eliminate_variables

    row_entries = sum(group.scopes.shape[1] * group.entry_count for group in groups)
    work = _FIRST_BUDGET_SWEEPS * float(row_entries)
    order = find_elimination_order(graph, lambda: run.finished, work)
    if order is not None and order.work <= work and 8 * order.message_sizes.sum() <= memory_limit:
        eliminate_variables(graph, order, run, graph.variable_count)
    return run.finished


def _run_portfolio(
    problem: Problem, run: Run, memory_limit: int, seed: int, is_large: bool
) -> None:
    is_sparse = all(group.has_sparse_rows for group in problem.groups)
    if is_large and not is_sparse:
        from detens_pgm.inference.search.local_search.icm import report_local_optimum

        report_local_optimum(problem, run, run.labels)
    search = BranchAndBound(problem, run)
    work = float((_LARGE_BUDGET_SWEEPS if is_large else _FIRST_BUDGET_SWEEPS) * search.sweep_work)
    search.advance(max(work, _SPARSE_FIRST_BUDGET) if is_sparse else work)
    if run.finished:
        return
    from detens_pgm.inference.search.mini_bucket_search import BUDGET_GROWTH, MiniBucketSearch
    from detens_pgm.inference.search.root import SharedRoot

    work, graph = work / 2, problem.graph
    if graph.variable_count + graph.factor_count < _MAX_EASY_NODES:  # Its tables may be large.
        work = min(work, _MAX_EASY_BUDGET / BUDGET_GROWTH)
    root, member_memory = SharedRoot(problem, search, run), memory_limit // _MEMBER_MEMORY_RATIO
    mini_buckets = MiniBucketSearch(root, run, memory_limit - 3 * member_memory)
    # Search is slow to find any assignment under a factor on many variables.
    is_easy = not any(group.has_fast_messages for group in problem.groups)
    passes = None
    while (work := BUDGET_GROWTH * work) <= _MAX_EASY_BUDGET and is_easy and not run.finished:
        mini_buckets.advance(work)
        if not run.finished:
            from detens_pgm.inference.search.root_passes import RootPasses

            passes = passes or RootPasses(root, run)
            if not passes.is_exhausted:
                passes.advance(work / _PASS_RATIO)
        if not run.finished:
            search.advance(work / _BUDGET_RATIO if mini_buckets.is_promising else 4 * work)
    if not run.finished:
        from detens_pgm.inference.search.components import list_members
        from detens_pgm.inference.search.scheduler import run_members

        run_members(list_members(problem, root, mini_buckets, work, run, member_memory, seed), run)
