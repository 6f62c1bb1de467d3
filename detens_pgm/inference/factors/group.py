"""Factors of one kind and arity, stored as arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints

if TYPE_CHECKING:
    from detens_pgm.inference.factors.base import Factor

NO_ROWS = np.empty(0, np.int32)
_MAX_FINITE_ARITY = 32  # Beyond this a table's size can overflow, of which NumPy would warn.


class Matrices(NamedTuple):
    """Factor `i` scores the labels a and b at `values[offsets[i] + a * row_strides[i] + b]`.

    A score that depends only on b - a is stored once for each difference, with the stride -1.
    """

    values: Floats
    offsets: Ints
    row_strides: Ints


@dataclass(eq=False)
class FactorGroup:
    """`m` factors with the same arity and kernel. A subclass implements one kind.

    Factor `i` of the group is `problem.factors[factor_indices[i]]`. Its parameters start at
    `values[value_offsets[i]]`; factors that share parameters have the same offset.
    """

    factor_indices: Ints  # (m,)
    scopes: Ints  # (m, arity)
    shapes: Ints  # (m, arity): the cardinalities of `scopes`
    values: Floats
    value_offsets: Ints  # (m,)

    is_dense: ClassVar[bool] = False
    """The parameters are the full table of scores, in C order."""

    has_sparse_rows: ClassVar[bool] = False
    """The parameters are the scores of `get_rows`. Search may drop rows, and labels in no row."""

    shares_values: ClassVar[bool] = False
    """All its factors have one table, which is stored once."""

    step_cost: ClassVar[int] = 1
    """The time that the kernel takes for each label, relative to that of a table's kernel."""

    @cached_property
    def entry_count(self) -> float:
        """The size of all its factors as dense tables."""
        if self.shapes.shape[1] > _MAX_FINITE_ARITY:
            return sum(prod(shape) for shape in self.shapes.astype(np.float64).tolist())
        return float(np.add.reduce(np.multiply.reduce(self.shapes, axis=1, dtype=np.float64)))

    @cached_property
    def message_entry_count(self) -> int:
        """The sum, over its factors, of their variables' labels."""
        return int(np.add.reduce(self.shapes, axis=None))

    @property
    def has_fast_messages(self) -> bool:
        """Whether a message costs less than one pass over the factor's table or rows."""
        return not (self.is_dense or self.has_sparse_rows)

    @property
    def has_matrices(self) -> bool:
        """Whether the factors are pairwise, and `get_matrices` expands none of them to a table."""
        return False

    def get_matrices(self, check_deadline: Callable[[], None]) -> Matrices:
        """Return the scores for look-up in constant time, if `has_matrices`."""
        raise NotImplementedError

    def compute_scores(self, labels: Ints) -> Floats:
        """Return each factor's score, given one row of `labels` for each."""
        raise NotImplementedError

    def compute_max_scores(self) -> Floats:
        """Return an upper bound on each factor's score."""
        raise NotImplementedError

    def get_kernel(self, temperature: float) -> Any:
        """Import the `indirect_kernel` that computes a factor's marginals; see `kernels`."""
        raise NotImplementedError

    def find_fast_kernel(self, check_deadline: Callable[[], None]) -> Any | None:
        """Scan dense tables for a structure that they share, and return its kernel, if any."""
        return None

    def get_kernel_values(self) -> Floats:
        """Return the parameters that the kernel reads."""
        return self.values

    def get_rows(self) -> tuple[Any, Ints]:
        """Return the rows in the form of `KernelArguments.rows`, and each factor's row count."""
        return NO_ROWS, np.zeros(len(self.scopes), np.int64)

    def get_workspace_size(self, label_count: int) -> int:
        """Return the kernel's workspace length for a scope with `label_count` labels in all."""
        return 8 * label_count + 8

    def get_unsupported_reason(self) -> str | None:
        """Return why the factors have no messages, if so."""
        return None

    def get_factors(self) -> list["Factor"]:
        """Return the factors as objects; for groups built from arrays or from users' factors."""
        raise NotImplementedError


def describe_factor(index: int, factor: "Factor") -> str:
    """Name a factor in an error message."""
    kind = type(getattr(factor, "wrapped_factor", factor))
    return f"factor {index} ({describe_kind(kind, factor.scope)})"


def describe_kind(kind: type, scope: Sequence[int]) -> str:
    """Name a factor that has no index, and abbreviate a long scope."""
    variables = tuple(map(int, scope))
    text = f"{str(variables[:6])[:-1]}, ...)" if len(variables) > 8 else str(variables)
    return f"{kind.__name__} on {text}"
