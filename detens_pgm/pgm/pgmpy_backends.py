"""pgmpy's own MAP algorithms as back ends, to compare with.

Both end by building the joint table, so they run only on problems of small connected components.
The adapters add what pgmpy lacks: they solve each one alone, and claim no proof after underflow.
"""

from collections import defaultdict
from collections.abc import Callable
from math import inf, log2
from typing import Any

import numpy as np
from pgmpy.inference import BeliefPropagation, VariableElimination

from detens_pgm.components import find_component_roots
from detens_pgm.inference import Problem, Run, Solution, Table, loose_bound, refuses
from detens_pgm.inference.evidence import condition
from detens_pgm.pgm.graph import factor_graph

MAX_BITS = 24
_LOG_TINY = -700.0  # a product below this may have underflowed


def _find_components(problem: Problem) -> list[list[int]]:
    graph, components = problem.graph, defaultdict[int, list[int]](list)
    for variable, root in enumerate(
        find_component_roots(graph.variable_count, graph.list_scope_links())
    ):
        components[root].append(variable)
    return list(components.values())


def _get_unsupported_reason(problem: Problem) -> str | None:
    sizes = problem.cardinalities
    bits = max(
        (sum(log2(sizes[v]) for v in component) for component in _find_components(problem)),
        default=0,
    )
    if bits > MAX_BITS:
        return f"pgmpy would build a joint table of 2^{bits:.1f} entries; the limit is 2^{MAX_BITS}"
    return None


@refuses(_get_unsupported_reason)
def variable_elimination(problem: Problem, *, time_limit: float | None = None) -> Solution:
    """Solve with `pgmpy.inference.VariableElimination`. Time is checked between components."""
    return _solve(problem, time_limit, VariableElimination)


@refuses(_get_unsupported_reason)
def belief_propagation(problem: Problem, *, time_limit: float | None = None) -> Solution:
    """Solve with `pgmpy.inference.BeliefPropagation`. Time is checked between components."""
    return _solve(problem, time_limit, BeliefPropagation)


def _solve(problem: Problem, time_limit: float | None, algorithm: Callable[..., Any]) -> Solution:
    with Run(problem, time_limit) as run:
        run.report(bound=loose_bound(problem))
        labels, proved = np.zeros(len(problem.cardinalities), np.int64), True
        for variables, component in _split_and_scale(problem) if run.bound > -inf else ():
            if run.finished:
                proved = False
                break
            names = [f"x{v}" for v in variables]
            model = factor_graph(component, names).to_markov_model()
            with np.errstate(all="ignore"):
                states = algorithm(model).map_query(names, show_progress=False)
            labels[variables] = [states[name] for name in names]
            proved &= (
                component.score(labels[variables]) > _LOG_TINY
                or _compute_lower_bound(component) > _LOG_TINY
            )
        score = problem.score(labels)
        run.report(labels, score, score if proved else inf)
    return run.solution()


def _split_and_scale(problem: Problem) -> list[tuple[list[int], Problem]]:
    """Split into connected problems whose tables peak at 0, so that no product overflows."""
    sizes = problem.cardinalities
    # NumPy allows few axes, so variables with one label must not take any.
    problem = condition(problem, {v: 0 for v, size in enumerate(sizes) if size == 1})
    groups = _find_components(problem)
    indices = {v: (g, index) for g, group in enumerate(groups) for index, v in enumerate(group)}
    tables: list[list[Table]] = [[] for _ in groups]
    for factor in problem.stored_factors:
        if factor.scope:
            values = factor.dense(sizes)
            peak = values.max() if values.max() > -inf else 0.0
            table = Table([indices[v][1] for v in factor.scope], values - peak)
            tables[indices[factor.scope[0]][0]].append(table)
    pairs = zip(groups, tables, strict=True)
    return [(group, Problem([sizes[v] for v in group], own)) for group, own in pairs if own]


def _compute_lower_bound(component: Problem) -> float:
    """Return a number that no feasible assignment scores below."""
    tables = [factor.dense(component.cardinalities) for factor in component.stored_factors]
    return float(sum(values.min(where=values > -inf, initial=0.0) for values in tables))
