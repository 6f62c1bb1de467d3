import pickle
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from pgmpy.factors import factor_product
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import BeliefPropagation, VariableElimination

from detens_pgm import MAPInference, Problem, SubstructureFactor, SubstructureTable, Table, solve
from detens_pgm.evaluation.scenes import make_scene, scene_problem
from detens_pgm.pgm import factor_graph, to_problem
from detens_pgm.pgm.factor import potentials
from detens_pgm.testing import joint_table, problems

NAMES = {"a": ["missing", "a1"], "b": ["missing", "b1", "b2"]}


@pytest.fixture
def sparse():
    return SubstructureFactor(["a", "b"], [2, 3], [(1, 2)], [np.log(4)], NAMES)


@pytest.fixture
def twin():
    return DiscreteFactor(["a", "b"], [2, 3], [1, 1, 1, 1, 0, 4], NAMES)


@pytest.mark.parametrize(
    "operation",
    [
        lambda f: f.copy(),
        lambda f: f.marginalize(["a"], inplace=False),
        lambda f: f.maximize(["b"], inplace=False),
        lambda f: f.normalize(inplace=False),
        lambda f: f.reduce([("a", "a1")], inplace=False),
        lambda f: f.reduce([("b", "missing")], inplace=False),
        lambda f: f.reduce([("b", "b2"), ("a", "a1")], inplace=False),
        lambda f: f.reduce([("b", 2)], inplace=False, show_warnings=False),
        lambda f: factor_product(f, f),
        lambda f: f * DiscreteFactor(["c"], [2], [2, 3]),
        lambda f: DiscreteFactor(["c"], [2], [2, 3]) + f,
        lambda f: f * 2,
        lambda f: pickle.loads(pickle.dumps(f)),
    ],
)
def test_pgmpy_operations_agree_with_the_dense_twin_and_change_nothing(sparse, twin, operation):
    ours, theirs = operation(sparse), operation(twin)
    assert (ours.variables, ours.state_names) == (theirs.variables, theirs.state_names)
    assert ours.values == pytest.approx(theirs.values)
    assert sparse == twin
    assert isinstance(sparse.table, SubstructureTable)


def test_a_change_to_the_values_reaches_the_table(sparse):
    changed, doubled = sparse.copy(), sparse * 2
    changed.set_value(9.0, a="a1", b="b1")
    assert np.exp(changed.table.log_values[1]) == pytest.approx([1, 9, 4])
    assert np.exp(doubled.table.log_values[1]) == pytest.approx([2, 0, 8])
    assert changed != sparse != doubled


def test_a_factor_equals_its_copies_and_no_other(sparse):
    other = SubstructureFactor(["a", "b"], [2, 3], [(1, 2)], [np.log(4)], NAMES)
    assert len({sparse, sparse.copy(), pickle.loads(pickle.dumps(sparse)), other}) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a", "b"], [2, 2], [(1, 2)], [0]), "label 2"),
        ((["a", "a"], [2, 2], [(1, 1)], [0]), "distinct"),
        ((["a"], [2], [(1,)], [np.nan]), "NaN"),
        ((["a"], [2], [(1,)], [0], {"a": ["only"]}), "2 state names"),
    ],
)
def test_a_malformed_factor_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        SubstructureFactor(*arguments)


@given(problems(allow_infeasible=True))
def test_a_graph_is_valid_and_converts_back(problem):
    graph = factor_graph(problem)
    assert graph.check_model()
    assert joint_table(to_problem(graph.copy())) == pytest.approx(joint_table(problem))


def test_a_graph_is_never_made_dense():
    """Each table would have 2.7e10 cells."""
    tables = [SubstructureTable(t, [(7, 7, 7)], [900.0]) for t in combinations(range(4), 3)]
    graph = factor_graph(Problem([3001] * 4, tables), "abcd")
    assert graph.copy().check_model()
    assert graph.factors[0].reduce([("a", 7)], inplace=False).table.rows.tolist() == [[7, 7]]
    assert MAPInference(graph).map_query(evidence={"a": 7}) == dict.fromkeys("bcd", 7)
    assert MAPInference(graph).m_best(2)[1].score == 900


@pytest.mark.parametrize("seed", [1, 2])
def test_pgmpy_runs_on_a_small_scene_and_agrees(seed):
    problem = scene_problem(make_scene(seed, 2, unaries=True))
    graph, best = factor_graph(problem), solve(problem).labels
    expected = {f"x{v}": label for v, label in enumerate(best)}
    assert VariableElimination(graph).map_query(show_progress=False) == expected
    assert BeliefPropagation(graph).map_query(list(expected), show_progress=False) == expected


@settings(max_examples=20)
@given(problems(min_variables=3, max_states=3, allow_extreme=False))
def test_pgmpy_computes_the_right_marginals(problem):
    joint = np.exp(joint_table(problem))
    model = factor_graph(problem).to_markov_model()
    found = VariableElimination(model).query(["x0"], show_progress=False)
    assert found.values == pytest.approx(joint.reshape(len(joint), -1).sum(axis=1))


def test_marginals_of_a_factor_graph():
    graph = factor_graph(Problem([2, 2], [SubstructureTable((0, 1), [(1, 1)], [np.log(5)])]), "ab")
    marginal = MAPInference(graph).query(["a"], show_progress=False).values
    assert marginal / marginal.sum() == pytest.approx([0.25, 0.75])


def test_values_kept_in_a_tensor_are_converted(twin):
    """The stub has the methods of a torch tensor that lead to a NumPy array."""
    array = twin.values
    on_cpu = SimpleNamespace(numpy=lambda: array)
    twin.values = SimpleNamespace(detach=lambda: SimpleNamespace(cpu=lambda: on_cpu))
    assert potentials(twin).tolist() == [[1, 1, 1], [1, 0, 4]]


def test_a_wrapped_table_must_fit_its_cardinalities():
    with pytest.raises(ValueError, match="shape"):
        SubstructureFactor.from_table(["a"], [3], Table((0,), [0, 1]))
