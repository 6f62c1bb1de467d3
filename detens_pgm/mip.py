"""HiGHS for programs over columns in [0, 1], on its own thread so that Ctrl-C is heard."""

from concurrent.futures import Future, wait
from math import inf
from threading import Thread
from time import perf_counter
from typing import Any

import highspy
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

_GRACE = 0.5  # seconds that HiGHS gets to stop; it looks up only between steps of its search


class Mip:
    """Maximises `objective @ x` with `lower <= matrix @ x <= upper`; `-inf` forbids a column.

    The first `binary` columns are 0 or 1; by default all are. `options` are HiGHS's own. After
    `run`, even an interrupted one, `solution` marks the columns at 1 in the best solution, if there
    is one; `is_solved` says that it is optimal, or that there is none; and `trace` lists seconds,
    score and bound.
    """

    def __init__(
        self,
        objective: NDArray[np.float64],
        matrix: Any,
        lower: ArrayLike,
        upper: ArrayLike,
        binary: int | None = None,
        **options: float,
    ) -> None:
        self.solution: NDArray[np.bool_] | None = None
        self.is_solved, self.nodes = False, 0
        self.trace: list[tuple[float, float, float]] = []
        self._stopping, self._solver = False, highspy.Highs()
        for option, value in ({"output_flag": False, "mip_rel_gap": 0.0} | options).items():
            self._solver.setOptionValue(option, value)
        matrix, allowed = sparse.csc_array(matrix, dtype=np.float64), objective > -inf
        height, width = matrix.shape
        self._solver.passModel(
            *(width, height, matrix.nnz),
            *(int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMaximize), 0.0),
            *(np.where(allowed, objective, 0.0), np.zeros(width), allowed.astype(np.float64)),
            *(np.full(height, side, np.float64) for side in (lower, upper)),
            *(matrix.indptr, matrix.indices, matrix.data),
            (np.arange(width) < (width if binary is None else binary)).astype(np.int32),
        )

    @property
    def bound(self) -> float:
        """The last bound that HiGHS reported."""
        return self.trace[-1][2] if self.trace else inf

    def run(self) -> None:
        """Search. Ctrl-C is raised here, and a step that outlasts it ends in the background."""
        done = Future[None]()
        try:
            Thread(target=self._search, args=[done]).start()
            done.result()
        finally:
            self._stopping = True
            wait([done], _GRACE)

    def _search(self, done: Future[None]) -> None:
        try:
            self._run_solver()
        except Exception as error:  # `run` raises it on the caller's thread.
            done.set_exception(error)
        else:
            done.set_result(None)

    def _run_solver(self) -> None:
        solver, start = self._solver, perf_counter()

        def record_progress(event: Any) -> None:
            if self._stopping:
                event.interrupt()
            state = event.data_out.mip_primal_bound, event.data_out.mip_dual_bound
            if state[1] > -inf and (not self.trace or self.trace[-1][1:] != state):
                self.trace.append((perf_counter() - start, *state))

        try:
            solver.cbMipInterrupt.subscribe(record_progress)
            solver.run()
            info, status = solver.getInfo(), highspy.HighsModelStatus
            if info.primal_solution_status == int(highspy.SolutionStatus.kSolutionStatusFeasible):
                self.solution = np.array(solver.getSolution().col_value) > 0.5
            self.nodes = max(info.mip_node_count, 0)
            self.is_solved = solver.getModelStatus() in (status.kOptimal, status.kInfeasible)
        finally:
            # `Highs` is in a reference cycle, so free its model now and not at a later collection.
            solver.disableCallbacks()
            solver.clear()
