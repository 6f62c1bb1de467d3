import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given

from detens_pgm.inference import (
    Problem,
    Solution,
    SubstructureTable,
    Table,
    UnsupportedProblemError,
    loose_bound,
    solve,
)
from detens_pgm.testing import joint_table, problems


@given(problems(max_variables=4, structured=True, allow_infeasible=True))
def test_score_is_the_entry_of_the_joint_table(problem):
    joint = joint_table(problem)
    scores = [problem.score(labels) for labels in product(*map(range, problem.cardinalities))]
    assert scores == pytest.approx(joint.ravel().tolist())
    assert loose_bound(problem) >= joint.max() - 1e-9


@pytest.mark.parametrize(
    ("sizes", "factor", "message"),
    [
        ([2, 0], lambda: Table((0,), [0, 0]), "variable 1 needs at least one label"),
        ([2.5], lambda: Table((), 0), "integers"),
        ([10**12], lambda: Table((), 0), "the limit is"),
        ([2], lambda: "table", "got <class 'str'>"),
        ([2], lambda: Table(0, [0, 0]), "sequence of variable indices"),
        ([2], lambda: Table((1,), [0, 0]), "variable 1"),
        ([2], lambda: Table((-1,), [0, 0]), "variable -1"),
        ([2], lambda: Table((2**70,), [0, 0]), "variable"),
        ([2], lambda: Table((0, 0), np.eye(2)), "repeats"),
        ([2, 2], lambda: Table((0, 1), [0, 0, 0, 0]), "needs 2 axes"),
        ([2, 3], lambda: Table((0, 1), np.zeros((3, 2))), r"need shape \(2, 3\)"),
        ([2], lambda: Table((0,), [0, np.nan]), "NaN"),
        ([2, 1], lambda: Table((0, 1), [[0], [np.inf]]), "inf"),
        ([2], lambda: Table((0,), [0, -1e308]), "within"),
        ([2], lambda: SubstructureTable((), [], []), "at least 1 variable"),
        ([2], lambda: SubstructureTable((2**70,), [], []), "variable"),
        ([2, 2], lambda: SubstructureTable((0, 2), [], []), "variable 2"),
        ([2, 2], lambda: SubstructureTable((1, 1), [], []), "repeats"),
        ([2, 2], lambda: SubstructureTable((0, 1), [[1, 0]], [1]), "label 0 for variable 1"),
        ([2, 3], lambda: SubstructureTable((0, 1), [[2, 2]], [1]), "label 2 for variable 0"),
        ([2, 3], lambda: SubstructureTable((0, 1), [[1, 1.5]], [1]), "integers, got 1.5"),
        ([2, 2], lambda: SubstructureTable((0, 1), [[1, 1]], [1, 2]), "shape"),
        ([2, 2], lambda: SubstructureTable((0, 1), [[1, 1]], [np.nan]), "NaN"),
        ([2, 3], lambda: SubstructureTable((0, 1), [[1, 2], [1, 1], [1, 2]], [1] * 3), "twice"),
    ],
)
def test_a_malformed_problem_is_refused(sizes, factor, message):
    with pytest.raises(ValueError, match=message):
        Problem(sizes, [factor()])


ARRAYS = {
    "cardinalities": [2, 3, 2],
    "unaries": [0, 1, 0, -1, -np.inf, 0, 2],
    "scopes": [[0, 1], [2, 1], [0, 2]],
    "row_starts": [0, 2, 3, 3],
    "rows": [[1, 2], [1, 1], [1, 1]],
    "scores": [9.0, 3.0, -0.5],
}


def test_arrays_and_factors_give_the_same_problem():
    packed = Problem.from_substructures(**ARRAYS)
    unpacked = Problem(packed.cardinalities, packed.factors)
    assert all(map(np.array_equal, packed.graph, unpacked.graph))
    assert solve(pickle.loads(pickle.dumps(packed))) == Solution((1, 1, 0), 3.0, 3.0, True)


def test_an_ensemble_may_have_no_rows_or_no_substructures():
    no_rows = Problem.from_substructures([2, 2], [0, 1, 0, 2], [[0, 1]], [0, 0], [], [])
    assert solve(no_rows).labels == (0, 1)
    assert solve(Problem.from_substructures([2, 2], [0, 1, 0, 2], [], [0], [], [])).score == 3


@pytest.mark.parametrize(
    "change",
    [
        {"unaries": [0] * 6},
        {"unaries": [np.nan] * 7},
        {"scopes": [[0, 1], [2, 1], [0, 3]]},
        {"scopes": [[0, 1], [2, 1], [2, 2]]},
        {"scopes": [0, 1, 2]},
        {"row_starts": [0, 3, 2, 3]},
        {"row_starts": [1, 2, 3, 3]},
        {"row_starts": [0, 2, 3, 4]},
        {"rows": [[1, 2], [1, 1], [2, 1]]},
        {"rows": [[1, 2], [1, 2], [1, 1]]},
        {"scores": [1.0, 2.0]},
    ],
)
def test_malformed_arrays_are_refused(change):
    with pytest.raises(ValueError, match=r"shape|NaN|variable|row"):
        Problem.from_substructures(**ARRAYS | change)


@pytest.mark.parametrize("labels", [[0], [0, 2], [-1, 0], [0.5, 0]])
def test_only_a_labelling_has_a_score(labels):
    with pytest.raises(ValueError, match="label"):
        Problem([2, 2]).score(labels)


def test_a_problem_keeps_its_own_copy_of_any_kind_of_array():
    values = np.array([[0, 5], [1, 0]], np.float32).T
    rows = np.broadcast_to(np.uint8(1), (1, 2))
    problem = Problem(
        np.array([2, 2]), [Table([0, 1], values), SubstructureTable([1, 0], rows, [1])]
    )
    values[:] = 0
    assert solve(problem).labels == (1, 0)
    assert joint_table(problem).max() == 5


def test_a_huge_substructure_is_not_made_dense():
    with pytest.raises(UnsupportedProblemError, match="entries"):
        SubstructureTable((0, 1, 2), [], []).dense([10**4] * 3)
