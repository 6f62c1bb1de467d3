"""Fix some variables of a problem at observed labels."""

from collections.abc import Iterable
from dataclasses import replace
from operator import index

import numpy as np

from detens_pgm.inference.arrays import as_integers
from detens_pgm.inference.errors import InfeasibleError
from detens_pgm.inference.factors.base import Evidence
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.registry import Backend, solve
from detens_pgm.inference.solution import Solution


def check_evidence(problem: Problem, evidence: Evidence) -> None:
    """Refuse a variable or a label that `problem` lacks."""
    sizes = problem.cardinalities
    for variable, label in evidence.items():
        if not 0 <= variable < len(sizes):
            raise ValueError(f"unknown variable {variable}; they run from 0 to {len(sizes) - 1}")
        if not 0 <= label < sizes[variable]:
            raise ValueError(
                f"variable {variable} has no label {label}; "
                f"its labels run from 0 to {sizes[variable] - 1}"
            )


def parse_evidence(problem: Problem, evidence: Evidence | None) -> dict[int, int]:
    """Return a user's evidence with plain integers, or raise `ValueError`."""
    try:
        pairs = {} if evidence is None else dict(evidence)
        observed = {index(variable): index(label) for variable, label in pairs.items()}
    except (TypeError, ValueError):
        raise ValueError(
            f"evidence must map integer variables to integer labels, got {evidence!r}"
        ) from None
    check_evidence(problem, observed)
    return observed


def parse_query_variables(problem: Problem, variables: Iterable[int]) -> list[int]:
    """Return distinct variables of `problem`, or raise `ValueError`."""
    if (
        not isinstance(variables, Iterable)
        or (array := as_integers(list(variables), "variables")).ndim != 1
    ):
        raise ValueError(f"variables must be a sequence of integers, got {variables!r}")
    count, seen = len(problem.cardinalities), set[int]()
    for variable in (listed := list[int](array.tolist())):
        if not 0 <= variable < count:
            raise ValueError(f"unknown query variable {variable}; they run from 0 to {count - 1}")
        if variable in seen:
            raise ValueError(f"the query variable {variable} is listed twice")
        seen.add(variable)
    return listed


def condition(problem: Problem, evidence: Evidence) -> Problem:
    """Return the problem of the assignments that agree with `evidence`, with the same scores.

    An observed variable keeps its index, but has one label and is in no factor. If slicing would
    expand a large factor or a shared table, it keeps its labels, and all but one are infeasible.

    Examples
    --------
    >>> problem = Problem([2, 3], [Table((0, 1), [[0, 1, 2], [3, 4, 5]])])
    >>> given = condition(problem, {0: 1})
    >>> given.cardinalities, given.score([0, 2])
    ((1, 3), 5.0)
    """
    if not evidence:
        return problem
    check_evidence(problem, evidence)
    if (conditioned := problem.slice_tables(evidence)) is not None:
        return conditioned
    if any(group.shares_values for group in problem.groups):
        return problem.clamp_variables(evidence)
    sizes, observed, factors = problem.cardinalities, evidence.keys(), list(problem.stored_factors)
    clamped = set[int]()
    for factor_index, factor in enumerate(factors):
        if not observed.isdisjoint(factor.scope):
            if (sliced := factor.apply_evidence(sizes, evidence)) is None:
                clamped.update(observed & set(factor.scope))
            else:
                factors[factor_index] = sliced
    for variable in sorted(clamped):
        is_observed = np.arange(sizes[variable]) == evidence[variable]
        factors.append(Table((variable,), np.where(is_observed, 0.0, -np.inf)))
    removed = observed - clamped
    return Problem([1 if v in removed else size for v, size in enumerate(sizes)], factors)


def solve_given(
    problem: Problem,
    evidence: Evidence,
    backend: Backend | str = "exact",
    time_limit: float | None = None,
) -> Solution:
    """Like `solve`, among the assignments that agree with `evidence`. All variables get a label.

    Examples
    --------
    >>> solve_given(Problem([2, 3], [Table((0, 1), [[0, 9, 2], [3, 4, 5]])]), {0: 1})
    Solution(labels=(1, 2), score=5.0, bound=5.0, optimal=True)
    """
    try:
        solution = solve(condition(problem, evidence), backend, time_limit)
    except InfeasibleError:
        if not evidence:
            raise
        raise InfeasibleError("no feasible assignment agrees with the evidence") from None
    if not evidence:
        return solution
    labels = list(solution.labels)
    for variable, label in evidence.items():
        labels[variable] = label
    return replace(solution, labels=tuple(labels))
