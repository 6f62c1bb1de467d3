"""Pairwise problems, and the linear relaxation as an oracle for their bounds."""

from itertools import combinations

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import linprog

from detens_pgm.inference import Problem, Table, make_grid_edges

seeds = st.integers(0, 2**32 - 1)


def make_binary_problem(seed, *, is_submodular=False, penalty=None, variable_count=8):
    """Return a dense random graph; with a `penalty`, some entries have that score."""
    rng = np.random.default_rng(seed)
    edges = [pair for pair in combinations(range(variable_count), 2) if rng.random() < 0.5]
    digits = rng.choice([0, 12])  # Integers make ties.
    unaries = (2 * rng.normal(size=(variable_count, 2))).round(digits)
    tables = rng.normal(size=(len(edges), 2, 2)).round(digits)
    if is_submodular:
        is_repulsive = tables[:, 0, 0] + tables[:, 1, 1] < tables[:, 0, 1] + tables[:, 1, 0]
        tables[is_repulsive] *= -1
    if penalty is not None:
        unaries[rng.random(unaries.shape) < 0.05] = penalty
        is_eligible = 1 - np.eye(2) if is_submodular else np.ones((2, 2))
        tables[rng.random(tables.shape) < 0.15 * is_eligible] = penalty
        tables[rng.random(tables.shape[:2]) < 0.02] = penalty  # a whole row
    return Problem.from_pairwise(unaries, edges, tables)


def make_image_problem(side, label_count, *, truncation=1, seed=0, is_weighted=False):
    """Return a noisy image of four regions, with a truncated distance on the grid's edges."""
    rng, labels = np.random.default_rng(seed), np.arange(label_count)
    regions = rng.integers(label_count, size=(2, 2)).repeat(side // 2, 0).repeat(side // 2, 1)
    unaries = (regions.reshape(-1, 1) == labels) + rng.normal(size=(side * side, label_count))
    edges = make_grid_edges(side, side)
    scores = -0.7 * np.minimum(abs(labels[:, None] - labels), truncation)
    if is_weighted:
        scores = scores * rng.uniform(0.5, 1.5, (len(edges), 1, 1))
    return Problem.from_pairwise(unaries, edges, scores)


def convert_to_tables(problem):
    sizes = problem.cardinalities
    return Problem(sizes, [Table(factor.scope, factor.dense(sizes)) for factor in problem.factors])


def solve_relaxation(problem):
    """Return the maximum over the local polytope, for a problem of `Problem.from_pairwise`."""
    factors = problem.factors
    offsets = np.cumsum([0, *(factor.log_values.size for factor in factors)])
    rows, totals = [], []
    for factor, start, stop in zip(factors, offsets, offsets[1:], strict=False):
        entries = np.arange(start, stop).reshape(factor.log_values.shape)
        rows.append(np.bincount(entries.ravel(), minlength=offsets[-1]))
        totals.append(1)
        for axis, variable in enumerate(factor.scope):
            for label in range(entries.shape[axis]):
                rows.append(np.bincount(np.ravel(entries.take(label, axis)), minlength=offsets[-1]))
                rows[-1][offsets[variable] + label] -= 1
                totals.append(0)
    scores = np.concatenate([factor.log_values for factor in factors], axis=None)
    return -linprog(-scores, A_eq=rows, b_eq=totals).fun
