"""The exact method of `compute_marginals` and `draw_samples`."""

from math import inf, prod

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.engine import ExactEngine
from detens_pgm.inference.elimination.planning import Limits, Request
from detens_pgm.inference.errors import InfeasibleError, UnsupportedProblemError
from detens_pgm.inference.expansion import expand_to_tables
from detens_pgm.inference.factors.base import MAX_EXPANDED_ENTRIES, Factor, count_entries
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.message_passing.forests import is_structured_forest
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.exact_inference import (
    ExactInference,
    build_rows,
    get_max_new_entries,
    has_small_tables,
    split_by_variable,
)
from detens_pgm.inference.queries.marginal_query import MarginalQuery, MarginalResult


def compute_exact_marginals(query: MarginalQuery, max_work: float = inf) -> MarginalResult:
    """Return exact marginals.

    Raises `UnsupportedProblemError`, before eliminating, if that would visit over `max_work` table
    entries; `NotProvedError` at the deadline; and `InfeasibleError` if Z is 0.
    """
    problem, limits = query.problem, Limits(query.memory_limit, query.deadline, max_work)
    rows, joints = build_rows(len(problem.cardinalities), query.evidence), None
    if query.include_factors:
        log_partition, probabilities, joints = _compute_factor_marginals(problem, rows, limits)
    else:
        variables = tuple(range(rows.shape[1])) if query.variables is None else query.variables
        answer = ExactInference(problem).compute_marginals(rows, Request(variables), limits)
        log_partition, probabilities = float(answer.log_partitions[0]), answer.marginals[0]
        if query.variables is not None:
            is_left_out = ~np.isin(np.arange(rows.shape[1]), variables)
            probabilities[is_left_out.repeat(problem.graph.cardinalities)] = np.nan
    _check_feasible(log_partition, query)
    return MarginalResult(
        marginals=split_by_variable(probabilities, problem.graph.label_offsets),
        log_partition=log_partition,
        lower_bound=log_partition,
        upper_bound=log_partition,
        is_exact=True,
        method="exact",
        factor_marginals=joints,
    )


def draw_exact_samples(query: MarginalQuery, sample_count: int, max_work: float = inf) -> Ints:
    """Return independent samples; the errors are those of `compute_exact_marginals`."""
    limits = Limits(query.memory_limit, query.deadline, max_work)
    rows = build_rows(len(query.problem.cardinalities), query.evidence)
    scores, samples = ExactInference(query.problem).draw_labels(
        rows, sample_count, limits, query.seed
    )
    _check_feasible(scores[0], query)
    return np.asarray(samples[0])


def _check_feasible(log_partition: float, query: MarginalQuery) -> None:
    if log_partition == -inf and query.evidence:
        raise InfeasibleError("no feasible assignment agrees with the evidence")
    if log_partition == -inf:
        raise InfeasibleError


def _compute_factor_marginals(
    problem: Problem, rows: Ints, limits: Limits
) -> tuple[float, Floats, list[Floats | None]]:
    """Give each factor that is small enough a table of its own, and read that table's belief."""
    sizes, factors = problem.cardinalities, problem.stored_factors
    if not has_small_tables(problem) and is_structured_forest(problem):
        from detens_pgm.inference.queries.forest_marginals import compute_forest_factor_marginals

        return compute_forest_factor_marginals(problem, rows[0], limits)
    small = [f for f in factors if count_entries(f, sizes) <= MAX_EXPANDED_ENTRIES]
    large = [f for f in factors if count_entries(f, sizes) > MAX_EXPANDED_ENTRIES]
    max_entries, entry_count = (
        get_max_new_entries(limits),
        sum(count_entries(f, sizes) for f in small),
    )
    if entry_count > max_entries + len(problem.graph.values):
        raise UnsupportedProblemError(
            f"the factor marginals have {entry_count:.3g} entries, and "
            f"memory_limit={limits.memory_limit} allows {max_entries:,}"
        )
    tables: list[Factor] = [Table(factor.scope, factor.dense(sizes)) for factor in small]
    dense = expand_to_tables(
        Problem(sizes, tables + large), max_entries, limits.check_deadline, for_sums=True
    )
    scores, beliefs = ExactEngine(dense.graph).compute_beliefs(
        rows, Request(includes_factors=True), limits
    )
    graph = dense.graph
    probabilities = beliefs[len(graph.values) :]
    indices = [index for group in dense.groups for index in group.factor_indices.tolist()]
    offsets = dict(zip(indices, graph.value_offsets.tolist(), strict=True))

    def get_joint(index: int, scope: tuple[int, ...]) -> Floats:
        if not scope:
            return np.ones(())
        start = offsets.get(index, len(graph.values) + graph.label_offsets[scope[0]])
        shape = [sizes[variable] for variable in scope]
        return beliefs[start : start + prod(shape)].reshape(shape).copy()

    joints = (get_joint(index, table.scope) for index, table in enumerate(tables))
    return (
        float(scores[0]),
        probabilities,
        [
            next(joints) if count_entries(f, sizes) <= MAX_EXPANDED_ENTRIES else None
            for f in factors
        ],
    )
