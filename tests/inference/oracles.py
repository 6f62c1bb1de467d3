"""Reference results for problems too large for `joint_table`, in plain NumPy."""

from itertools import combinations

import numpy as np

from detens_pgm.inference import SubstructureTable, UnsupportedProblemError, get_backend


def build_dense_scores(factor, cardinalities):
    if not isinstance(factor, SubstructureTable):
        return factor.log_values
    scores = np.zeros([cardinalities[variable] for variable in factor.scope])
    scores[(slice(1, None),) * scores.ndim] = -np.inf
    scores[tuple(factor.rows.T)] = factor.scores
    return scores


def compute_score(problem, labels):
    return sum(
        build_dense_scores(factor, problem.cardinalities)[tuple(labels[v] for v in factor.scope)]
        for factor in problem.factors
    )


def compute_max_score(problem):
    """Return the optimum by variable elimination in a greedy min-fill order."""
    cardinalities = problem.cardinalities
    tables = [(f.scope, build_dense_scores(f, cardinalities)) for f in problem.factors]
    while variables := sorted({variable for scope, _ in tables for variable in scope}):
        adjacent = {v: {u for scope, _ in tables if v in scope for u in scope} for v in variables}
        fill_counts = [
            sum(b not in adjacent[a] for a, b in combinations(adjacent[v], 2)) for v in variables
        ]
        variable = variables[np.argmin(fill_counts)]
        union = [variable, *sorted(adjacent[variable] - {variable})]
        total = 0.0
        for scope, scores in tables:
            if variable in scope:
                aligned = scores.transpose([scope.index(v) for v in union if v in scope])
                shape = [cardinalities[v] if v in scope else 1 for v in union]
                total = total + aligned.reshape(shape)
        tables = [table for table in tables if variable not in table[0]]
        tables.append((union[1:], total.max(axis=0)))
    return float(sum(scores for _, scores in tables))


def forbid_refusal(backend):
    """Wrap `backend` so that `check_backend` fails on a refused problem, which it would skip."""

    def solve_or_fail(problem, *, time_limit=None):
        try:
            return get_backend(backend)(problem, time_limit=time_limit)
        except UnsupportedProblemError as error:
            raise AssertionError("the back end refused a small problem") from error

    return solve_or_fail
