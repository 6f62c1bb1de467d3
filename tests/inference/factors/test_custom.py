"""Factors that users define."""

import pickle
import signal

import numpy as np
import pytest

from detens_pgm.evaluation.compare import compare
from detens_pgm.inference import (
    Factor,
    MessagePassing,
    PottsFactor,
    Problem,
    Table,
    UnsupportedProblemError,
    backend_names,
    solve,
    why_not,
)
from detens_pgm.inference.evidence import solve_given
from detens_pgm.pgm import MAPInference, factor_graph
from detens_pgm.testing import check_factor, joint_table
from tests.inference.models import AllEqual, AllEqualWithMessages


def make_problem(kind, size, is_loopy=False):
    unaries = np.random.default_rng(size).normal(size=(size, 3))
    factors = [kind(list(range(size))), *(Table((v,), row) for v, row in enumerate(unaries))]
    factors += [PottsFactor((0, 1), 1.0)] * is_loopy
    return Problem([3] * size, factors), unaries.sum(axis=0)


@pytest.mark.parametrize("backend", backend_names())
@pytest.mark.parametrize("kind", [AllEqual, AllEqualWithMessages])
def test_every_back_end_solves_a_small_custom_factor(backend, kind):
    problem, totals = make_problem(kind, 4, is_loopy=True)
    if "extra package" in str(why_not(backend, problem)):
        pytest.skip("needs the extra")
    if "at most 2 variables" in str(why_not(backend, problem)):
        pytest.skip("takes pairwise factors alone")
    assert solve(problem, backend).labels == (totals.argmax(),) * 4


@pytest.mark.parametrize(
    "backend", ["exact", "max-product", "elimination", "mplp", "branch-and-bound"]
)
def test_a_factor_with_messages_need_not_be_enumerable(backend):
    problem, totals = make_problem(AllEqualWithMessages, 300)
    solution = solve(pickle.loads(pickle.dumps(problem)), backend)
    assert solution.optimal
    assert solution.labels == (totals.argmax(),) * 300
    assert solution.score == pytest.approx(totals.max())


def test_a_large_factor_in_a_loop_is_solved_or_refused_with_a_reason():
    problem, totals = make_problem(AllEqualWithMessages, 60, is_loopy=True)
    assert solve(problem).score == pytest.approx(totals.max())
    assert solve_given(problem, {7: 2}).labels == (2,) * 60
    assert "AllEqualWithMessages" in why_not("elimination", problem)


@pytest.mark.parametrize("backend", backend_names())
def test_a_large_factor_without_messages_is_refused_in_advance(backend):
    problem, _ = make_problem(AllEqual, 60)
    assert why_not(backend, problem)
    with pytest.raises(UnsupportedProblemError):
        solve(problem, backend)


@pytest.mark.parametrize("kind", [AllEqual, AllEqualWithMessages])
def test_sum_product_uses_a_custom_factor(kind):
    problem, totals = make_problem(kind, 5)
    state = MessagePassing(problem, temperature=1)
    state.run_iterations(2)
    assert np.exp(state.get_beliefs(3)) == pytest.approx(np.exp(totals) / np.exp(totals).sum())


@pytest.mark.parametrize(
    ("compute_scores", "message"),
    [
        (lambda labels: np.zeros(3), r"Broken on \(0, 1\) must return shape \(4,\).*got \(3,\)"),
        (lambda labels: 0.0, r"got \(\)"),
        (lambda labels: np.where(labels[:, 0], np.nan, 0), r"Broken.*labels \[1, 0\].*NaN"),
        (lambda labels: ["a"] * 4, "Broken.*numbers"),
    ],
)
def test_invalid_scores_name_the_factor(compute_scores, message):
    broken = type("Broken", (AllEqual,), {"compute_scores": staticmethod(compute_scores)})
    with pytest.raises(ValueError, match=message):
        Problem([2, 2], [broken((0, 1))])


def test_an_incomplete_subclass_is_named():
    with pytest.raises(ValueError, match=r"must set self\.scope"):
        Problem([2], [Factor()])
    with pytest.raises(ValueError, match="repeats a variable: 1"):
        Problem([2, 2], [AllEqual([1, 1])])
    with pytest.raises(TypeError, match="subclass Factor instead"):
        type("Changed", (PottsFactor,), {"compute_scores": None})


def make_faulty_kind(corrupt):
    class Faulty(AllEqualWithMessages):
        def compute_messages(self, incoming, temperature):
            return corrupt(super().compute_messages(incoming, temperature))

    return Faulty


FAULTS = {
    "lengths": lambda messages: messages[:-1],
    "NaN": lambda messages: messages * np.nan,
    "normalised": lambda messages: messages - messages.max(axis=1, keepdims=True),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_invalid_messages_are_caught_by_the_check_and_by_solvers(fault):
    kind = make_faulty_kind(FAULTS[fault])
    with pytest.raises(AssertionError, match="message"):
        check_factor(kind(range(3)), 3)
    with pytest.raises(ValueError, match=f"Faulty.*{fault}"):
        solve(make_problem(kind, 4, is_loopy=True)[0])


def test_the_check_passes_a_right_factor_and_shrinks_a_wrong_one():
    check_factor(AllEqualWithMessages(range(4)), 3)
    with pytest.raises(AssertionError, match=r"variable 0 is .*expected.*\n  temperature = 0"):
        check_factor(make_faulty_kind(lambda messages: messages[::-1])(range(2)))


@pytest.mark.parametrize("backend", ["exact", "max-product"])
def test_an_exception_or_ctrl_c_in_a_factor_reaches_the_caller(backend):
    with pytest.raises(ZeroDivisionError):
        solve(make_problem(make_faulty_kind(lambda _: 1 // 0), 4, is_loopy=True)[0], backend)
    interrupts = [signal.SIGINT]

    def interrupt_once(messages):
        while interrupts:
            signal.raise_signal(interrupts.pop())
        return messages

    problem = make_problem(make_faulty_kind(interrupt_once), 4, is_loopy=True)[0]
    solution = solve(problem, backend)
    assert solution.interrupted
    assert solution.bound >= joint_table(problem).max() - 1e-9


def test_compare_sends_a_locally_defined_factor_to_its_workers():
    problem, totals = make_problem(make_faulty_kind(lambda messages: messages), 4)
    (result,) = compare([problem], ["brute-force"]).results
    assert (result.status, result.score) == ("optimal", pytest.approx(totals.max()))


class Linear(Factor):
    def __init__(self, scope, weights):
        self.scope, self.weights = scope, weights

    def compute_scores(self, labels):
        return labels @ self.weights


# No single change leads from the start of `icm` to this optimum.
@pytest.mark.parametrize("backend", [name for name in backend_names() if name != "icm"])
def test_a_problem_keeps_the_scores_of_a_factor_with_an_array_scope(backend):
    weights = np.array([5.0, -1.0])
    factors = [Linear(np.array([2]), weights[:1]), Linear(np.arange(2), weights)]
    problem = Problem([2, 2, 2], [*factors, AllEqualWithMessages(np.array([0, 2]))])
    weights *= -1
    if "extra package" in str(why_not(backend, problem)):
        pytest.skip("needs the extra")
    assert problem.factors[0] is factors[0]
    assert solve(problem, backend).labels == (1, 0, 1)
    assert solve_given(problem, {1: 1}, backend).score == pytest.approx(9)
    assert MAPInference(factor_graph(problem)).map_query() == {"x0": 1, "x1": 0, "x2": 1}


def test_a_scope_without_an_order_is_refused():
    with pytest.raises(ValueError, match="must be a sequence, got set"):
        Problem([2, 2], [AllEqual({0, 1})])


def test_the_check_refuses_cardinalities_that_do_not_fit():
    check_factor(PottsFactor((0, 1), np.float32("inf")), np.int64(3), max_examples=10)
    with pytest.raises(ValueError, match=r"need shape \(2, 2\)"):
        check_factor(Table((0, 1), np.zeros((3, 4))))
