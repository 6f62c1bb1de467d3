"""`MAPInference`: pgmpy's `query`, `map_query` and their relatives, on any discrete model."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import Inference

from detens_pgm.inference import Backend, Factor, InfeasibleError, Problem, get_backend, solve
from detens_pgm.inference.elimination.planning import Limits
from detens_pgm.inference.elimination.pruning import find_barren_variables
from detens_pgm.inference.evidence import condition
from detens_pgm.inference.queries.context import QueryContext
from detens_pgm.inference.queries.exact_inference import build_rows
from detens_pgm.inference.queries.m_best import m_best
from detens_pgm.inference.queries.marginal_map import marginal_map
from detens_pgm.inference.queries.marginals import check_integer
from detens_pgm.inference.queries.max_marginals import max_marginals
from detens_pgm.inference.queries.partial_sums import sum_out
from detens_pgm.limits import DEFAULT_MEMORY_LIMIT, Deadline
from detens_pgm.pgm import frames
from detens_pgm.pgm.compiled import CompiledModel, compile_model
from detens_pgm.pgm.named import NamedProblem
from detens_pgm.pgm.posteriors import complete_rows, compute_posteriors

Variables = Iterable[Hashable] | None
Evidence = Mapping[Any, Any] | None
VirtualEvidence = Sequence[DiscreteFactor] | None


@dataclass(frozen=True)
class Explanation:
    """States for the variables asked about, and their `score`.

    The score is the natural log of the product of the model's factors and any virtual evidence:
    log P(states, evidence) in a Bayesian network. `bound` is at least the best score of all, and
    `optimal` says that these states are proved to reach it.
    """

    states: dict[Any, Any]
    score: float
    bound: float
    optimal: bool


class MAPInference(Inference):  # type: ignore[misc]
    """Exact MAP and marginals on any discrete model of pgmpy's.

    It stands in for pgmpy's `VariableElimination`, also as `predict(algo=MAPInference)`. It never
    changes the model, compiles it once, and sees changes made between queries.

    Parameters
    ----------
    model
        A Bayesian network, Markov network, factor graph, cluster graph or junction tree. A dynamic
        Bayesian network is unrolled up to the latest `(name, time)` that a query names.
    backend : str or callable
        The solver of MAP queries.
    time_limit : float, optional
        Seconds for each call.
    memory_limit : int
        Bytes for the tables of marginals and samples. With less, they take longer.

    Examples
    --------
    >>> from pgmpy.models import DiscreteMarkovNetwork
    >>> model = DiscreteMarkovNetwork([("sky", "road")])
    >>> states = {"sky": ["clear", "grey"], "road": ["dry", "wet"]}
    >>> model.add_factors(DiscreteFactor(["sky", "road"], [2, 2], [39, 1, 29, 31], states))
    >>> inference = MAPInference(model)
    >>> inference.map_query()
    {'sky': 'clear', 'road': 'dry'}
    >>> inference.map_query(["sky"]), inference.map_query(evidence={"sky": "grey"})
    ({'sky': 'grey'}, {'road': 'wet'})
    """

    def __init__(
        self,
        model: Any,
        backend: Backend | str = "exact",
        *,
        time_limit: float | None = None,
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
    ) -> None:
        # Not `super().__init__`: its `check_model` is quadratic and refuses two equal factors.
        self.model, self.backend = model, backend
        self.time_limit, self.memory_limit = time_limit, memory_limit
        get_backend(backend)
        check_integer("memory_limit", memory_limit, 1)
        self._compiled = compile_model(model)

    @property
    def variables(self) -> list[Any]:
        """The model's variables."""
        return list(self._compile_model().named.variables)

    def query(
        self,
        variables: Variables = None,
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
        elimination_order: object = None,
        joint: bool = True,
        show_progress: bool = False,
        *,
        method: str = "exact",
    ) -> Any:
        """Return the posterior distribution of `variables`, by default all that are not observed.

        Parameters
        ----------
        variables, evidence, virtual_evidence
            As in `map_query`. Impossible evidence raises `InfeasibleError`.
        elimination_order, show_progress
            pgmpy's; they have no effect.
        joint : bool
            Whether to return one factor over all `variables`, or a factor for each.
        method : str
            By default the answer is exact, or else the call raises `UnsupportedProblemError` or
            `NotProvedError`. Any other method of `compute_marginals` may approximate.

        Returns
        -------
        DiscreteFactor, or a dict of variable -> DiscreteFactor
            Normalised, and with the model's state names.

        Examples
        --------
        >>> from pgmpy.models import DiscreteMarkovNetwork
        >>> model = DiscreteMarkovNetwork([("sky", "road")])
        >>> model.add_factors(DiscreteFactor(["sky", "road"], [2, 2], [39, 1, 29, 31]))
        >>> MAPInference(model).query(["sky"]).values
        array([0.4, 0.6])
        """
        limits = self._create_limits()
        with self._read_query(variables, evidence, virtual_evidence) as query:
            named, numbers = query.model.named, query.variables
            rows = build_rows(len(named.variables), query.observed)
            scores, marginals, joints = compute_posteriors(
                query.model, rows, numbers, query.likelihoods, joint, method, limits
            )
            if scores[0] == -np.inf:
                raise InfeasibleError
        if joint:
            return named.build_factor(numbers, joints[0] if numbers else np.ones(1))
        return named.build_marginal_factors(numbers, marginals[0])

    def predict_probability(
        self, data: pd.DataFrame, variables: Variables = None, *, method: str = "exact"
    ) -> pd.DataFrame:
        """Return the posterior marginals for each row of `data`, computed as one batch.

        Parameters
        ----------
        data : DataFrame
            A column of states for each of some variables; NaN is unobserved. A row of impossible
            evidence raises `InfeasibleError`, which names it.
        variables : list, optional
            By default, those that have no column; if all have one, those whose column has a NaN.
        method : str
            As in `query`.

        Returns
        -------
        DataFrame
            With the index of `data`, and a column `variable_state` for each state.

        Examples
        --------
        >>> from pgmpy.models import DiscreteMarkovNetwork
        >>> model = DiscreteMarkovNetwork([("sky", "road")])
        >>> model.add_factors(DiscreteFactor(["sky", "road"], [2, 2], [30, 10, 20, 40]))
        >>> MAPInference(model).predict_probability(pd.DataFrame({"road": [1, np.nan]}))
           sky_0  sky_1
        0    0.2    0.8
        1    0.4    0.6
        """
        limits, names, columns = (
            self._create_limits(),
            _list_names(variables),
            frames.list_columns(data),
        )
        model = self._compile_model([*names, *columns])
        named, rows = model.named, frames.read_rows(model.named, data)
        absent = sorted(set(range(len(named.variables))).difference(map(named.number, columns)))
        numbers = list(dict.fromkeys(map(named.number, names))) or absent
        if not (numbers := numbers or np.flatnonzero((rows < 0).any(axis=0)).tolist()):
            raise ValueError("data has a state for every variable, so there is nothing to predict")
        result = compute_posteriors(model, rows, numbers, (), False, method, limits)
        frames.check_feasible(data, result.log_partitions)
        return frames.build_probability_frame(named, numbers, result.marginals, data.index)

    def predict(self, data: pd.DataFrame, stochastic: bool = False, seed: int = 0) -> pd.DataFrame:
        """Return `data` with its NaNs and the variables that have no column filled in.

        Parameters
        ----------
        data : DataFrame
            As in `predict_probability`.
        stochastic : bool
            Whether each row gets an exact sample of its posterior, and not its proved MAP.
        seed : int
            The same seed gives the same samples.

        Returns
        -------
        DataFrame
            With the index and the columns of `data`, followed by the other variables.

        Examples
        --------
        >>> from pgmpy.models import DiscreteMarkovNetwork
        >>> model = DiscreteMarkovNetwork([("sky", "road")])
        >>> model.add_factors(DiscreteFactor(["sky", "road"], [2, 2], [30, 10, 20, 40]))
        >>> MAPInference(model).predict(pd.DataFrame({"road": [0, np.nan]}))
           road  sky
        0     0    0
        1     1    1
        """
        check_integer("seed", seed, 0)
        limits, model = self._create_limits(), self._compile_model(frames.list_columns(data))
        rows = frames.read_rows(model.named, data)
        if stochastic:
            scores, samples = model.exact.draw_labels(rows, 1, limits, int(seed))
            labels = samples[:, 0]
        else:
            scores, labels = complete_rows(model, rows, self.backend, limits)
        frames.check_feasible(data, scores)
        return frames.build_state_frame(model.named, labels, data)

    def map_query(
        self,
        variables: Variables = None,
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
        elimination_order: object = None,
        show_progress: bool = False,
    ) -> dict[Any, Any]:
        """Return the most probable states of `variables`, by default all that are not observed.

        Other variables are summed out (marginal MAP). Each item of `virtual_evidence` is a factor
        or CPD on one variable: the likelihood of each state, in the model's order if it has no
        state names. The last two arguments are pgmpy's, and have no effect. Raises
        `NotProvedError` rather than return an unproved answer, and `InfeasibleError`, a
        `ValueError`, for impossible evidence.
        """
        with self._prepare_query(variables, evidence, virtual_evidence, summing=True) as query:
            labels = marginal_map(query.problem, query.variables, query.context)
            return query.named.named(labels, query.variables)

    def explain(
        self, evidence: Evidence = None, virtual_evidence: VirtualEvidence = None
    ) -> Explanation:
        """Return the best states found for all unobserved variables, proved or not.

        This is the query for approximate back ends, time limits and Ctrl-C.
        """
        with self._prepare_query(None, evidence, virtual_evidence, summing=False) as query:
            found = solve(query.problem, self.backend, self.time_limit)
            states = query.named.named(found.labels, query.variables)
            return Explanation(states, found.score, found.bound, found.optimal)

    def m_best(
        self,
        m: int,
        variables: Variables = None,
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
    ) -> list[Explanation]:
        """Return the `m` best answers to `map_query`, in order; fewer if fewer are possible."""
        with self._prepare_query(variables, evidence, virtual_evidence, summing=True) as query:
            hidden = set(range(len(query.named.variables))).difference(query.variables)
            ranked = m_best(sum_out(query.problem, hidden, query.context), m, query.context)
            best_score = ranked[0][1]
            return [
                Explanation(
                    query.named.named(labels, query.variables),
                    score,
                    best_score,
                    score >= best_score,
                )
                for labels, score in ranked
            ]

    def max_marginals(
        self,
        variables: Variables = None,
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
    ) -> dict[Any, dict[Any, float]]:
        """Return variable -> state -> the best score of all full assignments with that state."""
        with self._prepare_query(variables, evidence, virtual_evidence, summing=False) as query:
            names, states = query.named.variables, query.named.states
            return {
                names[v]: dict(zip(states[v], scores.tolist(), strict=True))
                for v, scores in max_marginals(
                    query.problem, query.variables, query.context
                ).items()
            }

    def _create_limits(self) -> Limits:
        return Limits(int(self.memory_limit), Deadline(self.time_limit))

    def _compile_model(self, variables: Iterable[Hashable] = ()) -> CompiledModel:
        self._compiled = compiled = compile_model(self.model, self._compiled, variables)
        return compiled

    @contextmanager
    def _read_query(
        self, variables: Variables, evidence: Evidence, virtual: VirtualEvidence
    ) -> Iterator["_NumberedQuery"]:
        """Turn names into numbers, and name the evidence if it is infeasible."""
        names, evidence = _list_names(variables), {} if evidence is None else dict(evidence)
        if isinstance(virtual, DiscreteFactor):
            raise TypeError("virtual_evidence must be a list of factors, got a single factor")
        virtual = [_require_one_variable(factor) for factor in virtual or ()]
        model = self._compile_model([*names, *evidence, *(f.variables[0] for f in virtual)])
        observed = model.named.labels(evidence)
        queried = _list_query_variables(model.named, names, observed)
        try:
            yield _NumberedQuery(model, queried, observed, list(map(model.named.table, virtual)))
        except InfeasibleError:
            given = [f"the evidence {evidence}"] * bool(observed)
            given += [f"the virtual evidence on {f.variables[0]!r}" for f in virtual]
            cause = f" given {' and '.join(given)}" if given else ""
            raise InfeasibleError(f"the model has no feasible assignment{cause}") from None

    @contextmanager
    def _prepare_query(
        self, variables: Variables, evidence: Evidence, virtual: VirtualEvidence, *, summing: bool
    ) -> Iterator["_Query"]:
        """Turn names into a conditioned problem."""
        context = QueryContext(self.backend, self.time_limit)
        with self._read_query(variables, evidence, virtual) as query:
            model, queried, observed, likelihoods = query
            problem = model.named.problem
            if summing and model.is_bayesian:
                needed = [*queried, *observed, *(table.scope[0] for table in likelihoods)]
                problem = _drop_barren_variables(problem, needed)
            if likelihoods:
                problem = Problem(problem.cardinalities, [*problem.stored_factors, *likelihoods])
            yield _Query(model.named, condition(problem, observed), queried, context)

    def __repr__(self) -> str:
        return f"MAPInference({self._compiled.named.problem!r}, backend={self.backend!r})"


class _NumberedQuery(NamedTuple):
    model: CompiledModel
    variables: list[int]
    observed: dict[int, int]
    likelihoods: list[Factor]


@dataclass(frozen=True)
class _Query:
    named: NamedProblem
    problem: Problem
    variables: list[int]
    context: QueryContext


def _list_names(variables: Variables) -> list[Hashable]:
    if isinstance(variables, str):
        raise TypeError(f"variables must be a list of names, such as [{variables!r}]")
    return [] if variables is None else list(variables)


def _list_query_variables(
    named: NamedProblem, names: list[Hashable], observed: dict[int, int]
) -> list[int]:
    queried = list(dict.fromkeys(map(named.number, names)))
    if both := [named.variables[number] for number in queried if number in observed]:
        raise ValueError(f"{both[0]!r} is in both `variables` and `evidence`")
    return queried or [number for number in range(len(named.variables)) if number not in observed]


def _require_one_variable(factor: DiscreteFactor) -> DiscreteFactor:
    if not isinstance(factor, DiscreteFactor) or len(factor.variables) != 1:
        raise ValueError(f"virtual evidence is a factor or CPD on one variable, not {factor!r}")
    return factor


def _drop_barren_variables(network: Problem, needed: list[int]) -> Problem:
    """Drop the children that are no ancestors of a needed variable: their CPDs sum to 1."""
    if len(set(needed)) == len(network.cardinalities):
        return network
    is_needed = np.bincount(needed, minlength=len(network.cardinalities)) > 0
    is_barren = find_barren_variables(network.graph, is_needed, is_bayesian=True)[0]
    tables = [table for table in network.stored_factors if not is_barren[table.scope[-1]]]
    return Problem(np.where(is_barren, 1, network.cardinalities), tables)
