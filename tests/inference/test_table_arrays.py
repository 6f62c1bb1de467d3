import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm import Problem, Table
from detens_pgm.inference.evidence import condition
from detens_pgm.testing import problems


@st.composite
def equal_problems(draw):
    """Draw the same tables as flat arrays and as objects."""
    source = draw(problems(structured=True, allow_infeasible=True))
    sizes = source.cardinalities
    tables = [Table(factor.scope, factor.dense(sizes)) for factor in source.stored_factors]
    variables = [variable for table in tables for variable in table.scope]
    values = [value for table in tables for value in table.log_values.flat]
    arities = [len(table.scope) for table in tables]
    return Problem.from_tables(sizes, arities, variables, values), Problem(sizes, tables)


def assert_equal_problems(actual, expected):
    assert repr(actual) == repr(expected)
    assert "_factors" not in vars(actual)
    for actual_array, expected_array in zip(actual.graph, expected.graph, strict=True):
        assert actual_array == pytest.approx(expected_array)
    for actual_group, expected_group in zip(actual.groups, expected.groups, strict=True):
        assert np.array_equal(actual_group.factor_indices, expected_group.factor_indices)
        assert np.array_equal(actual_group.shapes, expected_group.shapes)
    for actual_table, expected_table in zip(actual.factors, expected.factors, strict=True):
        assert actual_table.scope == expected_table.scope
        assert np.array_equal(actual_table.log_values, expected_table.log_values)


@given(equal_problems())
def test_flat_arrays_give_the_problem_that_objects_give(pair):
    actual, expected = pair
    assert_equal_problems(pickle.loads(pickle.dumps(actual)), expected)


@given(equal_problems(), st.data())
def test_flat_arrays_are_conditioned_twice_as_objects_are(pair, data):
    actual, expected = pair
    for _ in range(2):
        labels = {v: st.integers(0, size - 1) for v, size in enumerate(actual.cardinalities)}
        evidence = data.draw(st.fixed_dictionaries({}, optional=labels))
        actual, expected = condition(actual, evidence), condition(expected, evidence)
    assert_equal_problems(actual, expected)


@pytest.mark.parametrize(
    ("arities", "variables", "values", "message"),
    [
        ([[1]], [0], [0, 0], "arities must have one axis"),
        ([1, -1], [], [], "factor 1 has arity -1"),
        ([65], [0] * 65, [], "from 0 to 64"),
        ([2], [0], [0, 0], r"scope_variables must have shape \(2,\)"),
        ([0, 1], [2], [0, 0], r"factor 1 \(Table on \(2,\)\) has variable 2"),
        ([1], [-1], [0, 0], "has variable -1"),
        ([1, 2], [0, 1, 1], [0] * 11, "factor 1 .* repeats a variable: 1"),
        ([2], [0, 1], [0] * 5, r"log_values must have shape \(6,\)"),
        ([0, 2], [0, 1], [0] * 6 + [np.nan], r"factor 1 .* NaN at index \(1, 2\)"),
    ],
)
def test_invalid_arrays_are_named(arities, variables, values, message):
    with pytest.raises(ValueError, match=message):
        Problem.from_tables([2, 3], arities, variables, values)


def test_a_table_size_that_overflows_is_refused():
    with pytest.raises(ValueError, match="log_values must have shape"):
        Problem.from_tables([2] * 64, [64], range(64), [])
