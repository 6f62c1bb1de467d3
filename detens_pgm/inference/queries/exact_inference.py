"""Exact queries on a problem with any kinds of factor, for any number of rows of evidence.

A problem whose tables are small is expanded once. Large structured factors are instead cut down by
each row's evidence first, and on a forest send their own messages and need no table.
"""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.engine import ExactEngine
from detens_pgm.inference.elimination.planning import Limits, Request
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.evidence import condition
from detens_pgm.inference.expansion import expand_to_tables
from detens_pgm.inference.factors.base import Evidence
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.message_passing.forests import is_structured_forest
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.table_arrays import UNOBSERVED

_SMALL_EXPANSION_ENTRIES = 2**20
_BYTES_PER_NEW_ENTRY = 32  # A table is copied into its group, the source and the buckets.


class RowMarginals(NamedTuple):
    """The answers for some rows. Those of a row whose log Z is `-inf` are 0."""

    log_partitions: Floats
    marginals: Floats  # by row, and then laid out as the unaries; 0 for variables not requested
    joints: Floats  # by row and entry of the joint marginal


class ExactInference:
    """A problem, compiled once for many queries; see `ExactEngine` for the rows of evidence."""

    def __init__(self, problem: Problem, is_bayesian: bool = False) -> None:
        self.problem, self._is_bayesian = problem, is_bayesian
        self._is_compact = has_small_tables(problem)

    def compute_marginals(
        self, rows: Ints, request: Request, limits: Limits, likelihoods: Floats | None = None
    ) -> RowMarginals:
        """Answer `request`; `likelihoods` adds to the unaries of its `weighted_variables`."""
        if self._is_compact:
            return _compute_with_tables(
                self._engine, self.problem, rows, request, limits, likelihoods
            )
        problem, offsets = self.problem, self.problem.graph.label_offsets
        if likelihoods is not None:
            scores = split_by_variable(likelihoods, offsets)
            tables = [Table((v,), scores[v]) for v in request.weighted_variables]
            problem = Problem(problem.cardinalities, [*problem.stored_factors, *tables])
        joint_size = np.prod([problem.cardinalities[v] for v in request.joint_scope], dtype=int)
        shapes = (
            (len(rows),),
            (len(rows), offsets[-1]),
            (len(rows), joint_size * bool(request.joint_scope)),
        )
        result = RowMarginals(*map(np.zeros, shapes))
        for index, row in enumerate(rows):
            given, remaining, is_kept = _condition_on_row(problem, row)
            if is_structured_forest(given):
                from detens_pgm.inference.queries.forest_marginals import compute_forest_marginals

                answer = compute_forest_marginals(given, request.joint_scope, limits)
            else:
                engine = create_engine(given, limits)
                answer = _compute_with_tables(engine, given, remaining, request, limits, None)
            result.log_partitions[index], result.joints[index] = answer[0][0], answer[2][0]
            result.marginals[index, is_kept] = answer[1][0]
        return result

    def draw_labels(self, rows: Ints, count: int, limits: Limits, seed: int) -> tuple[Floats, Ints]:
        """Return each row's log Z, and its samples, shape (rows, count, variables)."""
        generator = np.random.default_rng(seed)
        if self._is_compact:
            return self._engine.draw_labels(rows, count, limits, generator)
        scores, samples = np.empty(len(rows)), np.empty((len(rows), count, rows.shape[1]), np.int64)
        for index, row in enumerate(rows):
            given, remaining, _ = _condition_on_row(self.problem, row)
            scores[index], drawn = _draw_conditioned(given, remaining, count, limits, generator)
            samples[index] = np.where(row == UNOBSERVED, drawn, row)
        return scores, samples

    def find_modes(self, rows: Ints, limits: Limits) -> tuple[Floats, Ints]:
        """Return each row's best score and assignment, by elimination."""
        if not self._is_compact:
            raise UnsupportedProblemError("the problem's factors are too large to be tables")
        scores, modes = self._max_engine.draw_labels(rows, 1, limits, np.random.default_rng(0), 0.0)
        return scores, modes[:, 0]

    @cached_property
    def _engine(self) -> ExactEngine:
        return ExactEngine(expand_to_tables(self.problem, for_sums=True).graph, self._is_bayesian)

    @cached_property
    def _max_engine(self) -> ExactEngine:
        return ExactEngine(expand_to_tables(self.problem).graph)


def has_small_tables(problem: Problem) -> bool:
    """Return whether the factors that have faster messages than a table are small as tables."""
    groups = [group for group in problem.groups if group.has_fast_messages or not group.is_dense]
    return sum(group.entry_count for group in groups) <= _SMALL_EXPANSION_ENTRIES


def get_max_new_entries(limits: Limits) -> int:
    """Return how many entries the tables of structured factors may have in all."""
    return max(limits.memory_limit // _BYTES_PER_NEW_ENTRY, _SMALL_EXPANSION_ENTRIES)


def create_engine(problem: Problem, limits: Limits) -> ExactEngine:
    """Expand `problem` to tables, or raise `UnsupportedProblemError`."""
    return ExactEngine(
        expand_to_tables(
            problem, get_max_new_entries(limits), limits.check_deadline, for_sums=True
        ).graph
    )


def build_rows(variable_count: int, evidence: Evidence) -> Ints:
    """Return `evidence` as one row."""
    rows = np.full((1, variable_count), UNOBSERVED)
    rows[0, list(evidence)] = list(evidence.values())
    return rows


def get_evidence(row: Ints) -> dict[int, int]:
    """Return a row's observed labels, by variable."""
    observed = np.flatnonzero(row != UNOBSERVED)
    return dict(zip(observed.tolist(), row[observed].tolist(), strict=True))


def find_distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    """Return the distinct rows, and each row's index in them; `rows` itself if none repeats."""
    if len(rows) > 1:
        varying = np.ascontiguousarray(rows[:, (rows != rows[0]).any(axis=0)])
        keys = (
            varying.view(f"V{varying[0].nbytes}").ravel() if varying.size else np.zeros(len(rows))
        )
        _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        if len(first_indices) < len(rows):
            return rows[first_indices], inverse
    return rows, np.arange(len(rows))


def split_by_variable(values: Floats, label_offsets: Ints) -> list[Floats]:
    """Return views of each variable's entries."""
    return [values[start:stop] for start, stop in pairwise(label_offsets.tolist())]


def _condition_on_row(problem: Problem, row: Ints) -> tuple[Problem, Ints, Ints]:
    """Return the problem given `row`, the row in its labels, and which labels it keeps."""
    observed, offsets = np.flatnonzero(row != UNOBSERVED), problem.graph.label_offsets
    given = condition(problem, get_evidence(row))
    is_removed = given.graph.cardinalities < problem.graph.cardinalities
    is_kept = ~is_removed.repeat(problem.graph.cardinalities)
    is_kept[offsets[observed] + row[observed]] = True
    return given, np.where(is_removed, 0, row)[None], np.flatnonzero(is_kept)


def _draw_conditioned(
    problem: Problem, rows: Ints, count: int, limits: Limits, generator: np.random.Generator
) -> tuple[float, Ints]:
    """Prefer tables even on a forest, whose factors send a message for each label that is drawn."""
    try:
        scores, samples = create_engine(problem, limits).draw_labels(rows, count, limits, generator)
    except UnsupportedProblemError:
        if not is_structured_forest(problem):
            raise
        from detens_pgm.inference.queries.forest_marginals import draw_forest_samples

        return draw_forest_samples(problem, count, limits, generator)
    return scores[0], samples[0]


def _compute_with_tables(
    engine: ExactEngine,
    problem: Problem,
    rows: Ints,
    request: Request,
    limits: Limits,
    likelihoods: Floats | None,
) -> RowMarginals:
    values, label_count = engine.values, len(problem.graph.unaries)
    if likelihoods is not None:
        values = values.copy()
        values[len(engine.graph.values) :][:label_count] += likelihoods
    log_partitions, beliefs = engine.compute_beliefs(rows, request, limits, values)
    return RowMarginals(
        log_partitions, beliefs[:, :label_count], beliefs[:, len(engine.graph.unaries) :]
    )
