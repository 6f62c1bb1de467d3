"""A problem restricted to some of its labels, as dense tables for bucket elimination.

Fixed variables and absorbed factors are gone. The scores are the beliefs and residuals of a
reparameterisation; mini-buckets bound those of a search's root far better than the original scores.
"""

import math
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Flags, Floats, Ints, compute_offsets, find_invalid_score
from detens_pgm.inference.graph import CompiledGraph, build_graph, repeat_by_factor
from detens_pgm.inference.message_passing.limits import get_slice_work
from detens_pgm.inference.message_passing.state import Reparameterization, marginalize_factor
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.search.search_graph import SearchGraph
from detens_pgm.inference.semiring import fill_scores
from detens_pgm.inference.solution import Run
from detens_pgm.jit import as_spans, span_kernel, subroutine

_MAX_FORMULA_ENTRIES = 2**12  # Each line of such a table takes a call of the factor's kernel.
_MAX_FORMULA_WORK = 2**22  # of those calls, between which the deadline is not checked
_CALL_WORK = 2**15  # the NumPy calls of one reduction


class ReducedProblem(NamedTuple):
    """The assignments that use only the kept labels, with the same scores."""

    graph: CompiledGraph
    free_variables: Ints  # by variable of `graph`: the problem's variable
    source_labels: Ints  # by label of `graph`: its index in the search graph's beliefs
    original_labels: Ints  # by label of `graph`
    fixed_labels: Ints  # an assignment of the problem that is right outside `free_variables`

    def get_original_labels(self, labels: Ints) -> Ints:
        """Return the problem's assignment for one of `graph`."""
        expanded = self.fixed_labels.copy()
        expanded[self.free_variables] = self.original_labels[self.graph.label_offsets[:-1] + labels]
        return expanded

    def build_problem(self) -> Problem | None:
        """Return `graph` as a problem of its own; `None` if a sum exceeds `MAX_SCORE`."""
        graph, count = self.graph, self.graph.variable_count
        scores = np.concatenate([[graph.constant], graph.unaries, graph.values])
        if find_invalid_score(scores) is not None:
            return None
        return Problem.from_tables(
            graph.cardinalities,
            np.concatenate([[0], np.ones(count, np.int64), graph.arities]),
            np.concatenate([np.arange(count), graph.edge_variables]),
            scores,
        )


class _Domains(NamedTuple):
    offsets: Ints  # by variable: its entries in `labels`
    labels: Ints  # indices into the beliefs
    ranks: Ints  # the inverse of `labels`; -1 for a label that is not kept
    scores: Floats  # by entry of `labels`: its belief, plus the factors with no other free variable
    digits: Ints  # workspace, by axis


class _Tables(NamedTuple):
    factors: Ints
    is_dense: Flags  # by factor of the source graph, as is the next
    row_counts: Ints
    offsets: Ints  # by entry of `factors`
    values: Floats


class Reducer:
    """Builds reduced problems from the current reparameterisation of `search_graph`."""

    def __init__(self, problem: Problem, search_graph: SearchGraph, run: Run) -> None:
        self.search_graph, self._run, self._slice_work = search_graph, run, get_slice_work(problem)
        is_dense = repeat_by_factor(problem.groups, [group.is_dense for group in problem.groups])
        is_listed, arities = search_graph.has_sparse_rows > 0, search_graph.graph.arities
        self._is_dense = (is_dense > 0) & ~is_listed
        self._formulas = np.flatnonzero(~(self._is_dense | is_listed) & (arities > 2))
        step_costs = repeat_by_factor(problem.groups, [group.step_cost for group in problem.groups])
        graph = search_graph.graph
        call_work = step_costs * np.diff(graph.message_offsets[graph.edge_offsets])
        self._max_formula_entries = np.minimum(
            _MAX_FORMULA_WORK / call_work[self._formulas], _MAX_FORMULA_ENTRIES
        )
        self._digits = np.zeros(arities.max(initial=0), np.int64)

    def reduce_problem(
        self, is_kept: Flags, max_entries: float, *, needs_constant: bool = True
    ) -> ReducedProblem | None:
        """Keep the labels `is_kept`, at least one for each variable.

        Returns `None` if the tables would be too large, or if the run finishes. Unless
        `needs_constant`, the factors with no free variable are skipped.
        """
        graph, state, has_sparse_rows, original_labels = self.search_graph
        sizes = np.add.reduceat(is_kept, graph.label_offsets[:-1], dtype=np.int64)
        is_free, edge_sizes = sizes > 1, sizes[graph.edge_variables]
        is_free_edge, first_edges = edge_sizes > 1, graph.edge_offsets[:-1]
        arities = np.add.reduceat(is_free_edge, first_edges, dtype=np.int64)
        is_active = ~state.is_absorbed & (needs_constant | (arities > 0))
        with np.errstate(over="ignore"):
            counts = np.multiply.reduceat(edge_sizes, first_edges, dtype=np.float64) * is_active
        self._run.add_work(_CALL_WORK + 4 * len(edge_sizes) + 2 * len(is_kept))
        is_slow = counts[self._formulas] > self._max_formula_entries
        if counts.sum() > max_entries or (is_slow & (arities[self._formulas] > 1)).any():
            return None
        factors, is_table = np.flatnonzero(is_active), is_active & (arities > 1)
        offsets = compute_offsets((counts * is_table)[factors].astype(np.int64))
        labels, ranks = np.flatnonzero(is_kept), np.where(is_kept, is_kept.cumsum() - 1, -1)
        scores = state.beliefs[labels]
        domains = _Domains(compute_offsets(sizes), labels, ranks, scores, self._digits)
        # With no rows, a sparse factor's kernel gives the scores of its unlisted assignments.
        row_counts = state.row_counts * has_sparse_rows
        unlisted = state._replace(row_counts=state.row_counts - row_counts, domain_sizes=sizes)
        values, start = np.empty(offsets[-1] + sizes.max(initial=0)), 0
        tables = _Tables(factors, self._is_dense, row_counts, offsets, values)
        while start < len(factors):
            if self._run.finished:
                return None
            start, work = _write_tables(graph, unlisted, domains, tables, start, self._slice_work)
            self._run.add_work(work)
        has_free_variable, originals = is_free.repeat(sizes), original_labels[labels]
        is_kept_edge = is_free_edge & is_table[graph.edge_factors]
        reduced = build_graph(
            label_offsets=compute_offsets(sizes[is_free]),
            unaries=scores[has_free_variable],
            constant=graph.constant + float(scores[~has_free_variable].sum()),
            arities=arities[is_table],
            edge_variables=(is_free.cumsum() - 1)[graph.edge_variables[is_kept_edge]],
            value_offsets=offsets[:-1][is_table[factors]],
            values=values[: offsets[-1]],
        )
        free_labels = labels[has_free_variable], originals[has_free_variable]
        fixed_labels = originals[domains.offsets[:-1]]
        return ReducedProblem(reduced, np.flatnonzero(is_free), *free_labels, fixed_labels)


@span_kernel
def _write_tables(
    graph: CompiledGraph,
    state: Reparameterization,
    domains: _Domains,
    tables: _Tables,
    start: int,
    max_work: int,
) -> tuple[int, int]:
    """Write the residuals from `tables.factors[start]` on; return the next index and the work."""
    graph, state, domains, tables = as_spans((graph, state, domains, tables))
    index, work = start, 0
    while index < len(tables.factors) and work < max_work:
        factor, size, widest = tables.factors[index], 1, -1
        for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
            variable = graph.edge_variables[edge]
            size *= state.domain_sizes[variable]
            widest = variable if widest < 0 or state.domain_sizes[variable] > 1 else widest
            work += 6 + (tables.row_counts[factor] >> 1)
        table = tables.values[tables.offsets[index] : tables.offsets[index] + size]
        if tables.is_dense[factor]:
            _copy_entries(graph, state, domains, factor, table)
        else:
            work += _write_unlisted_scores(graph, state, domains, factor, table)
            _write_rows(graph, state, domains, factor, tables.row_counts[factor], table)
        _subtract_messages(graph, state, domains, factor, table)
        if tables.offsets[index] == tables.offsets[index + 1]:
            for digit in range(size):
                domains.scores[domains.offsets[widest] + digit] += table[digit]
        index, work, state.extra_work[0] = index + 1, work + size + state.extra_work[0], 0
    return index, work


@subroutine
def _copy_entries(
    graph: CompiledGraph, state: Reparameterization, domains: _Domains, factor: int, table: Floats
) -> None:
    """List the kept entries' indices in `table`, from the last axis on, and then look them up."""
    table[0], count, stride = graph.value_offsets[factor], 1, 1
    for edge in range(graph.edge_offsets[factor + 1] - 1, graph.edge_offsets[factor] - 1, -1):
        variable = graph.edge_variables[edge]
        for digit in range(state.domain_sizes[variable] - 1, -1, -1):
            label = domains.labels[domains.offsets[variable] + digit]
            shift = stride * (label - graph.label_offsets[variable])
            for entry in range(count):
                table[digit * count + entry] = table[entry] + shift
        count *= state.domain_sizes[variable]
        stride *= graph.edge_cardinalities[edge]
    for entry in range(count):
        table[entry] = graph.values[int(table[entry])]


@subroutine
def _subtract_messages(
    graph: CompiledGraph, state: Reparameterization, domains: _Domains, factor: int, table: Floats
) -> None:
    stride = len(table)
    for edge in range(graph.edge_offsets[factor], graph.edge_offsets[factor + 1]):
        variable = graph.edge_variables[edge]
        size, shift = state.domain_sizes[variable], graph.message_offsets[edge]
        stride, shift = stride // size, shift - graph.label_offsets[variable]
        for digit in range(size):
            message = state.messages[domains.labels[domains.offsets[variable] + digit] + shift]
            for start in range(digit * stride, len(table) if message else 0, size * stride):
                for entry in range(start, start + stride):
                    table[entry] -= message


@subroutine
def _write_unlisted_scores(
    graph: CompiledGraph, state: Reparameterization, domains: _Domains, factor: int, table: Floats
) -> int:
    """Fix all variables but the last, whose marginals are then one line; return the work."""
    start, last = graph.edge_offsets[factor], graph.edge_offsets[factor + 1] - 1
    base, digits = graph.message_offsets[start], domains.digits
    line_length = state.domain_sizes[graph.edge_variables[last]]
    for entry in range(0, len(table), line_length):
        fill_scores(state.incoming[: graph.message_offsets[last] - base], -math.inf)
        line = slice(graph.message_offsets[last] - base, graph.message_offsets[last + 1] - base)
        fill_scores(state.incoming[line], 0.0)
        carry = 1
        for edge in range(last - 1, start - 1, -1):
            variable, digit = graph.edge_variables[edge], digits[edge - start]
            label = (
                domains.labels[domains.offsets[variable] + digit] - graph.label_offsets[variable]
            )
            state.incoming[graph.message_offsets[edge] - base + label] = 0.0
            digit += carry
            carry = int(digit == state.domain_sizes[variable])
            digits[edge - start] = 0 if carry else digit
        marginalize_factor(graph, state, factor, 0.0, -math.inf)
        variable, marginals = graph.edge_variables[last], state.marginals[line]
        for digit in range(line_length):
            label = (
                domains.labels[domains.offsets[variable] + digit] - graph.label_offsets[variable]
            )
            table[entry + digit] = marginals[label]
    return int(len(table) // line_length * (8 + graph.message_offsets[last + 1] - base))


@subroutine
def _write_rows(
    graph: CompiledGraph,
    state: Reparameterization,
    domains: _Domains,
    factor: int,
    row_count: int,
    table: Floats,
) -> None:
    start, stop = graph.edge_offsets[factor], graph.edge_offsets[factor + 1]
    rows, scores = (
        graph.rows[graph.row_offsets[factor] :],
        graph.values[graph.value_offsets[factor] :],
    )
    for row in range(row_count):
        entry, is_feasible = 0, True
        for edge in range(start, stop):
            variable = graph.edge_variables[edge]
            label = rows[row * (stop - start) + edge - start] + graph.label_offsets[variable]
            label -= graph.message_offsets[edge] - graph.message_offsets[start]
            entry *= state.domain_sizes[variable]
            entry += domains.ranks[label] - domains.offsets[variable]
            is_feasible &= domains.ranks[label] >= 0
        if is_feasible:
            table[entry] = scores[row]
