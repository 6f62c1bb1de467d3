"""From messages to an assignment, and iterated conditional modes to improve it."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.message_passing.limits import get_slice_work
from detens_pgm.inference.message_passing.state import (
    UNASSIGNED,
    Reparameterization,
    clamp_incoming,
    evaluate_labels,
    get_beliefs,
    load_incoming,
    marginalize_axis,
    marginalize_factor,
)
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.semiring import fill_scores, find_argmax, find_max
from detens_pgm.inference.solution import Run, compute_pruning_threshold
from detens_pgm.jit import as_spans, span_kernel, subroutine

Decoding = Literal["sequential", "independent"]

_LARGE_ARITY = 256  # Conditioning such a factor once for each variable would take too long.
_INDEPENDENT, _SEQUENTIAL, _IMPROVE = range(3)

_compute_threshold = subroutine(compute_pruning_threshold)


class _Assignment(NamedTuple):
    order: Ints
    labels: Ints
    tied_variables: Ints
    label_scores: Floats  # of the variable being assigned
    temperature: float
    slice_work: int


class Decoder:
    """Decodes the current messages of `state`, visiting the variables in `order`."""

    def __init__(
        self,
        problem: Problem,
        graph: CompiledGraph,
        state: Reparameterization,
        order: Ints,
        temperature: float = 0.0,
    ) -> None:
        self._graph, self._state, self._reported = graph, state, set[int]()
        label_scores = np.empty(graph.cardinalities.max(initial=0))
        self._assignment = _Assignment(
            order,
            np.empty_like(order),
            np.empty_like(order),
            label_scores,
            temperature,
            get_slice_work(problem),
        )

    def decode_labels(self, decoding: Decoding, is_late: Callable[[], bool] = bool) -> Ints:
        """Return an assignment. Once `is_late()`, the remaining variables are independent."""
        if decoding not in get_args(Decoding):
            raise ValueError(f"decoding must be in {get_args(Decoding)}, got {decoding!r}")
        labels, step = self._assignment.labels, 0
        labels.fill(UNASSIGNED)
        while step < len(labels):
            is_sequential = decoding == "sequential" and not (step and is_late())
            step = self._advance(_SEQUENTIAL if is_sequential else _INDEPENDENT, step)[0]
        return labels

    def report_labels(self, run: Run, decoding: Decoding, polish: bool) -> Ints:
        """Decode, polish if asked to, report the assignment to `run`, and return it."""
        labels = self.decode_labels(decoding, lambda: run.out_of_time)
        if (key := hash(labels.tobytes())) not in self._reported:
            self._reported.add(key)
            if polish:
                self.polish_labels(run)
            run.report(labels, _evaluate_labels(self._graph, self._state, labels))
        return labels

    @property
    def labels(self) -> Ints:
        """The last decoded assignment, which a caller may overwrite before `polish_labels`."""
        return self._assignment.labels

    def polish_labels(self, run: Run) -> None:
        """Run iterated conditional modes (Besag, 1986) on `labels`, in place."""
        step, change_count = 0, 0
        while not run.finished:
            step, new_changes = self._advance(_IMPROVE, step)
            change_count += new_changes
            if step == len(self._assignment.labels):
                if change_count == 0:
                    return
                step, change_count = 0, 0

    def _advance(self, mode: int, step: int) -> tuple[int, int]:
        return _assign_labels(self._graph, self._state, self._assignment, mode, step)


@span_kernel
def _evaluate_labels(graph: CompiledGraph, state: Reparameterization, labels: Ints) -> float:
    graph, state, labels = as_spans((graph, state, labels))
    return evaluate_labels(graph, state, labels)


@span_kernel
def _assign_labels(
    graph: CompiledGraph, state: Reparameterization, assignment: _Assignment, mode: int, start: int
) -> tuple[int, int]:
    """Do a slice of the variables from `order[start]`; return the next step and the changes."""
    graph, state, assignment = as_spans((graph, state, assignment))
    labels, work, change_count = assignment.labels, 0, 0
    for step in range(start, len(labels)):
        work, state.extra_work[0] = work + state.extra_work[0], 0
        if work > assignment.slice_work and step > start:
            return step, change_count
        variable = assignment.order[step]
        old_label, scores = labels[variable], get_beliefs(graph, state, variable)
        factor = _find_large_factor(graph, variable, -1)
        is_skipped = factor >= 0 if mode == _IMPROVE else old_label != UNASSIGNED
        if is_skipped:
            continue
        if mode != _INDEPENDENT:
            scores = assignment.label_scores[: len(scores)]
            work += _compute_conditional_scores(graph, state, assignment, variable, scores)
        label = find_argmax(scores)
        # A change must gain more than rounding, so that the sweeps end.
        if mode != _IMPROVE or scores[label] > _compute_threshold(scores[old_label]):
            labels[variable], change_count = label, change_count + 1
        while factor >= 0 and mode == _SEQUENTIAL and assignment.temperature == 0:
            _complete_factor(graph, state, assignment, factor)
            work += 64 * (graph.edge_offsets[factor + 1] - graph.edge_offsets[factor])
            factor = _find_large_factor(graph, variable, factor)
    return len(labels), change_count


@subroutine
def _find_large_factor(graph: CompiledGraph, variable: int, previous: int) -> int:
    """Return the variable's first large factor after `previous`, or -1."""
    for index in range(graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]):
        factor = graph.edge_factors[graph.adjacent_edges[index]]
        arity = graph.edge_offsets[factor + 1] - graph.edge_offsets[factor]
        if factor > previous and arity >= _LARGE_ARITY:
            return int(factor)
    return -1


@subroutine
def _compute_conditional_scores(
    graph: CompiledGraph,
    state: Reparameterization,
    assignment: _Assignment,
    variable: int,
    scores: Floats,
) -> int:
    """Set `scores` to a variable's beliefs given the other assigned variables; return the work."""
    beliefs, work = get_beliefs(graph, state, variable), len(scores)
    unaries = graph.unaries[graph.label_offsets[variable] :]
    for label in range(len(scores)):
        scores[label] = unaries[label] if beliefs[label] > -math.inf else -math.inf
    for index in range(graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]):
        own_edge = graph.adjacent_edges[index]
        factor, assigned_count = graph.edge_factors[own_edge], 0
        start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
        for edge in range(start, stop):
            is_assigned = assignment.labels[graph.edge_variables[edge]] != UNASSIGNED
            assigned_count += is_assigned and edge != own_edge
        message = state.messages[graph.message_offsets[own_edge] :]
        if assigned_count or stop - start == 1:
            if assigned_count < stop - start - 1:
                load_incoming(graph, state, factor)
            clamp_incoming(graph, state, factor, assignment.labels)
            offset = graph.message_offsets[own_edge] - graph.message_offsets[start]
            fill_scores(state.incoming[offset : offset + len(scores)], 0.0)
            temperature = assignment.temperature
            marginalize_axis(graph, state, factor, temperature, -math.inf, own_edge - start)
            message = state.marginals[offset:]
            work += 8 * (graph.message_offsets[stop] - graph.message_offsets[start])
            work += state.row_counts[factor]
        for label in range(len(scores)):
            scores[label] += message[label]
    return work


@subroutine
def _complete_factor(
    graph: CompiledGraph, state: Reparameterization, assignment: _Assignment, factor: int
) -> None:
    """Assign all of a large factor's variables, in far fewer kernel calls than there are.

    Labels that are not tied all belong to one best assignment. Tied ones are tried in batches that
    double in size, and a batch that lowers the factor's best score is undone.
    """
    first_edge, stop_edge = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
    labels, batch_size, tied_count, previous_best = assignment.labels, 1, 0, -math.inf
    while True:
        load_incoming(graph, state, factor)
        clamp_incoming(graph, state, factor, labels)
        marginalize_factor(graph, state, factor, assignment.temperature, -math.inf)
        best = find_max(state.marginals[: graph.edge_cardinalities[first_edge]])
        if tied_count > 1 and _compute_threshold(best) < previous_best:
            for index in range(tied_count):
                labels[assignment.tied_variables[index]] = UNASSIGNED
            batch_size, tied_count = 1, 0
            continue
        tied_count, previous_best = 0, best
        for edge in range(first_edge, stop_edge):
            variable = graph.edge_variables[edge]
            start = graph.message_offsets[edge] - graph.message_offsets[first_edge]
            marginals = state.marginals[start : start + graph.edge_cardinalities[edge]]
            label = find_argmax(marginals)
            highest, marginals[label] = marginals[label], -math.inf
            is_tied = highest <= _compute_threshold(find_max(marginals))
            if labels[variable] == UNASSIGNED and not (is_tied and tied_count == batch_size):
                # Clamping drops the incoming score, so the next best score is without it.
                labels[variable], assignment.tied_variables[tied_count] = label, variable
                previous_best -= state.incoming[start + label]
                tied_count += is_tied
        if tied_count == 0:
            return
        batch_size *= 2
