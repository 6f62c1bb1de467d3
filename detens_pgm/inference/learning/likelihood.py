"""The exact log-likelihood. Its gradient is the data's expected counts minus the model's."""

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.engine import ExactEngine
from detens_pgm.inference.elimination.planning import Limits, Request
from detens_pgm.inference.learning.parameters import Parameterization
from detens_pgm.inference.learning.tables import build_linear_graph
from detens_pgm.inference.queries.exact_inference import get_max_new_entries
from detens_pgm.inference.table_arrays import UNOBSERVED

_COUNTS = Request(includes_factors=True)


class Likelihood:
    """The weighted sum of log P(observed cells) over `rows`, with the missing cells summed out.

    Complete rows are counted once. The others, and log Z, are planned once and eliminated at each
    evaluation. `is_feasible` says which rows have a positive probability.
    """

    def __init__(
        self, parameterization: Parameterization, rows: Ints, weights: Floats, limits: Limits
    ) -> None:
        graph, self._map = build_linear_graph(parameterization, get_max_new_entries(limits))
        self._engine, self._limits, self._total_weight = ExactEngine(graph), limits, weights.sum()
        self._no_evidence = np.full((1, rows.shape[1]), UNOBSERVED)
        self._model_plans = list(self._engine.plan_rows(self._no_evidence, _COUNTS, limits))
        is_complete = (rows != UNOBSERVED).all(axis=1)
        self._rows, self._weights = rows[~is_complete], weights[~is_complete]
        self._plans = list(self._engine.plan_rows(self._rows, _COUNTS, limits))
        complete_scores, self._counts = self._engine.compute_beliefs(
            rows[is_complete], _COUNTS, limits, weights=weights[is_complete]
        )
        self.is_feasible = np.empty(len(rows), bool)
        self.is_feasible[is_complete] = complete_scores > -np.inf
        self.is_feasible[~is_complete] = self._count_missing(self._engine.values)[0] > -np.inf

    def evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the value and its gradient."""
        values, is_counted = self._map.compute_scores(parameters), self._counts > 0
        log_partitions, marginals = self._engine.compute_beliefs(
            self._no_evidence, _COUNTS, self._limits, values, plans=self._model_plans
        )
        scores, counts = self._count_missing(values)
        value = self._counts[is_counted] @ values[is_counted] + self._weights @ scores
        gradient = self._map.pull_gradient(self._counts + counts - self._total_weight * marginals)
        return float(value - self._total_weight * log_partitions[0]), gradient

    def _count_missing(self, values: Floats) -> tuple[Floats, Floats]:
        return self._engine.compute_beliefs(
            self._rows, _COUNTS, self._limits, values, self._weights, self._plans
        )
