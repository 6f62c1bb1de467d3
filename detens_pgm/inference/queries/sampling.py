"""`draw_samples`: check the arguments, and choose a sampler."""

import warnings
from dataclasses import replace
from typing import Literal, overload

from detens_pgm.inference.approximations.convergence import SamplingDiagnostics
from detens_pgm.inference.arrays import Ints
from detens_pgm.inference.errors import ApproximateSamplesWarning
from detens_pgm.inference.factors.base import Evidence
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.marginal_query import MarginalQuery
from detens_pgm.inference.queries.marginals import (
    build_query,
    check_integer,
    check_method,
    try_exact,
)
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT


@overload
def draw_samples(
    problem: Problem,
    sample_count: int,
    evidence: Evidence | None = ...,
    seed: int = ...,
    *,
    method: str = ...,
    time_limit: float | None = ...,
    memory_limit: int = ...,
    return_diagnostics: Literal[False] = ...,
) -> Ints: ...


@overload
def draw_samples(
    problem: Problem,
    sample_count: int,
    evidence: Evidence | None = ...,
    seed: int = ...,
    *,
    method: str = ...,
    time_limit: float | None = ...,
    memory_limit: int = ...,
    return_diagnostics: Literal[True],
) -> tuple[Ints, SamplingDiagnostics]: ...


def draw_samples(
    problem: Problem,
    sample_count: int,
    evidence: Evidence | None = None,
    seed: int = 0,
    *,
    method: str = "auto",
    time_limit: float | None = None,
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
    return_diagnostics: bool = False,
) -> Ints | tuple[Ints, SamplingDiagnostics]:
    """Return assignments drawn with probabilities proportional to `exp(score)`.

    Parameters
    ----------
    problem : Problem
        The model.
    sample_count : int
        The number of assignments.
    evidence : mapping, optional
        Variable -> observed label. Impossible evidence raises `InfeasibleError`.
    seed : int
        The same seed gives the same samples.
    method : str
        `"exact"` draws from the bucket tree or raises, and `"gibbs"` runs Markov chains. `"auto"`
        runs the chains only if the tree does not fit the limits.
    time_limit : float, optional
        Seconds, after which `NotProvedError` is raised.
    memory_limit : int
        Bytes for the tables of elimination.
    return_diagnostics : bool
        Whether to return a `SamplingDiagnostics` too, which says whether the samples are exact.

    Returns
    -------
    samples : array of shape (sample_count, variables)
    diagnostics : SamplingDiagnostics
        Only with `return_diagnostics=True`.

    Warns
    -----
    ApproximateSamplesWarning
        Unless the diagnostics are returned: if `"auto"` ran the chains, or they did not converge.

    Examples
    --------
    >>> from detens_pgm.inference import PottsFactor
    >>> equal = Problem([3, 3], [PottsFactor((0, 1), float("inf"))])
    >>> draw_samples(equal, 2, evidence={0: 2}).tolist()
    [[2, 2], [2, 2]]
    """
    check_integer("sample_count", sample_count, 0)
    query = build_query(problem, evidence, time_limit, memory_limit, seed)
    check_method(method, ("auto", "exact", "gibbs"))
    samples, diagnostics = _run_sampler(query, int(sample_count), method)
    if return_diagnostics:
        return samples, diagnostics
    if not diagnostics.has_converged or (method == "auto" and not diagnostics.is_exact):
        warnings.warn(
            "the samples are not exact: they come from Markov chains that "
            f"{'appear to have' if diagnostics.has_converged else 'have not'} converged "
            f"(r_hat={diagnostics.r_hat:.3g}, "
            f"effective_sample_size={diagnostics.effective_sample_size:.0f}); "
            "pass return_diagnostics=True to get these values instead of this warning",
            ApproximateSamplesWarning,
            stacklevel=2,
        )
    return samples


def _run_sampler(
    query: MarginalQuery, sample_count: int, method: str
) -> tuple[Ints, SamplingDiagnostics]:
    from detens_pgm.inference.queries.exact_marginals import draw_exact_samples

    samples = None
    if method == "exact" or not query.problem.cardinalities:
        samples = draw_exact_samples(query, sample_count)
    elif method == "auto":
        samples = try_exact(
            query.deadline,
            lambda deadline, work: draw_exact_samples(
                replace(query, deadline=deadline), sample_count, work
            ),
        )
    if samples is not None:
        return samples, SamplingDiagnostics(True, 1.0, float(sample_count), True)
    from detens_pgm.inference.approximations.gibbs import draw_chain_samples

    return draw_chain_samples(query, sample_count)
