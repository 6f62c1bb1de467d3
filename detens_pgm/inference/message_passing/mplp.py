"""MPLP: message passing that converges, and lowers a bound at every step."""

import math

from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.decoding import Decoder, Decoding
from detens_pgm.inference.message_passing.dual_updates import (
    ALL_EDGES,
    apply_mplp_update,
    sum_max_beliefs,
)
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.message_passing.state import (
    Reparameterization,
    create_state,
)
from detens_pgm.inference.message_passing.traversal import Traversal, compute_breadth_first_order
from detens_pgm.inference.options import Count, Tolerance, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.branch_and_bound import find_feasible_labels
from detens_pgm.inference.semiring import find_max
from detens_pgm.inference.solution import Run, Solution
from detens_pgm.jit import as_spans, span_kernel


@refuses(get_unsupported_reason)
@validate_options
def mplp(
    problem: Problem,
    *,
    time_limit: float | None = None,
    iterations: Count = 1000,
    tolerance: Tolerance = 1e-9,
    decoding: Decoding = "sequential",
    decode_every: Count = 10,
    polish: bool = True,
    repair: bool = True,
) -> Solution:
    """Descend the dual of the local-polytope relaxation (Globerson and Jaakkola, 2007).

    The bound never rises, and proves the optimum when it meets a decoded assignment. It may stall
    above the relaxation's value, as all coordinate descent may. The first iteration passes
    everything inwards, which solves a forest outright. The options are those of `max_product`.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> ring = [Table((i, (i + 1) % 3), [[0.0, 1.0], [1.0, 0.0]]) for i in range(3)]
    >>> solution = mplp(Problem([2, 2, 2], ring))
    >>> solution.score, solution.bound, solution.optimal
    (2.0, 3.0, False)
    """
    with Run(problem, time_limit) as run:
        graph, state = problem.graph, create_state(problem)
        traversal = compute_breadth_first_order(graph)
        decoder = Decoder(problem, graph, state, traversal.variables)
        for iteration in range(iterations):
            bound, residual = run_dual_sweep(graph, state, traversal, iteration == 0)
            run.report(bound=bound)
            run.residuals.append(residual)
            if iteration % decode_every == 0:
                decoder.report_labels(run, decoding, polish)
            has_converged = iteration > 0 and residual < tolerance
            if run.out_of_time or has_converged or (tolerance > 0 and run.finished):
                break
        decoder.report_labels(run, decoding, polish)
        if repair:
            find_feasible_labels(problem, run)
    return run.solution()


@span_kernel
def run_dual_sweep(
    graph: CompiledGraph, state: Reparameterization, traversal: Traversal, is_inward: bool
) -> tuple[float, float]:
    """Update every factor, from the leaves; return the bound and the largest change.

    If `is_inward`, each factor gives all to its parent, which makes the bound exact on a forest.
    """
    graph, state, traversal = as_spans((graph, state, traversal))
    max_change = 0.0
    for step in range(len(traversal.factors) - 1, -1, -1):
        factor = traversal.factors[step]
        if not state.is_absorbed[factor]:
            target_edge = traversal.parent_edges[factor] if is_inward else ALL_EDGES
            if apply_mplp_update(graph, state, factor, target_edge, 0.0, -math.inf) == -math.inf:
                return -math.inf, math.inf
            arity = graph.edge_offsets[factor + 1] - graph.edge_offsets[factor]
            change = find_max(state.float_workspace[:arity])
            max_change = change if change > max_change else max_change
    return sum_max_beliefs(graph, state), max_change
