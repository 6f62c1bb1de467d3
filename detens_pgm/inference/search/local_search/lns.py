"""Large-neighbourhood search: free a region of the graph, and solve it exactly."""

import math

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Flags, Floats, Ints
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.options import Count, NonNegative, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.local_search.heuristic import run_heuristic
from detens_pgm.inference.search.local_search.subproblems import SubproblemSolver
from detens_pgm.inference.solution import Run, Solution, compute_pruning_threshold
from detens_pgm.jit import as_spans, span_kernel

MAX_MESSAGE_SIZE = 2**16
_MIN_MESSAGE_SIZE = 2**9
_FIRST_REGION_SIZE, _MAX_REGION_SIZE = 64, 2**14
_TARGET_CUT_FRACTION = 0.25
_GROWTH, _FAST_GROWTH = 1.2, 2.0  # the second while no variable is cut
_STALL_PASSES = 7  # A pass frees as many variables as there are.
_FEW_LABELS = 4


class NeighbourhoodSearch:
    """Improves the incumbent; after a stall it improves another assignment, and fuses the two.

    That is the last proposal of another component, or else a perturbed incumbent. Messages may
    grow as the search stalls, and regions grow until the cutset is a fixed fraction of them. A
    variable with many labels keeps mostly those with high `beliefs`.
    """

    def __init__(
        self,
        problem: Problem,
        run: Run,
        solver: SubproblemSolver,
        beliefs: Floats,
        seed: int = 0,
        max_message_size: int = MAX_MESSAGE_SIZE,
    ) -> None:
        self._graph = graph = problem.graph
        self._run, self._solver, self._rng = run, solver, np.random.default_rng(seed)
        self._max_message_size, self._region_size = max_message_size, float(_FIRST_REGION_SIZE)
        beliefs = np.maximum(beliefs, -1e300)
        max_beliefs = np.maximum.reduceat(beliefs, graph.label_offsets[:-1])
        self._losses = max_beliefs[solver.label_variables] - beliefs
        self._labels = np.zeros(graph.variable_count, np.int64)
        is_best = self._losses == 0
        self._labels[solver.label_variables[is_best]] = solver.labels[is_best]
        self._score = self._known_score = -math.inf
        self._stalled_passes = 0.0

    def advance(self, work: float) -> None:
        """Do about `work` steps, or fewer if the run finishes."""
        run, end = self._run, self._run.work + work
        while run.work < end and not run.finished:
            if run.labels is not None and run.score > self._known_score:
                self._labels, self._score, self._stalled_passes = run.labels, run.score, 0.0
            elif self._stalled_passes > _STALL_PASSES:
                self._restart()
            self._solve_region()
            self._known_score = run.score

    def _restart(self) -> None:
        rng, run = self._rng, self._run
        proposal = self._solver.last_proposal
        self._solver.fuse_labels(self._labels)
        self._solver.last_proposal = None
        if proposal is None:
            is_perturbed = rng.random(len(self._labels)) < rng.uniform(0.1, 1)
            labels = self._labels if run.labels is None else run.labels
            proposal = np.where(is_perturbed, rng.integers(self._graph.cardinalities), labels)
        self._labels = proposal
        self._score, self._stalled_passes = -math.inf, 0.0

    def _solve_region(self) -> None:
        graph, rng, solver = self._graph, self._rng, self._solver
        count = graph.variable_count
        region = np.empty(min(count, int(self._region_size)), np.int64)
        ranks, is_visited = np.zeros(count), np.zeros(graph.factor_count, bool)
        _grow_region(graph, rng.integers(count, size=len(region)), region, ranks, is_visited)
        is_kept = (ranks > 0)[solver.label_variables]
        if len(graph.unaries) > _FEW_LABELS * count:
            is_kept &= self._select_labels(is_kept, int(self._labels[rng.choice(region)]))
        size = min(_MIN_MESSAGE_SIZE * 2 ** (2 * self._stalled_passes), self._max_message_size)
        result = solver.solve_subproblem(self._labels, is_kept, size, ranks ** rng.uniform(0, 0.5))
        is_small = result is not None and result.cut_fraction < _TARGET_CUT_FRACTION
        growth = _GROWTH if result is None or result.cut_fraction else _FAST_GROWTH
        region_size = self._region_size * (growth if is_small else 1 / growth)
        self._region_size = max(min(region_size, count, _MAX_REGION_SIZE), 1)
        self._stalled_passes += len(region) / count
        if result is not None:
            score = solver.report_labels(result.labels)
            if score > compute_pruning_threshold(self._score):
                self._stalled_passes = 0.0
            self._labels, self._score = result.labels, score

    def _select_labels(self, is_in_region: Flags, shared_label: int) -> Flags:
        """Keep a few labels on average, and one in all variables as an expansion move does."""
        graph, rng = self._graph, self._rng
        fraction = rng.uniform(0.25, 1) * _FEW_LABELS * graph.variable_count / len(graph.unaries)
        losses = (self._losses[is_in_region] + 1e-9) * rng.exponential(size=is_in_region.sum())
        is_kept: Flags = self._solver.labels == shared_label
        is_kept[is_in_region] |= losses <= np.quantile(losses, fraction)
        return is_kept


@span_kernel
def _grow_region(
    graph: CompiledGraph, draws: Ints, region: Ints, ranks: Floats, is_visited: Flags
) -> None:
    """Fill `region` breadth first from random roots, and number its variables from 1 in `ranks`."""
    graph, draws, region, ranks, is_visited = as_spans((graph, draws, region, ranks, is_visited))
    count = 0
    for head in range(len(region)):
        if head == count:
            root = draws[head]
            while ranks[root]:
                root = root + 1 if root + 1 < len(ranks) else 0
            region[count], ranks[root], count = root, count + 1, count + 1
        start = graph.adjacency_offsets[region[head]]
        degree = graph.adjacency_offsets[region[head] + 1] - start
        for step in range(degree if count < len(region) else 0):
            factor = graph.edge_factors[graph.adjacent_edges[start + (step + draws[head]) % degree]]
            first_edge = graph.edge_offsets[factor]
            arity = 0 if is_visited[factor] else graph.edge_offsets[factor + 1] - first_edge
            is_visited[factor] = True
            for axis in range(arity):
                variable = graph.edge_variables[first_edge + (axis + draws[head]) % arity]
                if ranks[variable] == 0 and count < len(region):
                    region[count], ranks[variable], count = variable, count + 1, count + 1


@refuses(get_unsupported_reason)
@validate_options
def lns(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    seed: NonNegative = 0,
    max_message_size: Count = MAX_MESSAGE_SIZE,
    repair: bool = True,
) -> Solution:
    """Solve random regions exactly with the rest fixed (large-neighbourhood search; Shaw, 1998).

    A region is thinned until elimination needs no message of over `max_message_size` entries, as
    in Selby (2014); with 1 this changes independent variables only. The other options are those of
    `tabu`.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> problem = Problem([2, 2], [Table((0, 1), [[1.0, 0.0], [0.0, 2.0]])])
    >>> lns(problem, initial_labels=[0, 0]).labels
    (1, 1)
    """

    def create_search(run: Run) -> NeighbourhoodSearch:
        solver, unaries = SubproblemSolver(problem, run, seed), problem.graph.unaries
        return NeighbourhoodSearch(problem, run, solver, unaries, seed, max_message_size)

    return run_heuristic(create_search, problem, time_limit, initial_labels, work_limit, repair)
