"""Guided local search: at each local optimum, lower the scores of its costliest entries."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Floats, Ints, Records, define_record
from detens_pgm.inference.graph import CompiledGraph, repeat_by_factor
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.message_passing.state import Reparameterization
from detens_pgm.inference.options import NonNegative, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.search.local_search.heuristic import run_heuristic
from detens_pgm.inference.search.local_search.state import (
    NO_KERNEL,
    LocalSearch,
    LocalState,
    apply_move,
    find_entry,
    save_best_labels,
)
from detens_pgm.inference.semiring import find_argmax, find_max
from detens_pgm.inference.solution import Run, Solution, compute_pruning_threshold
from detens_pgm.jit import as_spans, span_kernel, subroutine

_FIRST_ROUNDS, _GROWTH = 300, 1.3
_RESTART_FROM_INCUMBENT = 0.7  # a probability
_MIN_STEP, _MAX_STEP = 0.5, 2.0
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.2, 0.6
# `entry` and `score` are the current ones. `max_score` is `-inf` if no entry may be lowered.
_TERM = define_record("entry", "score max_score")

_compute_threshold = subroutine(compute_pruning_threshold)


class _Terms(NamedTuple):
    """The factors, then the variables' unaries. Entries index the values, then the unaries."""

    records: Records  # by term
    utilities: Floats  # by term: its current entry's cost, over 1 plus that entry's count
    scores: Floats  # by entry, before any was lowered
    counts: Floats  # by entry: how often it was lowered
    step: float  # An entry is lowered by this multiple of its cost,
    threshold: float  # if its utility is at least this fraction of the highest.


class GuidedLocalSearch(LocalSearch):
    """Restarts with new parameters and more rounds, and passes each result to `on_result`."""

    def __init__(
        self, problem: Problem, run: Run, seed: int = 0, on_result: Callable[[Ints], object] = len
    ) -> None:
        super().__init__(problem, run, seed)
        graph, groups = self._graph, problem.groups
        max_unaries = np.maximum.reduceat(graph.unaries, graph.label_offsets[:-1])
        self._max_scores = np.concatenate([*(g.compute_max_scores() for g in groups), max_unaries])
        is_own = repeat_by_factor(groups, [g.is_dense and not g.shares_values for g in groups])
        self._max_scores[np.flatnonzero(is_own == 0)] = -math.inf
        self._on_result, self._round_count = on_result, _FIRST_ROUNDS / _GROWTH
        self._terms = self._restart(run.labels)

    def advance(self, work: float) -> None:
        """Do about `work` steps, or fewer if the run finishes."""
        run, end = self._run, self._run.work + work
        while run.work < end and not run.finished:
            limits = int(self._round_count), int(min(end - run.work, self._slice_work))
            is_done = _run_rounds(self._graph, self._factors, self._state, self._terms, *limits)
            self._finish_slice()
            if is_done:
                self._on_result(self._get_best_labels())
                self._terms = self._restart(
                    run.labels if self._rng.random() < _RESTART_FROM_INCUMBENT else None
                )

    def _restart(self, labels: Ints | None) -> _Terms:
        rng, term_count = self._rng, len(self._max_scores)
        self._reset_labels(self._draw_labels() if labels is None else labels)
        self._state.scalars["best_score"], self._score_offset = -math.inf, self._graph.constant
        self._round_count *= _GROWTH
        scores = np.concatenate([self._graph.values, self._graph.unaries])
        records = np.zeros(term_count, _TERM)
        records["max_score"] = self._max_scores
        return _Terms(
            records=records,
            utilities=np.empty(term_count),
            scores=np.where(scores > -math.inf, scores, -self._penalty),
            counts=np.zeros(len(scores)),
            step=_MIN_STEP * (_MAX_STEP / _MIN_STEP) ** rng.random(),
            threshold=rng.uniform(_MIN_THRESHOLD, _MAX_THRESHOLD),
        )


@span_kernel
def _run_rounds(
    graph: CompiledGraph,
    factors: Reparameterization,
    state: LocalState,
    terms: _Terms,
    round_count: int,
    max_work: int,
) -> bool:
    """Alternate greedy sweeps and lowering; return whether all rounds are done.

    Moves see the lowered scores, so the best assignment is kept here, by the original ones.
    """
    graph, factors, state, terms = as_spans((graph, factors, state, terms))
    scalars = state.scalars
    for term in range(len(terms.records) if scalars.step == 0 else 0):
        _update_term(graph, factors, state, terms, term)
    scalars.step = max(scalars.step, 1)
    while scalars.step < round_count and scalars.work <= max_work:
        variable = scalars.cursor
        if variable < len(state.labels):
            scores = state.label_scores[
                graph.label_offsets[variable] : graph.label_offsets[variable + 1]
            ]
            label, scalars.cursor = find_argmax(scores), variable + 1
            scalars.work += 1 + (len(scores) >> 1)
            if scores[label] > _compute_threshold(scores[state.labels[variable]]):
                apply_move(graph, factors, state, variable, label)
                scalars.move_count += 1
                start, stop = (
                    graph.adjacency_offsets[variable],
                    graph.adjacency_offsets[variable + 1],
                )
                for index in range(start, stop + 1):
                    term = len(state.entries) + variable
                    if index < stop:
                        term = state.links[index].factor
                    _update_term(graph, factors, state, terms, term)
            continue
        if scalars.move_count == 0:
            if scalars.score > _compute_threshold(scalars.best_score):
                scalars.best_score = scalars.score
                save_best_labels(state)
            _lower_entries(graph, state, terms)
            scalars.step += 1
        scalars.cursor = scalars.move_count = 0
    return bool(scalars.step >= round_count)


@subroutine
def _update_term(
    graph: CompiledGraph, factors: Reparameterization, state: LocalState, terms: _Terms, term: int
) -> None:
    """Look up a term's current entry, and keep the assignment's original score up to date."""
    record, variable, utility = terms.records[term], term - len(state.entries), 0.0
    state.scalars.score -= record.score
    if variable < 0 and factors.kernel_addresses[term] != NO_KERNEL:
        edge = graph.edge_offsets[term]
        label = state.labels[graph.edge_variables[edge]]
        record.score = factors.messages[graph.message_offsets[edge] + label]
    else:
        if variable < 0:
            record.entry = find_entry(graph, state, term)
        else:
            record.entry = (
                len(state.values) + graph.label_offsets[variable] + state.labels[variable]
            )
        record.score = terms.scores[record.entry]
        if record.score < record.max_score:
            utility = (record.max_score - record.score) / (1 + terms.counts[record.entry])
    terms.utilities[term] = utility
    state.scalars.score += record.score
    state.scalars.work += 3


@subroutine
def _lower_entries(graph: CompiledGraph, state: LocalState, terms: _Terms) -> None:
    min_utility = terms.threshold * find_max(terms.utilities)
    for term in range(len(terms.utilities)):
        if terms.utilities[term] > min_utility and terms.utilities[term] > 0:
            record = terms.records[term]
            cost, entry = record.max_score - record.score, record.entry
            terms.counts[entry] += 1
            terms.utilities[term], change = cost / (1 + terms.counts[entry]), terms.step * cost
            state.scalars.work += 4
            if entry >= len(state.values):
                state.label_scores[entry - len(state.values)] -= change
                continue
            state.values[entry] -= change
            for edge in range(graph.edge_offsets[term], graph.edge_offsets[term + 1]):
                variable = graph.edge_variables[edge]
                state.label_scores[graph.label_offsets[variable] + state.labels[variable]] -= change
    state.scalars.work += len(terms.utilities) >> 1


@refuses(get_unsupported_reason)
@validate_options
def guided_local_search(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    seed: NonNegative = 0,
    repair: bool = True,
) -> Solution:
    """Leave each local optimum by lowering its costliest entries (Hutter, Hoos and Stützle, 2005).

    An entry's cost is how far it is below the best of its table. Only unaries and dense tables that
    are not shared are lowered. It suits models with many near-hard constraints. The options are
    those of `tabu`.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> problem = Problem([2, 2], [Table((0, 1), [[1.0, 0.0], [0.0, 2.0]])])
    >>> guided_local_search(problem, initial_labels=[0, 0]).labels
    (1, 1)
    """
    return run_heuristic(
        lambda run: GuidedLocalSearch(problem, run, seed),
        problem, time_limit, initial_labels, work_limit, repair,
    )  # fmt: skip
