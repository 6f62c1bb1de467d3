import pickle
from importlib.util import find_spec
from itertools import combinations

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
    LinearGaussianBayesianNetwork,
)

from detens_pgm import MAPInference, Problem, Solution, SubstructureFactor, Table
from detens_pgm.formats.uai import read_uai, write_uai
from detens_pgm.inference import InfeasibleError
from detens_pgm.pgm import NotProvedError, factor_graph, to_problem

EXACT = ["exact", "elimination", "brute-force", "highs", "pgmpy-ve", "pgmpy-bp"]
every_backend = pytest.mark.parametrize(
    "backend", EXACT + ["toulbar2"] * bool(find_spec("pytoulbar2"))
)


def markov(*factors):
    model = DiscreteMarkovNetwork()
    for factor in factors:
        model.add_nodes_from(factor.variables)
        model.add_edges_from(combinations(factor.variables, 2))
        model.add_factors(factor)
    return model


def network(seed):
    """Six variables with a loop, and integer states out of order."""
    rng = np.random.default_rng(seed)
    parents = {"a": "", "b": "a", "c": "a", "d": "bc", "e": "d", "f": "c"}
    states = {name: rng.permutation(rng.integers(2, 4)).tolist() for name in parents}
    model = DiscreteBayesianNetwork([(p, name) for name in parents for p in parents[name]])
    for name, above in parents.items():
        sizes = [len(states[parent]) for parent in above]
        values = rng.dirichlet([0.7] * len(states[name]), int(np.prod(sizes))).T
        names = {variable: states[variable] for variable in name + above}
        model.add_cpds(TabularCPD(name, len(values), values, list(above), sizes, names))
    return model


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("variables", ["abcdf", "a", "bf"])
def test_every_kind_of_model_answers_as_pgmpy_does_on_the_network(seed, variables):
    model, query = network(seed), (list(variables), {"e": 1})
    expected = VariableElimination(model).map_query(*query, show_progress=False)
    graph = FactorGraph()
    for factor in model.to_markov_model().factors:
        graph.add_edges_from((variable, factor) for variable in factor.variables)
        graph.add_factors(factor)
    for form in (model, model.to_markov_model(), graph, model.to_junction_tree()):
        assert MAPInference(form).map_query(*query) == expected


@pytest.mark.parametrize("seed", range(6))
def test_virtual_evidence_is_a_likelihood(seed):
    model = network(seed)
    states = model.states["e"]
    values = np.random.default_rng(seed).dirichlet([0.3] * len(states))
    likelihood = TabularCPD("e", len(states), values[:, None], state_names={"e": states})
    reordered = DiscreteFactor(["e"], [len(states)], 9 * values[::-1], {"e": states[::-1]})
    stock = VariableElimination(model).map_query(["a", "d"], {}, [likelihood], show_progress=False)
    assert MAPInference(model).map_query(["a", "d"], virtual_evidence=[likelihood]) == stock
    assert MAPInference(model).map_query(["a", "d"], virtual_evidence=[reordered]) == stock


def test_predict_takes_it_as_its_algorithm():
    model = network(0)
    data = pd.DataFrame({"e": [0, 1, 1, 0], "f": [0, 0, 1, np.nan]})
    ours = model.predict(data, algo=MAPInference, n_jobs=2)
    pd.testing.assert_frame_equal(ours, model.predict(data, n_jobs=1), check_like=True)
    assert len(model.predict(data, algo=MAPInference, stochastic=True, seed=0)) == 4


def test_scores_are_log_probabilities_with_the_evidence():
    model, evidence = network(1), {"e": 0}
    inference = MAPInference(model)
    best = inference.explain(evidence)
    assert np.exp(best.score) == pytest.approx(model.get_state_probability(best.states | evidence))
    for variable, scores in inference.max_marginals(evidence=evidence).items():
        assert max(scores, key=scores.get) == best.states[variable]
        assert max(scores.values()) == pytest.approx(best.score)
    pairs = inference.m_best(100, ["a", "b"], evidence)
    assert len(pairs) == len(model.states["a"]) * len(model.states["b"])
    assert [pair.optimal for pair in pairs[:2]] == [True, False]
    for pair in pairs:
        assert np.exp(pair.score) == pytest.approx(
            model.get_state_probability(pair.states | evidence)
        )


@every_backend
def test_two_variables_that_must_differ_do(backend):
    states = MAPInference(markov(DiscreteFactor(["a", "b"], [2, 2], [0, 1, 1, 0])), backend)
    assert sorted(states.map_query().values()) == [0, 1]


@every_backend
def test_pieces_unaries_triples_and_equal_factors_all_count(backend):
    model = markov(
        *(DiscreteFactor(["a"], [2], values) for values in ([1, 2], [1, 2], [3, 1])),
        DiscreteFactor(["x", "y", "z"], [2, 2, 2], [1, 1, 1, 1, 1, 5, 1, 1]),
    )
    assert MAPInference(model, backend).map_query() == {"a": 1, "x": 1, "y": 0, "z": 1}


def test_equal_factors_count_though_a_factor_graph_merges_their_nodes():
    graph = FactorGraph()
    for values in ([1, 2], [1, 2], [3, 1]):
        factor = DiscreteFactor(["a"], [2], values)
        graph.add_edge("a", factor)
        graph.add_factors(factor)
    assert MAPInference(graph).map_query() == {"a": 1}


@every_backend
def test_the_best_states_of_a_subset_are_not_a_slice_of_the_map(backend):
    states = {"a": [7, 0], "b": [1, 0]}
    inference = MAPInference(
        markov(DiscreteFactor(["a", "b"], [2, 2], [4, 0, 3, 3], states)), backend
    )
    assert inference.map_query() == {"a": 7, "b": 1}
    assert inference.map_query(["a"]) == {"a": 0}
    assert inference.map_query(evidence={"b": 0}) == {"a": 0}
    assert inference.map_query() == {"a": 7, "b": 1}
    with pytest.raises(InfeasibleError, match=r"evidence \{'a': 7, 'b': 0\}"):
        inference.map_query(evidence={"a": 7, "b": 0})


@every_backend
def test_a_model_with_no_allowed_labelling_is_refused(backend):
    model = markov(DiscreteFactor(["a"], [2], [1, 0]), DiscreteFactor(["a"], [2], [0, 1]))
    with pytest.raises(ValueError, match="no feasible assignment"):
        MAPInference(model, backend).map_query()


def test_a_chain_of_thousands_of_small_factors_neither_underflows_nor_recurses():
    differ = np.log([[1e-9, 3e-9], [2e-9, 1e-9]])
    chain = Problem([2] * 3000, [Table((v, v + 1), differ) for v in range(2999)])
    inference = MAPInference(factor_graph(chain))
    assert list(inference.map_query().values()) == [0, 1] * 1500
    assert inference.map_query(["x0"]) == {"x0": 0}
    assert list(inference.m_best(2)[1].states.values()) == [1, 0] * 1500


def test_factors_are_matched_by_state_name():
    named = DiscreteFactor(["a"], [3], [1, 2, 3], {"a": ["none", "p", "q"]})
    swapped = SubstructureFactor(["a"], [3], [(2,)], [1.0], {"a": ["none", "q", "p"]})
    rotated = SubstructureFactor(["a"], [3], [(2,)], [1.0], {"a": ["p", "q", "none"]})
    unnamed = DiscreteFactor(["a"], [3], [1, 5, 1])
    scores = MAPInference(markov(unnamed, named, swapped, rotated)).max_marginals()["a"]
    assert scores == pytest.approx({"none": 1, "p": 1 + np.log(10), "q": -np.inf})


def test_queries_leave_the_model_alone_and_see_its_changes():
    model = network(2)
    before, inference = pickle.dumps((list(model), model.cpds)), MAPInference(model)
    likelihood = DiscreteFactor(["a"], [len(model.states["a"])], range(len(model.states["a"])))
    inference.map_query(["b"], {"e": 0}, [likelihood])
    assert pickle.dumps((list(model), model.cpds)) == before
    for label, state in enumerate(model.states["a"]):
        model.get_cpds("a").values[:] = np.eye(len(model.states["a"]))[label]
        assert inference.map_query(["a"]) == {"a": state}


def test_an_unproved_labelling_is_never_the_map():
    def guess(problem, *, time_limit=None):
        return Solution.of(problem, [0] * len(problem.cardinalities))

    inference = MAPInference(network(0), guess)
    with pytest.raises(NotProvedError, match="no proof"):
        inference.map_query()
    assert not inference.explain().optimal


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"variables": ["z"]}, "no variable 'z'"),
        ({"evidence": {"z": 0}}, "no variable 'z'"),
        ({"evidence": {"a": "low"}}, "'a' has no state 'low'"),
        ({"variables": ["a"], "evidence": {"a": 0}}, "'a' is in both"),
        ({"virtual_evidence": [DiscreteFactor(["a"], [9], range(9))]}, "'a' has the states"),
        ({"virtual_evidence": [DiscreteFactor(["a", "b"], [1, 1], [1])]}, "on one variable"),
    ],
)
def test_a_bad_query_is_named(query, message):
    with pytest.raises(ValueError, match=message):
        MAPInference(network(0)).map_query(**query)


def test_a_bad_model_is_named():
    lone, unnormalised, rewired = markov(DiscreteFactor(["a"], [2], [1, 2])), network(0), network(0)
    lone.add_node("b")
    unnormalised.get_cpds("e").values *= 2
    rewired.add_edge("a", "f")
    for model, message in [
        (lone, "'b' has no factor"),
        (unnormalised, "'e' do not sum to 1"),
        (rewired, "'f' does not have its parents"),
        (markov(DiscreteFactor(["a"], [2], [1, -1])), "negative"),
        (LinearGaussianBayesianNetwork([("a", "b")]), "no factor or CPD"),
        ("alarm", "not str"),
    ]:
        with pytest.raises(ValueError, match=message):
            MAPInference(model)


def test_the_two_slices_of_a_dynamic_network_are_a_network():
    now, later = ("a", 0), ("a", 1)
    model = DynamicBayesianNetwork([(now, later)])
    model.add_cpds(
        TabularCPD(now, 2, [[0.4], [0.6]]), TabularCPD(later, 2, [[1, 0.2], [0, 0.8]], [now], [2])
    )
    assert MAPInference(model).map_query(evidence={later: 0}) == {now: 0}


def test_a_network_goes_to_a_bayes_file(tmp_path):
    model = network(3)
    write_uai(tmp_path / "model.uai", to_problem(model), kind="BAYES")
    states = {name: model.states[name][1] for name in model}
    score = read_uai(tmp_path / "model.uai").score([1] * 6)
    assert np.exp(score) == pytest.approx(model.get_state_probability(states))
