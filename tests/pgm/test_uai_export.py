"""UAI files that pgmpy saves, and the export that replaces them."""

import json
import re
from itertools import product

import numpy as np
import pytest
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork
from pgmpy.readwrite import UAIWriter

import detens_pgm.pgm
from detens_pgm.formats.files import FileError
from detens_pgm.formats.uai import read_uai
from detens_pgm.testing import joint_table


def make_two_node_network(conditional=((0.1, 0.5), (0.9, 0.5))):
    model = DiscreteBayesianNetwork([("a", "b")])
    model.add_cpds(TabularCPD("a", 2, [[0.6], [0.4]]), TabularCPD("b", 2, conditional, ["a"], [2]))
    return model


def make_family(cardinalities):
    """Return a network whose last variable is the child of the others; names are not sorted."""
    rng, names = np.random.default_rng(0), list("zmqa"[: len(cardinalities)])
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(names)
    model.add_edges_from((parent, names[-1]) for parent in names[:-1])
    for name, size in zip(names[:-1], cardinalities, strict=False):
        model.add_cpds(TabularCPD(name, size, rng.dirichlet(np.ones(size))[:, None]))
    values = rng.dirichlet(np.ones(cardinalities[-1]), np.prod(cardinalities[:-1])).T
    model.add_cpds(TabularCPD(names[-1], len(values), values, names[:-1], cardinalities[:-1]))
    return model


def run_suggested_export(message, path, model):
    """Run the Python call that an error `message` recommends."""
    (call,) = re.findall(r"detens_pgm\.\S+\(path, \S+\)", message)
    eval(call, {"detens_pgm": detens_pgm, "path": path, "model": model})


def test_solve_refuses_a_bayes_file_from_pgmpy_and_its_advice_gives_the_mpe(detens, tmp_path):
    model, path = make_two_node_network(), tmp_path / "p.uai"
    model.save(str(path), filetype="uai")
    run = detens("solve", path)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert "p.uai: BAYES table 1 sums to 1 only when transposed" in run.err
    run_suggested_export(run.err, path, model)
    assert json.loads(detens("solve", path, "--json").out)["labels"] == [0, 1]


@pytest.mark.parametrize("round_values", [None, 2])
@pytest.mark.parametrize("cardinalities", [[2, 3], [3, 2], [2, 2, 2], [10, 2, 3], [3, 2, 4, 5]])
def test_any_family_from_pgmpy_is_refused_and_exports_in_node_order(
    tmp_path, cardinalities, round_values
):
    model, path = make_family(cardinalities), tmp_path / "p.uai"
    UAIWriter(model, round_values=round_values).write(path)
    with pytest.raises(FileError, match="only when transposed") as caught:
        read_uai(path)
    run_suggested_export(str(caught.value), path, model)
    expected = np.ones(cardinalities)
    for labels in product(*map(range, cardinalities)):
        states = dict(zip(model, labels, strict=True))
        for cpd in model.cpds:
            expected[labels] *= cpd.values[tuple(states[name] for name in cpd.variables)]
    assert np.exp(joint_table(read_uai(path))) == pytest.approx(expected)


def test_a_nearly_symmetric_table_from_pgmpy_is_refused(tmp_path):
    make_two_node_network([[0.9, 0.105], [0.1, 0.895]]).save(str(tmp_path / "p.uai"))
    with pytest.raises(FileError, match="only when transposed"):
        read_uai(tmp_path / "p.uai")


def test_a_symmetric_table_from_pgmpy_is_read(tmp_path):
    make_two_node_network([[0.9, 0.1], [0.1, 0.9]]).save(str(tmp_path / "p.uai"))
    joint = np.exp(joint_table(read_uai(tmp_path / "p.uai")))
    assert joint == pytest.approx(np.array([[0.54, 0.06], [0.04, 0.36]]))


def test_a_markov_file_from_pgmpy_is_read_with_variables_sorted_by_cardinality_as_text(tmp_path):
    values = np.random.default_rng(0).uniform(1e-6, 1, (3, 2, 10, 2))
    model = DiscreteMarkovNetwork()
    model.add_nodes_from("azmb")
    model.add_factors(DiscreteFactor(list("azmb"), values.shape, values))
    UAIWriter(model).write(tmp_path / "p.uai")
    joint = np.exp(joint_table(read_uai(tmp_path / "p.uai")))
    assert joint == pytest.approx(np.einsum("azmb->mbza", values))
