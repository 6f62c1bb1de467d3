"""The root of the search, which the components of `exact` share."""

import math
from collections.abc import Callable

import numpy as np

from detens_pgm.inference.arrays import Flags, Floats, Ints
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.search.branch_and_bound import BranchAndBound
from detens_pgm.inference.search.reduction import ReducedProblem, Reducer
from detens_pgm.inference.solution import Run

_ROOT_SWEEPS = 8


class SharedRoot:
    """Lends out the reparameterisation at the root of `search`."""

    def __init__(self, problem: Problem, search: BranchAndBound, run: Run) -> None:
        self._problem, self.search, self._run = problem, search, run
        self._reducer = Reducer(problem, search.search_graph, run)
        self.release_search: Callable[[], object] = bool  # saves the progress below the root
        self.drops_dominated_labels = False  # On an easy problem that costs more than it saves.

    def get_beliefs(self) -> Floats:
        """Return the root's beliefs by label of the problem; `-inf` for labels that it dropped."""
        self.return_to_root()
        beliefs = np.full(len(self._problem.graph.unaries), -math.inf)
        indices = self.search.compute_label_indices(self._problem)
        beliefs[indices] = self.search.search_graph.state.beliefs
        return beliefs

    def reduce_problem(self, max_entries: float) -> ReducedProblem | None:
        """Return tables that hold an optimum, unless the incumbent is one; `None` if too large."""
        self.return_to_root(_ROOT_SWEEPS * self.drops_dominated_labels)
        run, is_kept = self._run, self.search.search_graph.state.beliefs > -math.inf
        reduced = None if run.finished else self._reducer.reduce_problem(is_kept, max_entries)
        for find_labels in (_find_undominated_labels, _find_persistent_labels):
            if reduced is not None and self.drops_dominated_labels:
                is_needed = find_labels(reduced, run)
                if not is_needed.all():
                    is_kept[reduced.source_labels] = is_needed
                    reduced = self._reducer.reduce_problem(is_kept, max_entries)
        return reduced

    def report_labels(self, reduced: ReducedProblem, labels: Ints) -> None:
        """Report an assignment of a reduced problem, with its score in the original."""
        labels = reduced.get_original_labels(labels)
        self._run.report(labels, self._problem.score(labels))

    def return_to_root(self, sweep_count: int = 0) -> None:
        """Undo the search's decisions, and prune by the incumbent for up to so many sweeps."""
        self.release_search()
        self.search.propagate_root(sweep_count * self.search.sweep_work)


def _find_undominated_labels(reduced: ReducedProblem, run: Run) -> Flags:
    from detens_pgm.inference.search.dead_ends import find_surviving_labels

    return find_surviving_labels(reduced.graph, run)


def _find_persistent_labels(reduced: ReducedProblem, run: Run) -> Flags:
    """Fix what roof duality can, if the problem is binary and pairwise."""
    graph = reduced.graph
    is_binary_pairwise = graph.arities.max(initial=0) == graph.cardinalities.max(initial=0) == 2
    if not is_binary_pairwise or (problem := reduced.build_problem()) is None:
        return np.ones(len(graph.unaries), bool)
    from detens_pgm.inference.search.graph_cuts.roof_duality import find_persistent_labels

    labels = find_persistent_labels(
        problem, cut_run := Run(problem, run.deadline.remaining_seconds)
    )
    run.add_work(cut_run.work)
    return np.column_stack([labels != 1, labels != 0]).ravel()
