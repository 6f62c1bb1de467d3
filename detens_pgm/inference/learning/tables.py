"""A dense graph whose values are linear in a problem's parameters."""

from collections.abc import Collection, Iterable
from itertools import chain

import numpy as np

from detens_pgm.inference.arrays import Ints, compute_offsets
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.expansion import decompose_factor
from detens_pgm.inference.factors.base import Factor, count_entries
from detens_pgm.inference.factors.group import describe_factor
from detens_pgm.inference.graph import CompiledGraph, build_graph
from detens_pgm.inference.learning.parameters import LinearMap, LinearTerms, Parameterization


def list_structured_factors(parameterization: Parameterization) -> set[int]:
    """Return the indices of the factors that are not stored as tables."""
    groups = [group for group in parameterization.problem.groups if not group.is_dense]
    return {index for group in groups for index in group.factor_indices.tolist()}


def build_linear_graph(
    parameterization: Parameterization, max_entries: float, excluded: Collection[int] = ()
) -> tuple[CompiledGraph, LinearMap]:
    """Return the graph at the initial parameters, and the map to its values and then its unaries.

    Large factors that are not `excluded` are decomposed, into at most `max_entries` in all. Tables
    that share their parameters are stored once.
    """
    problem, structured = parameterization.problem, list_structured_factors(parameterization)
    sizes, value_count = list(problem.cardinalities), 0
    scopes, offsets, root_offsets = list[tuple[int, ...]](), list[int](), dict[int, int]()
    parts, unary_parts = list[tuple[Ints, LinearTerms]](), list[tuple[int, LinearTerms]]()
    for index, root in enumerate(parameterization.roots):
        if index in excluded:
            continue
        if root in root_offsets:
            scopes.append(problem.factors[index].scope)
            offsets.append(root_offsets[root])
            continue
        probe = parameterization.get_probe(index)
        tables = _decompose(index, probe, sizes, max_entries) if index in structured else [probe]
        for table in tables:
            terms = parameterization.read_probe(index, table.dense(sizes).ravel())
            max_entries -= count_entries(table, sizes) if index in structured else 0
            if len(table.scope) == 1:
                unary_parts.append((table.scope[0], terms))
            elif table.scope:
                if index not in structured:
                    root_offsets[root] = value_count
                scopes.append(table.scope)
                offsets.append(value_count)
                parts.append((value_count + np.arange(len(terms.constants)), terms))
                value_count += len(terms.constants)
    label_offsets = compute_offsets(np.array(sizes, np.int64))
    for variable, terms in unary_parts:
        parts.append((value_count + label_offsets[variable] + np.arange(sizes[variable]), terms))
    initial_values = parameterization.initial_values
    linear_map = LinearMap(value_count + int(label_offsets[-1]), len(initial_values), parts)
    values, unaries = np.split(linear_map.compute_scores(initial_values), [value_count])
    arities, variables, value_offsets = (
        np.fromiter(numbers, np.int64) for numbers in (map(len, scopes), chain(*scopes), offsets)
    )
    graph = build_graph(label_offsets, unaries, 0.0, arities, variables, value_offsets, values)
    return graph, linear_map


def _decompose(index: int, probe: Factor, sizes: list[int], max_entries: float) -> Iterable[Factor]:
    if (tables := decompose_factor(probe, sizes, max_entries, for_sums=True)) is None:
        raise UnsupportedProblemError(
            f"{describe_factor(index, probe)} does not fit memory_limit as tables"
        )
    return tables
