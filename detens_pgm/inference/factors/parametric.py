"""The base of the factors that are a formula with a fixed number of parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.factors.base import MAX_DENSE_ENTRIES, BuiltinFactor
from detens_pgm.inference.factors.group import FactorGroup, Matrices, describe_factor

_SCORES_PER_CALL = 2**16


class ParametricFactor(BuiltinFactor):
    """The static methods take one row of `parameters`, `labels` and `shapes` for each factor."""

    __slots__ = ()

    depends_on_distance: ClassVar[bool] = False
    """The factor is pairwise, and its score is a function of the distance between its labels."""

    def get_parameters(self) -> Sequence[float] | Floats:
        """Return the `values` that the kernel reads; their count depends only on the arity."""
        raise NotImplementedError

    @staticmethod
    def evaluate_formula(parameters: Floats, labels: Ints) -> Floats:
        """Return the score of each row."""
        raise NotImplementedError

    @staticmethod
    def bound_formula(parameters: Floats, shapes: Ints) -> Floats:
        """Return an upper bound on each row's score."""
        raise NotImplementedError

    @staticmethod
    def get_kernel(temperature: float) -> Any:
        """Import the kernel; see `FactorGroup.get_kernel`."""
        raise NotImplementedError

    @staticmethod
    def get_workspace_size(arity: int, label_count: int) -> int:
        """Return the kernel's workspace length."""
        return 8 * label_count + 8

    def get_shape_error(self, shape: Sequence[int]) -> str | None:
        """Return why the factor is not valid on variables with these cardinalities, if so."""
        return None

    def compute_scores(self, labels: Ints) -> Floats:
        parameters = np.asarray(self.get_parameters())
        parameters = np.broadcast_to(parameters, (len(labels), len(parameters)))
        return self.evaluate_formula(parameters, np.asarray(labels, np.int64))

    @classmethod
    def build_groups(
        cls, factors: Sequence["ParametricFactor"], factor_indices: Ints, scopes: Ints, shapes: Ints
    ) -> list[FactorGroup]:
        for index, factor, shape in zip(factor_indices, factors, shapes.tolist(), strict=True):
            if error := factor.get_shape_error(shape):
                raise ValueError(f"{describe_factor(index, factor)} {error}")
        parameters = np.array([factor.get_parameters() for factor in factors], np.float64)
        offsets = parameters.shape[1] * np.arange(len(factors))
        return [ParametricGroup(factor_indices, scopes, shapes, parameters.ravel(), offsets, cls)]


@dataclass(eq=False)
class ParametricGroup(FactorGroup):
    """Factors of one formula and arity."""

    kind: type[ParametricFactor]

    step_cost = 4

    @property
    def has_matrices(self) -> bool:
        return self.kind.depends_on_distance and (
            len(self.scopes) * int(self.shapes.max()) <= MAX_DENSE_ENTRIES
        )

    def get_matrices(self, check_deadline: Callable[[], None]) -> Matrices:
        """Store the scores by difference, once for each run of factors with equal parameters."""
        parameters, size = self.values.reshape(len(self.scopes), -1), int(self.shapes.max())
        is_new = np.concatenate([[True], (parameters[1:] != parameters[:-1]).any(axis=1)])
        distinct = parameters[is_new]
        values = np.empty((len(distinct), 2 * size - 1))
        step = max(_SCORES_PER_CALL // size, 1)
        for start in range(0, len(distinct), step):
            check_deadline()
            rows = distinct[start : start + step].repeat(size, axis=0)
            labels = np.zeros((len(rows), 2), np.int64)
            labels[:, 1] = np.arange(len(rows)) % size
            scores = self.kind.evaluate_formula(rows, labels).reshape(-1, size)
            values[start : start + step] = np.hstack([scores[:, :0:-1], scores])
        offsets = (is_new.cumsum() - 1) * values.shape[1] + size - 1
        return Matrices(values.ravel(), offsets, np.full(len(offsets), -1))

    def compute_scores(self, labels: Ints) -> Floats:
        return self.kind.evaluate_formula(self.values.reshape(len(self.scopes), -1), labels)

    def compute_max_scores(self) -> Floats:
        return self.kind.bound_formula(self.values.reshape(len(self.scopes), -1), self.shapes)

    def get_kernel(self, temperature: float) -> Any:
        return self.kind.get_kernel(temperature)

    def get_workspace_size(self, label_count: int) -> int:
        return self.kind.get_workspace_size(self.scopes.shape[1], label_count)
