"""The back end `elimination`: exact, in a min-fill order and within a memory limit."""

from detens_pgm.inference.elimination.bucket_tree import build_bucket_tree
from detens_pgm.inference.elimination.decoding import decode_buckets
from detens_pgm.inference.elimination.ordering import (
    MAX_WIDTH,
    EliminationOrder,
    find_elimination_order,
)
from detens_pgm.inference.elimination.recursion import fill_buckets, get_result
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.expansion import expand_to_tables, get_expansion_error
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.forests import (
    is_structured_forest,
    solve_structured_forest,
)
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.options import Count, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.solution import Run, Solution
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT

_BYTES_PER_NEW_ENTRY = 24  # A table is copied into its group, and into the buckets.


def _get_unsupported_reason(problem: Problem) -> str | None:
    if is_structured_forest(problem):
        return get_unsupported_reason(problem)
    return get_expansion_error(problem, DEFAULT_MEMORY_LIMIT // _BYTES_PER_NEW_ENTRY)


@refuses(_get_unsupported_reason, checks_first=False)
@validate_options
def elimination(
    problem: Problem, *, time_limit: float | None = None, memory_limit: Count = DEFAULT_MEMORY_LIMIT
) -> Solution:
    """Maximise the variables out one by one (bucket elimination; Dechter, 1999).

    Time and memory are exponential in the width of the order found, and linear in the number of
    variables. Raises `UnsupportedProblemError`, before building them, if the tables would take
    more than `memory_limit` bytes. On a forest, structured factors send their own messages and
    need no table. If it is stopped early, it has no assignment of its own to offer.
    """
    with Run(problem, time_limit) as run:
        if not solve_structured_forest(problem, run):
            _eliminate_tables(problem, run, memory_limit)
    return run.solution()


def _eliminate_tables(problem: Problem, run: Run, memory_limit: int) -> None:
    graph = expand_to_tables(problem, memory_limit // _BYTES_PER_NEW_ENTRY, run.stop_if_late).graph
    if (order := find_elimination_order(graph, lambda: run.finished)) is None:
        run.stop_if_late()
        raise UnsupportedProblemError(f"elimination needs tables of over {MAX_WIDTH} variables")
    if (size := 8 * (len(graph.values) + order.message_sizes.sum())) > memory_limit:
        raise UnsupportedProblemError(
            f"elimination needs {size:.3g} bytes of memory; the limit is {memory_limit:.3g}"
        )
    eliminate_variables(graph, order, run, len(problem.cardinalities))


def eliminate_variables(
    graph: CompiledGraph, order: EliminationOrder, run: Run, variable_count: int
) -> None:
    """Report the optimum of a dense graph, whose first `variable_count` variables are the run's."""
    tree = build_bucket_tree(graph, order.variables)
    assert tree is not None  # The order is within `MAX_WIDTH`.
    if (values := fill_buckets(graph, tree, lambda: run.finished)) is not None:
        labels = tree.get_variable_labels(decode_buckets(tree, values)[0])[:variable_count]
        score = get_result(graph, tree, values)
        run.report(labels, score, bound=score)
