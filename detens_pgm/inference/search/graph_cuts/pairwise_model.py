"""A pairwise problem as arrays in which a kernel finds any score in constant time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.factors.base import MAX_EXPANDED_ENTRIES
from detens_pgm.inference.factors.dense import TableGroup, add_unary_tables
from detens_pgm.inference.factors.group import FactorGroup
from detens_pgm.inference.graph import concatenate_arrays
from detens_pgm.inference.problem import Problem

_MAX_EDGES = 2**29 - 1  # Roof duality doubles the edges, and an arc's index has 32 bits.
_SAMPLED_EDGES = 64
_SAMPLED_LABELS = 32


class PairwiseModel(NamedTuple):
    """Variables and edges. The last three fields are the `Matrices` of all edges."""

    label_offsets: Ints  # by variable: its entries in `unaries`
    unaries: Floats
    constant: float
    endpoints: Ints  # edge `e` joins the variables `endpoints[2 * e]` and `endpoints[2 * e + 1]`
    values: Floats
    offsets: Ints
    row_strides: Ints

    @property
    def variable_count(self) -> int:
        return len(self.label_offsets) - 1

    @property
    def edge_count(self) -> int:
        return len(self.offsets)

    @property
    def cardinalities(self) -> Ints:
        return self.label_offsets[1:] - self.label_offsets[:-1]


def get_unsupported_reason(problem: Problem) -> str | None:
    """Return why `problem` has no `PairwiseModel`, if so."""
    for group in problem.groups:
        if (arity := group.scopes.shape[1]) > 2:
            name = f"factor {group.factor_indices[0]}"
            return f"graph cuts need factors on at most 2 variables, but {name} has {arity}"
    entry_count = sum(group.entry_count for group in problem.groups if not group.has_matrices)
    if entry_count > MAX_EXPANDED_ENTRIES:
        return (
            f"the structured factors have {entry_count:.3g} entries as dense tables; "
            f"the limit is {MAX_EXPANDED_ENTRIES:,}"
        )
    if (edge_count := sum(len(group.scopes) for group in problem.groups)) > _MAX_EDGES:
        return f"the problem has {edge_count:,} edges; the limit is {_MAX_EDGES:,}"
    return None


def build_pairwise_model(problem: Problem, check_deadline: Callable[[], None]) -> PairwiseModel:
    """Build it for a supported problem. With one group of tables, no table is copied."""
    label_offsets, unaries, constant = problem.get_unary_terms()
    endpoints, values, offsets, row_strides, value_count = [], [], [], [], 0
    for group in problem.groups:
        if not group.has_matrices:
            group = _expand_group(problem, group, check_deadline)
        if group.scopes.shape[1] < 2:
            unaries = unaries.copy()
            constant += add_unary_tables(group, label_offsets, unaries)
            continue
        matrices = group.get_matrices(check_deadline)
        endpoints.append(group.scopes.ravel())
        values.append(matrices.values)
        offsets.append(matrices.offsets + value_count if value_count else matrices.offsets)
        row_strides.append(matrices.row_strides)
        value_count += len(matrices.values)
    return PairwiseModel(
        label_offsets,
        unaries,
        constant,
        concatenate_arrays(endpoints, np.int64),
        concatenate_arrays(values, np.float64),
        concatenate_arrays(offsets, np.int64),
        concatenate_arrays(row_strides, np.int64),
    )


def _expand_group(
    problem: Problem, group: FactorGroup, check_deadline: Callable[[], None]
) -> TableGroup:
    tables = []
    for index in group.factor_indices:
        check_deadline()
        tables.append(problem.stored_factors[index].dense(problem.cardinalities))
    return TableGroup.from_tables(tables, group.factor_indices, group.scopes, group.shapes)


def estimate_attractive_fraction(model: PairwiseModel) -> float:
    """Return the fraction of a sample of edges that prefer equal labels.

    Such an edge has s(a, a) + s(b, b) >= s(a, b) + s(b, a) for all labels a and b of both of its
    variables. That holds for a Potts model, any metric and a truncated quadratic, with any weight
    and unary terms added. For two labels it is submodularity.
    """
    edges = np.linspace(0, model.edge_count - 1, min(model.edge_count, _SAMPLED_EDGES)).astype(int)
    variables = model.endpoints.reshape(-1, 2)[edges]
    sizes = (model.label_offsets[variables + 1] - model.label_offsets[variables]).min(axis=1)
    count = min(int(sizes.max()), _SAMPLED_LABELS)
    labels = np.arange(count) * sizes[:, None] // count
    rows = model.offsets[edges, None] + labels * model.row_strides[edges, None]
    tables = model.values[rows[:, :, None] + labels[:, None, :]]
    diagonals = tables.diagonal(axis1=1, axis2=2)
    is_attractive = diagonals[:, :, None] + diagonals[:, None, :] >= tables + tables.swapaxes(1, 2)
    return float(is_attractive.all(axis=(1, 2)).mean())
