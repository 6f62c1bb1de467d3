"""Sequential tree-reweighted message passing: dual descent in which one pass crosses the graph.

A pass visits the variables in the order of their indices, or in reverse. A variable collects the
messages of the factors that have an earlier variable, and hands equal shares of its beliefs to
those that have a later one. Every factor's residual is at most 0 after its last variable, so a
complete pass leaves a bound: the constant plus each variable's highest belief.
"""

import math
from collections.abc import Generator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.factors.group import FactorGroup
from detens_pgm.inference.factors.kernels import get_kernel_address, load_group_kernel
from detens_pgm.inference.graph import CompiledGraph, repeat_by_factor
from detens_pgm.inference.message_passing.decoding import Decoder
from detens_pgm.inference.message_passing.limits import get_unsupported_reason
from detens_pgm.inference.message_passing.state import (
    Reparameterization,
    create_state,
    get_beliefs,
    marginalize_axis,
)
from detens_pgm.inference.options import Count, Tolerance, WorkLimit, validate_options
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import refuses
from detens_pgm.inference.semiring import copy_scores, find_max
from detens_pgm.inference.slices import SlicedComponent, Slices
from detens_pgm.inference.solution import Run, Solution
from detens_pgm.jit import as_spans, span_kernel, subroutine, vectorize_loops
from detens_pgm.limits import DEADLINE_CHECK_INTERVAL

_PASS_OVERHEAD = 3_000  # steps of work in Python
_MESSAGE_OVERHEAD = 24
_VARIABLE_OVERHEAD = 4


@refuses(get_unsupported_reason)
@validate_options
def trws(
    problem: Problem,
    *,
    time_limit: float | None = None,
    initial_labels: ArrayLike | None = None,
    work_limit: WorkLimit = None,
    iterations: Count = 1000,
    tolerance: Tolerance = 1e-9,
    decode_every: Count = 10,
    polish: bool = True,
) -> Solution:
    """Run TRW-S (Kolmogorov, 2006), and SRMP (Kolmogorov, 2015) on factors of higher order.

    An iteration is a forward and a backward pass over the variables. The bound never rises, and
    proves the optimum when it meets a decoded assignment. On a binary pairwise problem it converges
    to the value of the local-polytope relaxation; elsewhere it may stall above it. A factor on r
    variables costs r - 1 messages in each pass.

    Labels are decoded after the first and the last iteration, and after each `decode_every`; with
    `polish`, iterated conditional modes improves them. The run ends when the bound falls by less
    than `tolerance` between two decodings, relative to its magnitude if that is above 1.

    Examples
    --------
    >>> from detens_pgm.inference import make_grid_edges
    >>> unaries = [[2, 0, 0], [0, 1, 0], [2, 0, 0], [0, 0, 3]]
    >>> trws(Problem.from_pairwise(unaries, make_grid_edges(2, 2), 1.25 * np.eye(3)))
    Solution(labels=(0, 0, 0, 2), score=9.5, bound=9.5, optimal=True)
    """
    with Run(problem, time_limit, initial_labels=initial_labels, work_limit=work_limit) as run:
        TreeReweightedPassing(
            problem,
            run,
            iterations=iterations,
            tolerance=tolerance,
            decode_every=decode_every,
            polish=polish,
        ).advance()
    return run.solution()


class Schedule(NamedTuple):
    """What `run_pass` needs beside the messages."""

    message_work: Ints  # by factor: the steps that one of its messages takes
    bound: Floats  # the sum over this pass so far, and that sum's rounding error
    slice_work: int


class TreeReweightedPassing(SlicedComponent):
    """Reports bounds and assignments to `run`. The options are those of `trws`."""

    state: Reparameterization
    """The messages on `problem.graph`, once the first slices have created them."""

    def __init__(
        self,
        problem: Problem,
        run: Run,
        *,
        iterations: int | None = None,
        tolerance: float = 1e-9,
        decode_every: int | None = 10,
        polish: bool = True,
    ) -> None:
        super().__init__(run)
        self._problem, self._iterations, self._tolerance = problem, iterations, tolerance
        self._decode_every, self._polish = decode_every, polish
        self._requested_iteration: int | None = 1  # `None` once it is decoded
        self.labels: Ints | None = None
        """The last decoded assignment, which may be infeasible; the next decoding overwrites it."""

    def advance_to_decoding(self, iteration_count: int) -> None:
        """Advance until at least `iteration_count` iterations are done in all, and decode."""
        self._requested_iteration = max(iteration_count, 1)
        while self._requested_iteration is not None and not self.is_exhausted:
            self.advance(1)

    def _generate_slices(self) -> Slices:
        problem, run = self._problem, self._run
        graph = problem.graph
        yield 8 * len(graph.edge_variables)
        self.state, schedule = _prepare_passes(problem, run)
        decoder = Decoder(problem, graph, self.state, np.arange(graph.variable_count))
        yield 2 * len(graph.unaries)
        previous_bound = math.inf
        for iteration in count(1):
            for is_forward in (True, False):
                bound, pass_work = yield from run_pass(graph, self.state, schedule, is_forward)
                run.report(bound=bound)
                yield _PASS_OVERHEAD
            is_periodic = self._decode_every is not None and iteration % self._decode_every == 0
            is_requested = iteration >= (self._requested_iteration or math.inf)
            is_last = iteration == self._iterations
            if is_periodic or is_requested or is_last:
                self.labels = labels = decoder.decode_labels("sequential", lambda: run.out_of_time)
                if self._polish:
                    decoder.polish_labels(run)
                run.report(labels, problem.score(labels))
                if is_requested:
                    self._requested_iteration = None
                yield (pass_work + _PASS_OVERHEAD) * (5 if self._polish else 1)
                progress, previous_bound = previous_bound - bound, bound
                if is_last or abs(progress) < self._tolerance * max(abs(bound), 1):
                    return


def _prepare_passes(problem: Problem, run: Run) -> tuple[Reparameterization, Schedule]:
    addresses, work = [], []
    for group in problem.groups:
        kernel = group.find_fast_kernel(run.stop_if_late)
        addresses.append(get_kernel_address(kernel) if kernel else load_group_kernel(group, 0.0))
        work.append(_estimate_message_work(group, is_table=group.is_dense and not kernel))
    schedule = Schedule(
        repeat_by_factor(problem.groups, work), np.zeros(2), DEADLINE_CHECK_INTERVAL
    )
    return create_state(problem, kernel_addresses=addresses), schedule


def _estimate_message_work(group: FactorGroup, is_table: bool) -> int:
    """Return the mean over the group's factors."""
    label_work = int(group.shapes.sum()) * (1 if group.has_matrices else group.step_cost)
    entry_work = group.entry_count / 2 if is_table else len(group.get_rows()[0])
    return _MESSAGE_OVERHEAD + int(label_work + entry_work) // len(group.scopes)


def run_pass(
    graph: CompiledGraph, state: Reparameterization, schedule: Schedule, is_forward: bool
) -> Generator[int, None, tuple[float, int]]:
    """Return the bound and the work."""
    step, total_work = 0, 0
    schedule.bound[:] = graph.constant, 0.0
    while step < graph.variable_count and schedule.bound[0] > -math.inf:
        step, work = _update_variables(graph, state, schedule, is_forward, step)
        total_work += work
        yield work
    return float(schedule.bound[0]), total_work


@span_kernel
def _update_variables(
    graph: CompiledGraph,
    state: Reparameterization,
    schedule: Schedule,
    is_forward: bool,
    start: int,
) -> tuple[int, int]:
    """Do a slice of a pass; return the next step and the work."""
    vectorize_loops()
    graph, state, schedule = as_spans((graph, state, schedule))
    variable_count, bound, step, work = len(state.domain_sizes), schedule.bound, start, 0
    while step < variable_count and work < schedule.slice_work:
        variable, step = step if is_forward else variable_count - 1 - step, step + 1
        first, last = graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
        edges, beliefs = graph.adjacent_edges[first:last], get_beliefs(graph, state, variable)
        # Summing the beliefs afresh keeps rounding errors from accumulating in the bound.
        unaries, outgoing_count = graph.unaries[graph.label_offsets[variable] :], 0
        for label in range(len(beliefs)):
            beliefs[label] = unaries[label] if beliefs[label] > -math.inf else -math.inf
        for index in range(len(edges)):
            has_earlier, has_later = _locate_variable(graph, edges[index], is_forward)
            if has_earlier or not has_later:
                _collect_message(graph, state, edges[index])
                work += schedule.message_work[graph.edge_factors[edges[index]]]
            messages = state.messages[graph.message_offsets[edges[index]] :]
            for label in range(len(beliefs)):
                beliefs[label] += messages[label]
            outgoing_count += has_later
        work, state.extra_work[0] = work + state.extra_work[0] + _VARIABLE_OVERHEAD, 0
        max_belief = find_max(beliefs)
        if max_belief == -math.inf:
            bound[0] = -math.inf
            break
        term = max_belief - bound[1]  # Kahan's summation
        bound[0], bound[1] = bound[0] + term, ((bound[0] + term) - bound[0]) - term
        _distribute_beliefs(graph, state, variable, is_forward, outgoing_count, max_belief)
    return step, work


@subroutine
def _locate_variable(graph: CompiledGraph, edge: int, is_forward: bool) -> tuple[bool, bool]:
    """Return whether the edge's factor has a variable earlier in the pass, and one later."""
    factor, variable = graph.edge_factors[edge], graph.edge_variables[edge]
    has_lower = has_higher = False
    other, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
    while other < stop and not (has_lower and has_higher):
        has_lower |= graph.edge_variables[other] < variable
        has_higher |= graph.edge_variables[other] > variable
        other += 1
    return (has_lower, has_higher) if is_forward else (has_higher, has_lower)


@subroutine
def _collect_message(graph: CompiledGraph, state: Reparameterization, own_edge: int) -> None:
    """Set the edge's message so that its factor's highest residual is 0 for each label."""
    factor, offsets = graph.edge_factors[own_edge], graph.message_offsets
    start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
    for edge in range(start, stop):
        beliefs = get_beliefs(graph, state, graph.edge_variables[edge])
        messages, weight = state.messages[offsets[edge] :], 0.0 if edge == own_edge else -1.0
        incoming = state.incoming[offsets[edge] - offsets[start] :]
        for label in range(len(beliefs)):
            incoming[label] = weight * messages[label] if beliefs[label] > -math.inf else -math.inf
    marginalize_axis(graph, state, factor, 0.0, -math.inf, own_edge - start)
    first, last = offsets[own_edge] - offsets[start], offsets[own_edge + 1] - offsets[start]
    copy_scores(state.marginals[first:last], state.messages[offsets[own_edge] :])


@subroutine
def _distribute_beliefs(
    graph: CompiledGraph,
    state: Reparameterization,
    variable: int,
    is_forward: bool,
    outgoing_count: int,
    max_belief: float,
) -> None:
    """Hand a share of the beliefs, less their maximum, to each factor with a later variable."""
    first, last = graph.adjacency_offsets[variable], graph.adjacency_offsets[variable + 1]
    beliefs, shares, domain_size = get_beliefs(graph, state, variable), state.incoming, 0
    if first == last:  # `shares` may be too short for a variable that is in no factor.
        return
    weight = 1 / max(outgoing_count, last - first - outgoing_count)
    for label in range(len(beliefs)):
        is_feasible = beliefs[label] > -math.inf
        shares[label] = weight * (beliefs[label] - max_belief) if is_feasible else 0.0
        # A huge penalty, less its shares, may round to far above `max_belief`.
        remainder = beliefs[label] - outgoing_count * shares[label]
        beliefs[label] = remainder if remainder < max_belief else max_belief
        domain_size += is_feasible
    state.domain_sizes[variable] = domain_size
    for index in range(first, last):
        if _locate_variable(graph, graph.adjacent_edges[index], is_forward)[1]:
            messages = state.messages[graph.message_offsets[graph.adjacent_edges[index]] :]
            for label in range(len(beliefs)):
                messages[label] -= shares[label]
