import numpy as np
import pytest
from hypothesis import given

from detens_pgm import Solution
from detens_pgm.inference import UnsupportedProblemError
from detens_pgm.testing import check_backend, joint_table, problems
from tests.inference.oracles import compute_max_score, compute_score, forbid_refusal


@given(problems(allow_infeasible=True))
def test_the_oracles_agree_with_the_joint_table(problem):
    joint = joint_table(problem)
    labels = np.unravel_index(joint.argmax(), joint.shape)
    assert compute_max_score(problem) == pytest.approx(joint.max(), abs=1e-9)
    assert compute_score(problem, labels) == pytest.approx(joint.max(), abs=1e-9)


def test_a_back_end_that_refuses_some_problems_fails_when_wrapped():
    def solve_single_variable(problem, *, time_limit=None):
        if len(problem.cardinalities) > 1:
            raise UnsupportedProblemError("more than 1 variable")
        return Solution.of(problem, [0])

    with pytest.raises(AssertionError, match="refused a small problem"):
        check_backend(forbid_refusal(solve_single_variable), max_examples=20)
