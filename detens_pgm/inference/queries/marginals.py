"""`compute_marginals`: check the arguments, and choose a method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from pkgutil import resolve_name
from typing import Any, TypeVar

from detens_pgm.inference.errors import NotProvedError, UnsupportedProblemError
from detens_pgm.inference.evidence import parse_evidence, parse_query_variables
from detens_pgm.inference.factors.base import Evidence
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.marginal_query import MarginalQuery, MarginalResult
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT, Deadline

# name -> "module:function" in `approximations`; the function takes an `Approximation` and a budget
_APPROXIMATIONS = {
    "loopy-bp": "loopy_belief_propagation:run_loopy_belief_propagation",
    "tree-reweighted": "tree_reweighted:run_tree_reweighted",
    "mean-field": "mean_field:run_mean_field",
    "mini-buckets": "importance_sampling:run_mini_bucket_sampling",
    "join-graph": "join_graph:run_join_graph_propagation",
    "gibbs": "gibbs:run_gibbs_sampling",
}
METHODS = ("auto", "exact", *_APPROXIMATIONS)

_MAX_EXACT_WORK = 2.0**33  # table entries without a time limit: about a minute
_EXACT_WORK_PER_SECOND = 3e8
_EXACT_SHARE = 0.7  # of a time limit; the rest is kept for an approximation

Result = TypeVar("Result")


def compute_marginals(
    problem: Problem,
    evidence: Evidence | None = None,
    method: str = "auto",
    time_limit: float | None = None,
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
    *,
    variables: Iterable[int] | None = None,
    include_factors: bool = False,
    seed: int = 0,
) -> MarginalResult:
    """Return each variable's marginal probabilities, and the log of the partition function.

    An assignment's probability is proportional to `exp(score)`.

    Parameters
    ----------
    problem : Problem
        The model.
    evidence : mapping, optional
        Variable -> observed label. Impossible evidence raises `InfeasibleError`.
    method : str
        `"auto"` is exact where the limits allow, and otherwise combines the approximations.
        `"exact"` never approximates. `"loopy-bp"`, `"tree-reweighted"`, `"mean-field"`,
        `"mini-buckets"`, `"join-graph"` and `"gibbs"` always do, and give true bounds on log Z.
    time_limit : float, optional
        Seconds, after which an approximation returns its latest estimate, and `"exact"` raises
        `NotProvedError`. Without it, an approximation does a fixed amount of work at most.
    memory_limit : int
        Bytes for the tables of elimination, and for particles.
    variables : sequence of int, optional
        Those whose marginals are needed; by default all. With fewer, or none for log Z alone, exact
        inference can prune more of the model.
    include_factors : bool
        Whether to compute `factor_marginals` too.
    seed : int
        For the approximations. Without a time limit, the same seed gives the same result.

    Returns
    -------
    MarginalResult

    Examples
    --------
    >>> import numpy as np
    >>> from detens_pgm import Table
    >>> problem = Problem([2, 2], [Table((0, 1), np.log([[1, 3], [2, 2]]))])
    >>> compute_marginals(problem).marginals[1]
    array([0.375, 0.625])
    >>> result = compute_marginals(problem, evidence={0: 0})
    >>> result.marginals[1], round(result.log_partition, 3), result.is_exact
    (array([0.25, 0.75]), 1.386, True)
    """
    query = build_query(problem, evidence, time_limit, memory_limit, seed, include_factors)
    if variables is not None:
        query = replace(query, variables=tuple(parse_query_variables(problem, variables)))
    check_method(method, METHODS)
    if method not in _APPROXIMATIONS:
        from detens_pgm.inference.queries.exact_marginals import compute_exact_marginals

        if method == "exact":
            return compute_exact_marginals(query)
        result = try_exact(
            query.deadline,
            lambda deadline, work: compute_exact_marginals(replace(query, deadline=deadline), work),
        )
        if result:
            return result
    from detens_pgm.inference.approximations.approximation import approximate_marginals

    path = _APPROXIMATIONS.get(method, "portfolio:run_portfolio")
    return approximate_marginals(
        query, method, resolve_name(f"detens_pgm.inference.approximations.{path}")
    )


def build_query(
    problem: Problem,
    evidence: Evidence | None,
    time_limit: float | None,
    memory_limit: int,
    seed: int,
    include_factors: bool = False,
) -> MarginalQuery:
    """Check the arguments, and start the clock."""
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a Problem, got {type(problem).__name__}")
    check_integer("memory_limit", memory_limit, 1)
    check_integer("seed", seed, 0)
    observed, deadline = parse_evidence(problem, evidence), Deadline(time_limit)
    return MarginalQuery(problem, observed, deadline, int(memory_limit), int(seed), include_factors)


def check_integer(name: str, value: Any, minimum: int) -> None:
    """Raise `ValueError` unless `value` is an integer of at least `minimum`."""
    is_integer = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not is_integer or value < minimum:
        raise ValueError(f"{name} must be an integer >= {minimum}, got {value!r}")


def check_method(method: str, names: Sequence[str]) -> None:
    """Raise `ValueError` unless `method` is one of `names`."""
    if not isinstance(method, str) or method not in names:
        raise ValueError(f"method must be one of {', '.join(map(repr, names))}, got {method!r}")


def try_exact(deadline: Deadline, function: Callable[[Deadline, float], Result]) -> Result | None:
    """Call an exact method with a limit on its work; return `None` if it refuses or is too slow."""
    max_work = _MAX_EXACT_WORK
    if deadline.is_finite:
        seconds = _EXACT_SHARE * deadline.remaining_seconds
        deadline, max_work = Deadline(seconds), _EXACT_WORK_PER_SECOND * seconds
    try:
        return function(deadline, max_work)
    except (UnsupportedProblemError, NotProvedError):
        return None
