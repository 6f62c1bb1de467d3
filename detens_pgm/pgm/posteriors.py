"""Posteriors and completions for rows of evidence: exact, or approximate on request."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from detens_pgm.inference import (
    Backend,
    Factor,
    InfeasibleError,
    Problem,
    Table,
    UnsupportedProblemError,
    compute_marginals,
)
from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.planning import Limits, Request
from detens_pgm.inference.factors.base import MAX_DENSE_ENTRIES, MAX_EXPANDED_ENTRIES, count_entries
from detens_pgm.inference.queries.context import QueryContext
from detens_pgm.inference.queries.exact_inference import (
    ExactInference,
    RowMarginals,
    find_distinct_rows,
    get_evidence,
)
from detens_pgm.inference.queries.marginals import METHODS, check_method, try_exact
from detens_pgm.limits import Deadline
from detens_pgm.pgm.compiled import CompiledModel

_MAX_CHUNK_ENTRIES = 2**23  # rows times labels, in one call of the engine
_MAX_MODE_WORK = 2**22  # for a row; beyond it, search is usually faster than elimination


def compute_posteriors(
    model: CompiledModel,
    rows: Ints,
    variables: Sequence[int],
    likelihoods: Sequence[Factor],
    is_joint: bool,
    method: str,
    limits: Limits,
) -> RowMarginals:
    """Return the marginals of `variables`, or their joint one. `likelihoods` have one variable.

    A row of the result's `marginals` holds the labels of `variables` alone, in that order.
    """
    check_method(method, METHODS)
    problem, scope = model.named.problem, tuple(variables)
    joint_shape = [problem.cardinalities[v] for v in scope] if is_joint else []
    max_entries = MAX_DENSE_ENTRIES if method == "exact" else MAX_EXPANDED_ENTRIES
    if (entry_count := np.prod(joint_shape, dtype=float) if is_joint else 0) > max_entries:
        raise UnsupportedProblemError(
            f"the joint distribution of {len(scope)} variables has {entry_count:.3g} entries, and "
            f"the limit is {max_entries:,}; pass joint=False for each variable's own"
        )
    distinct, inverse = find_distinct_rows(rows)
    weighted = tuple(sorted({table.scope[0] for table in likelihoods}))
    marginal_scope, joint_scope = ((), scope) if is_joint else (scope, ())
    request = Request(marginal_scope, joint_scope, weighted, needs_partition=False)
    scores = Problem(problem.cardinalities, likelihoods).graph.unaries if likelihoods else None

    def compute_exact(deadline: Deadline, max_work: float) -> RowMarginals:
        exact_limits = Limits(limits.memory_limit, deadline, max_work)
        return _compute_in_chunks(model.exact, distinct, request, exact_limits, scores)

    result = None
    if method == "exact":
        result = compute_exact(limits.deadline, limits.max_work)
    elif method == "auto":  # The engine prunes more than `compute_marginals`, and takes batches.
        result = try_exact(limits.deadline, compute_exact)
    if result is None:
        if likelihoods:
            problem = Problem(problem.cardinalities, [*problem.stored_factors, *likelihoods])
        result = _approximate_rows(problem, distinct, request, method, limits)
    return result if distinct is rows else RowMarginals(*(array[inverse] for array in result))


def complete_rows(
    model: CompiledModel, rows: Ints, backend: Backend | str, limits: Limits
) -> tuple[Floats, Ints]:
    """Return each row's best score and assignment, with proof; `-inf` if it has none."""
    distinct, inverse = find_distinct_rows(rows)
    if backend == "exact":
        with suppress(UnsupportedProblemError):
            quick_limits = replace(limits, max_work=_MAX_MODE_WORK)
            scores, labels = model.exact.find_modes(distinct, quick_limits)
            return scores[inverse], labels[inverse]
    deadline = limits.deadline
    context = QueryContext(backend, deadline.remaining_seconds if deadline.is_finite else None)
    scores, labels = np.full(len(distinct), -np.inf), np.zeros_like(distinct)
    for index, row in enumerate(distinct):
        if solution := context.solve_if_feasible(model.named.problem, get_evidence(row)):
            scores[index], labels[index] = solution.score, solution.labels
    return scores[inverse], labels[inverse]


def _compute_in_chunks(
    inference: ExactInference,
    rows: Ints,
    request: Request,
    limits: Limits,
    likelihoods: Floats | None,
) -> RowMarginals:
    """Keep only the requested marginals, because the engine's rows have room for all labels."""
    entries, chunks = _list_label_indices(inference.problem, request.variables), []
    row_count = max(_MAX_CHUNK_ENTRIES // max(len(inference.problem.graph.unaries), 1), 1)
    for start in range(0, max(len(rows), 1), row_count):
        scores, marginals, joints = inference.compute_marginals(
            rows[start : start + row_count], request, limits, likelihoods
        )
        # An empty view would keep all of the chunk's beliefs in memory.
        joints = joints if request.joint_scope else joints.copy()
        chunks.append(RowMarginals(scores, marginals.take(entries, axis=1), joints))
    if len(chunks) == 1:
        return chunks[0]
    return RowMarginals(*map(np.concatenate, zip(*chunks, strict=True)))


def _list_label_indices(problem: Problem, variables: Sequence[int]) -> list[int]:
    """Return where the labels of `variables` are among the problem's unaries."""
    offsets = problem.graph.label_offsets.tolist()
    return [index for v in variables for index in range(offsets[v], offsets[v + 1])]


def _approximate_rows(
    problem: Problem, rows: Ints, request: Request, method: str, limits: Limits
) -> RowMarginals:
    """Share the time equally. The joint marginal is summed from that of a factor."""
    count, deadline, factor_index = len(rows), limits.deadline, None
    entries = _list_label_indices(problem, request.variables)
    if joint_scope := request.joint_scope:
        problem, factor_index = _cover_scope(problem, joint_scope)
    joint_size = prod(problem.cardinalities[v] for v in joint_scope) if joint_scope else 0
    marginals, joints = np.zeros((count, len(entries))), np.zeros((count, joint_size))
    log_partitions = np.full(count, -np.inf)
    for index, row in enumerate(rows):
        seconds = deadline.remaining_seconds / (count - index) if deadline.is_finite else None
        with suppress(InfeasibleError):
            arguments = problem, get_evidence(row), method, seconds, limits.memory_limit
            result = compute_marginals(*arguments, include_factors=joint_size > 0)
            if result.interrupted:
                raise KeyboardInterrupt
            log_partitions[index] = 0.0
            marginals[index] = np.concatenate([np.empty(0), *result.marginals])[entries]
            if result.factor_marginals and factor_index is not None:
                axes = list(map(problem.stored_factors[factor_index].scope.index, joint_scope))
                table = np.asarray(result.factor_marginals[factor_index])
                table = np.moveaxis(table, axes, range(len(axes)))
                joints[index] = table.reshape(joint_size, -1).sum(axis=1)
    return RowMarginals(log_partitions, marginals, joints)


def _cover_scope(problem: Problem, scope: tuple[int, ...]) -> tuple[Problem, int]:
    """Return the problem and the index of a table on at least `scope`, which is added if need be.

    An added table is constant, so message passing takes its variables to be independent.
    """
    sizes, factors = problem.cardinalities, problem.stored_factors
    for index, factor in enumerate(factors if len(scope) > 1 else ()):
        if set(scope) <= set(factor.scope) and count_entries(factor, sizes) <= MAX_EXPANDED_ENTRIES:
            return problem, index
    constant = Table(scope, np.zeros([sizes[variable] for variable in scope]))
    return Problem(sizes, [*factors, constant]), len(factors)
