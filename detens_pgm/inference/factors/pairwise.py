"""Factors on two variables that depend only on the distance between their labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import MAX_SCORE, Floats, Ints, as_floats, check_scores
from detens_pgm.inference.factors.base import parse_number, parse_scope
from detens_pgm.inference.factors.dense import TableGroup
from detens_pgm.inference.factors.group import describe_kind
from detens_pgm.inference.factors.parametric import ParametricFactor
from detens_pgm.inference.factors.structure import find_distance_exponent, find_structured_kernel

_MAX_EXPONENT = 16.0


def _parse_pair(kind: type, variables: Iterable[int]) -> tuple[int, ...]:
    if len(scope := parse_scope(kind, variables)) != 2:
        raise ValueError(f"{describe_kind(kind, scope)} needs 2 variables, got {len(scope)}")
    return scope


@dataclass(frozen=True, slots=True, eq=False, init=False)
class PottsFactor(ParametricFactor):
    """A factor that scores `-penalty` if its two labels differ, and 0 if they are equal.

    `penalty` may be negative, or `inf` for an equality constraint. A message costs O(labels).

    Examples
    --------
    >>> PottsFactor((0, 1), 2.0).dense([2, 3])
    array([[ 0., -2., -2.],
           [-2.,  0., -2.]])
    """

    scope: tuple[int, ...]
    penalty: float

    depends_on_distance = True

    def __init__(self, scope: Iterable[int], penalty: float) -> None:
        self._set_fields(scope=_parse_pair(PottsFactor, scope))
        is_plain = isinstance(penalty, float) and abs(penalty) <= MAX_SCORE
        if not (is_plain or np.array_equal(penalty, inf)):
            penalty = parse_number(penalty, f"penalty of {self._describe()}", -MAX_SCORE, MAX_SCORE)
        self._set_fields(penalty=float(penalty))

    def get_learnable_parameters(self) -> Floats:
        return np.array([self.penalty])

    def replace_parameters(self, parameters: Floats) -> "PottsFactor":
        return self._replace_fields(penalty=float(parameters[0]))

    def get_parameters(self) -> Sequence[float]:
        return 0.0, 0.0 - self.penalty

    @staticmethod
    def evaluate_formula(parameters: Floats, labels: Ints) -> Floats:
        return np.where(labels[:, 0] == labels[:, 1], parameters[:, 0], parameters[:, 1])

    @staticmethod
    def bound_formula(parameters: Floats, shapes: Ints) -> Floats:
        return np.asarray(parameters.max(axis=1))

    @staticmethod
    def get_kernel(temperature: float) -> Any:
        from detens_pgm.inference.factors.kernels.potts import marginalize_potts

        return marginalize_potts


@dataclass(frozen=True, slots=True, eq=False, init=False)
class DistanceFactor(ParametricFactor):
    """A factor that scores `-weight * min(|a - b| ** exponent, truncation)` for labels a and b.

    A message is a distance transform (Felzenszwalb and Huttenlocher, 2006). For k labels it costs
    O(k) with exponent 1. With a larger exponent and `weight >= 0` it costs O(k log k), plus at
    temperature > 0 the terms that are not negligible. Otherwise it costs k times the number of
    distances below the truncation.

    Examples
    --------
    >>> DistanceFactor((0, 1), weight=2.0, truncation=5, exponent=2).dense([1, 4])
    array([[  0.,  -2.,  -8., -10.]])
    """

    scope: tuple[int, ...]
    weight: float
    truncation: float
    exponent: float

    depends_on_distance = True

    def __init__(
        self, scope: Iterable[int], weight: float, truncation: float = inf, exponent: float = 1
    ) -> None:
        self._set_fields(scope=_parse_pair(DistanceFactor, scope))
        name = self._describe()
        self._set_fields(
            weight=parse_number(weight, f"weight of {name}", -MAX_SCORE, MAX_SCORE),
            truncation=parse_number(truncation, f"truncation of {name}", 0, inf),
            exponent=parse_number(exponent, f"exponent of {name}", 1e-3, _MAX_EXPONENT),
        )

    def get_learnable_parameters(self) -> Floats:
        return np.array([self.weight])

    def replace_parameters(self, parameters: Floats) -> "DistanceFactor":
        return self._replace_fields(weight=float(parameters[0]))

    def get_parameters(self) -> Sequence[float]:
        return self.weight, self.truncation, self.exponent

    def get_shape_error(self, shape: Sequence[int]) -> str | None:
        magnitude = abs(self.weight) * min((max(shape) - 1) ** self.exponent, self.truncation)
        if magnitude > MAX_SCORE:
            return f"has a score of magnitude {magnitude:g}; the limit is {MAX_SCORE:g}"
        return None

    @staticmethod
    def evaluate_formula(parameters: Floats, labels: Ints) -> Floats:
        weights, truncations, exponents = parameters.T
        costs = np.minimum(np.abs(labels[:, 0] - labels[:, 1]) ** exponents, truncations)
        return np.asarray(0.0 - weights * costs)

    @staticmethod
    def bound_formula(parameters: Floats, shapes: Ints) -> Floats:
        farthest = np.column_stack([shapes.max(axis=1), np.ones(len(shapes), np.int64)])
        return np.maximum(DistanceFactor.evaluate_formula(parameters, farthest), 0.0)

    @staticmethod
    def get_kernel(temperature: float) -> Any:
        from detens_pgm.inference.factors.kernels.distance import marginalize_distance

        return marginalize_distance


class SharedMatrixGroup(TableGroup):
    """Pairs that share one square table, and use a faster kernel if its structure permits."""

    shares_values = True

    @property
    def has_fast_messages(self) -> bool:
        return find_distance_exponent(self._get_tables()) is not None

    def compute_scores(self, labels: Ints) -> Floats:
        return np.asarray(self.values.take(labels[:, 0] * self.shapes[0, 0] + labels[:, 1]))

    def compute_max_scores(self) -> Floats:
        return np.full(len(self.scopes), self.values.max())

    def get_kernel(self, temperature: float) -> Any:
        return find_structured_kernel(self._get_tables()) or super().get_kernel(temperature)

    def _get_tables(self) -> Floats:
        return self.values.reshape(1, *self.shapes[0])


def build_pairwise_group(
    first_index: int, edges: Ints, label_count: int, pairwise_scores: ArrayLike
) -> TableGroup:
    """Check and store the tables of `Problem.from_pairwise`."""
    tables, edge_count = as_floats(pairwise_scores, "pairwise_scores"), len(edges)
    shape = label_count, label_count
    if tables.shape not in (shape, (edge_count, *shape)):
        raise ValueError(
            f"pairwise_scores must have shape {shape} or {(edge_count, *shape)}, got {tables.shape}"
        )
    check_scores(tables, "pairwise_scores")
    indices = np.arange(first_index, first_index + edge_count)
    arrays = indices, edges, np.broadcast_to(label_count, edges.shape), tables.ravel()
    if tables.ndim == 2:
        return SharedMatrixGroup(*arrays, np.zeros(edge_count, np.int64))
    return TableGroup(*arrays, np.arange(0, tables.size, label_count**2))
