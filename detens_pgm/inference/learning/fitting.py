"""`fit_parameters` and `compute_log_likelihoods`: check the data, and run the optimiser."""

import warnings
from collections.abc import Iterable
from math import inf
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Floats, Ints, as_floats, as_integers
from detens_pgm.inference.errors import InfeasibleError, UnsupportedProblemError
from detens_pgm.inference.factors.base import parse_number
from detens_pgm.inference.problem import Problem
from detens_pgm.inference.queries.marginals import build_query, check_integer, check_method
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT

if TYPE_CHECKING:
    from detens_pgm.inference.learning.likelihood import Likelihood
    from detens_pgm.inference.learning.parameters import Parameterization
    from detens_pgm.inference.learning.pseudo_likelihood import PseudoLikelihood

MISSING = -1  # in a cell of the data
_MAX_LIKELIHOOD_WORK = 2.0**31  # for log Z, which each of hundreds of steps computes
_LATENT_NOISE = 0.3
_HISTORY_LENGTH = 30  # of L-BFGS; its default of 10 takes more steps, and steps are what costs


def fit_parameters(
    problem: Problem,
    data: ArrayLike,
    method: str = "likelihood",
    *,
    l2_penalty: float = 0.0,
    weights: ArrayLike | None = None,
    shared: Iterable[Iterable[int]] = (),
    fixed: Iterable[int] = (),
    max_iterations: int = 1000,
    tolerance: float = 1e-6,
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
    seed: int = 0,
) -> Problem:
    """Return the problem with the same factors, and the parameters that best explain `data`.

    The parameters are the finite scores of tables, sparse tables, substructures and cardinality
    factors, Potts penalties and distance weights. Other factors and hard zeros stay as they are.
    SciPy's L-BFGS starts from the given values. With complete data, any optimum is global.

    Parameters
    ----------
    problem : Problem
        The structure. A table that its factors share, as in `Problem.from_pairwise`, stays shared.
    data : integers of shape (rows, variables)
        Labels, with -1 for a missing cell. A row that `problem` forbids raises `InfeasibleError`.
    method : str
        `"likelihood"` needs exact inference, and sums the missing cells out. `"pseudo-likelihood"`
        suits any treewidth, and leaves out the terms that a missing cell touches.
    l2_penalty : float
        The objective is the sum over the rows, minus `l2_penalty / 2` times the sum of the squared
        parameters. That is a normal prior with the variance `1 / l2_penalty`.
    weights : shape (rows,), optional
        How many times each row counts.
    shared : lists of factor indices
        The factors of each list get the same parameters, starting from its lowest factor's.
    fixed : factor indices
        These factors, and those that share their parameters, are not changed.
    max_iterations, tolerance
        The optimiser stops once no entry of the gradient, for each row, exceeds `tolerance`. If it
        stops at `max_iterations` instead, it gives a `RuntimeWarning`.
    memory_limit : int
        Bytes for the tables of elimination.
    seed : int
        For the noise that breaks the symmetry of a variable which no row observes.

    Returns
    -------
    Problem

    Examples
    --------
    >>> from detens_pgm import Table, compute_marginals
    >>> problem = Problem([2, 2], [Table((0, 1), np.zeros((2, 2)))])
    >>> fitted = fit_parameters(problem, [[0, 0], [0, 1], [1, 0], [1, 1], [1, -1]])
    >>> compute_marginals(fitted).marginals[0].round(3)
    array([0.4, 0.6])
    """
    from detens_pgm.inference.learning.parameters import Parameterization

    query = build_query(problem, None, None, memory_limit, seed)
    check_method(method, ("likelihood", "pseudo-likelihood"))
    check_integer("max_iterations", max_iterations, 1)
    penalty = parse_number(l2_penalty, "l2_penalty", 0, 1e100)
    tolerance = parse_number(tolerance, "tolerance", 0, inf)
    rows = _parse_data(problem, data)
    row_weights = _parse_weights(weights, len(rows))
    parameterization = Parameterization(problem, shared, fixed)
    start = parameterization.initial_values
    if not len(start):
        raise ValueError("problem has no parameters to learn: its factors are all fixed")
    objective = _create_objective(parameterization, rows, row_weights, method, query.memory_limit)
    if method == "likelihood" and (is_latent := (rows == MISSING).all(axis=0)).any():
        is_touched = np.array([is_latent[list(f.scope)].any() for f in problem.factors], float)
        noise = np.random.default_rng(query.seed).normal(0, _LATENT_NOISE, len(start))
        start = start + noise * (parameterization.count_factors(is_touched) > 0)
    # The curvature grows with the factors that share a parameter; this evens it out.
    scales, total_weight = parameterization.count_factors() ** -0.5, row_weights.sum()

    def compute_loss(scaled: Floats) -> tuple[float, Floats]:
        value, gradient = objective.evaluate(parameters := scales * scaled)
        loss = penalty / 2 * (parameters @ parameters) - value
        return loss / total_weight, scales * (penalty * parameters - gradient) / total_weight

    from scipy.optimize import minimize

    options = {"gtol": tolerance, "ftol": 0.0, "maxcor": _HISTORY_LENGTH}
    options |= {"maxiter": int(max_iterations), "maxfun": 20 * int(max_iterations)}
    result = minimize(compute_loss, start / scales, jac=True, method="L-BFGS-B", options=options)
    if result.status == 1:
        warnings.warn(
            f"fit_parameters stopped at max_iterations={max_iterations}, with a gradient of "
            f"{np.abs(result.jac).max():.2g} and tolerance={tolerance:g}",
            RuntimeWarning,
            stacklevel=2,
        )
    return parameterization.build_problem(scales * result.x)


def compute_log_likelihoods(
    problem: Problem, data: ArrayLike, *, memory_limit: int = DEFAULT_MEMORY_LIMIT
) -> Floats:
    """Return the exact log probability of the observed cells of each row of `data`.

    Parameters
    ----------
    problem : Problem
        The model.
    data : integers of shape (rows, variables)
        Labels, with -1 for a missing cell.
    memory_limit : int
        Bytes for the tables of elimination.

    Returns
    -------
    array of shape (rows,)
        It is `-inf` for a row that `problem` forbids.

    Examples
    --------
    >>> from detens_pgm import Table
    >>> problem = Problem([2, 2], [Table((0, 1), np.log([[1, 3], [2, 2]]))])
    >>> np.exp(compute_log_likelihoods(problem, [[0, 1], [1, -1]]))
    array([0.375, 0.5  ])
    """
    from detens_pgm.inference.elimination.planning import Limits, Request
    from detens_pgm.inference.queries.exact_inference import ExactInference, find_distinct_rows

    limits = Limits(build_query(problem, None, None, memory_limit, 0).memory_limit)
    (rows, inverse), inference = (
        find_distinct_rows(_parse_data(problem, data)),
        ExactInference(problem),
    )
    no_evidence = np.full((1, rows.shape[1]), MISSING)
    (log_partition,) = inference.compute_marginals(no_evidence, Request(), limits).log_partitions
    if log_partition == -inf:
        raise InfeasibleError
    scores = inference.compute_marginals(rows, Request(), limits).log_partitions
    return np.asarray(scores[inverse] - log_partition)


def _parse_data(problem: Problem, data: ArrayLike) -> Ints:
    rows, sizes = as_integers(data, "data"), np.array(problem.cardinalities, np.int64)
    if rows.ndim != 2 or rows.shape[1] != len(sizes):
        raise ValueError(f"data must have shape (rows, {len(sizes)}), got {rows.shape}")
    for row, variable in np.argwhere((rows < MISSING) | (rows >= sizes))[:1]:
        raise ValueError(
            f"data[{row}, {variable}] is {rows[row, variable]}; it must be a label from 0 to "
            f"{sizes[variable] - 1}, or {MISSING} if it is missing"
        )
    return rows


def _parse_weights(weights: ArrayLike | None, row_count: int) -> Floats:
    if not row_count:
        raise ValueError("data must have at least one row, got 0")
    array = np.ones(row_count) if weights is None else as_floats(weights, "weights")
    if array.shape != (row_count,):
        raise ValueError(f"weights must have shape ({row_count},), got {array.shape}")
    for row in np.flatnonzero(~((array >= 0) & (array < inf)))[:1]:
        raise ValueError(f"weights must be finite and >= 0, got {array[row]} in row {row}")
    if not array.any():
        raise ValueError("weights must not all be 0")
    return array


def _create_objective(
    parameterization: "Parameterization",
    rows: Ints,
    weights: Floats,
    method: str,
    memory_limit: int,
) -> "Likelihood | PseudoLikelihood":
    """Merge equal rows, and check that the model allows them."""
    from detens_pgm.inference.elimination.planning import Limits
    from detens_pgm.inference.learning.likelihood import Likelihood
    from detens_pgm.inference.learning.pseudo_likelihood import PseudoLikelihood
    from detens_pgm.inference.queries.exact_inference import find_distinct_rows

    indices = np.flatnonzero(weights)
    distinct, inverse = find_distinct_rows(rows[indices])
    arguments = parameterization, distinct, np.bincount(inverse, weights[indices]).astype(float)
    objective: Likelihood | PseudoLikelihood
    if method == "pseudo-likelihood":
        objective = PseudoLikelihood(*arguments)
    else:
        try:
            objective = Likelihood(*arguments, Limits(memory_limit, max_work=_MAX_LIKELIHOOD_WORK))
        except UnsupportedProblemError as error:
            raise UnsupportedProblemError(
                f"the exact likelihood is too costly, so pass method='pseudo-likelihood' ({error})"
            ) from None
    is_feasible = objective.is_feasible & (parameterization.problem.graph.constant > -inf)
    for row in indices[~is_feasible[inverse]][:1]:
        raise InfeasibleError(f"row {row} of data has the score -inf, whatever the parameters")
    return objective
