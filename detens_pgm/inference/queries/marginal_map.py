"""Marginal MAP: the best labels of some variables, with the others summed out."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from math import inf

import numpy as np

from detens_pgm.inference.errors import InfeasibleError, NotProvedError
from detens_pgm.inference.evidence import condition, parse_query_variables
from detens_pgm.inference.factors.base import Evidence
from detens_pgm.inference.factors.dense import Table
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.context import BYTES_PER_ENTRY, QueryContext, require_proof
from detens_pgm.inference.queries.marginals import build_query
from detens_pgm.inference.registry import Backend, get_backend
from detens_pgm.inference.solution import Run, Solution
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT


def solve_marginal_map(
    problem: Problem,
    variables: Iterable[int],
    evidence: Evidence | None = None,
    time_limit: float | None = None,
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
    *,
    backend: Backend | str = "exact",
) -> Solution:
    """Find the labels of `variables` with the highest total probability over all other variables.

    The time is exponential at worst, even on trees. After `time_limit` seconds, or on Ctrl-C, you
    get the best labels so far, with a true bound.

    Parameters
    ----------
    problem : Problem
        The model.
    variables : sequence of int
        The query variables. An observed one keeps its observed label.
    evidence : mapping, optional
        Variable -> observed label. Impossible evidence raises `InfeasibleError`.
    time_limit : float, optional
        Seconds. Without it, the search runs until it has a proof.
    memory_limit : int
        Bytes for the tables of elimination and the open nodes of the search.
    backend : str or callable
        Solves what remains where the other variables can be summed out first.

    Returns
    -------
    Solution
        `labels` follows the order of `variables`. `score` is exactly the log of the sum of
        `exp(score)` over the assignments with those labels and the evidence; it is `-inf` if no
        feasible labels were scored in time. No labels score more than `bound`.

    Raises
    ------
    UnsupportedProblemError
        If even that one sum is beyond the limits.

    Examples
    --------
    >>> problem = Problem([2, 2], [Table((0, 1), np.log([[0.39, 0.01], [0.3, 0.3]]))])
    >>> solution = solve_marginal_map(problem, [0])
    >>> solution.labels, round(float(np.exp(solution.score)), 3), solution.optimal
    ((1,), 0.6, True)
    """
    from detens_pgm.inference.queries.query_portfolio import maximize_marginal

    query = build_query(problem, evidence, time_limit, memory_limit, seed=0)
    variables = parse_query_variables(problem, variables)
    backend = get_backend(
        f"exact[memory_limit={query.memory_limit}]" if backend == "exact" else backend
    )
    context = QueryContext(backend, time_limit, query.memory_limit // BYTES_PER_ENTRY)
    given = condition(problem, query.evidence)
    hidden = set(range(len(problem.cardinalities))).difference(variables)
    try:
        with _create_run(given, context) as run, suppress(NotProvedError):
            maximize_marginal(given, hidden, context, run)
        solution = run.solution()
    except InfeasibleError:
        if not query.evidence:
            raise
        raise InfeasibleError("no feasible assignment agrees with the evidence") from None
    return replace(
        solution, labels=tuple(query.evidence.get(v, solution.labels[v]) for v in variables)
    )


def marginal_map(
    problem: Problem, variables: Collection[int], context: QueryContext | None = None
) -> dict[int, int]:
    """Return the proved labels of `solve_marginal_map` by variable, or raise `NotProvedError`.

    Examples
    --------
    >>> problem = Problem([2, 2], [Table((0, 1), np.log([[0.39, 0.01], [0.3, 0.3]]))])
    >>> marginal_map(problem, [0, 1]), marginal_map(problem, [0])
    ({0: 0, 1: 0}, {0: 1})
    """
    from detens_pgm.components import find_component_roots
    from detens_pgm.inference.queries.partial_sums import find_free_variables

    context = context or QueryContext()
    if hidden := find_free_variables(problem) - set(variables):
        # A component with no query variable matters only if it is infeasible, so it is maximised.
        roots = find_component_roots(problem.graph.variable_count, problem.graph.list_scope_links())
        hidden &= set(np.flatnonzero(np.isin(roots, roots[list(variables)])).tolist())
    if not hidden:
        solution = context.solve_to_optimality(problem)
    else:
        from detens_pgm.inference.queries.query_portfolio import maximize_marginal

        with _create_run(problem, context) as run:
            maximize_marginal(problem, hidden, context, run)
        solution = require_proof(run.solution())
    return {variable: solution.labels[variable] for variable in variables}


def _create_run(problem: Problem, context: QueryContext) -> Run:
    """A run scores its default labels itself; here they have no score until they are summed."""
    return Run(Problem(problem.cardinalities, [Table((), -inf)]), context.time_limit)
