"""Alpha-expansion: local search in which one move may give a label to any set of variables."""

import math
from collections.abc import Generator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.options import Count, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.graph_cuts.assignments import score_labels, select_best_unaries
from detens_pgm.inference.search.graph_cuts.max_flow import (
    FlowNetwork,
    build_network,
    maximize_flow,
)
from detens_pgm.inference.search.graph_cuts.moves import (
    Move,
    load_move,
    select_labels,
)
from detens_pgm.inference.search.graph_cuts.pairwise_model import (
    PairwiseModel,
    build_pairwise_model,
    get_unsupported_reason,
)
from detens_pgm.inference.slices import SlicedComponent, Slices
from detens_pgm.inference.solution import Run, Solution, compute_pruning_threshold
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT

# Far below any sum of finite scores, and a power of two, so that sums count violations exactly.
_INFEASIBLE_SCORE = -(2.0**800)
_MOVE_OVERHEAD = 10_000  # steps of work in Python
_SAMPLED_SCORES = 2**12
_HEADROOM_BITS = 18  # Flows up to 2^18 times a typical score are exact, in steps of 2^-34 times it.


@refuses(get_unsupported_reason, checks_first=False)
@validate_options
def alpha_expansion(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    cycles: Count | None = None,
    memory_limit: Count = DEFAULT_MEMORY_LIMIT,
) -> Solution:
    """Run expansion moves on a pairwise problem (Boykov, Veksler and Zabih, 2001).

    Each move is one minimum cut. If every edge is a metric, no expansion improves the result, and
    with non-negative costs a Potts model's cost is at most twice the optimum. On other edges a move
    maximises a lower bound that is tight at the current labels, so the score never falls. From an
    infeasible start, moves lower the number of violated factors first. There is no proof.

    `cycles` caps the passes over all labels. A move starts from the flow of its label's previous
    move (Alahari, Kohli and Torr, 2008) if 8 bytes for each edge and label fit in
    `memory_limit`.

    Examples
    --------
    >>> unaries = [[3, 0, 0], [0, 1, 0], [3, 0, 0], [0, 0, 9]]
    >>> chain = Problem.from_pairwise(unaries, [[0, 1], [1, 2], [2, 3]], 2 * np.eye(3))
    >>> alpha_expansion(chain).labels
    (0, 0, 0, 2)
    """
    with Run(problem, time_limit, initial_labels=initial_labels, work_limit=work_limit) as run:
        AlphaExpansion(problem, run, cycles=cycles, memory_limit=memory_limit).advance()
    return run.solution()


class _Workspace(NamedTuple):
    model: PairwiseModel
    network: FlowNetwork
    label_flows: Floats | None  # by label and edge: the flow of the label's last move
    rounding_offset: float


class AlphaExpansion(SlicedComponent):
    """Improves the best assignment of `run`, until a move for each label has failed in a row."""

    def __init__(
        self,
        problem: Problem,
        run: Run,
        *,
        cycles: int | None = None,
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
    ) -> None:
        if reason := get_unsupported_reason(problem):
            raise UnsupportedProblemError(reason)
        super().__init__(run)
        self._problem, self.cycles, self._memory_limit = problem, cycles, memory_limit
        self._workspace: _Workspace | None = None
        self._proposals: list[Ints] = []

    def restart(self, proposal: Ints | None = None) -> None:
        """Start again from the best assignment of the run, with the flows so far.

        The first moves fuse it with `proposal` and with the last result: each variable may take its
        label from those (Lempitsky, Rother, Roth and Blake, 2010).
        """
        self._proposals = [] if proposal is None else [proposal.copy()]
        if self._workspace:
            self._proposals.append(self._labels)
        self._slices, self.is_exhausted = self._generate_slices(), False

    def _generate_slices(self) -> Slices:
        run, workspace = self._run, self._workspace
        model = (
            workspace.model if workspace else build_pairwise_model(self._problem, run.stop_if_late)
        )
        start = next(iter(self._proposals), None) if run.labels is None else run.labels
        self._labels: Ints = (yield from select_best_unaries(model)) if start is None else start
        self._score = yield from score_labels(model, self._labels, _INFEASIBLE_SCORE)
        self._report_labels()
        self._workspace = workspace = workspace or (yield from self._create_workspace(model))
        for proposal in self._proposals:
            if not np.array_equal(proposal, self._labels):
                yield from self._try_move(workspace, proposal)
        yield from self._expand_labels(workspace)

    def _create_workspace(self, model: PairwiseModel) -> Generator[int, None, _Workspace]:
        network = yield from build_network(model.variable_count, model.endpoints)
        shape = int(model.cardinalities.max(initial=1)), model.edge_count
        label_flows = np.zeros(shape) if 8 * math.prod(shape) <= self._memory_limit else None
        return _Workspace(model, network, label_flows, _choose_rounding_offset(model))

    def _expand_labels(self, workspace: _Workspace) -> Slices:
        cardinalities, failure_count = workspace.model.cardinalities, 0
        label_count = int(cardinalities.max(initial=1))
        for step in count() if self.cycles is None else range(self.cycles * label_count):
            alpha = step % label_count
            targets = np.where(alpha < cardinalities, alpha, self._labels)
            has_improved = yield from self._try_move(workspace, targets, alpha)
            # Repeating a move that has just succeeded would fail.
            if (failure_count := 1 if has_improved else failure_count + 1) == label_count:
                return

    def _try_move(
        self, workspace: _Workspace, targets: Ints, alpha: int | None = None
    ) -> Generator[int, None, bool]:
        """Offer each variable its label in `targets`; return whether the score rose."""
        model, network, label_flows, rounding_offset = workspace
        if label_flows is None or alpha is None:
            network.flows.fill(0.0)
        else:
            network = network._replace(flows=label_flows[alpha])
        move = Move(self._labels, targets, _INFEASIBLE_SCORE, rounding_offset)
        yield from load_move(model, move, network)
        yield from maximize_flow(network)
        yield _MOVE_OVERHEAD + model.variable_count
        labels = np.empty_like(targets)
        if select_labels(move, network, labels) == 0:
            return False
        score = yield from score_labels(model, labels, _INFEASIBLE_SCORE)
        if score <= compute_pruning_threshold(self._score):
            return False
        self._labels, self._score = labels, score
        self._report_labels()
        return True

    def _report_labels(self) -> None:
        if self._score > _INFEASIBLE_SCORE / 2:
            self._run.report(self._labels, self._score)


def _choose_rounding_offset(model: PairwiseModel) -> float:
    """Return a `Move.rounding_offset` with which flows add exactly.

    Otherwise a reused flow would leave rounding errors as excesses, each worth an augmentation.
    """
    differences = []
    for scores in (model.values[:_SAMPLED_SCORES], model.unaries[:_SAMPLED_SCORES]):
        differences.append(np.abs(np.diff(scores[scores > -math.inf])))
    scales = [np.median(sample[sample > 0]) for sample in differences if sample.any()]
    return math.ldexp(1.5, math.frexp(min(scales, default=1.0))[1] + _HEADROOM_BITS)
