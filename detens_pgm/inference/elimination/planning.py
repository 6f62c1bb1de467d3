"""Plan exact inference for rows of evidence: prune, order, and condition until the tables fit.

Work is counted in table entries. Planning itself is kept cheap beside the work that it can save.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Flags, Ints
from detens_pgm.inference.elimination.bucket_tree import BucketTree, build_bucket_tree
from detens_pgm.inference.elimination.ordering import MAX_WIDTH, EliminationOrder, run_min_fill
from detens_pgm.inference.elimination.pruning import (
    find_barren_variables,
    find_separated_factors,
    propagate_zeros,
)
from detens_pgm.inference.elimination.rotations import improve_order
from detens_pgm.inference.elimination.slicing import Slicing, list_source_tables
from detens_pgm.inference.errors import NotProvedError, UnsupportedProblemError
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.table_arrays import UNOBSERVED
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT, Deadline

MAX_WORK = 2.0**38  # for one row without a time limit: roughly an hour
_MAX_WORK_PER_SECOND = 2e9  # No processor is faster, so more work cannot meet a time limit.
_CHEAP_WORK = 2**18  # Below this, nothing repays the time to look for it.
_PASS_WORK, _BUCKET_WORK = 2**15, 2**7  # overheads of a pass, in Python and for each bucket
_PLAN_WORK, _PLAN_WORK_PER_VARIABLE = 2**18, 2**9
_MIN_SPLIT_WORK, _MIN_SPLIT_GAIN = 2**23, 64
_MAX_CACHED_PLANS = 64


@dataclass(frozen=True)
class Limits:
    """What one query may use. `memory_limit` is in bytes, and `max_work` is for each row."""

    memory_limit: int = DEFAULT_MEMORY_LIMIT
    deadline: Deadline = field(default_factory=Deadline)
    max_work: float = math.inf

    def check_deadline(self) -> bool:
        """Raise `NotProvedError` if the time is up. It returns false, to serve as `should_stop`."""
        if self.deadline.is_expired:
            raise NotProvedError("the time limit passed before the exact answer was computed")
        return False

    def get_work_limit(self) -> float:
        """Return the work beyond which a query is refused before it starts."""
        if not self.deadline.is_finite:
            return min(self.max_work, MAX_WORK)
        return min(self.max_work, max(self.deadline.remaining_seconds, 1) * _MAX_WORK_PER_SECOND)


class Request(NamedTuple):
    """What a query needs to know."""

    variables: tuple[int, ...] = ()  # for their marginals
    joint_scope: tuple[int, ...] = ()  # for their joint marginal
    weighted_variables: tuple[int, ...] = ()  # whose unaries will differ from the problem's
    includes_factors: bool = False  # for the beliefs of all tables, summed over the rows
    keeps_all_variables: bool = False
    needs_partition: bool = True  # Otherwise log Z is only right about being -inf.


@dataclass(eq=False)
class Plan:
    """The tables to eliminate, and their order, once for each assignment of the `cutset`."""

    slicing: Slicing
    order: EliminationOrder | None  # `None` if it is wider than `MAX_WIDTH`
    cutset: tuple[int, ...] = ()
    is_general: bool = True  # It holds for any labels of the same observed variables.
    cache: dict[Any, Any] = field(default_factory=dict)  # for those who run it

    @property
    def assignment_count(self) -> int:
        """The number of assignments of the cutset."""
        return math.prod(self.slicing.domain_sizes[list(self.cutset)].tolist())

    @property
    def work(self) -> float:
        """The work for one row."""
        if self.order is None:
            return math.inf
        overhead = _PASS_WORK + _BUCKET_WORK * len(self.order.variables) if self.cutset else 0
        return self.assignment_count * (self.order.work + overhead)

    @property
    def message_size(self) -> float:
        """The entries of all messages of one row."""
        return math.inf if self.order is None else float(self.order.message_sizes.sum())

    def fits_memory(self, memory_limit: int) -> bool:
        """Return whether one row's messages fit, with the beliefs of those into any one bucket."""
        if 16 * self.message_size <= memory_limit:
            return True
        messages = self.tree.messages
        consumed = np.bincount(messages["output_message"] + 1, messages["entry_count"])[1:]
        return bool(8 * (self.message_size + consumed.max(initial=0)) <= memory_limit)

    @cached_property
    def tree(self) -> BucketTree:
        """The structure of the bucket tree of one row."""
        assert self.order is not None  # Callers check the work first.
        tree = build_bucket_tree(self.slicing.graph, self.order.variables, is_partial=True)
        assert tree is not None  # The order is within `MAX_WIDTH`.
        return tree


class Planner:
    """Plans queries on a dense graph, and keeps the plans that later queries can use.

    If `is_bayesian`, each factor is the distribution of its last variable, up to rounding.
    """

    def __init__(self, graph: CompiledGraph, is_bayesian: bool = False) -> None:
        self.graph, self._is_bayesian = graph, is_bayesian
        # Unless tables are shared, each starts after the previous one.
        offsets = graph.value_offsets
        self._has_shared_values = bool(np.count_nonzero(offsets[1:] <= offsets[:-1]))
        self._plans: dict[object, Plan] = {}

    def plan_rows(
        self, labels: Ints, request: Request, limits: Limits
    ) -> Iterator[tuple[Ints, Plan]]:
        """Yield groups of the rows of `labels`, shape (rows, variables), each with its plan.

        Rows stay together unless their own evidence makes them much cheaper. Likewise the variables
        of a request are split, and the rows yielded for each part, if that lets much be pruned.
        Raises `UnsupportedProblemError` if a row needs more work than `limits` allow.
        """
        pending = [(np.arange(len(labels)), request, limits)] if len(labels) else []
        while pending:
            indices, request, limits = pending.pop()
            limits.check_deadline()
            rows, work_limit = labels[indices], limits.get_work_limit()
            is_observed = rows != UNOBSERVED
            is_sliced, is_seen = is_observed.all(axis=0), is_observed.any(axis=0)
            key = is_sliced.tobytes(), is_seen.tobytes(), request, limits.memory_limit
            cached = self._plans.get(key)
            plan = (
                cached
                if cached and cached.work <= work_limit
                else self._draft_plan(rows, request, limits)
            )
            if self._are_rows_cheaper_apart(plan, rows, request, limits):
                pending += [(part, request, limits) for part in _split_rows(indices, is_observed)][
                    ::-1
                ]
            elif halves := self._split_request(plan, rows, request, limits):
                pending += [
                    (indices, half, replace(limits, max_work=work_limit / 2)) for half in halves
                ]
            else:
                plan = plan if plan is cached else _refine_plan(plan, len(rows), limits)
                if len(self._plans) >= _MAX_CACHED_PLANS:
                    self._plans.clear()
                if plan.is_general:
                    self._plans[key] = plan
                yield indices, plan

    def _are_rows_cheaper_apart(
        self, plan: Plan, rows: Ints, request: Request, limits: Limits
    ) -> bool:
        overhead = _PLAN_WORK + _PLAN_WORK_PER_VARIABLE * self.graph.variable_count
        if len(rows) == 1 or plan.work <= 2 * overhead:
            return False
        return plan.work >= 2 * (self._draft_plan(rows[:1], request, limits).work + overhead)

    def _split_request(
        self, plan: Plan, rows: Ints, request: Request, limits: Limits
    ) -> list[Request]:
        """Halve the variables, if their barren ancestors together cause most of the work."""
        variables, middle = request.variables, len(request.variables) // 2
        if not middle or plan.work <= _MIN_SPLIT_WORK or request.joint_scope:
            return []
        is_needed = (rows != UNOBSERVED).any(axis=0)
        if not find_barren_variables(self.graph, is_needed, self._is_bayesian)[0].any():
            return []
        pruned = self._draft_plan(rows, request._replace(variables=()), limits)
        if _MIN_SPLIT_GAIN * pruned.work >= plan.work:
            return []
        halves = [request._replace(variables=v) for v in (variables[:middle], variables[middle:])]
        if (
            plan.work > limits.get_work_limit()
            or sum(self._draft_plan(rows, h, limits).work for h in halves) < plan.work
        ):
            return halves
        return []

    def _draft_plan(self, rows: Ints, request: Request, limits: Limits) -> Plan:
        """Prune, and take the first order."""
        graph, is_observed = self.graph, rows != UNOBSERVED
        is_sliced, is_seen = is_observed.all(axis=0), is_observed.any(axis=0)
        is_queried = np.zeros(graph.variable_count, bool)
        is_queried[list(request.variables)] = True
        is_target = np.concatenate([np.zeros(graph.factor_count, bool), is_queried]) | np.bool_(
            request.includes_factors
        )
        is_queried[list(request.joint_scope)] = True
        is_needed = is_queried | is_seen | (request.keeps_all_variables or request.includes_factors)
        is_needed[list(request.weighted_variables)] = True
        is_barren, is_kept = find_barren_variables(graph, is_needed, self._is_bayesian)
        if not request.needs_partition and not (is_queried | is_sliced).all():
            # The table of the joint marginal links only variables that are queried anyway.
            is_kept &= ~find_separated_factors(graph, is_kept, is_sliced, is_queried)
        source = list_source_tables(
            graph,
            np.concatenate([is_kept, ~is_barren]),
            is_target,
            request.joint_scope,
            self._has_shared_values,
        )
        is_allowed = (~is_barren).repeat(graph.cardinalities)
        is_allowed[graph.label_offsets[:-1]] = True
        plan = _order_tables(Slicing(source, is_allowed, is_sliced, is_seen & ~is_sliced), limits)
        if plan.work <= _CHEAP_WORK or not self._has_zeros:
            return plan
        is_allowed = self._reduce_domains(rows, is_sliced, is_kept, is_allowed)
        reduced = _order_tables(
            Slicing(source, is_allowed, is_sliced, plan.slicing.is_masked), limits
        )
        return replace(reduced, is_general=False) if reduced.work < plan.work else plan

    @cached_property
    def _has_zeros(self) -> bool:
        return bool(
            min(a.min(initial=0) for a in (self.graph.values, self.graph.unaries)) == -np.inf
        )

    def _reduce_domains(
        self, rows: Ints, is_sliced: Flags, is_kept: Flags, is_allowed: Flags
    ) -> Flags:
        """Return the labels that can have a positive probability in some row."""
        sizes, starts = self.graph.cardinalities, self.graph.label_offsets[:-1]
        is_feasible = is_allowed & ~is_sliced.repeat(sizes)
        is_feasible[starts[is_sliced] + rows[:, is_sliced]] = True
        propagate_zeros(self.graph, is_kept, is_feasible)
        counts = np.add.reduceat(is_feasible, starts, dtype=np.int64)
        if not counts.all():  # Z is 0, which any one assignment then confirms.
            is_feasible[:] = False
            is_feasible[starts] = True
        elif self._has_shared_values:  # Each factor would need its own copy of the table.
            is_feasible |= (counts > 1).repeat(sizes)
        return is_feasible


def _split_rows(indices: Ints, is_observed: Flags) -> list[Ints]:
    """Group rows by which variables they observe; if all agree, make each its own group."""
    groups = np.unique(np.packbits(is_observed, axis=1), axis=0, return_inverse=True)[1].ravel()
    counts = np.bincount(groups) if groups.any() else np.ones(len(indices), np.int64)
    return np.split(indices[groups.argsort(kind="stable")], counts.cumsum()[:-1])


def _order_tables(slicing: Slicing, limits: Limits) -> Plan:
    is_free = slicing.cardinalities > 1
    return Plan(slicing, run_min_fill(slicing.graph, limits.check_deadline, is_eligible=is_free))


def _refine_plan(plan: Plan, row_count: int, limits: Limits) -> Plan:
    """Search for a better order, and move variables to the cutset until the tables fit."""
    work_limit = limits.get_work_limit()
    if plan.order is None:
        raise UnsupportedProblemError(f"exact inference needs tables of over {MAX_WIDTH} variables")
    while True:
        assert plan.order is not None  # Conditioning only narrows it.
        use_count, graph = row_count * plan.assignment_count, plan.slicing.graph
        share = 1 / (1 + 2 * len(plan.cutset)) ** 1.5  # These sum to less than 2.
        order = improve_order(
            graph,
            plan.order,
            share * use_count,
            share * row_count * work_limit,
            limits.check_deadline,
        )
        plan = plan if order is plan.order else replace(plan, order=order)
        if plan.work > work_limit:
            raise UnsupportedProblemError(
                f"exact inference with memory_limit={limits.memory_limit} needs at least "
                f"{plan.work:.2g} operations, and the limit is {work_limit:.2g}; "
                "give more evidence, time or memory, or choose an approximate method for marginals"
            )
        if plan.fits_memory(limits.memory_limit):
            return plan
        plan = _extend_cutset(plan)


def _extend_cutset(plan: Plan) -> Plan:
    """Condition on the variable that saves the most memory for the assignments that it adds."""
    tree, sizes = plan.tree, plan.slicing.cardinalities
    messages, start = tree.messages, tree.messages["scope_start"][0]
    widths = messages["scope_stop"] - messages["scope_start"]
    scope_variables = tree.variables[tree.scopes[start : start + widths.sum()]]
    covered = np.zeros(len(sizes))
    covered[tree.variables[: len(messages)]] = messages["entry_count"] / len(sizes)  # for ties
    covered += np.bincount(scope_variables, messages["entry_count"].repeat(widths), len(sizes))
    remaining = 1 - covered * (1 - 1 / sizes) / messages["entry_count"].sum()
    variable = int(np.argmin(np.log(remaining.clip(1e-300)) / np.log(sizes.clip(2))))
    slicing, order = plan.slicing.slice_variable(variable), tree.variables[: len(messages)]
    order = order[order != variable]
    narrowed = build_bucket_tree(slicing.graph, order, is_partial=True)
    assert narrowed is not None  # It is no wider than before.
    return Plan(slicing, narrowed.describe_order(), (*plan.cutset, variable), plan.is_general)
