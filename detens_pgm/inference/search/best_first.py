"""Hybrid best-first search, which lowers the bound throughout a run."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Flags
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.options import Count, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.branch_and_bound import BranchAndBound
from detens_pgm.inference.search.subtrees import enter_subtree, return_to_depth
from detens_pgm.inference.solution import Run, Solution, compute_pruning_threshold
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT

_MAX_SPLIT_DEPTH = 32  # Deeper decisions are forgotten, or a split would take quadratic time.
_PROBE_SWEEPS, _MIN_PROBE_WORK = 32, 2**20  # Entering a node takes a few sweeps.
_PROBE_SHARE = 1 / 64  # of the work so far
_NODE_BYTES, _NODE_WORK = 160, 2**13


class _OpenNode(NamedTuple):
    negated_bound: float
    domains: bytes  # one bit for each label


class BestFirstSearch:
    """Takes over `search`, and probes depth first below the open node with the highest bound.

    The open nodes hold every assignment that can beat the incumbent. Once they fill `memory_limit`
    bytes, a probe continues until its subtree is exhausted.
    """

    def __init__(self, search: BranchAndBound, run: Run, memory_limit: int) -> None:
        self._search, self._run, self._beliefs = search, run, search.search_graph.state.beliefs
        self._max_node_count = memory_limit // (_NODE_BYTES + len(self._beliefs) // 8)
        self._open_nodes = [_OpenNode(-math.inf, b"\xff" * (1 + len(self._beliefs) // 8))]
        self._node_bound: float | None = None  # of the node being probed
        self._total_work = self._probe_work = 0.0

    def advance(self, work: float) -> None:
        """Do about `work` steps, or fewer if the run finishes."""
        run, search, end = self._run, self._search, self._run.work + work
        while run.work < end and not run.finished:
            start = run.work
            if self._node_bound is None and search.propagate_root(end - start):
                self._pop_node()
            if self._node_bound is not None:
                bound = search.search_subtree(min(end - start, search.slice_work))
                self._node_bound = min(self._node_bound, bound)
                self._total_work += run.work - start
                self._probe_work -= run.work - start
                if self._node_bound <= compute_pruning_threshold(run.score):
                    self._node_bound = None
                elif self._probe_work <= 0 and len(self._open_nodes) < self._max_node_count:
                    self.suspend_probe()
            bound = -math.inf if self._node_bound is None else self._node_bound
            run.report(bound=max([bound, *(-n.negated_bound for n in self._open_nodes[:1])]))

    def suspend_probe(self) -> None:
        """Turn what is left of the probe into open nodes, so that others can use the root."""
        if self._node_bound is None:
            return
        search, scalars, beliefs = self._search, self._search.state.scalars, self._beliefs
        offsets = search.search_graph.graph.label_offsets
        return_to_depth(search, _MAX_SPLIT_DEPTH)
        self._push_node(beliefs > -math.inf, min(self._node_bound, scalars["bound"]))
        for depth in range(scalars["depth"] - 1, 0, -1):
            return_to_depth(search, depth)
            variable, label = search.state.decisions[["variable", "label"]][depth].item()
            is_kept, start, stop = beliefs > -math.inf, offsets[variable], offsets[variable + 1]
            is_kept[start + label] = False
            loss = beliefs[start + label] - beliefs[start:stop][is_kept[start:stop]].max()
            self._push_node(is_kept, min(self._node_bound, scalars["bound"] - loss))
        self._node_bound = None

    def _push_node(self, is_kept: Flags, bound: float) -> None:
        self._run.add_work(_NODE_WORK + len(self._beliefs) // 4)
        if bound > compute_pruning_threshold(self._run.score):
            heapq.heappush(self._open_nodes, _OpenNode(-bound, np.packbits(is_kept).tobytes()))

    def _pop_node(self) -> None:
        search = self._search
        if self._open_nodes:
            node = heapq.heappop(self._open_nodes)
            bits = np.unpackbits(np.frombuffer(node.domains, np.uint8), count=len(self._beliefs))
            enter_subtree(search, np.where(bits, 0.0, -math.inf))
            self._node_bound = -node.negated_bound
            min_work = max(_MIN_PROBE_WORK, _PROBE_SWEEPS * search.sweep_work)
            self._probe_work = max(min_work, _PROBE_SHARE * self._total_work)


@refuses(get_unsupported_reason)
@validate_options
def best_first(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    memory_limit: Count = DEFAULT_MEMORY_LIMIT,
) -> Solution:
    """Prove the optimum by hybrid best-first search (Allouche et al., 2015).

    It uses the bounds of `branch_and_bound`, but keeps its open nodes, in at most `memory_limit`
    bytes, and returns to the best. So its bound improves before the proof is complete.
    """
    with Run(problem, time_limit, initial_labels=initial_labels, work_limit=work_limit) as run:
        BestFirstSearch(BranchAndBound(problem, run), run, memory_limit).advance(math.inf)
    return run.solution()
