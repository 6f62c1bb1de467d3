"""Iterative join-graph propagation (Mateescu, Kask, Gogate and Dechter, 2010).

The clusters are mini-buckets. Messages along the bucket tree are exact, and those between the
clones of a variable are iterated as in loopy belief propagation.
"""

import numpy as np

from detens_pgm.inference.approximations.approximation import Approximation, Estimate
from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.mini_buckets import (
    plan_mini_buckets,
    read_marginals,
    report_mini_bucket_bounds,
)
from detens_pgm.inference.approximations.node_splitting import Relaxation
from detens_pgm.inference.approximations.ragged import compute_log_totals, compute_probabilities
from detens_pgm.inference.message_passing.belief_propagation import LOOPY_DAMPING

_MAX_ITERATIONS, _TOLERANCE = 200, 1e-6
_MIN_PROBABILITY, _MAX_STEP = 1e-100, 30.0  # An underflow must not rule out a label.


def run_join_graph_propagation(approximation: Approximation, budget: Budget) -> None:
    """Propagate on the largest join graph that the limits allow."""
    relaxation = plan_mini_buckets(approximation, budget)
    propagate_messages(approximation, relaxation, budget.take_share(0.8))
    report_mini_bucket_bounds(approximation, relaxation, budget)


def propagate_messages(
    approximation: Approximation, relaxation: Relaxation, budget: Budget
) -> None:
    """Iterate until the clones of each variable agree, and report the estimate."""
    graph, labels = relaxation.graph, relaxation.original_labels
    is_split = (relaxation.clone_counts > 1).repeat(graph.cardinalities)[labels]
    messages, temperatures = np.zeros(len(labels)), np.ones(len(relaxation.variables))
    for iteration in range(1, _MAX_ITERATIONS + 1):
        beliefs = graph.unaries + relaxation.sum_labels(messages)
        total, values = relaxation.eliminate_clones(
            beliefs[labels] - messages, temperatures, budget
        )
        gradient = relaxation.compute_gradient(
            values, temperatures, budget, approximation.query.include_factors
        )
        del values  # Free the tables before the next pass allocates its own.
        marginals = gradient.clone_marginals
        shared = compute_probabilities(beliefs, graph.label_offsets)[labels]
        residual = float(np.abs(marginals - shared)[is_split].max(initial=0.0))
        is_last = iteration == _MAX_ITERATIONS or budget.remaining_work < 4 * relaxation.pass_work
        if is_last or residual < _TOLERANCE or iteration.bit_count() == 1:
            totals = compute_log_totals(beliefs, graph.label_offsets)
            approximation.estimate = Estimate(
                read_marginals(approximation, relaxation, gradient),
                total - float((relaxation.clone_counts - 1) @ totals),
                {"iteration_count": iteration, "residual": residual},
            )
        if is_last or residual < _TOLERANCE:
            return
        steps = np.log((marginals + _MIN_PROBABILITY) / (shared + _MIN_PROBABILITY))
        messages += (1 - LOOPY_DAMPING) * is_split * steps.clip(-_MAX_STEP, _MAX_STEP)
