"""A factor on the number of variables whose label is not 0."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.inference.arrays import Floats, Ints, as_floats, check_scores
from detens_pgm.inference.factors.base import Cardinalities, Decomposition, parse_scope
from detens_pgm.inference.factors.parametric import ParametricFactor
from detens_pgm.inference.factors.sparse import build_chain


@dataclass(frozen=True, slots=True, eq=False, init=False)
class CardinalityFactor(ParametricFactor):
    """A factor that scores `count_scores[c]`, where `c` variables have a label other than 0.

    `count_scores` has `len(scope) + 1` entries. For n variables, all messages cost O(n log n) at
    temperature 0, by sorting (Tarlow, Givoni and Zemel, 2010). At other temperatures they come
    from a convolution tree (Tarlow et al., 2012), typically in O(n^1.5). It does not use the FFT,
    whose rounding errors would exceed the probability of an unlikely count.

    Examples
    --------
    >>> exactly_one = CardinalityFactor((0, 1), [-np.inf, 0.0, -np.inf])
    >>> exactly_one.dense([2, 2])
    array([[-inf,   0.],
           [  0., -inf]])
    """

    scope: tuple[int, ...]
    count_scores: Floats

    def __init__(self, scope: Iterable[int], count_scores: ArrayLike) -> None:
        self._set_fields(scope=parse_scope(CardinalityFactor, scope, min_arity=1))
        name, expected_shape = f"count_scores of {self._describe()}", (len(self.scope) + 1,)
        if (scores := as_floats(count_scores, name)).shape != expected_shape:
            raise ValueError(f"{name} must have shape {expected_shape}, got {scores.shape}")
        check_scores(scores, name)
        self._set_fields(count_scores=scores)

    def get_learnable_parameters(self) -> Floats:
        return self.count_scores

    def replace_parameters(self, parameters: Floats) -> "CardinalityFactor":
        return self._replace_fields(count_scores=parameters)

    def get_parameters(self) -> Floats:
        return self.count_scores

    @staticmethod
    def evaluate_formula(parameters: Floats, labels: Ints) -> Floats:
        return np.asarray(parameters[np.arange(len(labels)), np.count_nonzero(labels, axis=1)])

    @staticmethod
    def bound_formula(parameters: Floats, shapes: Ints) -> Floats:
        return np.asarray(parameters.max(axis=1))

    @staticmethod
    def get_kernel(temperature: float) -> Any:
        from detens_pgm.inference.factors.kernels import cardinality

        return cardinality.sum_cardinality if temperature else cardinality.maximize_cardinality

    @staticmethod
    def get_workspace_size(arity: int, label_count: int) -> int:
        return 2 * arity * (arity.bit_length() + 5) + 8

    def decompose_into_factors(
        self, cardinalities: Cardinalities, first_auxiliary: int
    ) -> Decomposition:
        """Add a chain of running counts, which stop at the count where the scores do."""
        changes = np.flatnonzero(self.count_scores[1:] != self.count_scores[:-1])
        max_count = int(changes.max(initial=-1)) + 1
        state_counts = [min(axis, max_count) + 1 for axis in range(len(self.scope) + 1)]
        transitions = (
            (np.arange(state_count)[:, None] + (np.arange(cardinalities[v]) > 0)).clip(0, max_count)
            for v, state_count in zip(self.scope, state_counts, strict=False)
        )
        final_scores = self.count_scores[: max_count + 1]
        chain = build_chain(self.scope, transitions, final_scores, first_auxiliary)
        return Decomposition(state_counts, chain)
