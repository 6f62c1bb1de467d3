"""Dynamic programming with the factors' own messages, for forests that tables would not fit."""

from math import isclose

from detens_pgm.inference.message_passing.state import create_state
from detens_pgm.inference.message_passing.traversal import compute_breadth_first_order
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.solution import Run

_SUMMATION_TOLERANCE = 1e-11  # Bound and score are the same long sum, in different orders.


def is_structured_forest(problem: Problem) -> bool:
    """Return whether the factor graph is a forest in which some factor has fast messages."""
    if not any(group.has_fast_messages for group in problem.groups):
        return False
    graph = problem.graph
    has_few_edges = len(graph.edge_variables) < graph.variable_count + graph.factor_count
    return has_few_edges and compute_breadth_first_order(graph).is_acyclic


def solve_structured_forest(problem: Problem, run: Run) -> bool:
    """Solve `problem` if it is such a forest, and return whether `run` is then over.

    It may not be if a factor's messages are only upper bounds.
    """
    if not is_structured_forest(problem):
        return False
    from detens_pgm.inference.message_passing.decoding import Decoder
    from detens_pgm.inference.message_passing.mplp import run_dual_sweep

    graph, state = problem.graph, create_state(problem)
    traversal = compute_breadth_first_order(graph)
    run.report(bound=run_dual_sweep(graph, state, traversal, True)[0])
    decoder = Decoder(problem, graph, state, traversal.variables)
    decoder.report_labels(run, "sequential", polish=False)
    if isclose(run.bound, run.score, rel_tol=_SUMMATION_TOLERANCE):
        run.report(bound=run.score)
    return run.finished
