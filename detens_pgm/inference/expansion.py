"""Rewrite a problem with tables alone, for the back ends that need them.

A small factor is tabulated. A large one is decomposed into small ones with auxiliary variables,
if its kind can be, and is never expanded to one dense table.
"""

from collections.abc import Callable
from math import inf

from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.factors.base import (
    MAX_DENSE_ENTRIES,
    MAX_EXPANDED_ENTRIES,
    SMALL_TABLE_ENTRIES,
    Factor,
    count_entries,
)
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.factors.group import describe_factor
from detens_pgm.inference.problem import Problem


def decompose_problem(
    problem: Problem,
    max_entries: float = MAX_DENSE_ENTRIES,
    check_deadline: Callable[[], object] = bool,
    for_sums: bool = False,
) -> tuple[list[int], list[Factor]]:
    """Return cardinalities and factors, each small enough to tabulate, with the same scores.

    Auxiliary variables follow the problem's own, which determine them; so sums over assignments
    are kept as well as maxima. With `for_sums` only the sums need be, which suits more kinds.

    Raises `UnsupportedProblemError`, before any table is built, if a factor is too large or the new
    tables would have more than `max_entries` in all.
    """
    expansion_groups = [group for group in problem.groups if not group.is_dense]
    pending = {i for group in expansion_groups for i in group.factor_indices.tolist()}
    cardinalities, factors, entry_count = list(problem.cardinalities), list[Factor](), 0.0
    for index, factor in enumerate(problem.stored_factors):
        if index not in pending:
            factors.append(factor)
            continue
        check_deadline()
        parts = decompose_factor(factor, cardinalities, max_entries - entry_count, for_sums)
        if parts is None:
            raise UnsupportedProblemError(
                f"this method needs tables, and {describe_factor(index, factor)} has no equivalent "
                f"within the limits of {MAX_EXPANDED_ENTRIES:,} entries for one table and "
                f"{max_entries:,.0f} for all"
            )
        factors += parts
        entry_count += sum(count_entries(part, cardinalities) for part in parts)
    return cardinalities, factors


def decompose_factor(
    factor: Factor, cardinalities: list[int], max_entries: float, for_sums: bool
) -> list[Factor] | None:
    """Return the smaller of the factor and its decomposition, whose variables are appended."""
    own_entries, variable_count = count_entries(factor, cardinalities), len(cardinalities)
    if own_entries > min(max_entries, MAX_EXPANDED_ENTRIES):
        own_entries = inf
    decompose = factor.decompose_for_sums if for_sums else factor.decompose_into_factors
    if own_entries > SMALL_TABLE_ENTRIES and (
        decomposition := decompose(cardinalities, variable_count)
    ):
        cardinalities += decomposition.auxiliary_cardinalities
        parts, remaining_entries = [], min(own_entries, max_entries)
        for part in decomposition.factors:
            parts.append(part)
            if (remaining_entries := remaining_entries - count_entries(part, cardinalities)) < 0:
                break
        else:
            return parts
        del cardinalities[variable_count:]
    return [factor] if own_entries < inf else None


def expand_to_tables(
    problem: Problem,
    max_entries: float = MAX_DENSE_ENTRIES,
    check_deadline: Callable[[], object] = bool,
    for_sums: bool = False,
) -> Problem:
    """Return the problem of `decompose_problem`, with every factor dense.

    Examples
    --------
    >>> from detens_pgm.inference import ParityFactor
    >>> expand_to_tables(Problem([2] * 100, [ParityFactor(range(100))]))
    Problem(201 variables, 101 factors, up to 2 labels)
    """
    if all(group.is_dense for group in problem.groups):
        return problem
    cardinalities, factors = decompose_problem(problem, max_entries, check_deadline, for_sums)
    for index, factor in enumerate(factors):
        check_deadline()
        factors[index] = Table(factor.scope, factor.dense(cardinalities))
    return Problem(cardinalities, factors)


def get_expansion_error(problem: Problem, max_entries: float = MAX_DENSE_ENTRIES) -> str | None:
    """Return why `expand_to_tables` would fail, if it would."""
    try:
        if not all(group.is_dense for group in problem.groups):
            decompose_problem(problem, max_entries)
    except UnsupportedProblemError as error:
        return str(error)
    return None


def get_shared_table_error(problem: Problem, max_entries: float) -> str | None:
    """Return why a back end that copies a shared table for each factor cannot, if so."""
    entry_count = sum(group.entry_count for group in problem.groups if group.shares_values)
    if entry_count > max_entries:
        return f"the shared table's copies need {entry_count:.3g} entries, over {max_entries:,}"
    return None


def tabulate_factors(
    problem: Problem, max_entries: float, check_deadline: Callable[[], object] = bool
) -> Problem:
    """Return `problem` with every factor dense, and no auxiliary variable.

    Raises `UnsupportedProblemError` if the new tables would have more than `max_entries` in all.
    """
    groups = [group for group in problem.groups if not group.is_dense]
    if not groups:
        return problem
    if (entry_count := sum(group.entry_count for group in groups)) > max_entries:
        raise UnsupportedProblemError(
            f"the structured factors have {entry_count:.3g} entries as tables, and memory_limit "
            f"allows {max_entries:,.0f}"
        )
    factors = list(problem.stored_factors)
    for index in (index for group in groups for index in group.factor_indices.tolist()):
        check_deadline()
        factors[index] = Table(factors[index].scope, factors[index].dense(problem.cardinalities))
    return Problem(problem.cardinalities, factors)
