"""A pgmpy factor that keeps one of our tables, and builds pgmpy's dense array only if asked."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Any, Self
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike
from pgmpy.factors.discrete import DiscreteFactor

from detens_pgm.inference import Factor, Problem, SubstructureTable, Table
from detens_pgm.inference.arrays import Floats

StateNames = Mapping[Any, Sequence[Hashable]]


class SubstructureFactor(DiscreteFactor):  # type: ignore[misc]
    """The factor of one substructure (Dai et al., Eq. 12), stored as its valid rows alone.

    Its value is 1 if any variable has label 0 ("missing"), `exp(score)` for a listed row, and 0
    otherwise. `rows` holds labels from 1, as in `SubstructureTable`. Building, checking, copying,
    reducing and `MAPInference` cost O(rows + labels). Reading `values`, as pgmpy's own algorithms
    do, builds the dense array.

    pgmpy merges factors that are equal by value into one node. These are equal only to their own
    copies, so two with the same rows both count.

    Examples
    --------
    >>> eyes = SubstructureFactor(["left", "right"], [2, 3], rows=[(1, 2)], scores=[np.log(4)])
    >>> eyes
    <SubstructureFactor phi(left:2, right:3) with 1 valid rows>
    >>> eyes.values
    array([[1., 1., 1.],
           [1., 0., 4.]])
    """

    variables: list[Any]
    cardinality: Any

    def __init__(
        self,
        variables: Sequence[Hashable],
        cardinality: Sequence[int],
        rows: ArrayLike,
        scores: ArrayLike,
        state_names: StateNames | None = None,
    ) -> None:
        table = SubstructureTable(range(len(variables)), rows, scores)
        self._initialize(variables, cardinality, table, state_names)

    @classmethod
    def from_table(
        cls,
        variables: Sequence[Hashable],
        cardinality: Sequence[int],
        table: Factor,
        state_names: StateNames | None = None,
    ) -> Self:
        """Wrap a `Factor` of any kind; `variables` name its scope, in order.

        pgmpy multiplies only factors of one class, so a graph's unaries are wrapped too.
        """
        self: Self = cls.__new__(cls)
        self._initialize(variables, cardinality, table, state_names)
        return self

    def _initialize(
        self,
        variables: Sequence[Hashable],
        cardinality: Sequence[int],
        table: Factor,
        state_names: StateNames | None,
    ) -> None:
        if isinstance(variables, str):
            raise TypeError("variables must be a list of names, not one string")
        if not len(set(variables)) == len(variables) == len(cardinality) == len(table.scope):
            raise ValueError("need one distinct variable and one cardinality for each axis")
        own = table.replace_scope(range(len(variables)))
        Problem(cardinality, [own])  # checks the shape, the labels and the scores
        sizes = dict(zip(variables, cardinality, strict=True))
        names = {v: list((state_names or {}).get(v, range(size))) for v, size in sizes.items()}
        for variable, size in sizes.items():
            if len(names[variable]) != size:
                raise ValueError(f"variable {variable!r} needs {size} state names")
        self.variables, self.cardinality = list(variables), np.array(cardinality, dtype=int)
        self.store_state_names(variables, cardinality, names)
        for variable in sizes.keys() - (state_names or {}).keys():
            self.no_to_name[variable] = self.name_to_no[variable]  # see `has_default_names`
        self._token = uuid4().int
        self._set_table(own)

    def _set_table(self, table: Factor) -> None:
        # pgmpy's methods shorten `cardinality` before they read `values`, so keep the shape.
        self._shape = tuple(self.cardinality.tolist())
        self._table: Factor | None = table.replace_scope(range(len(self._shape)))
        self._values: Floats | None = None

    def _compute_values(self, table: Factor) -> Floats:
        return np.asarray(np.exp(table.dense(self._shape)))

    @property
    def values(self) -> Floats:
        """The dense array of potentials, built on first use."""
        if self._values is None:
            self._values = self._compute_values(self.table)
        return self._values

    @values.setter
    def values(self, values: Floats) -> None:
        self._table, self._values = None, values

    @property
    def table(self) -> Factor:
        """The log values, over the scope 0, 1, ...; sparse unless `values` has been changed."""
        table, values = self._table, self._values
        if table is not None and (
            values is None or np.array_equal(values, self._compute_values(table))
        ):
            return table
        return log_table(self)

    def copy(self) -> Self:
        """Return an equal factor that can be changed on its own."""
        duplicate = copy(self)
        for name in ("variables", "cardinality", "state_names", "name_to_no", "no_to_name"):
            setattr(duplicate, name, copy(getattr(self, name)))
        duplicate._values = copy(self._values)
        return duplicate

    def reduce(
        self, values: Sequence[tuple[Any, Any]], inplace: bool = True, show_warnings: bool = True
    ) -> Any:
        """Fix variables at the given states, as `DiscreteFactor.reduce` does, but stay sparse."""
        named = all(state in self.name_to_no.get(variable, ()) for variable, state in values)
        table, states = None, dict(values)
        if self._values is None and named:
            labels = {self.variables.index(v): self.name_to_no[v][s] for v, s in states.items()}
            table = self.table.apply_evidence(self._shape, labels)
        if table is None:
            return super().reduce(values, inplace=inplace, show_warnings=show_warnings)
        phi = self if inplace else self.copy()
        free = [axis for axis in range(len(phi.variables)) if axis not in labels]
        phi.variables = [phi.variables[axis] for axis in free]
        phi.cardinality = phi.cardinality[free]
        if free and not table.scope:  # a part is missing, so the others no longer matter
            table = Table(free, np.zeros(phi.cardinality))
        phi.del_state_names(states)
        phi._set_table(table)
        return None if inplace else phi

    def __hash__(self) -> int:
        return hash(self._token)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SubstructureFactor):
            return bool(super().__eq__(other))
        if self._token != other._token or set(self.variables) != set(other.variables):
            return False
        return self is other or self.table is other.table or bool(super().__eq__(other))

    def __repr__(self) -> str:
        scope = ", ".join(f"{v}:{k}" for v, k in zip(self.variables, self.cardinality, strict=True))
        listed = getattr(self._table, "rows", None)
        rows = f" with {len(listed)} valid rows" if listed is not None else ""
        return f"<SubstructureFactor phi({scope}){rows}>"

    __str__ = __repr__  # `check_model` calls it, and pgmpy's would print every cell


def potentials(factor: DiscreteFactor) -> Floats:
    """Return a factor's values as a NumPy array, whichever library pgmpy keeps them in."""
    values = factor.values
    if hasattr(values, "detach"):  # a torch tensor, which may be on a GPU or track gradients
        values = values.detach().cpu().numpy()
    return np.asarray(values, np.float64)


def are_valid_potentials(values: Floats) -> bool:
    """Return whether all `values` are finite and not negative."""
    return bool(values.min() >= 0 and values.max() < np.inf)


def log_table(factor: DiscreteFactor, scope: Sequence[int] | None = None) -> Table:
    """Return the logs of a pgmpy factor's dense values, over `scope` or else 0, 1, ..."""
    values = potentials(factor)
    if not are_valid_potentials(values):
        raise ValueError(f"the factor on {factor.variables} has a negative, infinite or NaN value")
    with np.errstate(divide="ignore"):
        return Table(range(values.ndim) if scope is None else scope, np.log(values))
