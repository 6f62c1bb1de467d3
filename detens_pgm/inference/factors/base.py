"""`Factor`, which users subclass, and `BuiltinFactor`, the base of the kinds with a kernel."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf, prod
from operator import index
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Floats, Ints, as_floats, check_scores, find_invalid_score
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.factors.group import FactorGroup, describe_kind

MAX_DENSE_ENTRIES = 2**26  # of a table that the caller asks for
MAX_EXPANDED_ENTRIES = 2**22  # of a table that a back end builds by itself
SMALL_TABLE_ENTRIES = 2**10  # Up to this size, a table is as good as any structure.
MAX_ARITY = 64  # NumPy's limit on the axes of an array
_LABELS_PER_CALL = 2**20

Cardinalities = Sequence[int] | Mapping[int, int]
Evidence = Mapping[int, int]


class Decomposition(NamedTuple):
    """Small factors that sum to a large one. Its labels determine the auxiliary variables."""

    auxiliary_cardinalities: list[int]
    factors: Iterable["Factor"]


class Factor:
    """A score for each assignment of some variables. Subclass it to define your own kind.

    A subclass sets `scope`, the indices of its variables, and defines `compute_scores`. `Problem`
    then evaluates it once on all assignments, which must be at most 2^22. A subclass that also
    defines `compute_messages` may be of any size; `testing.check_factor` checks that method.

    Examples
    --------
    >>> from detens_pgm import Problem, solve
    >>> class SumIs(Factor):
    ...     def __init__(self, scope, total):
    ...         self.scope, self.total = scope, total
    ...     def compute_scores(self, labels):
    ...         return np.where(labels.sum(axis=1) == self.total, 0.0, -np.inf)
    >>> solve(Problem([3, 4], [SumIs((0, 1), 5)])).labels
    (2, 3)
    """

    __slots__ = ()
    scope: tuple[int, ...]

    def __init__(self, scope: Iterable[int] | None = None) -> None:
        if scope is not None:
            object.__setattr__(self, "scope", parse_scope(type(self), scope))

    def compute_scores(self, labels: Ints) -> Floats:
        """Return the scores, shape (n,), of the assignments `labels`, shape (n, len(scope))."""
        raise ValueError(f"{type(self).__name__} must define compute_scores(self, labels)")

    def compute_messages(self, incoming: Sequence[Floats], temperature: float) -> Sequence[Floats]:
        """Return the factor's message to each variable, given each variable's message to it.

        Parameters
        ----------
        incoming
            For each variable of `scope`, one score for each label. Scores may be `-inf`.
        temperature
            At 0 a message is a maximum; at T > 0 it is T times the log of a sum of exp(score / T).

        Returns
        -------
        list of arrays
            Entry `[i][label]` is that maximum or sum, over the assignments that give variable `i`
            this label, of the factor's score plus the other variables' `incoming` scores. It must
            not be normalised, because bounds depend on it. Solvers ignore the entries at which
            `incoming` is `-inf`.

        Examples
        --------
        >>> from detens_pgm.inference import PottsFactor
        >>> PottsFactor((0, 1), 2.0).compute_messages([[0.0, 0.0], [5.0, 0.0]], temperature=0)
        [array([5., 3.]), array([0., 0.])]
        """
        from detens_pgm.inference.factors.kernels import compute_factor_messages

        return compute_factor_messages(self, incoming, temperature)

    def dense(self, cardinalities: Cardinalities, *, max_cells: int = MAX_DENSE_ENTRIES) -> Floats:
        """Return the table of all scores, given the cardinalities of the problem's variables.

        Raises `UnsupportedProblemError` if it would have more than `max_cells` entries.
        """
        shape = get_shape(self, cardinalities, max_cells)
        scores = np.empty(prod(shape))
        strides = np.array([prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
        step = _LABELS_PER_CALL // max(len(shape), 1)
        for start in range(0, len(scores), step):
            entries = np.arange(start, min(start + step, len(scores)))
            labels = entries[:, None] // strides % np.array(shape, np.int64)
            scores[start : start + step] = compute_checked_scores(self, labels)
        return scores.reshape(shape)

    def list_feasible_rows(self, cardinalities: Cardinalities) -> tuple[Ints, Floats]:
        """Return the assignments whose score is not `-inf`, and their scores."""
        scores = self.dense(cardinalities)
        return np.argwhere(scores > -inf), scores[scores > -inf]

    def apply_evidence(self, cardinalities: Cardinalities, evidence: Evidence) -> "Factor | None":
        """Return the factor over its unobserved variables, or `None` if it is too large."""
        from detens_pgm.inference.factors.dense import Table

        if count_entries(self, cardinalities) > SMALL_TABLE_ENTRIES:
            return None
        return Table(self.scope, self.dense(cardinalities)).apply_evidence(cardinalities, evidence)

    def decompose_into_factors(
        self, cardinalities: Cardinalities, first_auxiliary: int
    ) -> Decomposition | None:
        """Return small factors in its stead, with new variables from `first_auxiliary`, if any."""
        return None

    def decompose_for_sums(
        self, cardinalities: Cardinalities, first_auxiliary: int
    ) -> Decomposition | None:
        """Like `decompose_into_factors`, but only the sum over the new variables need be right."""
        return self.decompose_into_factors(cardinalities, first_auxiliary)

    def permute_labels(self, cardinalities: Cardinalities, orders: Sequence[Ints]) -> "Factor":
        """Return the factor in which label `j` of axis `i` is this one's label `orders[i][j]`."""
        from detens_pgm.inference.factors.dense import Table

        return Table(self.scope, self.dense(cardinalities)[np.ix_(*orders)])

    def get_learnable_parameters(self) -> Floats:
        """Return the parameters that learning may change, in any shape; by default none.

        Each score must be 0, `-inf` or one parameter. If there is only one parameter, each may be
        any multiple of it. The same holds for the factors of `decompose_into_factors`.
        """
        return np.empty(0)

    def replace_parameters(self, parameters: Floats) -> "Factor":
        """Return the factor with other `get_learnable_parameters`, which it need not copy."""
        return self

    def replace_scope(self, scope: Iterable[int]) -> "Factor":
        """Return the same factor on other variables."""
        from detens_pgm.inference.factors.custom import rescope_factor

        return rescope_factor(self, tuple(scope))

    @classmethod
    def build_groups(
        cls, factors: Sequence[Any], factor_indices: Ints, scopes: Ints, shapes: Ints
    ) -> list[FactorGroup]:
        """Check `factors` of this class and one arity, and store them as arrays."""
        from detens_pgm.inference.factors.custom import build_custom_groups

        return build_custom_groups(factors, factor_indices, scopes, shapes)


class BuiltinFactor(Factor):
    """An immutable factor whose messages a kernel computes. Each kind is a dataclass."""

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        overridden = {"compute_scores", "compute_messages"} & vars(cls).keys()
        if overridden and not cls.__module__.startswith(__package__):
            raise TypeError(
                f"{cls.__name__} overrides {min(overridden)} of {cls.__bases__[0].__name__}, "
                "whose kernel would ignore it; subclass Factor instead"
            )

    def _set_fields(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
            object.__setattr__(self, name, value)

    def _describe(self) -> str:
        return describe_kind(type(self), self.scope)

    def _replace_fields(self, **fields: Any) -> Self:
        replaced = self.replace_scope(self.scope)
        replaced._set_fields(**fields)
        return replaced

    def replace_scope(self, scope: Iterable[int]) -> Self:
        rescoped = object.__new__(type(self))
        for name in self.__dataclass_fields__:
            object.__setattr__(rescoped, name, getattr(self, name))
        object.__setattr__(rescoped, "scope", tuple(scope))
        return rescoped


def parse_scope(kind: type, variables: Iterable[int], min_arity: int = 0) -> tuple[int, ...]:
    """Return a scope as a tuple of distinct integers, or raise `ValueError`."""
    try:
        scope = tuple(map(index, variables))
    except TypeError:
        raise ValueError(
            f"the scope of a {kind.__name__} must be a sequence of variable indices, "
            f"got {variables!r}"
        ) from None
    if len(set(scope)) < len(scope):
        ordered = np.sort(scope)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]][0]
        raise ValueError(f"{describe_kind(kind, scope)} repeats a variable: {repeated}")
    if len(scope) < min_arity:
        raise ValueError(f"{describe_kind(kind, scope)} needs at least {min_arity} variable(s)")
    return scope


def count_entries(factor: Factor, cardinalities: Cardinalities) -> float:
    """Return the size of a factor's table, as a float; infinite if no array could hold it."""
    if len(factor.scope) > MAX_ARITY:
        return inf
    return prod(float(cardinalities[variable]) for variable in factor.scope)


def get_shape(factor: Factor, cardinalities: Cardinalities, max_entries: float) -> list[int]:
    """Return the shape of a factor's table, or raise if it has more than `max_entries`."""
    if (entry_count := count_entries(factor, cardinalities)) > max_entries:
        raise UnsupportedProblemError(
            f"{describe_kind(type(factor), factor.scope)} has {entry_count:.3g} entries as a "
            f"dense table; the limit is {max_entries:,}"
        )
    return [int(cardinalities[variable]) for variable in factor.scope]


def compute_checked_scores(factor: Factor, labels: Ints) -> Floats:
    """Call `compute_scores`, and raise `ValueError` if the result is not valid."""
    name = f"compute_scores of {describe_kind(type(factor), factor.scope)}"
    scores = as_floats(factor.compute_scores(labels.copy()), f"the result of {name}")
    if scores.shape != (len(labels),):
        raise ValueError(
            f"{name} must return shape ({len(labels)},) for labels of shape {labels.shape}, "
            f"got {scores.shape}"
        )
    if (row := find_invalid_score(scores)) is not None:
        check_scores(scores[row : row + 1], f"{name}, for the labels {labels[row].tolist()},")
    return scores


def parse_number(value: ArrayLike, name: str, low: float, high: float) -> float:
    """Return `value` as a float from `low` to `high`, or raise `ValueError`."""
    number = as_floats(value, name)
    if number.ndim or not low <= number <= high:
        raise ValueError(f"{name} must be one number from {low:g} to {high:g}, got {value!r}")
    return float(number)
