"""TRW-S on the root of the search.

MPLP moves information one factor in each sweep, so on long chains of factors it stalls far above
the bound that a few sequential passes reach. Search and mini-buckets start from their messages.
"""

import math

import numpy as np

from detens_pgm.inference.message_passing.trws import Schedule, run_pass
from detens_pgm.inference.search.root import SharedRoot
from detens_pgm.inference.solution import Run

_MESSAGE_WORK = 16
_MIN_ITERATIONS = 4
_MIN_RELATIVE_GAIN = 0.01  # of the gap; an iteration's gain counts once for each iteration so far


class RootPasses:
    """Runs whole iterations, because the root has no bound in the middle of a pass."""

    def __init__(self, root: SharedRoot, run: Run) -> None:
        self._root, self._run, self._iteration = root, run, 0
        graph = root.search.search_graph.graph
        label_counts = np.diff(graph.message_offsets[graph.edge_offsets])
        message_work = _MESSAGE_WORK + label_counts + graph.arities * graph.row_counts
        self._schedule = Schedule(message_work, np.zeros(2), root.search.slice_work)
        self._first_bound = run.bound
        self.is_exhausted = False

    def advance(self, work: float) -> None:
        """Do at least one iteration, and more for about `work` steps or until the bound stalls."""
        run, end, search = self._run, self._run.work + work, self._root.search
        self._root.return_to_root()
        graph, state, *_ = search.search_graph
        state.is_absorbed.fill(False)
        bound = float(search.state.scalars["bound"])
        while not (run.finished or self.is_exhausted):
            for is_forward in (True, False):
                for slice_work in run_pass(graph, state, self._schedule, is_forward):
                    run.add_work(slice_work)
                    run.stop_if_late()
                if self._schedule.bound[0] == -math.inf:
                    break
            previous_bound, bound = bound, float(self._schedule.bound[0])
            search.set_root_bound(bound)
            self._iteration += 1
            gap = bound - run.score if run.score > -math.inf else self._first_bound - bound
            gain = self._iteration * (previous_bound - bound)
            self.is_exhausted = (
                self._iteration >= _MIN_ITERATIONS and gain <= _MIN_RELATIVE_GAIN * gap
            )
            if run.work >= end:
                return
