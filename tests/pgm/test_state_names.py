"""State names that compare equal to the default names 0, 1, ..., or to some of them."""

import numpy as np
import pytest
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

from detens_pgm import MAPInference, SubstructureFactor, Table

STATE_LISTS = [
    [True, False],
    [False, True],
    [np.True_, np.False_],
    [1, 0],
    [1.0, 0.0],
    [0.0, 1.0],
    [1, 2],
    ["yes", "no"],
]
UNNAMED_LIKELIHOODS = {
    "factor": DiscreteFactor(["a"], [2], [0.9, 0.1]),
    "copy": DiscreteFactor(["a"], [2], [0.9, 0.1]).copy(),
    "cpd": TabularCPD("a", 2, [[0.9], [0.1]]),
    "wrapped": SubstructureFactor.from_table(["a"], [2], Table((0,), np.log([0.9, 0.1]))),
}


def make_network(states):
    model = DiscreteBayesianNetwork()
    model.add_node("a")
    model.add_cpds(TabularCPD("a", 2, [[0.4], [0.6]], state_names={"a": states}))
    return model


def compute_probabilities(model, *likelihoods):
    """Return the unnormalised probability of each state of "a", keyed by the state's `repr`."""
    scores = MAPInference(model).max_marginals(["a"], virtual_evidence=likelihoods)["a"]
    return {repr(state): np.exp(score) for state, score in scores.items()}


@pytest.mark.parametrize("kind", UNNAMED_LIKELIHOODS)
@pytest.mark.parametrize("states", STATE_LISTS, ids=repr)
def test_virtual_evidence_without_state_names_is_in_the_models_order(states, kind):
    model, likelihood = make_network(states), UNNAMED_LIKELIHOODS[kind]
    expected = {repr(states[0]): 0.36, repr(states[1]): 0.06}
    assert compute_probabilities(model, likelihood) == pytest.approx(expected)
    assert MAPInference(model).map_query(virtual_evidence=[likelihood])["a"] is states[0]


@pytest.mark.parametrize("states", STATE_LISTS, ids=repr)
def test_virtual_evidence_with_state_names_is_matched_by_name(states):
    likelihood = DiscreteFactor(["a"], [2], [0.1, 0.9], {"a": states[::-1]})
    expected = {repr(states[0]): 0.36, repr(states[1]): 0.06}
    assert compute_probabilities(make_network(states), likelihood) == pytest.approx(expected)


@pytest.mark.parametrize("step", [1, -1], ids=["named first", "named last"])
@pytest.mark.parametrize("states", STATE_LISTS, ids=repr)
def test_a_factor_without_state_names_neither_reorders_nor_renames_states(states, step):
    model = DiscreteMarkovNetwork()
    model.add_node("a")
    factors = [
        DiscreteFactor(["a"], [2], [4, 6], {"a": states}),
        DiscreteFactor(["a"], [2], [9, 1]),
    ]
    model.add_factors(*factors[::step])
    assert compute_probabilities(model) == pytest.approx({repr(states[0]): 36, repr(states[1]): 6})


@pytest.mark.parametrize("states", STATE_LISTS, ids=repr)
def test_a_cpd_without_state_names_follows_its_parents_order(states):
    model = make_network(states)
    model.add_edge("a", "b")
    model.add_cpds(TabularCPD("b", 2, [[1, 0], [0, 1]], ["a"], [2]))
    assert MAPInference(model).map_query(evidence={"b": 0})["a"] is states[0]
    assert MAPInference(model).map_query(evidence={"a": states[1]}) == {"b": 1}


@pytest.mark.parametrize("states", [[True, False], [np.True_, np.False_], [1, 2]], ids=repr)
def test_explicit_names_that_could_be_indices_or_values_are_refused(states):
    likelihood = DiscreteFactor(["a"], [2], [0.9, 0.1], {"a": [0, 1]})
    with pytest.raises(ValueError, match=r"'a' has the states .* but also \[0, 1\]; give"):
        compute_probabilities(make_network(states), likelihood)


@pytest.mark.parametrize("states", [["yes", "no"], [False, True], [0, 7]], ids=repr)
def test_explicit_indices_are_accepted_where_they_are_unambiguous(states):
    likelihood = UNNAMED_LIKELIHOODS["cpd"].copy()
    expected = {repr(states[0]): 0.36, repr(states[1]): 0.06}
    assert compute_probabilities(make_network(states), likelihood) == pytest.approx(expected)


def test_a_query_sees_integer_states_replaced_by_booleans():
    model = make_network([0, 1])
    inference = MAPInference(model)
    assert repr(inference.map_query()) == "{'a': 1}"
    model.add_cpds(*make_network([False, True]).cpds)
    assert repr(inference.map_query()) == "{'a': True}"
