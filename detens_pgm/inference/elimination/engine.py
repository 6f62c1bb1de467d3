"""Exact partition functions, marginals, samples and modes, for any number of rows of evidence.

Cutset conditioning (Pearl, 1988) uses the same batches: each assignment of the cutset is a row.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.planning import Limits, Plan, Planner, Request
from detens_pgm.inference.elimination.row_batch import RowBatch
from detens_pgm.inference.errors import NotProvedError
from detens_pgm.inference.graph import CompiledGraph
from detens_pgm.inference.table_arrays import UNOBSERVED

_MAX_BATCH_ROWS = 256
_PREFERRED_BATCH_ENTRIES = 2**21  # More rows at a time would leave the processor's cache.
_MIN_BATCH_ROWS = 8  # Loops over fewer rows are slower than those over one row's tables.
_MAX_CACHED_ENTRIES = 2**16
_BYTES_PER_ENTRY = 16  # a value and a belief
_PACE_SAMPLE_SHARE, _PACE_MARGIN = 0.05, 1.3


class Beliefs(NamedTuple):
    """The result for some rows. A row whose log Z is `-inf` has the beliefs 0."""

    log_partitions: Floats
    values: Floats
    """With `includes_factors`, the sum over the rows, laid out as `ExactEngine.values`. Otherwise,
    for each row, the marginals laid out as the unaries, and then the joint marginal."""


class _Job(NamedTuple):
    """The arguments of `compute_beliefs`. Beliefs are added to `output`, as in `Beliefs.values`."""

    source: Floats
    rows: Ints
    weights: Floats
    limits: Limits
    output: Floats | None


class ExactEngine:
    """A dense graph with the plans of its queries; see `Planner`.

    Rows of evidence have shape (rows, variables), with `UNOBSERVED` for no label. They may leave
    out the last variables, such as the auxiliary ones of `expand_to_tables`.
    """

    def __init__(self, graph: CompiledGraph, is_bayesian: bool = False) -> None:
        self.graph, self._planner = graph, Planner(graph, is_bayesian)
        self.values = np.concatenate([self.graph.values, self.graph.unaries])

    def plan_rows(
        self, rows: Ints, request: Request, limits: Limits
    ) -> Iterator[tuple[Ints, Plan]]:
        """Yield the indices of groups of `rows`, each with its plan."""
        return self._planner.plan_rows(self._add_auxiliaries(rows), request, limits)

    def compute_beliefs(
        self,
        rows: Ints,
        request: Request,
        limits: Limits,
        values: Floats | None = None,
        weights: Floats | None = None,
        plans: Iterable[tuple[Ints, Plan]] | None = None,
    ) -> Beliefs:
        """Answer `request` for each row, and multiply its beliefs by its weight.

        `values` replaces the attribute of that name, and must be `-inf` wherever that is. `plans`
        is an earlier result of `plan_rows`.
        """
        rows, source = self._add_auxiliaries(rows), self.values if values is None else values
        if request.joint_scope:
            joint_size = self.graph.cardinalities[list(request.joint_scope)].prod()
            source = np.concatenate([source, np.zeros(joint_size)])
        shape = (
            len(source)
            if request.includes_factors
            else (len(rows), len(source) - len(self.graph.values))
        )
        result = Beliefs(np.empty(len(rows)), np.zeros(shape))
        has_targets = request.variables or request.joint_scope or request.includes_factors
        weights = np.ones(len(rows)) if weights is None else weights
        job = _Job(source, rows, weights, limits, result.values if has_targets else None)
        for indices, plan in plans or self.plan_rows(rows, request, limits):
            if plan.cutset:
                result.log_partitions[indices] = [
                    _sum_over_cutset(job, plan, row) for row in indices
                ]
            else:
                result.log_partitions[indices] = _sum_in_batches(job, plan, indices)
        result.log_partitions[:] += self.graph.constant
        return result

    def draw_labels(
        self,
        rows: Ints,
        count: int,
        limits: Limits,
        generator: np.random.Generator,
        temperature: float = 1.0,
    ) -> tuple[Floats, Ints]:
        """Return each row's log Z, and its samples, shape (rows, count, variables).

        At temperature 0 those are the best score and its assignment.
        """
        scores, samples = np.empty(len(rows)), np.empty((len(rows), count, rows.shape[1]), np.int64)
        rows = self._add_auxiliaries(rows)
        for indices, plan in self.plan_rows(rows, Request(keeps_all_variables=True), limits):
            for row in indices.tolist() if plan.cutset else ():
                scores[row] = _sample_over_cutset(
                    plan, self.values, rows[row], limits, generator, temperature, samples[row]
                )
            if plan.cutset:
                continue
            with _borrow_batch(plan, len(indices), limits, False, temperature) as batch:
                for chunk in _split_indices(indices, batch.row_count):
                    scores[chunk] = batch.eliminate(self.values, rows[chunk], limits.check_deadline)
                    repeated = np.arange(len(chunk)).repeat(count)
                    labels = batch.draw_labels(repeated, generator, limits.check_deadline)
                    labels = labels.reshape(len(chunk), count, rows.shape[1])
                    samples[chunk] = labels[..., : samples.shape[2]]
        return scores + self.graph.constant, samples

    def _add_auxiliaries(self, rows: Ints) -> Ints:
        if missing_count := self.graph.variable_count - rows.shape[1]:
            return np.hstack([rows, np.full((len(rows), missing_count), UNOBSERVED)])
        return rows


def _split_indices(indices: Ints, size: int) -> Iterator[Ints]:
    return (indices[start : start + size] for start in range(0, len(indices), size))


@contextmanager
def _borrow_batch(
    plan: Plan, total_rows: int, limits: Limits, separates_rows: bool, temperature: float = 1.0
) -> Iterator[RowBatch]:
    """Size a batch. A small one stays with the plan, but is lent to one thread at a time."""
    row_count = 1
    if total_rows > 1:
        row_size = plan.message_size + plan.slicing.table_sizes.sum() + 1
        entry_limit = min(limits.memory_limit / _BYTES_PER_ENTRY, _PREFERRED_BATCH_ENTRIES)
        if (max_rows := min(int(entry_limit / row_size), _MAX_BATCH_ROWS)) >= _MIN_BATCH_ROWS:
            row_count = math.ceil(total_rows / math.ceil(total_rows / max_rows))
    key = row_count, separates_rows, temperature
    cached_key, batch = plan.cache.pop(RowBatch, (None, None))
    yield (batch := batch if cached_key == key else RowBatch(plan, *key))
    if plan.is_general and len(batch.values) <= _MAX_CACHED_ENTRIES:
        plan.cache[RowBatch] = key, batch


class _CutsetRows:
    """One row of evidence, extended by each assignment of the cutset that agrees with it."""

    def __init__(self, plan: Plan, row: Ints) -> None:
        self._row, self._cutset = row, plan.cutset
        self._domains = [
            plan.slicing.get_domain(v) if row[v] == UNOBSERVED else row[v : v + 1]
            for v in plan.cutset
        ]
        self.count = math.prod(map(len, self._domains))

    def get_rows(self, indices: Ints) -> Ints:
        rows = self._row[None].repeat(len(indices), axis=0)
        digits = np.unravel_index(indices, list(map(len, self._domains)))
        for variable, domain, digit in zip(self._cutset, self._domains, digits, strict=True):
            rows[:, variable] = domain[digit]
        return rows

    def generate_chunks(self, size: int, limits: Limits) -> Iterator[Ints]:
        """Yield rows; raise `NotProvedError` as soon as their pace clearly misses the deadline."""
        total_seconds = limits.deadline.remaining_seconds
        for start in range(0, self.count, size):
            remaining_seconds = limits.deadline.remaining_seconds
            if start and remaining_seconds < (1 - _PACE_SAMPLE_SHARE) * total_seconds:
                needed_seconds = (total_seconds - remaining_seconds) * (self.count - start) / start
                if needed_seconds > _PACE_MARGIN * remaining_seconds:
                    raise NotProvedError(
                        f"the exact answer needs about {needed_seconds:.2g} more seconds, and the "
                        f"time limit leaves {remaining_seconds:.2g}"
                    )
            yield self.get_rows(np.arange(start, min(start + size, self.count)))


def _sum_in_batches(job: _Job, plan: Plan, indices: Ints) -> Floats:
    """Return the log Z of some rows, and add their beliefs."""
    source, rows, weights, limits, output = job
    separates_rows, log_partitions = output is not None and output.ndim == 2, []
    with _borrow_batch(plan, len(indices), limits, separates_rows) as batch:
        for chunk in _split_indices(indices, batch.row_count):
            log_partitions.append(batch.eliminate(source, rows[chunk], limits.check_deadline))
            if output is None:
                continue
            beliefs = np.zeros((batch.row_count, output.shape[1])) if separates_rows else output
            feasible_weights = np.where(log_partitions[-1] > -math.inf, weights[chunk], 0.0)
            start = len(source) - output.shape[-1]
            batch.add_beliefs(feasible_weights, beliefs, start, limits.check_deadline)
            if separates_rows:
                output[chunk] += beliefs[: len(chunk)]
    return np.concatenate(log_partitions)


def _sum_over_cutset(job: _Job, plan: Plan, index: int) -> float:
    """Return a row's log Z, and add its beliefs. Assignments are weighted relative to the best."""
    source, row, limits, output = job.source, job.rows[index], job.limits, job.output
    beliefs = None if output is None else np.zeros(output.shape[-1])
    assignments, max_score, total = _CutsetRows(plan, row), -math.inf, 0.0
    with _borrow_batch(plan, assignments.count, limits, False) as batch:
        for rows in assignments.generate_chunks(batch.row_count, limits):
            scores = batch.eliminate(source, rows, limits.check_deadline)
            if (best_score := float(scores.max())) == -math.inf:
                continue
            if best_score > max_score:
                scale, max_score = math.exp(max_score - best_score), best_score
                total *= scale
                if beliefs is not None:
                    beliefs *= scale
            weights = np.exp(scores - max_score)
            total += float(weights.sum())
            if beliefs is not None and weights.any():
                start = len(source) - len(beliefs)
                batch.add_beliefs(weights, beliefs, start, limits.check_deadline)
    if total and output is not None and beliefs is not None:
        output[index if output.ndim == 2 else ...] += job.weights[index] / total * beliefs
    return max_score + math.log(total) if total else -math.inf


def _sample_over_cutset(
    plan: Plan,
    source: Floats,
    row: Ints,
    limits: Limits,
    generator: np.random.Generator,
    temperature: float,
    samples: Ints,
) -> float:
    """Fill `samples`: draw the cutset from its marginal, then eliminate again for those drawn."""
    assignments = _CutsetRows(plan, row)
    with _borrow_batch(plan, assignments.count, limits, False, temperature) as batch:
        chunks = assignments.generate_chunks(batch.row_count, limits)
        scores = np.concatenate([batch.eliminate(source, c, limits.check_deadline) for c in chunks])
        if (result := float(scores.max())) == -math.inf:
            return result
        drawn = np.full(len(samples), scores.argmax())
        if temperature:
            weights = np.exp(scores - result)
            drawn = generator.choice(len(weights), len(samples), p=weights / weights.sum())
            result += math.log(weights.sum())
        for chunk in _split_indices(np.unique(drawn), batch.row_count):
            batch.eliminate(source, assignments.get_rows(chunk), limits.check_deadline)
            is_member = (drawn >= chunk[0]) & (drawn <= chunk[-1])
            rows = chunk.searchsorted(drawn[is_member])
            labels = batch.draw_labels(rows, generator, limits.check_deadline)
            samples[is_member] = labels[:, : samples.shape[1]]
    return result
