"""Unroll a dynamic Bayesian network into an ordinary one."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DynamicBayesianNetwork

from detens_pgm.inference.queries.marginals import check_integer
from detens_pgm.pgm.factor import potentials
from detens_pgm.pgm.state_names import get_states, has_default_names, is_index_range


def unroll_network(model: DynamicBayesianNetwork, slice_count: int) -> DiscreteBayesianNetwork:
    """Return the network of the first `slice_count` time slices of a dynamic Bayesian network.

    Parameters
    ----------
    model : DynamicBayesianNetwork
        Its CPDs of slice 0 start the sequence, and those of slice 1 repeat. A variable whose
        parents are all in its own slice needs a CPD in only one of the two.
    slice_count : int
        The number of slices.

    Returns
    -------
    DiscreteBayesianNetwork
        Its variables are the tuples `(name, time)`, with times from 0.

    Examples
    --------
    >>> model = DynamicBayesianNetwork([(("sky", 0), ("sky", 1))])
    >>> model.add_cpds(
    ...     TabularCPD(("sky", 0), 2, [[0.5], [0.5]]),
    ...     TabularCPD(("sky", 1), 2, [[0.9, 0.2], [0.1, 0.8]], [("sky", 0)], [2]),
    ... )
    >>> list(unroll_network(model, 3).edges)
    [(('sky', 0), ('sky', 1)), (('sky', 1), ('sky', 2))]
    """
    if not isinstance(model, DynamicBayesianNetwork):
        raise ValueError(f"model must be a DynamicBayesianNetwork, got {type(model).__name__}")
    check_integer("slice_count", slice_count, 1)
    cpds = {_as_tuple(cpd.variable): cpd for cpd in model.cpds}
    names, states = list(dict.fromkeys(node[0] for node in model)), _gather_states(cpds.values())
    templates = [[_find_cpd(model, cpds, name, time) for name in names] for time in (0, 1)]
    network = DiscreteBayesianNetwork()
    network.add_nodes_from([(name, time) for time in range(int(slice_count)) for name in names])
    for time in range(int(slice_count)):
        for template in templates[min(time, 1)]:
            cpd = _shift_cpd(template, time - template.variable[1], states)
            for parent in cpd.variables[1:]:
                network.add_edge(parent, cpd.variable)
            network.cpds.append(cpd)  # `add_cpds` would scan all CPDs for each one.
    return network


def count_slices(variables: Iterable[Any]) -> int:
    """Return how many slices hold all `variables`, and at least the two of the model itself."""
    slice_count = 2
    for variable in variables:
        pair = _as_tuple(variable)
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[1], Integral)):
            raise ValueError(f"a dynamic network's variable is (name, time), got {variable!r}")
        slice_count = max(slice_count, int(pair[1]) + 1)
    return slice_count


def _as_tuple(variable: Any) -> Any:
    return variable.to_tuple() if hasattr(variable, "to_tuple") else variable


def _find_cpd(
    model: DynamicBayesianNetwork, cpds: dict[Any, TabularCPD], name: Hashable, time: int
) -> TabularCPD:
    """Return the CPD of a node, or that of the other slice if it has the same parents."""
    node = name, time
    parents = {(p[0], p[1] - time) for p in model.predecessors(node)} if node in model else set()
    cpd = cpds.get(node, cpds.get((name, 1 - time)))
    if cpd is None or parents != {(p[0], p[1] - cpd.variable[1]) for p in cpd.variables[1:]}:
        if node not in cpds:
            raise ValueError(f"variable {node!r} has no CPD")
        expected = [(parent, time + offset) for parent, offset in parents]
        raise ValueError(f"the CPD of {node!r} does not have its parents {expected}")
    return cpd


def _gather_states(cpds: Iterable[TabularCPD]) -> dict[Hashable, list[Any]]:
    """Return the state names of each variable that has them in some slice."""
    states: dict[Hashable, list[Any]] = {}
    for cpd in cpds:
        for variable, size in zip(cpd.variables, cpd.cardinality.tolist(), strict=True):
            if not is_index_range(names := get_states(cpd, variable, size)):
                states.setdefault(variable[0], names)
    return states


def _shift_cpd(cpd: TabularCPD, offset: int, states: dict[Hashable, list[Any]]) -> TabularCPD:
    """Return a CPD `offset` slices later, in which unnamed states take the variable's names."""
    variables, shape = [(v[0], v[1] + offset) for v in cpd.variables], cpd.cardinality.tolist()
    state_names = {}
    for variable, shifted, size in zip(cpd.variables, variables, shape, strict=True):
        own = get_states(cpd, variable, size)
        common = states.get(variable[0], own)
        is_unnamed = has_default_names(cpd, variable) or set(own).isdisjoint(common)
        state_names[shifted] = list(common) if is_unnamed and is_index_range(own) else own
    values = potentials(cpd).reshape(shape[0], -1)
    return TabularCPD(variables[0], shape[0], values, variables[1:], shape[1:], state_names)
