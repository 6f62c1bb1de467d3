"""Problems and user-defined factors that several test modules use."""

import numpy as np
from hypothesis import strategies as st
from scipy.special import logsumexp

from detens_pgm.inference import Factor, Problem, SubstructureTable, Table, make_grid_edges

HEURISTICS = ["icm", "tabu", "annealing", "guided-local-search", "lns", "decimation"]


def make_random_loopy_problem(seed, variable_count=10, sparse=False):
    """Return more loops than `problems` draws; ties and hard zeros come by chance."""
    rng = np.random.default_rng(seed)
    sizes, factors = rng.integers(2, 4, variable_count).tolist(), []
    digits, infeasible_fraction = rng.choice([0, 6]), rng.choice([0, 0.1])
    for _ in range(3 * variable_count):
        scope = rng.permutation(variable_count)[: rng.integers(1, 4)].tolist()
        values = rng.normal(size=[sizes[v] for v in scope]).round(digits)
        values.flat[1:] += np.where(rng.random(values.size - 1) < infeasible_fraction, -np.inf, 0)
        if sparse and rng.random() < 0.5:
            rows = np.argwhere(rng.random(np.subtract(values.shape, 1)) < 0.7) + 1
            factors.append(SubstructureTable(scope, rows, values[tuple(rows.T)] + 1))
        else:
            factors.append(Table(scope, values))
    return Problem(sizes, factors)


@st.composite
def draw_extreme_problem(draw):
    """Return more loops than `problems` draws, with some scores replaced by 700 or -700."""
    rng = np.random.default_rng(seed := draw(st.integers(0, 10**6)))
    problem, fraction = make_random_loopy_problem(seed, 7), draw(st.sampled_from([0, 0.05, 0.3]))
    factors = []
    for factor in problem.factors:
        shape = factor.log_values.shape
        extremes = rng.choice([-700.0, 700.0], shape)
        factors.append(
            Table(factor.scope, np.where(rng.random(shape) < fraction, extremes, factor.log_values))
        )
    return Problem(problem.cardinalities, factors)


def make_spin_glass(side, seed=0, label_count=2):
    """Return a grid with weak fields and strong couplings of both signs."""
    rng, edges = np.random.default_rng(seed), make_grid_edges(side, side)
    unaries = 0.2 * rng.normal(size=(side * side, label_count))
    return Problem.from_pairwise(
        unaries, edges, rng.normal(size=(len(edges), 1, 1)) * np.eye(label_count)
    )


def reduce_scores(scores, temperature, axis=None):
    if temperature == 0:
        return np.max(scores, axis=axis)
    return temperature * logsumexp(np.divide(scores, temperature), axis=axis)


class AllEqual(Factor):
    """A factor with scores alone."""

    def __init__(self, scope):
        self.scope = scope

    def compute_scores(self, labels):
        return np.where((labels == labels[:, :1]).all(axis=1), 0.0, -np.inf)


class AllEqualWithMessages(AllEqual):
    def compute_messages(self, incoming, temperature):
        scores = np.array(incoming)
        padding = np.zeros((1, scores.shape[1]))
        prefixes = np.vstack([padding, scores[:-1]]).cumsum(axis=0)
        suffixes = np.vstack([padding, scores[:0:-1]]).cumsum(axis=0)[::-1]
        return prefixes + suffixes
