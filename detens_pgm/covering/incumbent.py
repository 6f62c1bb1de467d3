"""The best cover and lower bound so far, which outlive a search that Ctrl-C interrupts."""

from dataclasses import dataclass

import numpy as np

from detens_pgm.covering.request import Columns, Request


@dataclass
class Incumbent:
    """`columns` is the cheapest cover offered so far, and no cover costs less than `bound`."""

    request: Request
    columns: Columns | None = None
    bound: float = 0.0

    def offer(self, columns: Columns) -> Columns:
        """Keep `columns`, which must cover every t-set, if they are feasible and the cheapest.

        Returns `columns`, so that a call can wrap the expression that finds them.
        """
        request = self.request
        best_cost = float("inf") if self.columns is None else request.cost(self.columns)
        if request.cost(columns) < best_cost:  # The cost is infinite outside the pool.
            # For each required set and each edge, whether the set contains the edge.
            contains_edge = np.asarray(request.present[:, request.edges[columns]].all(axis=2))
            if contains_edge.any(axis=1).all():
                self.columns = columns
        return columns
