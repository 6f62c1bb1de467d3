"""Optimise over some labels exactly, on the bucket tree, with all other variables fixed."""

import math
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Flags, Floats, Ints
from detens_pgm.inference.elimination.bucket_tree import build_bucket_tree
from detens_pgm.inference.elimination.decoding import decode_buckets
from detens_pgm.inference.elimination.ordering import EliminationOrder, run_min_fill
from detens_pgm.inference.elimination.recursion import fill_buckets
from detens_pgm.inference.graph import CompiledGraph, repeat_by_factor
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.search.local_search.state import create_lookup_state
from detens_pgm.inference.search.reduction import ReducedProblem, Reducer
from detens_pgm.inference.search.search_graph import SearchGraph
from detens_pgm.inference.solution import ABSOLUTE_TOLERANCE, Run

DEFAULT_MAX_ENTRIES = 2**23
_FUSION_MESSAGE_SIZE = 2**14
_MAX_CUT_NOISE = 0.8  # the exponent of the random weights that vary the cutset
_CALL_WORK, _VARIABLE_WORK = 2**16, 200


class Subsolution(NamedTuple):
    """An assignment of the whole problem."""

    labels: Ints
    cut_fraction: float  # of the free variables: those fixed to keep the messages small


class SubproblemSolver:
    """Solves subproblems whose tables have at most `max_entries` in all."""

    def __init__(
        self, problem: Problem, run: Run, seed: int = 0, max_entries: int = DEFAULT_MAX_ENTRIES
    ) -> None:
        graph, groups = problem.graph, problem.groups
        self._problem, self._run, self._rng = problem, run, np.random.default_rng(seed)
        self.label_variables = np.arange(graph.variable_count).repeat(graph.cardinalities)
        self.labels = np.arange(len(graph.unaries)) - graph.label_offsets[self.label_variables]
        has_rows = repeat_by_factor(groups, [group.has_sparse_rows for group in groups])
        source = SearchGraph(graph, create_lookup_state(problem), has_rows, self.labels)
        self._reducer, self._max_entries = Reducer(problem, source, run), max_entries
        self.last_proposal: Ints | None = None

    def fuse_labels(self, proposal: Ints) -> None:
        """Report the best mix of the incumbent and `proposal`, which may be infeasible.

        This is a fusion move (Lempitsky, Rother, Roth and Blake, 2010). Two good assignments
        differ in small regions, so the mix has a low width even if the problem does not.
        """
        incumbent = self._run.labels
        if incumbent is not None and not np.array_equal(incumbent, proposal):
            self.last_proposal = proposal.copy()
            is_kept = self.labels == proposal[self.label_variables]
            if result := self.solve_subproblem(incumbent, is_kept, _FUSION_MESSAGE_SIZE):
                self.report_labels(result.labels)

    def report_labels(self, labels: Ints) -> float:
        """Report an assignment to the run, and return its score."""
        score = self._problem.score(labels)
        self._run.report(labels, score)
        self._run.add_work(2**13 + 4 * len(self._problem.graph.edge_variables))
        return score

    def solve_subproblem(
        self,
        labels: Ints,
        is_kept: Flags,
        max_message_size: float,
        cut_weights: Floats | None = None,
    ) -> Subsolution | None:
        """Return the best assignment of the labels `is_kept` and those of `labels`.

        Some more variables are fixed if a message would be too large, first those with high
        `cut_weights`. Ties are broken at random. If every assignment is infeasible, the result
        has the fewest infeasible entries. It is `None` if the tables are too large.
        """
        is_current = self.labels == labels[self.label_variables]
        if (reduced := self._reduce_problem(is_kept | is_current)) is None:
            return None
        weights = 1.0 if cut_weights is None else cut_weights[reduced.free_variables]
        if (order := self._find_order(reduced.graph, max_message_size, weights)) is None:
            return None
        is_cut = order.message_sizes == 0
        variables = reduced.free_variables[order.variables[~is_cut]]
        if is_cut.any():
            is_free = np.zeros(len(labels), bool)
            is_free[variables] = True
            reduced = self._reduce_problem(is_kept & is_free[self.label_variables] | is_current)
        if reduced is None:
            return None
        best = self._eliminate_variables(
            reduced.graph, reduced.free_variables.searchsorted(variables)
        )
        cut_fraction = is_cut.sum() / max(len(is_cut), 1)
        return (
            None if best is None else Subsolution(reduced.get_original_labels(best), cut_fraction)
        )

    def _reduce_problem(self, is_kept: Flags) -> ReducedProblem | None:
        return self._reducer.reduce_problem(is_kept, self._max_entries // 4, needs_constant=False)

    def _find_order(
        self, graph: CompiledGraph, max_message_size: float, cut_weights: Floats | float
    ) -> EliminationOrder | None:
        run, rng = self._run, self._rng
        noise = rng.random(graph.variable_count) ** rng.uniform(0, _MAX_CUT_NOISE)
        order = run_min_fill(
            graph,
            lambda: run.finished,
            int(rng.integers(1, 2**31)),
            max_message_size=max_message_size,
            cut_weights=cut_weights * noise,
        )
        degrees = np.bincount(graph.edge_variables, (graph.arities - 1)[graph.edge_factors])
        run.add_work(
            _CALL_WORK + _VARIABLE_WORK * graph.variable_count + 2 * float(degrees @ degrees)
        )
        if order is not None:
            run.add_work(20 * (np.log2(1 + order.message_sizes) ** 2).sum())
        return order

    def _eliminate_variables(self, graph: CompiledGraph, order: Ints) -> Ints | None:
        tree = build_bucket_tree(graph, order)
        if tree is None or tree.value_count > self._max_entries:
            return None
        scores = np.concatenate([graph.unaries, graph.values])
        max_magnitude = np.abs(scores[scores > -math.inf]).max(initial=1.0)
        penalty = 2 * max_magnitude * (graph.variable_count + graph.factor_count)
        noise = ABSOLUTE_TOLERANCE / 16 * self._rng.random(len(graph.unaries))
        graph = graph._replace(
            unaries=np.maximum(graph.unaries, -penalty) + noise,
            values=np.maximum(graph.values, -penalty),
        )
        values = fill_buckets(graph, tree, lambda: self._run.finished)
        self._run.add_work(_CALL_WORK + _VARIABLE_WORK * len(order) + tree.bucket_sizes.sum())
        if values is None:
            return None
        return tree.get_variable_labels(decode_buckets(tree, values)[0])
