import pickle
from itertools import cycle, product
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import (
    DiscreteBayesianNetwork,
    DiscreteMarkovNetwork,
    DynamicBayesianNetwork,
    FactorGraph,
    MarkovChain,
    NaiveBayes,
)

from detens_pgm import MAPInference, Problem, SubstructureTable
from detens_pgm.inference import InfeasibleError, UnsupportedProblemError
from detens_pgm.inference.elimination import planning
from detens_pgm.pgm import NotProvedError, compiled, factor_graph, posteriors, unroll_network
from tests.pgm.test_map_inference import markov, network


def list_forms(model):
    graph = FactorGraph()
    for factor in model.to_markov_model().factors:
        graph.add_edges_from((variable, factor) for variable in factor.variables)
        graph.add_factors(factor)
    markov_model = model.to_markov_model()
    return [model, markov_model, graph, markov_model.to_factor_graph(), model.to_junction_tree()]


def assert_same_distribution(actual, expected):
    assert set(actual.variables) == set(expected.variables)
    for states in product(*(expected.state_names[v] for v in expected.variables)):
        named = dict(zip(expected.variables, states, strict=True))
        values = [
            f.values[tuple(f.state_names[v].index(named[v]) for v in f.variables)]
            for f in (actual, expected)
        ]
        assert values[0] == pytest.approx(values[1])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("variables", ["a", "fb", "dacbf"])
def test_every_kind_of_model_gives_the_posterior_of_the_network(seed, variables):
    model = network(seed)
    states = model.states["c"]
    values = np.random.default_rng(seed).dirichlet([1] * len(states))
    likelihood = TabularCPD("c", len(states), values[:, None], state_names={"c": states})
    reordered = DiscreteFactor(["c"], [len(states)], 9 * values[::-1], {"c": states[::-1]})
    query = list(variables), {"e": 1}
    expected = VariableElimination(model.copy()).query(*query, [likelihood], show_progress=False)
    for form in list_forms(model):
        inference = MAPInference(form)
        joint = inference.query(*query, [reordered])
        assert joint.variables == list(variables)
        assert_same_distribution(joint, expected)
        for variable, marginal in inference.query(*query, [likelihood], joint=False).items():
            others = set(variables) - {variable}
            assert_same_distribution(marginal, expected.marginalize(list(others), inplace=False))


def test_factors_are_multiplied_by_state_name_and_do_not_overflow():
    factors = [
        DiscreteFactor(["a"], [2], [1e300, 3e300], {"a": ["low", "high"]}),
        DiscreteFactor(["a"], [2], [1e300, 2e300], {"a": ["high", "low"]}),
    ]
    marginal = MAPInference(markov(*factors)).query(["a"])
    assert marginal.state_names == {"a": ["low", "high"]}
    assert marginal.values == pytest.approx([0.4, 0.6])


def test_virtual_evidence_without_state_names_follows_the_models_order():
    model = NaiveBayes()
    model.add_edge("a", "b")
    names = {"a": ["x", "y"], "b": ["p", "q"]}
    model.add_cpds(
        TabularCPD("a", 2, [[0.5], [0.5]], state_names={"a": names["a"]}),
        TabularCPD("b", 2, [[1, 0], [0, 1]], ["a"], [2], names),
    )
    marginal = MAPInference(model).query(["a"], {}, [TabularCPD("b", 2, [[0.2], [0.8]])])
    assert marginal.values == pytest.approx([0.2, 0.8])


def test_large_sparse_factors_stay_sparse():
    triple = SubstructureTable((0, 1, 2), [(7, 1, 99)], [np.log(1e7)])
    inference = MAPInference(factor_graph(Problem([1001] * 3, [triple]), "abc"))
    likelihood = DiscreteFactor(["b"], [1001], np.arange(1001) == 1)
    for marginal in (inference.query(["a"], {"b": 1}), inference.query(["a"], {}, [likelihood])):
        assert marginal.values[[0, 7, 8]] == pytest.approx(np.array([1001, 1e7 + 1, 1]) / 10002001)
    assert inference.predict(pd.DataFrame({"b": [1]})).iloc[0].tolist() == [1, 7, 99]


def make_two_layer_network(size):
    """Every pair of roots has a child, so the whole network has a treewidth of `size - 1`."""
    pairs = [(a, b) for a in range(size) for b in range(a)]
    model = DiscreteBayesianNetwork([(parent, pair) for pair in pairs for parent in pair])
    model.cpds += [TabularCPD(root, 2, [[0.5], [0.5]]) for root in range(size)]
    values = [[0.9, 0.5, 0.5, 0.3], [0.1, 0.5, 0.5, 0.7]]
    model.cpds += [TabularCPD(pair, 2, values, list(pair), [2, 2]) for pair in pairs]
    return model


def test_only_the_relevant_part_of_a_wide_network_is_eliminated():
    model = make_two_layer_network(45)
    inference = MAPInference(model)
    assert inference.query([0], {(1, 0): 1}).values == pytest.approx([1 / 3, 2 / 3])
    children = {node: 1 for node in model if isinstance(node, tuple)}
    with pytest.raises(UnsupportedProblemError, match="approximate method"):
        inference.query([0], children)
    separated = {node: 1 for node in children if 0 not in node}
    assert inference.query([0], separated).values == pytest.approx([0.5, 0.5])
    with pytest.raises(UnsupportedProblemError, match="joint=False"):
        inference.query(range(45))


def test_auto_does_not_approximate_where_the_exact_method_succeeds(monkeypatch):
    monkeypatch.setattr(posteriors, "compute_marginals", Mock(side_effect=AssertionError))
    inference = MAPInference(make_two_layer_network(45))
    actual = inference.query([0], {(1, 0): 1}, method="auto")
    assert actual.values == pytest.approx([1 / 3, 2 / 3])


def test_a_query_is_exact_or_raises_at_its_time_limit():
    with pytest.raises(NotProvedError):
        MAPInference(network(0), time_limit=0).query(["a"])


def test_an_approximation_is_given_on_request():
    inference, frame = MAPInference(network(0)), pd.DataFrame({"e": [0, 1, 0]})
    actual = inference.query(["a", "d"], {"e": 0}, method="loopy-bp")
    assert actual.values == pytest.approx(inference.query(["a", "d"], {"e": 0}).values, abs=0.1)
    actual = inference.predict_probability(frame, method="loopy-bp")
    pd.testing.assert_frame_equal(actual, inference.predict_probability(frame), atol=0.1)


def test_belief_propagation_gives_the_joint_posterior_within_a_factor_of_a_tree():
    values = np.arange(12.0).reshape(2, 3, 2)
    model = DiscreteMarkovNetwork([("a", "b"), ("b", "c"), ("a", "c")])
    model.add_factors(DiscreteFactor(["a", "b", "c"], values.shape, values**4))
    actual = MAPInference(model).query(["c", "b"], method="loopy-bp").values
    assert actual == pytest.approx((values**4).sum(axis=0).T / (values**4).sum(), abs=1e-5)


def test_a_removed_edge_is_noticed():
    model = network(0)
    inference = MAPInference(model)
    model.remove_edge(*next(iter(model.edges)))
    with pytest.raises(ValueError, match="does not have its parents"):
        inference.query(["a"])


@pytest.mark.parametrize("model", [None, MarkovChain(["a"], [2])])
def test_a_model_without_factors_is_refused(model):
    with pytest.raises(ValueError, match="need a pgmpy model with discrete factors"):
        MAPInference(model)


def test_bad_options_are_named():
    inference = MAPInference(network(0))
    with pytest.raises(ValueError, match="method must be one of"):
        inference.predict_probability(pd.DataFrame({"e": []}), method="loopy")
    with pytest.raises(TypeError, match="virtual_evidence must be a list"):
        inference.query(["a"], virtual_evidence=DiscreteFactor(["e"], [2], [1, 2]))


def make_frame(model, seed, columns="ef", row_count=20):
    rng = np.random.default_rng(seed)
    cells = {name: rng.choice([*model.states[name], np.nan], row_count) for name in columns}
    return pd.DataFrame(cells, index=[f"case {index}" for index in range(row_count)])


@pytest.mark.parametrize("seed", range(2))
def test_rows_with_nan_are_answered_as_single_queries(seed):
    model = network(seed)
    frame, stock = make_frame(model, seed), VariableElimination(model)
    evidence = [row.dropna().astype(int).to_dict() for _, row in frame.iterrows()]
    marginals = [stock.query(list("abcd"), e, joint=False, show_progress=False) for e in evidence]
    modes = [e | MAPInference(model).map_query(evidence=e) for e in evidence]
    for form, backend in zip(list_forms(model), cycle(["exact", "elimination"]), strict=False):
        inference = MAPInference(form, backend)
        probabilities = inference.predict_probability(frame)
        assert probabilities.index.equals(frame.index)
        assert len(probabilities.columns) == sum(len(model.states[name]) for name in "abcd")
        for name in "abcd":
            actual = probabilities[[f"{name}_{state}" for state in model.states[name]]]
            np.testing.assert_allclose(actual, [row[name].values for row in marginals])
        assert inference.predict(frame).to_dict("records") == modes


def test_a_long_frame_is_answered_in_chunks_of_rows(monkeypatch):
    inference, frame = MAPInference(network(0)), make_frame(network(0), 0)
    expected = inference.predict_probability(frame)
    monkeypatch.setattr(posteriors, "_MAX_CHUNK_ENTRIES", 40)
    actual = inference.predict_probability(frame, ["d", "a"])
    assert [column[0] for column in actual.columns[[0, -1]]] == ["d", "a"]
    pd.testing.assert_frame_equal(actual, expected[actual.columns])


def test_predictions_have_the_form_of_pgmpys():
    model = network(0)
    frame = make_frame(model, 0).dropna().astype(int).reset_index(drop=True)
    inference = MAPInference(model)
    actual, expected = inference.predict_probability(frame), model.predict_probability(frame)
    pd.testing.assert_frame_equal(actual, expected, check_like=True)
    actual, expected = inference.predict(frame), model.predict(frame, n_jobs=1)
    pd.testing.assert_frame_equal(actual, expected, check_like=True, check_dtype=False)
    assert inference.predict_probability(frame[:0]).columns.tolist()[0].startswith("a_")
    assert inference.predict(frame[:0]).shape == (0, 6)


def test_columns_with_nan_are_predicted_on_request_or_if_nothing_else_is_missing():
    states = {"a": ["x", "y"], "b": [True, False]}
    inference = MAPInference(markov(DiscreteFactor(["a", "b"], [2, 2], [1, 3, 2, 2], states)))
    frame = pd.DataFrame({"a": pd.Categorical(["x", "x"]), "b": [None, True]})
    for actual in inference.predict_probability(frame), inference.predict_probability(frame, ["b"]):
        assert actual.columns.tolist() == ["b_True", "b_False"]
        np.testing.assert_allclose(actual, [[0.25, 0.75], [1, 0]])


def test_stochastic_predictions_are_samples_of_each_rows_posterior():
    model = network(1)
    inference, frame = MAPInference(model), pd.DataFrame({"e": [0, 1] * 2000})
    samples = inference.predict(frame, stochastic=True, seed=3)
    assert samples.equals(inference.predict(frame, stochastic=True, seed=3))
    for state, rows in samples.groupby("e"):
        frequencies = [(rows["d"] == name).mean() for name in model.states["d"]]
        assert frequencies == pytest.approx(inference.query(["d"], {"e": state}).values, abs=0.04)


@pytest.mark.parametrize("method", ["predict", "predict_probability"])
def test_a_bad_frame_is_named(method):
    differ = DiscreteFactor(["a", "b"], [2, 2], [0, 1, 1, 0])
    predict = getattr(MAPInference(markov(differ, DiscreteFactor(["c"], [2], [1, 2]))), method)
    with pytest.raises(InfeasibleError, match=r"row 'y' of data: the evidence \{'a': 1, 'b': 1\}"):
        predict(pd.DataFrame({"a": [0, 1, 1], "b": [1, 1, 0]}, index=list("xyz")))
    for frame, message in [
        (pd.DataFrame({"a": [0, 5]}), "row 1 of data: variable 'a' has no state 5"),
        (pd.DataFrame({"z": [0]}), "no variable 'z'"),
        (pd.DataFrame([[0, 0]], columns=["a", "a"]), "repeats the column 'a'"),
        ({"a": [0]}, "must be a pandas DataFrame, got dict"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict(frame)


def test_impossible_evidence_raises_even_if_it_is_separated_from_the_query():
    factors = [DiscreteFactor(pair, [2, 2], [0, 1, 1, 0]) for pair in (["a", "b"], ["b", "c"])]
    inference = MAPInference(markov(*factors, DiscreteFactor(["d"], [2], [1, 2])))
    with pytest.raises(InfeasibleError, match=r"evidence \{'a': 0, 'c': 1\}"):
        inference.query(["d"], {"a": 0, "c": 1})


def test_an_engine_compiles_once_and_notices_changes(monkeypatch):
    model, spies = network(0), []
    for module, name in (compiled, "NamedProblem"), (planning, "run_min_fill"):
        spies.append(Mock(wraps=getattr(module, name)))
        monkeypatch.setattr(module, name, spies[-1])
    inference, stock = MAPInference(model), VariableElimination(model)
    for state in model.states["e"]:
        expected = stock.query(["a"], {"e": state}, show_progress=False)
        assert_same_distribution(inference.query(["a"], {"e": state}), expected)
    assert [spy.call_count for spy in spies] == [1, 1]
    restored = pickle.loads(pickle.dumps(inference))
    assert_same_distribution(restored.query(["a"], {"e": state}), expected)
    model.get_cpds("a").values[:] = certain = np.eye(len(model.states["a"]))[1]
    assert inference.query(["a"], {"e": state}).values == pytest.approx(certain)


def make_hidden_markov_model():
    """The sensor has a CPD in one slice only, and the transition has no state names."""
    model = DynamicBayesianNetwork([(("sky", 0), ("road", 0)), (("sky", 0), ("sky", 1))])
    names = {("sky", 0): ["clear", "grey"], ("road", 0): ["dry", "wet"]}
    arrays = (
        np.array([0.7, 0.3]),
        np.array([[0.8, 0.4], [0.2, 0.6]]),
        np.array([[0.9, 0.3], [0.1, 0.7]]),
    )
    model.add_cpds(
        TabularCPD(("sky", 0), 2, arrays[0][:, None], state_names=names),
        TabularCPD(("sky", 1), 2, arrays[1], [("sky", 0)], [2]),
        TabularCPD(("road", 0), 2, arrays[2], [("sky", 0)], [2], names),
    )
    return model, *arrays


def test_a_dynamic_network_is_filtered_smoothed_and_decoded():
    model, prior, transition, sensor = make_hidden_markov_model()
    readings, inference = [1, 1, 0, 1, 0], MAPInference(model)
    evidence = {("road", time): ["dry", "wet"][label] for time, label in enumerate(readings)}
    joint = prior * sensor[readings[0]]
    for time in range(1, 5):
        joint = joint[..., None] * transition.T * sensor[readings[time]]
        filtered = inference.query([("sky", time)], dict(list(evidence.items())[: time + 1]))
        assert filtered.state_names == {("sky", time): ["clear", "grey"]}
        assert filtered.values == pytest.approx(joint.reshape(-1, 2).sum(axis=0) / joint.sum())
    smoothed = joint.reshape(2, -1).sum(axis=1) / joint.sum()
    assert inference.query([("sky", 0)], evidence).values == pytest.approx(smoothed)
    frame = pd.DataFrame([evidence])
    assert inference.predict_probability(frame)["('sky', 0)_grey"][0] == pytest.approx(smoothed[1])
    best = np.unravel_index(joint.argmax(), joint.shape)
    sequence = {("sky", time): ["clear", "grey"][label] for time, label in enumerate(best)}
    assert inference.map_query(evidence=evidence) == sequence
    assert inference.predict(frame).to_dict("records") == [evidence | sequence]
    assert unroll_network(model, 4).check_model()


def test_a_bad_dynamic_query_is_named():
    model = make_hidden_markov_model()[0]
    with pytest.raises(ValueError, match=r"\(name, time\), got 'sky'"):
        MAPInference(model).query(["sky"])
    with pytest.raises(ValueError, match="slice_count"):
        unroll_network(model, 0)
    del model.cpds[1]
    with pytest.raises(ValueError, match=r"\('sky', 1\) has no CPD"):
        MAPInference(model)
