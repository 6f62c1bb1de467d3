"""Binary pairwise problems by one minimum cut: exact if submodular, and otherwise roof duality."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Ints
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.graph import count_feasible_labels
from detens_pgm.inference.message_passing import limits
from detens_pgm.inference.options import WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.graph_cuts import pairwise_model
from detens_pgm.inference.search.graph_cuts.assignments import score_labels, select_best_unaries
from detens_pgm.inference.search.graph_cuts.max_flow import (
    FlowNetwork,
    build_network,
    maximize_flow,
)
from detens_pgm.inference.search.graph_cuts.moves import (
    Move,
    compute_cut_capacity,
    load_move,
    select_labels,
)
from detens_pgm.inference.search.graph_cuts.pairwise_model import PairwiseModel
from detens_pgm.inference.slices import SlicedComponent, Slices, split_range
from detens_pgm.inference.solution import (
    ABSOLUTE_TOLERANCE,
    Run,
    Solution,
    compute_pruning_threshold,
)
from detens_pgm.jit import as_spans, span_kernel

NOT_PERSISTENT = -1  # in place of a label
_MAX_TRUNCATION = ABSOLUTE_TOLERANCE / 4  # Up to this, only rounding breaks submodularity.
_FIRST_REPORT_WORK = 32  # for each variable and edge


def get_unsupported_reason(problem: Problem) -> str | None:
    """Return why `problem` is not a binary pairwise problem, if so."""
    if reason := pairwise_model.get_unsupported_reason(problem):
        return reason
    counts = count_feasible_labels(*problem.get_unary_terms()[:2])
    if counts.max(initial=0) > 2:
        return (
            "one cut needs at most 2 feasible labels for each variable, but variable "
            f"{counts.argmax()} has {counts.max()}; see the back end alpha-expansion"
        )
    return None


@refuses(get_unsupported_reason, checks_first=False)
@validate_options
def graph_cut(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    polish: bool = True,
) -> Solution:
    """Solve a binary pairwise problem by a maximum flow (Boykov and Kolmogorov, 2004).

    If every edge is submodular, s(0, 0) + s(1, 1) >= s(0, 1) + s(1, 0), one cut proves the optimum
    (Kolmogorov and Zabih, 2004). Otherwise a cut in a network of twice the size gives the roof-dual
    bound, and some variables' labels in an optimum (QPBO; Hammer, Hansen and Simeone, 1984;
    Kolmogorov and Rother, 2007). With `polish`, expansion moves and then iterated conditional
    modes improve the other labels.

    Examples
    --------
    >>> unaries, edges = [[2, 0], [0, 1], [2, 0]], [[0, 1], [1, 2], [2, 0]]
    >>> graph_cut(Problem.from_pairwise(unaries, edges, np.eye(2)))
    Solution(labels=(0, 0, 0), score=7.0, bound=7.0, optimal=True)
    """
    with Run(problem, time_limit, initial_labels=initial_labels, work_limit=work_limit) as run:
        GraphCut(problem, run).advance()
        if polish and not run.finished:
            _polish_labels(problem, run)
    return run.solution()


def _polish_labels(problem: Problem, run: Run) -> None:
    """On an edge that is not submodular, an expansion move can miss even a single change's gain."""
    from detens_pgm.inference.search.graph_cuts.alpha_expansion import AlphaExpansion
    from detens_pgm.inference.search.local_search.icm import report_local_optimum

    AlphaExpansion(problem, run).advance()
    if not (run.finished or limits.get_unsupported_reason(problem)):
        report_local_optimum(problem, run, run.labels)


def find_persistent_labels(problem: Problem, run: Run) -> Ints:
    """Return labels that one optimum has all at once, and `NOT_PERSISTENT` for the other variables.

    `run` gets the roof-dual bound and an assignment. If it finishes first, no label is persistent.
    A problem for which `get_unsupported_reason` has a reason raises `UnsupportedProblemError`.

    Examples
    --------
    >>> unaries, edges = [[0, 0]] * 3 + [[0, 5]], [[0, 1], [1, 2], [2, 0]]
    >>> frustrated = Problem.from_pairwise(unaries, edges, 1 - np.eye(2))
    >>> find_persistent_labels(frustrated, Run(frustrated, None)).tolist()
    [-1, -1, -1, 1]
    """
    cut = GraphCut(problem, run)
    cut.advance()
    if cut.persistent_labels is None:
        return np.full(len(problem.cardinalities), NOT_PERSISTENT)
    return cut.persistent_labels


class _CutProblem(NamedTuple):
    """A submodular move on `copy_count` copies of the problem's variables."""

    model: PairwiseModel
    move: Move
    network: FlowNetwork
    copy_count: int


class GraphCut(SlicedComponent):
    """Finds one minimum cut, and reports its assignment and its bound to `run`."""

    def __init__(self, problem: Problem, run: Run) -> None:
        if reason := get_unsupported_reason(problem):
            raise UnsupportedProblemError(reason)
        super().__init__(run)
        self._problem = problem
        self.persistent_labels: Ints | None = None
        """Set in the end, unless rounding leaves them unproved; see `find_persistent_labels`."""

    def _generate_slices(self) -> Slices:
        run = self._run
        model = pairwise_model.build_pairwise_model(self._problem, run.stop_if_late)
        labels = yield from select_best_unaries(model)
        score = yield from score_labels(model, labels)
        run.report(labels, score)
        cut = yield from _build_cut_problem(model)
        if np.isnan(cut.network.excesses).any():
            run.report(bound=-math.inf)
            return
        flow_work, report_work = 0, _FIRST_REPORT_WORK * (model.variable_count + model.edge_count)
        for work in maximize_flow(cut.network):
            yield work
            if (flow_work := flow_work + work) > report_work:  # in case the run ends early
                report_work = 2 * flow_work
                yield from self._report_labels(model, _get_cut_labels(cut))
        if cut.network.is_unbounded:
            run.report(bound=-math.inf)
        else:
            yield from self._report_cut(model, cut)

    def _report_labels(self, model: PairwiseModel, copies: Ints) -> Slices:
        """Report the labels on which all copies agree, with the best assignment's for the rest."""
        labels = copies[0]
        if len(copies) > 1 and self._run.labels is not None:
            labels = np.where(labels == copies[1], labels, self._run.labels)
        score = yield from score_labels(model, labels)
        self._run.report(labels, score)

    def _report_cut(self, model: PairwiseModel, cut: _CutProblem) -> Slices:
        """Prove the bound from the scores and the flow alone, so that no drift can enter it."""
        copies = _get_cut_labels(cut)
        errors = yield from load_move(cut.model, cut.move, cut.network)
        gap = (compute_cut_capacity(cut.model, cut.network) + sum(errors)) / cut.copy_count
        score = (yield from score_labels(cut.model, copies.ravel())) / cut.copy_count
        if score + gap <= compute_pruning_threshold(score):
            self.persistent_labels = np.where(copies[0] == copies[-1], copies[0], NOT_PERSISTENT)
        if cut.copy_count == 1:
            self._run.report(copies[0], score)
        else:
            yield from self._report_labels(model, copies)
        self._run.report(bound=score + gap if gap < math.inf else math.inf)


def _get_cut_labels(cut: _CutProblem) -> Ints:
    """Return the current cut's labels, with one row for each copy."""
    labels = np.empty(cut.model.variable_count, np.int64)
    select_labels(cut.move, cut.network, labels)
    return labels.reshape(cut.copy_count, len(labels) // cut.copy_count)


def _build_cut_problem(model: PairwiseModel) -> Generator[int, None, _CutProblem]:
    """Load a network with `model` if it is submodular, and otherwise with its double."""
    move = Move(np.zeros(model.variable_count, np.int64), np.zeros(model.variable_count, np.int64))
    for start, stop, work in split_range(model.variable_count, 2):
        _find_feasible_labels(model, move, start, stop)
        yield work
    network = yield from build_network(model.variable_count, model.endpoints)
    if (yield from load_move(model, move, network)).truncation <= _MAX_TRUNCATION:
        return _CutProblem(model, move, network, 1)
    del network
    model = yield from _double_model(model, move)
    first, second = move.first_labels, move.second_labels
    move = Move(np.concatenate([first, second]), np.concatenate([second, first]))
    network = yield from build_network(model.variable_count, model.endpoints)
    yield from load_move(model, move, network)
    return _CutProblem(model, move, network, 2)


@span_kernel
def _find_feasible_labels(model: PairwiseModel, move: Move, start: int, stop: int) -> None:
    """Offer each variable its first feasible label and its last."""
    model, move = as_spans((model, move))
    for variable in range(start, stop):
        unaries = model.unaries[model.label_offsets[variable] : model.label_offsets[variable + 1]]
        first, last = 0, len(unaries) - 1
        while first < last and unaries[first] == -math.inf:
            first += 1
        while first < last and unaries[last] == -math.inf:
            last -= 1
        move.first_labels[variable], move.second_labels[variable] = first, last


def _double_model(model: PairwiseModel, move: Move) -> Generator[int, None, PairwiseModel]:
    """Return two copies of `model`, in which each edge that is not submodular joins the copies.

    With the two labels of the second copy swapped, every edge is submodular. Equal copies score
    twice what `model` does, so half of the optimum is a bound.
    """
    variable_count, pairs = model.variable_count, model.endpoints.reshape(-1, 2)
    endpoints, choices = np.empty((2, *pairs.shape), np.int64), np.stack(move[:2])
    for start, stop, work in split_range(model.edge_count, 16):
        first, second = pairs[start:stop].T
        rows = model.offsets[start:stop] + choices[:, first] * model.row_strides[start:stop]
        (s00, s01), (s10, s11) = model.values[rows[:, None] + choices[:, second]]
        shifts = variable_count * (s00 + s11 < s01 + s10)
        endpoints[:, start:stop, 0] = first, first + variable_count
        endpoints[:, start:stop, 1] = second + shifts, second + variable_count - shifts
        yield work
    return PairwiseModel(
        np.concatenate([model.label_offsets[:-1], model.label_offsets + len(model.unaries)]),
        np.tile(model.unaries, 2),
        2 * model.constant,
        endpoints.ravel(),
        model.values,
        np.tile(model.offsets, 2),
        np.tile(model.row_strides, 2),
    )
