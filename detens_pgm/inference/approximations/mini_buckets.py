"""What the methods on mini-buckets share: their plan, their bounds and their marginals."""

import numpy as np

from detens_pgm.inference.approximations.approximation import Approximation
from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.layout import Joint
from detens_pgm.inference.approximations.node_splitting import (
    Gradient,
    Relaxation,
    list_relaxation_orders,
    plan_relaxation,
)
from detens_pgm.inference.approximations.ragged import normalize_segments
from detens_pgm.inference.approximations.weighted_mini_buckets import WeightedMiniBuckets
from detens_pgm.inference.arrays import Floats, Ints
from detens_pgm.inference.elimination.decoding import decode_buckets

_PASSES_PER_BUDGET = 200  # Tightening takes about 40, and most of the time is for sampling.
_TRIAL_PASSES = 4  # on each order, of which the one with the lowest bound is kept


def plan_mini_buckets(approximation: Approximation, budget: Budget) -> Relaxation:
    """Return the largest mini-buckets that the memory limit and `budget` allow."""
    graph, share = approximation.dense_problem.graph, budget.take_share(0.2)
    # Rounding down to a power of 2 keeps the plan independent of small differences in timing.
    work = 2.0 ** (int(budget.remaining_work).bit_length() - 1)
    relaxations = list[Relaxation]()
    for order in list_relaxation_orders(graph, share.is_exhausted, work / 4):
        budget.check_deadline()
        limits = approximation.query.memory_limit, work / _PASSES_PER_BUDGET
        relaxations.append(relaxation := plan_relaxation(graph, order, *limits))
        if not relaxation.is_split or 8 * _TRIAL_PASSES * relaxation.pass_work > work:
            return relaxation
    return min(relaxations, key=lambda relaxation: _compute_trial_bound(relaxation, budget))


def _compute_trial_bound(relaxation: Relaxation, budget: Budget) -> float:
    buckets = WeightedMiniBuckets(relaxation, np.ones(relaxation.graph.variable_count))
    buckets.tighten_bound(budget, max_passes=_TRIAL_PASSES)
    return buckets.bound


def report_mini_bucket_bounds(
    approximation: Approximation, relaxation: Relaxation, budget: Budget
) -> WeightedMiniBuckets:
    """Tighten weighted mini-buckets, and report both bounds."""
    buckets = WeightedMiniBuckets(relaxation, np.ones(relaxation.graph.variable_count))
    try:
        buckets.tighten_bound(budget)
    finally:
        approximation.report_upper_bound(buckets.bound)
    if (
        approximation.labels is not None
        and len(approximation.labels) == relaxation.graph.variable_count
    ):
        report_conditioned_sum(approximation, relaxation, approximation.labels, budget)
    values = buckets.fill_tables(budget)
    approximation.report_upper_bound(buckets.bound)
    labels = relaxation.tree.get_variable_labels(decode_buckets(relaxation.tree, values)[0])
    del values  # Only one array of values exists at a time.
    report_conditioned_sum(approximation, relaxation, labels, budget)
    return buckets


def report_conditioned_sum(
    approximation: Approximation, relaxation: Relaxation, labels: Ints, budget: Budget
) -> None:
    """Report an assignment of the relaxation's graph, and the lower bound that it gives."""
    approximation.report_labels(labels[: len(approximation.problem.cardinalities)])
    approximation.report_lower_bound(relaxation.compute_conditioned_sum(labels, budget))


def read_marginals(
    approximation: Approximation, relaxation: Relaxation, gradient: Gradient
) -> Floats:
    """Return the probabilities of `approximation.layout`; a variable's is its clones' mean."""
    graph, layout = relaxation.graph, approximation.layout
    totals = relaxation.sum_labels(gradient.clone_marginals)
    offsets = {}
    for factor in range(graph.factor_count if layout.factor_scopes else 0):
        scope = graph.edge_variables[slice(*graph.edge_offsets[factor : factor + 2])]
        offsets[tuple(scope.tolist())] = graph.value_offsets[factor]

    def get_joint(index: int) -> Joint | None:
        if (scope := approximation.problem.stored_factors[index].scope) not in offsets:
            return None
        shape = [approximation.problem.cardinalities[variable] for variable in scope]
        return scope, gradient.table_marginals[offsets[scope] :][: np.prod(shape)].reshape(shape)

    return layout.join_marginals(normalize_segments(totals, graph.label_offsets), get_joint)
