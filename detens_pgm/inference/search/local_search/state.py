"""An assignment with the score of every single change, which each move keeps up to date.

An infeasible entry counts as a penalty, so that a search can cross infeasible assignments.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints, Records, define_record
from detens_pgm.inference.factors.kernels import load_group_kernel
from detens_pgm.inference.graph import CompiledGraph, repeat_by_factor
from detens_pgm.inference.message_passing.limits import estimate_set_up_work, get_slice_work
from detens_pgm.inference.message_passing.state import (
    Reparameterization,
    create_state,
    marginalize_factor,
)
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.random_numbers import create_random_state
from detens_pgm.inference.solution import ABSOLUTE_TOLERANCE, Run
from detens_pgm.jit import as_spans, span_kernel, subroutine

NO_KERNEL = 0  # the address of a dense table's kernel, which lookups do not need
_PAIR, _TABLE, _FORMULA = range(3)
_DISTANCE_COST = 2.0**24  # in penalties; see `_update_formula`
_MAX_PENALTY = 1e250
_CALL_WORK = 2**13

_SCALARS = define_record("work step cursor move_count is_best_saved", "score best_score penalty")
# One for each entry of `adjacent_edges`. For a pair it describes the other variable.
_LINK = define_record(
    "kind factor stride variable label_offset label_count other_stride value_offset"
)


class LocalState(NamedTuple):
    """Scores are relative to the assignment of the last reset."""

    scalars: Any  # a record of `_SCALARS`
    random_state: Ints
    labels: Ints
    best_labels: Ints
    label_scores: Floats  # by label: its unary plus its factors, given the other variables
    links: Records
    strides: Ints  # by edge
    entries: Ints  # by factor: its current entry in `values`; moves update it except for pairs
    values: Floats  # the graph's, with the penalty


def create_lookup_state(problem: Problem) -> Reparameterization:
    """Return zero messages, with kernels only for the factors that are not dense tables."""
    addresses = [NO_KERNEL if g.is_dense else load_group_kernel(g, 0.0) for g in problem.groups]
    return create_state(problem, kernel_addresses=addresses)


class LocalSearch:
    """What the searches by single moves have in common; a subclass chooses the moves."""

    def __init__(self, problem: Problem, run: Run, seed: int) -> None:
        self._problem, self._run, self._rng = problem, run, np.random.default_rng(seed)
        run.stop_if_late(estimate_set_up_work(problem))
        self._graph = graph = problem.graph
        self._factors, self._slice_work = create_lookup_state(problem), get_slice_work(problem)
        strides = _compute_strides(graph)
        run.stop_if_late(estimate_set_up_work(problem))
        self._state = LocalState(
            scalars=np.zeros(1, _SCALARS)[0],
            random_state=create_random_state(self._rng),
            labels=np.zeros(graph.variable_count, np.int64),
            best_labels=np.zeros(graph.variable_count, np.int64),
            label_scores=np.empty(len(graph.unaries)),
            links=_build_links(problem, strides),
            strides=strides,
            entries=np.empty(graph.factor_count, np.int64),
            values=graph.values.copy(),
        )
        scores = np.concatenate([graph.unaries, *(group.values for group in problem.groups)])
        self._penalty = 2 * float(np.abs(scores[np.isfinite(scores)]).max(initial=0)) or 1.0
        self._score_offset, self._reported_score, self._is_feasible = math.inf, -math.inf, True
        run.add_work(40 * len(graph.edge_variables) + 2 * len(scores))

    def _reset_labels(self, labels: Ints) -> None:
        """Move to `labels`. The penalty doubles if the best assignment so far was infeasible."""
        self._run.stop_if_late(estimate_set_up_work(self._problem) / 2)
        self._penalty = min(self._penalty * (1 if self._is_feasible else 2), _MAX_PENALTY)
        graph, state, scalars = self._graph, self._state, self._state.scalars
        state.labels[:] = state.best_labels[:] = labels
        state.values[:] = np.where(graph.values > -math.inf, graph.values, -self._penalty)
        state.label_scores[:] = np.where(graph.unaries > -math.inf, graph.unaries, -self._penalty)
        self._factors.messages.fill(0.0)
        scalars["score"] = scalars["best_score"] = scalars["step"] = scalars["cursor"] = 0
        scalars["penalty"], scalars["is_best_saved"] = self._penalty, True
        _add_factor_scores(graph, self._factors, state)
        # A best assignment is scored only if it may beat the incumbent.
        score = self._problem.score(labels)
        self._score_offset, self._reported_score = (
            score if score > -math.inf else math.inf,
            -math.inf,
        )
        self._run.add_work(_CALL_WORK + len(graph.values) + 4 * len(self._factors.messages))

    def _draw_labels(self) -> Ints:
        return self._rng.integers(self._graph.cardinalities)

    def _get_best_labels(self) -> Ints:
        state = self._state
        return state.best_labels if state.scalars["is_best_saved"] else state.labels

    def _finish_slice(self) -> None:
        """Report a new best assignment with its true score, and count the work of the slice."""
        scalars = self._state.scalars
        work, scalars["work"] = int(scalars["work"]), 0
        best_score = float(scalars["best_score"])
        if best_score > max(self._reported_score, self._run.score - self._score_offset):
            self._reported_score, labels = best_score, self._get_best_labels()
            self._run.report(labels, score := self._problem.score(labels))
            self._is_feasible = score > -math.inf
            work += _CALL_WORK + 4 * len(self._graph.edge_variables)
        self._run.add_work(_CALL_WORK + work)


def _compute_strides(graph: CompiledGraph) -> Ints:
    """Return each edge's stride in its factor's table; it has no meaning for other factors."""
    strides, arities = np.ones(len(graph.edge_variables), np.int64), graph.arities
    for distance in range(2, min(arities.max(initial=0), 64) + 1):
        edges = graph.edge_offsets[1:][arities >= distance] - distance
        strides[edges] = strides[edges + 1] * graph.edge_cardinalities[edges + 1]
    return strides


def _build_links(problem: Problem, strides: Ints) -> Records:
    graph, groups = problem.graph, problem.groups
    kinds = [
        (_PAIR if g.scopes.shape[1] == 2 else _TABLE) if g.is_dense else _FORMULA for g in groups
    ]
    edges, links = graph.adjacent_edges, np.empty(len(strides), _LINK)
    links["factor"] = factors = graph.edge_factors[edges]
    others = graph.edge_offsets[factors] + graph.edge_offsets[factors + 1] - 1 - edges
    links["kind"], links["stride"] = repeat_by_factor(groups, kinds)[factors], strides[edges]
    links["variable"] = variables = graph.edge_variables[others]
    links["label_offset"], links["label_count"] = (
        graph.label_offsets[variables],
        graph.cardinalities[variables],
    )
    links["other_stride"], links["value_offset"] = strides[others], graph.value_offsets[factors]
    return links


@subroutine
def find_entry(graph: CompiledGraph, state: LocalState, factor: int) -> int:
    """Return the index of a dense table's current entry."""
    entry = graph.value_offsets[factor]
    for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
        entry += state.strides[edge] * state.labels[graph.edge_variables[edge]]
    return int(entry)


@span_kernel
def _add_factor_scores(
    graph: CompiledGraph, factors: Reparameterization, state: LocalState
) -> None:
    graph, factors, state = as_spans((graph, factors, state))
    for factor in range(len(state.entries)):
        if factors.kernel_addresses[factor] != NO_KERNEL:
            _update_formula(graph, factors, state, factor)
            continue
        entry = state.entries[factor] = find_entry(graph, state, factor)
        for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
            variable, stride = graph.edge_variables[edge], state.strides[edge]
            scores = state.label_scores[graph.label_offsets[variable] :]
            line = state.values[entry - stride * state.labels[variable] :]
            for label in range(graph.edge_cardinalities[edge]):
                scores[label] += line[label * stride]


@subroutine
def _update_formula(
    graph: CompiledGraph, factors: Reparameterization, state: LocalState, factor: int
) -> None:
    """Score all single changes of a factor with one call of its kernel.

    Each label other than the current one gets a high cost, so a marginal is the score of the
    nearest feasible assignment, less that cost times the distance. Each step counts as a penalty.
    """
    start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
    base, cost = graph.message_offsets[start], _DISTANCE_COST * state.scalars.penalty
    for edge in range(start, stop):
        incoming = factors.incoming[graph.message_offsets[edge] - base :]
        for label in range(graph.edge_cardinalities[edge]):
            incoming[label] = 0.0 if label == state.labels[graph.edge_variables[edge]] else -cost
    marginalize_factor(graph, factors, factor, 0.0, -math.inf)
    for edge in range(start, stop):
        scores = state.label_scores[graph.label_offsets[graph.edge_variables[edge]] :]
        for label in range(graph.edge_cardinalities[edge]):
            index = graph.message_offsets[edge] + label
            score = factors.marginals[index - base] - factors.incoming[index - base]
            if score == -math.inf:
                score = -state.scalars.penalty * (stop - start)
            elif score < -0.5 * cost:
                score += math.floor(0.5 - score / cost) * (cost - state.scalars.penalty)
            scores[label] += score - factors.messages[index]
            factors.messages[index] = score
    state.scalars.work += 16 + 4 * (graph.message_offsets[stop] - base) + factors.extra_work[0]
    state.scalars.work += (stop - start) * factors.row_counts[factor]
    factors.extra_work[0] = 0


@subroutine
def _shift_line(scores: Floats, size: int, new_line: Floats, old_line: Floats, stride: int) -> None:
    if size == 2:
        scores[0] += new_line[0] - old_line[0]
        scores[1] += new_line[stride] - old_line[stride]
    else:
        for label in range(size):
            scores[label] += new_line[label * stride] - old_line[label * stride]


@subroutine
def save_best_labels(state: LocalState) -> None:
    for variable in range(len(state.labels)):
        state.best_labels[variable] = state.labels[variable]
    state.scalars.is_best_saved = True
    state.scalars.work += len(state.labels) >> 3


@subroutine
def record_gain(state: LocalState, gain: float) -> None:
    """Call this before a move. Saving only on the way down spares a copy for each improvement."""
    scalars = state.scalars
    scalars.score += gain
    if scalars.score > scalars.best_score + ABSOLUTE_TOLERANCE:
        scalars.best_score, scalars.is_best_saved = scalars.score, False
    elif not scalars.is_best_saved:
        save_best_labels(state)


@subroutine
def apply_move(
    graph: CompiledGraph, factors: Reparameterization, state: LocalState, variable: int, label: int
) -> None:
    """Change one label, in time linear in the labels of its neighbours."""
    scalars, old_label, values = state.scalars, state.labels[variable], state.values
    state.labels[variable], work = label, 8
    for index in range(graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]):
        link = state.links[index]
        if link.kind == _PAIR:
            new_line = values[link.value_offset + label * link.stride :]
            old_line = values[link.value_offset + old_label * link.stride :]
            scores = state.label_scores[link.label_offset :]
            _shift_line(scores, link.label_count, new_line, old_line, link.other_stride)
            work += 1 + (link.label_count >> 1)
        elif link.kind == _TABLE:
            old_entry = state.entries[link.factor]
            new_entry = state.entries[link.factor] = old_entry + (label - old_label) * link.stride
            for edge in range(graph.edge_offsets[link.factor], graph.edge_offsets[link.factor + 1]):
                other, stride = graph.edge_variables[edge], state.strides[edge]
                if other != variable:
                    size, shift = graph.edge_cardinalities[edge], stride * state.labels[other]
                    new_line, old_line = values[new_entry - shift :], values[old_entry - shift :]
                    scores = state.label_scores[graph.label_offsets[other] :]
                    _shift_line(scores, size, new_line, old_line, stride)
                    work += 3 + (size >> 1)
        else:
            _update_formula(graph, factors, state, link.factor)
    scalars.work += work
