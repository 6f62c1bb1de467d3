"""From a pgmpy model to a `Problem`, with the names that its numbers stand for."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from pgmpy import config
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import ClusterGraph, FactorGraph

from detens_pgm.inference import Factor, Problem, Table
from detens_pgm.inference.arrays import Floats, Ints, compute_offsets
from detens_pgm.pgm.factor import SubstructureFactor, are_valid_potentials, log_table, potentials
from detens_pgm.pgm.state_names import find_state_order, get_states, is_index_range

_SUM_TOLERANCE = 0.0101  # what pgmpy's own check lets a CPD's sums be off by


class NamedProblem:
    """A discrete pgmpy model as a `Problem`.

    Variable `i` of `problem` is `variables[i]`, and its label `j` is `states[i][j]`. Factors are
    matched by state name, or by index if they have no state names. A CPD's table has the child
    last, as UAI files do.
    """

    def __init__(self, model: Any) -> None:
        factors = factors_of(model)
        self.variables: list[Any] = _variables_of(model)
        self._numbers = {variable: i for i, variable in enumerate(self.variables)}
        self.states: list[list[Any]] = self._gather_states(factors)
        if hasattr(model, "cpds"):
            _check_parents(model)
        if factors and not any(isinstance(factor, SubstructureFactor) for factor in factors):
            self.problem = self._build_dense_problem(factors, hasattr(model, "cpds"))
        else:
            self.problem = Problem(map(len, self.states), map(self.table, factors))

    def _gather_states(self, factors: list[DiscreteFactor]) -> list[list[Any]]:
        states: dict[int, list[Any]] = {}
        named_variables = set[Hashable]()
        for factor in factors:
            for axis, variable in enumerate(factor.variables):
                if variable not in named_variables:
                    names = get_states(factor, variable, int(factor.cardinality[axis]))
                    states[self.number(variable)] = names
                    if names[:1] != [0] or not is_index_range(names):
                        named_variables.add(variable)
        for number, variable in enumerate(self.variables):
            if number not in states:
                raise ValueError(f"variable {variable!r} has no factor or CPD to give its states")
        return [states[number] for number in range(len(self.variables))]

    def _build_dense_problem(self, factors: list[DiscreteFactor], is_bayesian: bool) -> Problem:
        """Check and convert all tables at once, which takes far fewer calls of NumPy."""
        scopes, tables = zip(*map(self._align_potentials, factors), strict=True)
        values, sizes = np.concatenate(tables, axis=None), [len(states) for states in self.states]
        if not are_valid_potentials(values):
            for factor in factors:
                log_table(factor)  # raises, and names the factor
        if is_bayesian:
            _check_sums(factors, values, [sizes[scope[-1]] for scope in scopes], tables)
        with np.errstate(divide="ignore"):
            np.log(values, out=values)
        return Problem.from_tables(sizes, list(map(len, scopes)), [*chain(*scopes)], values)

    def _align_potentials(self, factor: DiscreteFactor) -> tuple[list[int], Floats]:
        """Return a factor's scope and values, in our order of labels and with a child last."""
        (scope, orders), values = self._match_states(factor), potentials(factor)
        values = values if orders is None else values[np.ix_(*orders)]
        if isinstance(factor, TabularCPD):
            return [*scope[1:], scope[0]], values.reshape(len(values), -1).T
        return scope, values

    def _match_states(self, factor: DiscreteFactor) -> tuple[list[int], list[Ints] | None]:
        """Return a factor's scope, and where each of our labels is on its axes, unless in order."""
        scope, shape = list(map(self.number, factor.variables)), factor.cardinality.tolist()
        orders, names = dict[int, list[int]](), factor.state_names
        for variable, size, number in zip(factor.variables, shape, scope, strict=True):
            states = self.states[number]
            is_same = size == len(states) and names.get(variable) == states
            if not is_same and (order := find_state_order(factor, variable, size, states)):
                orders[number] = order
        if not orders:
            return scope, None
        return scope, [np.array(orders.get(v, range(len(self.states[v])))) for v in scope]

    def number(self, variable: Hashable) -> int:
        """Return a variable's number in `problem`."""
        try:
            return self._numbers[variable]
        except KeyError:
            raise ValueError(f"the model has no variable {variable!r}") from None

    def labels(self, states: Mapping[Any, Any]) -> dict[int, int]:
        """Turn variable -> state into number -> label."""
        labels = {}
        for variable, state in states.items():
            known = self.states[self.number(variable)]
            if state not in known:
                listed = ", ".join(map(repr, known[:12])) + ", ..." * (len(known) > 12)
                raise ValueError(f"variable {variable!r} has no state {state!r}; it has {listed}")
            labels[self.number(variable)] = known.index(state)
        return labels

    def named(
        self, labels: Sequence[int] | Mapping[int, int], numbers: Iterable[int]
    ) -> dict[Any, Any]:
        """Return variable -> state for the variables with these `numbers`."""
        return {self.variables[number]: self.states[number][labels[number]] for number in numbers}

    def build_factor(self, numbers: Iterable[int], values: Floats) -> DiscreteFactor:
        """Return a pgmpy factor on the variables with these `numbers`."""
        states = {self.variables[number]: list(self.states[number]) for number in numbers}
        return DiscreteFactor(list(states), list(map(len, states.values())), values, states)

    def build_marginal_factors(
        self, numbers: Iterable[int], marginals: Floats
    ) -> dict[Any, DiscreteFactor]:
        """Return variable -> factor; `marginals` holds these variables' states in order."""
        stop, factors = 0, {}
        is_plain = config.get_backend() == "numpy" and config.get_dtype() == "float64"
        for number in numbers:
            start, stop = stop, stop + len(self.states[number])
            variable, values = self.variables[number], marginals[start:stop]
            if is_plain:  # The constructor's checks would take longer than inference does.
                factor = factors[variable] = DiscreteFactor.__new__(DiscreteFactor)
                factor.variables, factor.cardinality = [variable], np.array(values.shape)
                factor.values, states = values, {variable: list(self.states[number])}
                factor.store_state_names(factor.variables, values.shape, states)
            else:
                factors[variable] = self.build_factor([number], values)
        return factors

    def table(self, factor: DiscreteFactor) -> Factor:
        """Return a pgmpy factor in logs, over our variables and labels."""
        scope, orders = self._match_states(factor)
        table = factor.table if isinstance(factor, SubstructureFactor) else log_table(factor, scope)
        if orders is not None:
            shape = factor.cardinality.tolist()
            table = table.permute_labels(dict(zip(table.scope, shape, strict=True)), orders)
        if isinstance(factor, TabularCPD) and len(scope) > 1:
            child_last = [*range(1, len(scope)), 0]
            return Table([*scope[1:], scope[0]], table.dense(()).transpose(child_last))
        return table if table.scope == tuple(scope) else table.replace_scope(scope)

    def __repr__(self) -> str:
        return f"Named{self.problem!r}"


def to_problem(model: Any) -> Problem:
    """Return a Bayesian network, Markov network, factor graph or junction tree as a `Problem`.

    Variables are numbered in the order of the model's nodes; `NamedProblem` keeps their names.

    Examples
    --------
    >>> from detens_pgm.pgm import factor_graph
    >>> to_problem(factor_graph(Problem([2], [Table((0,), [0.0, 900.0])]))).score([1])
    900.0
    """
    return NamedProblem(model).problem


def factors_of(model: Any) -> list[DiscreteFactor]:
    """Return a model's factors or CPDs. Its edges are not to be trusted: equal factors merge."""
    factors = getattr(model, "cpds", getattr(model, "factors", None))
    if factors is None or not all(isinstance(factor, DiscreteFactor) for factor in factors):
        raise ValueError(f"need a pgmpy model with discrete factors, not {type(model).__name__}")
    return list(factors)


def _variables_of(model: Any) -> list[Any]:
    if isinstance(model, ClusterGraph):
        return list(dict.fromkeys(variable for clique in model for variable in clique))
    variables = [node for node in model if not isinstance(node, DiscreteFactor)]
    if isinstance(model, FactorGraph) and len(variables) == len(model):
        # `to_factor_graph` makes each factor's node a string, which is linked to its variables.
        members = {variable for factor in model.factors for variable in factor.variables}
        scopes = {frozenset(factor.variables) for factor in model.factors}
        return [v for v in variables if v in members or frozenset(model[v]) not in scopes]
    if len(model) - len(variables) > len(factors_of(model)):
        raise ValueError("the graph has factor nodes that were not given to add_factors")
    return variables


def _check_parents(model: Any) -> None:
    """Check what `check_model` does, which takes time quadratic in the number of nodes."""
    cpds = {cpd.variable: cpd for cpd in model.cpds}
    for node in model:
        if node not in cpds:
            raise ValueError(f"variable {node!r} has no CPD")
        if set(cpds[node].variables[1:]) != set(parents := list(model.predecessors(node))):
            raise ValueError(f"the CPD of {node!r} does not have its parents {parents}")


def _check_sums(
    cpds: list[TabularCPD], values: Floats, state_counts: list[int], tables: Sequence[Floats]
) -> None:
    """`values` holds the `tables`, each with its child last."""
    distribution_counts = np.array([table.size for table in tables]) // state_counts
    starts = compute_offsets(np.repeat(state_counts, distribution_counts))[:-1]
    if np.count_nonzero(is_invalid := abs(np.add.reduceat(values, starts) - 1) > _SUM_TOLERANCE):
        cpd = cpds[distribution_counts.cumsum().searchsorted(is_invalid.argmax(), "right")]
        raise ValueError(f"the probabilities in the CPD of {cpd.variable!r} do not sum to 1")
