"""Dense tables."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import (
    Floats,
    Ints,
    as_floats,
    check_scores,
    compute_offsets,
    find_invalid_score,
)
from detens_pgm.inference.factors.base import (
    MAX_DENSE_ENTRIES,
    BuiltinFactor,
    Cardinalities,
    Evidence,
    Factor,
    parse_scope,
)
from detens_pgm.inference.factors.group import FactorGroup, Matrices, describe_factor, describe_kind
from detens_pgm.inference.factors.structure import find_structured_kernel


@dataclass(frozen=True, slots=True, eq=False, init=False, repr=False)
class Table(BuiltinFactor):
    """A factor that lists every score: `log_values` has one axis for each variable of `scope`.

    A message costs O(entries).

    Examples
    --------
    >>> Table((0, 1), [[0.0, 1.0, 0.5], [2.0, -np.inf, 0.0]])
    Table(scope=(0, 1), shape=(2, 3))
    """

    scope: tuple[int, ...]
    log_values: Floats

    def __init__(self, scope: Iterable[int], log_values: ArrayLike) -> None:
        scope, values = parse_scope(Table, scope), as_floats(log_values, "a Table's log_values")
        if values.ndim != len(scope):
            raise ValueError(
                f"{describe_kind(Table, scope)} needs {len(scope)} axes, got shape {values.shape}"
            )
        values.setflags(write=False)  # Not `_set_fields`: readers build tables by the thousand.
        object.__setattr__(self, "scope", scope)
        object.__setattr__(self, "log_values", values)

    def compute_scores(self, labels: Ints) -> Floats:
        return np.broadcast_to(self.log_values[tuple(np.transpose(labels))], len(labels))

    def dense(self, cardinalities: Cardinalities, *, max_cells: int = MAX_DENSE_ENTRIES) -> Floats:
        return self.log_values

    def apply_evidence(self, cardinalities: Cardinalities, evidence: Evidence) -> "Table":
        key = tuple([evidence.get(variable, slice(None)) for variable in self.scope])
        return Table([v for v in self.scope if v not in evidence], self.log_values[key])

    def get_learnable_parameters(self) -> Floats:
        return self.log_values

    def replace_parameters(self, parameters: Floats) -> "Table":
        return self._replace_fields(log_values=parameters)

    @classmethod
    def build_groups(
        cls, factors: Sequence["Table"], factor_indices: Ints, scopes: Ints, shapes: Ints
    ) -> list[FactorGroup]:
        tables = [factor.log_values for factor in factors]
        group = TableGroup.from_tables(tables, factor_indices, scopes, shapes)
        is_valid = [size for table in tables for size in table.shape] == shapes.ravel().tolist()
        if not is_valid or find_invalid_score(group.values) is not None:
            for index, factor, shape in zip(factor_indices, factors, shapes.tolist(), strict=True):
                name = describe_factor(index, factor)
                if factor.log_values.shape != tuple(shape):
                    raise ValueError(
                        f"{name} has shape {factor.log_values.shape}, "
                        f"but its variables need shape {tuple(shape)}"
                    )
                check_scores(factor.log_values, name)
        return [group]

    def __repr__(self) -> str:
        return f"Table(scope={self.scope}, shape={self.log_values.shape})"


class TableGroup(FactorGroup):
    """Tables of one arity."""

    is_dense = True

    @classmethod
    def from_tables(
        cls, tables: Sequence[Floats], factor_indices: Ints, scopes: Ints, shapes: Ints
    ) -> "TableGroup":
        offsets = compute_offsets(np.multiply.reduce(shapes, axis=1))[:-1]
        return cls(factor_indices, scopes, shapes, np.concatenate(tables, axis=None), offsets)

    @property
    def has_matrices(self) -> bool:
        return bool(self.scopes.shape[1] == 2)

    def get_matrices(self, check_deadline: Callable[[], None]) -> Matrices:
        return Matrices(self.values, self.value_offsets, self.shapes[:, 1].copy())

    def compute_scores(self, labels: Ints) -> Floats:
        entries = np.zeros(len(labels), np.int64)
        for axis in range(labels.shape[1]):
            entries = entries * self.shapes[:, axis] + labels[:, axis]
        return self.values.take(self.value_offsets + entries)

    def compute_max_scores(self) -> Floats:
        return np.maximum.reduceat(self.values, self.value_offsets)

    def get_kernel(self, temperature: float) -> Any:
        from detens_pgm.inference.factors.kernels import dense

        if self.scopes.shape[1] != 2:
            return dense.marginalize_table
        return dense.sum_matrix if temperature else dense.maximize_matrix

    def find_fast_kernel(self, check_deadline: Callable[[], None]) -> Any | None:
        if not self.has_matrices or self.shapes.min() < (size := self.shapes.max()):
            return None
        return find_structured_kernel(self.values.reshape(-1, size, size), check_deadline)

    def get_factors(self) -> list[Factor]:
        """Return the tables; those that share their parameters share one read-only array.

        That is one object, because `pickle` and `deepcopy` would separate views of equal memory.
        """
        values, factors, views = self.values.view(), list[Factor](), dict[int, Floats]()
        values.setflags(write=False)
        arrays = self.scopes.tolist(), self.shapes.tolist(), self.value_offsets.tolist()
        for scope, shape, offset in zip(*arrays, strict=True):
            if offset not in views:
                views[offset] = values[offset : offset + prod(shape)].reshape(shape)
            table = Table.__new__(Table)
            table._set_fields(scope=tuple(scope), log_values=views[offset])
            factors.append(table)
        return factors


def add_unary_tables(group: FactorGroup, label_offsets: Ints, unaries: Floats) -> float:
    """Add dense tables on one variable to `unaries`, or return the sum of those on none."""
    if group.scopes.shape[1] == 0:
        return float(group.values.sum())
    shifts = label_offsets[group.scopes[:, 0]] - group.value_offsets
    labels = np.arange(len(group.values)) + shifts.repeat(group.shapes[:, 0])
    unaries += np.bincount(labels, group.values, len(unaries))
    return 0.0
