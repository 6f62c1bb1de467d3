"""The first stage of `exact`, for pairwise problems whose edges prefer equal labels.

A binary problem takes one minimum cut. With more labels, TRW-S supplies the bound and, each time
that its iterations have doubled, an assignment. That is fused with the best one, which a cycle of
alpha-expansion then improves. The components are imported, and so compiled, only when a problem
reaches them.
"""

from math import inf

from detens_pgm.inference.message_passing.limits import count_message_entries
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.search.graph_cuts.pairwise_model import (
    build_pairwise_model,
    estimate_attractive_fraction,
)
from detens_pgm.inference.solution import Run
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT

# On smaller problems, search ends sooner than the stage does.
_MIN_EDGES = 2**9
_MIN_MULTI_LABEL_ENTRIES = 2**14  # of messages
_MIN_ATTRACTIVE_FRACTION = 0.75
_MAX_GAP_RATIO = 0.8  # A round that leaves more of the gap than this ends the stage.


def run_pairwise_stage(
    problem: Problem, run: Run, memory_limit: int = DEFAULT_MEMORY_LIMIT
) -> bool:
    """Work on such a problem until progress stalls, and return whether `run` is then over."""
    if not _is_attractive_with_cycles(problem, run):
        return False
    from detens_pgm.inference.search.graph_cuts import roof_duality

    if roof_duality.get_unsupported_reason(problem):
        _alternate_passes_and_moves(problem, run, memory_limit)
        return run.finished
    roof_duality.GraphCut(problem, run).advance()
    if not run.finished:
        from detens_pgm.inference.search.graph_cuts.alpha_expansion import AlphaExpansion

        AlphaExpansion(problem, run, memory_limit=memory_limit).advance()
    return run.finished


def _is_attractive_with_cycles(problem: Problem, run: Run) -> bool:
    """With fewer edges than variables a graph is nearly a forest, which elimination solves."""
    edge_count = sum(len(group.scopes) for group in problem.groups)
    if edge_count < max(len(problem.cardinalities), _MIN_EDGES):
        return False
    if not all(group.has_matrices for group in problem.groups):
        return False
    if 4 * edge_count < count_message_entries(problem) < _MIN_MULTI_LABEL_ENTRIES:
        return False
    model = build_pairwise_model(problem, run.stop_if_late)
    return estimate_attractive_fraction(model) >= _MIN_ATTRACTIVE_FRACTION


def _alternate_passes_and_moves(problem: Problem, run: Run, memory_limit: int) -> None:
    from detens_pgm.inference.message_passing.trws import TreeReweightedPassing
    from detens_pgm.inference.search.graph_cuts.alpha_expansion import AlphaExpansion

    passes = TreeReweightedPassing(problem, run, decode_every=None, polish=False)
    moves = AlphaExpansion(problem, run, cycles=1, memory_limit=memory_limit)
    iteration_count, gap = 1, inf
    while not passes.is_exhausted:
        passes.advance_to_decoding(iteration_count)
        moves.restart(passes.labels)
        moves.advance()
        previous_gap, gap = gap, run.bound - run.score
        if not gap < _MAX_GAP_RATIO * previous_gap:
            passes.close()
        iteration_count *= 2
    moves.cycles = None
    moves.restart()
    moves.advance()
