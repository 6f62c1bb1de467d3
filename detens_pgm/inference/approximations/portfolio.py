"""What `method="auto"` runs where exact inference does not fit. Each stage keeps the best bounds.

The stages grow in cost and in accuracy: belief propagation, join-graph propagation, and importance
sampling. If the importance weights are too uneven, Markov chains get the remaining time instead.
"""

from contextlib import suppress

from detens_pgm.inference.approximations.approximation import Approximation
from detens_pgm.inference.approximations.budget import Budget
from detens_pgm.inference.approximations.gibbs import refine_estimates
from detens_pgm.inference.approximations.importance_sampling import (
    sample_adaptively,
)
from detens_pgm.inference.approximations.join_graph import propagate_messages
from detens_pgm.inference.approximations.loopy_belief_propagation import (
    estimate_sum_product_work,
    run_loopy_belief_propagation,
)
from detens_pgm.inference.approximations.markov_chains import MarkovChains
from detens_pgm.inference.approximations.mean_field import raise_lower_bound
from detens_pgm.inference.approximations.mini_buckets import (
    plan_mini_buckets,
    report_mini_bucket_bounds,
)
from detens_pgm.inference.approximations.tree_reweighted import run_tree_reweighted
from detens_pgm.inference.errors import UnsupportedProblemError
from detens_pgm.inference.expansion import tabulate_factors

_MIN_SWEEPS = 40  # On a very large model, belief propagation is the only stage that can finish.
_CLOSED_GAP = 1e-6  # between the bounds, at which no stage can improve the estimate


def run_portfolio(approximation: Approximation, budget: Budget) -> None:
    """Run the stages that apply to the problem's factors, until the bounds meet."""
    sweep_share = estimate_sum_product_work(approximation.problem) / max(budget.remaining_work, 1)
    share = min(max(_MIN_SWEEPS * sweep_share, 0.04), 0.6)
    run_loopy_belief_propagation(approximation, budget.take_share(share))
    if _is_solved(approximation):
        return
    approximation.search_labels(budget.take_share(0.03))
    with suppress(UnsupportedProblemError):
        _run_mean_field(approximation, budget.take_share(0.02))
    try:
        if _run_mini_buckets(approximation, budget):
            return
    except UnsupportedProblemError:
        _bound_with_forests(approximation, budget.take_share(0.2))
    if approximation.labels is not None:  # Otherwise even a start for a chain is hard to find.
        chains = MarkovChains(approximation, budget)
        for estimate, diagnostics in refine_estimates(approximation, chains, budget):
            if diagnostics.has_converged:
                approximation.estimate = estimate


def _is_solved(approximation: Approximation) -> bool:
    return approximation.upper_bound - approximation.lower_bound < _CLOSED_GAP


def _run_mean_field(approximation: Approximation, budget: Budget) -> None:
    limits = approximation.max_new_entries, approximation.budget.check_deadline
    graph = tabulate_factors(approximation.problem, *limits).graph
    marginals = approximation.estimate.probabilities[: len(graph.unaries)]
    raise_lower_bound(approximation, graph, marginals, budget)


def _run_mini_buckets(approximation: Approximation, budget: Budget) -> bool:
    """Return whether importance sampling succeeded, or was not needed."""
    relaxation = plan_mini_buckets(approximation, budget)
    buckets = report_mini_bucket_bounds(approximation, relaxation, budget.take_share(0.2))
    propagate_messages(approximation, relaxation, budget.take_share(0.1))
    return not relaxation.is_split or sample_adaptively(
        approximation, buckets, budget, may_give_up=True
    )


def _bound_with_forests(approximation: Approximation, budget: Budget) -> None:
    """Take only the bound of tree-reweighted propagation; its marginals are usually worse."""
    estimate = approximation.estimate
    try:
        with suppress(UnsupportedProblemError):
            run_tree_reweighted(approximation, budget)
    finally:
        approximation.estimate = estimate
