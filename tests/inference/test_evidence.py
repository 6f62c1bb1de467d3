import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm import Problem, SubstructureTable
from detens_pgm.inference import InfeasibleError
from detens_pgm.inference.evidence import condition, solve_given
from detens_pgm.testing import joint_table, problems


@given(problems(structured=True, allow_infeasible=True), st.data())
def test_conditioning_slices_the_joint_table(problem, data):
    labels = {v: st.integers(0, size - 1) for v, size in enumerate(problem.cardinalities)}
    evidence = data.draw(st.fixed_dictionaries({}, optional=labels))
    kept = [[evidence[v]] if v in evidence else range(problem.cardinalities[v]) for v in labels]
    expected = joint_table(problem)[np.ix_(*kept)]
    assert joint_table(condition(problem, evidence)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("evidence", "error", "message"),
    [
        ({0: 1, 1: 1}, InfeasibleError, "evidence"),
        ({2: 0}, ValueError, "unknown variable 2"),
        ({0: -1}, ValueError, "no label -1"),
    ],
)
def test_bad_evidence_is_named(evidence, error, message):
    with pytest.raises(error, match=message):
        solve_given(Problem([2, 3], [SubstructureTable((0, 1), [(1, 2)], [1.0])]), evidence)
