"""MPLP on a relaxation that is tightened with triplets and longer frustrated cycles."""

import math
from collections.abc import Callable, Generator

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Ints, compute_offsets
from detens_pgm.inference.graph import repeat_by_factor
from detens_pgm.inference.message_passing import cycles
from detens_pgm.inference.message_passing.belief_propagation import estimate_sweep_work
from detens_pgm.inference.message_passing.decoding import Decoder
from detens_pgm.inference.message_passing.limits import estimate_set_up_work, get_unsupported_reason
from detens_pgm.inference.message_passing.mplp import run_dual_sweep
from detens_pgm.inference.message_passing.state import create_state
from detens_pgm.inference.message_passing.traversal import compute_breadth_first_order
from detens_pgm.inference.options import Count, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.branch_and_bound import find_feasible_labels
from detens_pgm.inference.slices import SlicedComponent, Slices
from detens_pgm.inference.solution import ABSOLUTE_TOLERANCE, Run, Solution
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL, DEFAULT_MEMORY_LIMIT

ITERATIONS = 12
_MIN_VISITS, _MAX_VISITS = 16, 1024  # variables that the search for one cycle may reach
_MIN_RELATIVE_STRENGTH = 0.1  # of a new cycle, to the strongest one of its round
_MIN_RELATIVE_GAIN = 1e-4  # With no new cycle, a round must close this much of the gap.
_MIN_DOUBLING_GAIN, _MIN_DOUBLING_WORK = 0.05, 2**27  # New cycles may never run out.
_BYTES_PER_ENTRY, _FACTORS_PER_CALL, _CALL_WORK = 48, 1024, 2**12


class CycleTightening(SlicedComponent):
    """Alternates `iterations` of dual descent with decoding and the search for new cycles.

    Only the bound goes to `run`; `on_labels` gets each decoded assignment.
    """

    def __init__(
        self,
        problem: Problem,
        run: Run,
        on_labels: Callable[[Ints], object],
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
        iterations: int = ITERATIONS,
    ) -> None:
        super().__init__(run)
        self._problem, self._on_labels, self._iterations = problem, on_labels, iterations
        self._graph = graph = problem.graph._replace(values=problem.graph.values.copy())
        self._state, self._max_entries = create_state(problem), memory_limit // _BYTES_PER_ENTRY
        is_table = [g.is_dense and not g.shares_values for g in problem.groups]
        self._factors = np.flatnonzero(
            repeat_by_factor(problem.groups, is_table) * graph.arities == 2
        )
        self._known_cycles, self._visit_count = set[frozenset[int]](), _MIN_VISITS
        no_scores = np.empty(0)
        self._cycles = cycles.Cycles(
            np.zeros(1, np.int64), np.empty(0, cycles.LINK), *(no_scores,) * 4
        )
        self.bound = math.inf

    def _generate_slices(self) -> Slices:
        run, graph, state = self._run, self._graph, self._state
        traversal, sweep_work = (
            compute_breadth_first_order(graph),
            estimate_sweep_work(self._problem),
        )
        decoder = Decoder(self._problem, graph, state, traversal.variables)
        while True:
            previous_bound = self.bound
            for _ in range(self._iterations):
                start = 0
                while start < len(self._cycles.offsets) - 1:
                    arguments = graph, state, self._cycles, start, DEADLINE_CHECK_INTERVAL
                    start, work = cycles.update_cycles(*arguments)
                    yield _CALL_WORK + work
                run.stop_if_late(sweep_work)
                self.bound = run_dual_sweep(graph, state, traversal, False)[0]
                run.report(bound=self.bound)
                yield _CALL_WORK + sweep_work
            self._on_labels(decoder.decode_labels("sequential", lambda: run.out_of_time))
            yield 2 * sweep_work
            paths = yield from self._find_cycles()
            if paths:
                self._add_cycles(paths)
            elif self._visit_count < min(_MAX_VISITS, graph.variable_count):
                self._visit_count *= 4
            elif not previous_bound - self.bound > _MIN_RELATIVE_GAIN * (self.bound - run.score):
                return

    def _find_cycles(self) -> Generator[int, None, list[Ints]]:
        """Return the entering edges of the strongest new cycles that fit in memory."""
        graph, agreements = self._graph, np.zeros(self._graph.factor_count)
        cycles.compute_agreements(graph, self._state, self._factors, agreements)
        strengths = np.abs(agreements)
        factors = (-strengths).argsort(kind="stable")
        visits = np.full(graph.variable_count, -1, cycles.VISIT)
        workspace, paths = (visits, np.empty(self._visit_count, np.int64)), list[Ints]()
        min_strength, entry_count = ABSOLUTE_TOLERANCE, len(self._cycles.messages)
        while len(factors) and strengths[factors[0]] > min_strength:
            batch = factors[:_FACTORS_PER_CALL]
            batch = batch[strengths[batch] > min_strength]
            rows = np.full((len(batch), cycles.MAX_LENGTH), -1)
            count, work = cycles.find_frustrated_cycles(
                graph, agreements, batch, workspace, rows.ravel(), DEADLINE_CHECK_INTERVAL
            )
            for index in np.flatnonzero(rows[:, 0] >= 0):
                path, work = rows[index, rows[index] >= 0], work + 2**10
                key = frozenset(graph.edge_factors[path].tolist())
                if key not in self._known_cycles and strengths[batch[index]] > min_strength:
                    entry_count += graph.edge_cardinalities[path].max() ** 2 * len(path)
                    if entry_count > self._max_entries or len(paths) > graph.variable_count:
                        return paths
                    self._known_cycles.add(key)
                    paths.append(path)
                    strength = min(strengths[batch[index]], self.bound - self._run.score)
                    min_strength = max(min_strength, _MIN_RELATIVE_STRENGTH * strength)
            factors = factors[count:]
            yield _CALL_WORK + work
        return paths

    def _add_cycles(self, paths: list[Ints]) -> None:
        graph, old, edges = self._graph, self._cycles, np.concatenate(paths)
        links = np.empty(len(edges), cycles.LINK)
        links["edge"] = edges
        links["other_edge"] = other_edges = (
            2 * graph.edge_offsets[graph.edge_factors[edges]] + 1 - edges
        )
        sizes = graph.edge_cardinalities[edges] * graph.edge_cardinalities[other_edges]
        message_offsets, offsets = (
            compute_offsets(sizes),
            compute_offsets(np.array(list(map(len, paths)))),
        )
        links["message_offset"] = len(old.messages) + message_offsets[:-1]
        size = max(np.diff(message_offsets[offsets]).max(), len(old.incoming))
        self._cycles = cycles.Cycles(
            offsets=np.append(old.offsets, len(old.links) + offsets[1:]),
            links=np.concatenate([old.links, links]),
            messages=np.append(old.messages, np.zeros(message_offsets[-1])),
            incoming=np.empty(size),
            marginals=np.empty(size),
            sweeps=np.empty(2 * size),
        )


@refuses(get_unsupported_reason)
@validate_options
def tightening(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    memory_limit: Count = DEFAULT_MEMORY_LIMIT,
    iterations: Count = ITERATIONS,
    repair: bool = True,
) -> Solution:
    """Run MPLP, and add the cycles on which its relaxation is loose (Sontag, Choe and Li, 2012).

    After every `iterations` it decodes, and adds the shortest frustrated cycles, from triplets up,
    while they fit in `memory_limit` bytes. Only pairwise factors with a table of their own form
    cycles. It stops at a proof, or when the bound stalls; with no limit on time or work, also when
    doubling its work closes less than 5% of the gap. `repair` is as in `max_product`.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> ring = [Table((i, (i + 1) % 3), [[0.0, 1.0], [1.0, 0.0]]) for i in range(3)]
    >>> tightening(Problem([2, 2, 2], ring)).optimal
    True
    """
    with Run(problem, time_limit, initial_labels=initial_labels, work_limit=work_limit) as run:

        def report_labels(labels: Ints) -> None:
            run.report(labels, problem.score(labels))

        run.stop_if_late(estimate_set_up_work(problem))
        component = CycleTightening(problem, run, report_labels, memory_limit, iterations)
        has_limit = run.deadline.is_finite or work_limit is not None
        while not component.is_exhausted:
            bound = run.bound
            component.advance(math.inf if has_limit else _MIN_DOUBLING_WORK + run.work)
            if bound - run.bound < _MIN_DOUBLING_GAIN * (run.bound - run.score):
                component.close()
        if repair:
            find_feasible_labels(problem, run)
    return run.solution()
