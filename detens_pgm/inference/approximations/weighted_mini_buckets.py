"""Weighted mini-buckets (Liu and Ihler, 2011): an upper bound by Hölder's inequality.

The bound holds whenever the unaries of a variable's clones sum to its own, and their temperatures
sum to its own. It is convex in both, and least where the clones' marginals and entropies agree.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.node_splitting import Relaxation
from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.errors import InfeasibleError

_MAX_PASSES, _MIN_GAIN = 60, 1e-3
_MOMENTUM, _STEP_GROWTH, _WEIGHT_STEP = 0.5, 1.2, 2.0
_MIN_PROBABILITY = 1e-9  # This limits a step, also where a marginal has underflowed.
_MIN_LOG_WEIGHT = -10.0


class _Point(NamedTuple):
    shifts: Floats  # by label of a clone; they sum to 0 over a variable's clones
    log_weights: Floats  # by clone, not normalised


class WeightedMiniBuckets:
    """The best shifts and weights so far. `temperatures`, by variable, are 1 for a sum."""

    def __init__(self, relaxation: Relaxation, temperatures: Floats) -> None:
        self.relaxation, self.temperatures = relaxation, temperatures
        self._sizes = relaxation.clone_graph.cardinalities
        shares = (1 / relaxation.clone_counts[relaxation.variables]).repeat(self._sizes)
        self._unaries = shares * relaxation.clone_graph.unaries
        self._point = _Point(np.zeros(len(shares)), np.zeros(len(self._sizes)))
        self.bound = inf

    @property
    def clone_temperatures(self) -> Floats:
        """By clone, at the best point."""
        return self._get_temperatures(self._point)

    def fill_tables(self, budget: Budget) -> Floats:
        """Return the values at the best point, and update `bound`."""
        return self._evaluate(self._point, budget)[1]

    def tighten_bound(self, budget: Budget, max_passes: int = _MAX_PASSES) -> None:
        """Descend with momentum, halving the step after a rise. `temperatures` must be > 0."""
        point, step_size, best_bound = self._point, 0.5, inf
        direction = velocity = _Point(*map(np.zeros_like, point))
        for _ in range(max_passes if self.relaxation.is_split else 0):
            bound, values = self._evaluate(point, budget)
            if (gain := best_bound - bound) > 0:
                self._point, best_bound = point, bound
            if 0 <= gain < _MIN_GAIN or budget.is_exhausted():
                return
            if gain < 0:
                step_size, momentum = step_size / 2, 0.0
            else:
                direction = self._compute_direction(values, budget)
                step_size, momentum = min(_STEP_GROWTH * step_size, 1.0), _MOMENTUM
            del values  # Free the tables before the next pass allocates its own.
            pairs = zip(velocity, direction, strict=True)
            velocity = _Point(*(momentum * old + step_size * new for old, new in pairs))
            log_weights = self._point.log_weights + velocity.log_weights
            shifts = self._point.shifts + velocity.shifts
            point = _Point(shifts, log_weights.clip(_MIN_LOG_WEIGHT, -_MIN_LOG_WEIGHT))

    def _get_weights(self, point: _Point) -> Floats:
        weights, variables = np.exp(point.log_weights), self.relaxation.variables
        return np.asarray(weights / np.bincount(variables, weights)[variables])

    def _get_temperatures(self, point: _Point) -> Floats:
        return self._get_weights(point) * self.temperatures[self.relaxation.variables]

    def _evaluate(self, point: _Point, budget: Budget) -> tuple[float, Floats]:
        unaries, temperatures = self._unaries + point.shifts, self._get_temperatures(point)
        bound, values = self.relaxation.eliminate_clones(unaries, temperatures, budget)
        if bound == -inf:
            raise InfeasibleError
        self.bound = min(self.bound, bound)
        return bound, values

    def _compute_direction(self, values: Floats, budget: Budget) -> _Point:
        """Move each clone towards the weighted means of log marginals and of entropies."""
        relaxation, variables = self.relaxation, self.relaxation.variables
        weights, temperatures = self._get_weights(self._point), self.clone_temperatures
        gradient = relaxation.compute_gradient(values, temperatures, budget, has_entropies=True)
        logs = np.log(gradient.clone_marginals + _MIN_PROBABILITY)
        means = relaxation.sum_labels(weights.repeat(self._sizes) * logs)
        shifts = temperatures.repeat(self._sizes) * (means[relaxation.original_labels] - logs)
        # Rounding of huge scores can put an entropy outside its range.
        entropies = gradient.entropies.clip(0.0, np.log(self._sizes))
        excess = entropies - np.bincount(variables, weights * entropies)[variables]
        return _Point(shifts, -_WEIGHT_STEP * weights * excess)
