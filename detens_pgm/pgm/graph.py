"""From a `Problem` to a pgmpy factor graph."""

from collections.abc import Hashable, Sequence

import numpy as np
from pgmpy.models import FactorGraph

from detens_pgm.inference import Problem, Table
from detens_pgm.pgm.factor import StateNames, SubstructureFactor


def factor_graph(
    problem: Problem, names: Sequence[Hashable] | None = None, state_names: StateNames | None = None
) -> FactorGraph:
    """Return `problem` as a `FactorGraph` of `SubstructureFactor`s, with nothing made dense.

    `names` names the variables (by default `x0`, `x1`, ...), and `state_names` maps some of those
    names to their states (by default the labels). A variable in no factor gets a flat one, since
    only factors tell pgmpy its states.

    Examples
    --------
    >>> from detens_pgm import SubstructureTable
    >>> problem = Problem([301, 301, 301], [SubstructureTable((0, 1, 2), [(7, 1, 99)], [2.5])])
    >>> graph = factor_graph(problem, ["eye", "nose", "lips"])
    >>> graph.check_model(), graph.factors
    (True, [<SubstructureFactor phi(eye:301, nose:301, lips:301) with 1 valid rows>])
    """
    sizes = problem.cardinalities
    names = [f"x{v}" for v in range(len(sizes))] if names is None else list(names)
    if not len(set(names)) == len(names) == len(sizes):
        raise ValueError(f"need {len(sizes)} distinct names, one for each variable")
    used = {variable for table in problem.stored_factors for variable in table.scope}
    flat = [Table((v,), np.zeros(size)) for v, size in enumerate(sizes) if v not in used]

    graph = FactorGraph()
    graph.add_nodes_from(names)
    for table in [*problem.stored_factors, *flat]:
        variables, shape = [names[v] for v in table.scope], [sizes[v] for v in table.scope]
        factor = SubstructureFactor.from_table(variables, shape, table, state_names)
        graph.add_node(factor)
        graph.add_edges_from([(variable, factor) for variable in variables])
        graph.factors.append(factor)  # `add_factors` would list all nodes for each factor
    return graph
