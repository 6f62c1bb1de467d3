"""What every method of `compute_marginals` takes and returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.factors.base import Evidence
from detens_pgm.inference.problem import Problem
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT, Deadline


@dataclass(frozen=True)
class MarginalQuery:
    """The checked arguments of `compute_marginals` or `draw_samples`."""

    problem: Problem
    evidence: Evidence = field(default_factory=dict)
    deadline: Deadline = field(default_factory=Deadline)
    memory_limit: int = DEFAULT_MEMORY_LIMIT
    seed: int = 0
    include_factors: bool = False
    variables: tuple[int, ...] | None = None  # whose marginals are needed; by default all


@dataclass(frozen=True, eq=False)
class MarginalResult:
    """Marginal probabilities, and the natural log of the partition function Z.

    Z is the sum of `exp(score)` over the assignments that agree with the evidence.

    Attributes
    ----------
    marginals
        For each variable, the probability of each label. An observed label has probability 1.
        They may be NaN for a variable that `variables` left out.
    log_partition
        log Z, or an estimate of it.
    lower_bound, upper_bound
        Values that always enclose log Z. They equal it if `is_exact`.
    is_exact
        Whether all results are exact, up to rounding.
    method
        The name of the method that computed them.
    factor_marginals
        With `include_factors=True`, for each of `problem.factors` the joint probabilities of its
        scope, with one axis for each variable; `None` for a factor of over 2^22 entries.
    diagnostics
        What an approximation measured about its own convergence, by name.
    interrupted
        Whether Ctrl-C ended an approximation early.
    """

    marginals: Sequence[Floats] = field(repr=False)
    log_partition: float
    lower_bound: float
    upper_bound: float
    is_exact: bool
    method: str
    factor_marginals: Sequence[Floats | None] | None = field(default=None, repr=False)
    diagnostics: Mapping[str, float] = field(default_factory=dict, repr=False, kw_only=True)
    interrupted: bool = field(default=False, repr=False, kw_only=True)
