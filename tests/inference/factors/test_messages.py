"""Each kind's scores against its definition, and its messages against enumeration."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm.inference import (
    CardinalityFactor,
    DistanceFactor,
    NoisyOrFactor,
    ParityFactor,
    PottsFactor,
    Problem,
    SparseTable,
    SubstructureTable,
    Table,
    UnsupportedProblemError,
)
from detens_pgm.testing import check_factor, problems
from tests.inference.models import reduce_scores

RNG = np.random.default_rng(0)
TEMPERATURES = pytest.mark.parametrize("temperature", [0, 1, 0.3])


def compute_defined_score(factor, labels):
    nonzero_count = sum(label != 0 for label in labels)
    match factor:
        case Table():
            return factor.log_values[labels]
        case PottsFactor():
            return 0.0 if labels[0] == labels[1] else -factor.penalty
        case DistanceFactor():
            return -factor.weight * min(
                abs(labels[0] - labels[1]) ** factor.exponent, factor.truncation
            )
        case CardinalityFactor():
            return factor.count_scores[nonzero_count]
        case ParityFactor():
            return 0.0 if nonzero_count % 2 == factor.odd else -math.inf
        case NoisyOrFactor():
            active = factor.leak_probability
            for label, probability in zip(labels, factor.activation_probabilities, strict=False):
                active += (1 - active) * probability * (label != 0)
            probability = active if labels[-1] else 1 - active
            return math.log(probability) if probability else -math.inf
    listed = dict(zip(map(tuple, factor.rows.tolist()), factor.scores, strict=True))
    if isinstance(factor, SparseTable):
        return listed.get(labels, factor.default_score)
    return 0.0 if 0 in labels else listed.get(labels, -math.inf)


@given(problems(structured=True, max_variables=4, max_arity=4, allow_infeasible=True))
def test_scores_follow_the_definitions(problem):
    sizes = problem.cardinalities
    for labels in product(*map(range, sizes)):
        rows = [tuple(labels[v] for v in factor.scope) for factor in problem.factors]
        expected = list(map(compute_defined_score, problem.factors, rows))
        assert problem.score(labels) == pytest.approx(sum(expected))
    for factor in problem.factors:
        rows = list(product(*(range(sizes[v]) for v in factor.scope)))
        expected = pytest.approx([compute_defined_score(factor, row) for row in rows])
        assert factor.compute_scores(np.array(rows)).tolist() == expected
        assert factor.dense(sizes).ravel().tolist() == expected


def draw_rows(shape, first_label=0):
    rows = np.argwhere(RNG.random(np.subtract(shape, first_label)) < 0.4) + first_label
    return RNG.permutation(rows), np.where(
        RNG.random(len(rows)) < 0.2, -np.inf, RNG.normal(size=len(rows))
    )


FACTORS = {
    "unary table": (Table((0,), [1, -np.inf, 0]), [3]),
    "matrix": (Table((1, 0), RNG.normal(size=(3, 4)) * 400), [4, 3]),
    "table": (Table((2, 0, 1, 3), RNG.normal(size=(2, 3, 1, 4))), [3, 1, 2, 4]),
    "substructure": (SubstructureTable(range(3), *draw_rows((3, 4, 3), 1)), [3, 4, 3]),
    "sparse": (SparseTable(range(3), *draw_rows((3, 4, 2))), [3, 4, 2]),
    "sparse with default": (SparseTable(range(3), *draw_rows((3, 7, 5)), 0.5), [3, 7, 5]),
    "only a default": (SparseTable(range(2), [], [], -1.0), [1, 3]),
    "clause": (SparseTable(range(6), [[0, 1, 1, 0, 0, 1]], [-np.inf], 0), 2),
    "attractive Potts": (PottsFactor((0, 1), 1.5), [6, 5]),
    "repulsive Potts": (PottsFactor((0, 1), -900.0), [3, 5]),
    "equality": (PottsFactor((0, 1), math.inf), 5),
    "linear": (DistanceFactor((0, 1), 0.7), [9, 6]),
    "truncated linear": (DistanceFactor((0, 1), 0.7, 3.5), [11, 13]),
    "negative linear": (DistanceFactor((0, 1), -0.7, 2), 8),
    "quadratic": (DistanceFactor((0, 1), 30.0, exponent=2), [7, 12]),
    "truncated quadratic": (DistanceFactor((0, 1), 0.4, 10, 2), 12),
    "concave": (DistanceFactor((0, 1), 2.0, 2, 0.5), 9),
    "constant distance": (DistanceFactor((0, 1), 2.0, 0.5), 4),
    "cardinality": (CardinalityFactor(range(7), RNG.normal(size=8) * 5), [2, 3, 2, 1, 2, 2, 2]),
    "all or none": (CardinalityFactor(range(6), [0, *[-np.inf] * 5, 0]), 2),
    "even": (ParityFactor(range(5)), [2, 3, 2, 1, 2]),
    "odd": (ParityFactor(range(4), odd=True), 2),
    "noisy OR": (NoisyOrFactor(range(8), RNG.random(7), 0.01), 2),
    "deterministic OR": (NoisyOrFactor(range(5), [1, 0, 0.5, 0.5]), [2, 2, 3, 2, 2]),
    "leak alone": (NoisyOrFactor((0,), [], 0.3), 2),
}


@pytest.mark.parametrize("name", FACTORS)
def test_messages_equal_enumeration(name):
    check_factor(*FACTORS[name], max_examples=60)


@given(problems(structured=True, max_factors=2, max_arity=5, max_states=5), st.integers(0, 99))
def test_messages_of_drawn_factors_equal_enumeration(problem, seed):
    for factor in problem.factors:
        rng, table = np.random.default_rng(seed), factor.dense(problem.cardinalities)
        incoming = [rng.choice([0, 1, -0.3, 2.5, -800, -np.inf], size) for size in table.shape]
        for temperature in (0, 1, 2.5):
            for axis, message in enumerate(factor.compute_messages(incoming, temperature)):
                others = [scores for i, scores in enumerate(np.ix_(*incoming)) if i != axis]
                totals = np.moveaxis(sum(others, table), axis, 0).reshape(len(message), -1)
                assert message == pytest.approx(reduce_scores(totals, temperature, 1), abs=1e-8)


@TEMPERATURES
@pytest.mark.parametrize("exponent", [1, 2, 1.5])
@pytest.mark.parametrize("truncation", [math.inf, 40])
def test_a_long_distance_transform_equals_the_dense_one(temperature, exponent, truncation):
    rng, distances = np.random.default_rng(1), np.abs(np.arange(300)[:, None] - np.arange(257))
    incoming = [np.where(rng.random(k) < 0.5, -np.inf, 60 * rng.normal(size=k)) for k in (300, 257)]
    table = -0.8 * np.minimum(distances**exponent, truncation)
    actual = DistanceFactor((0, 1), 0.8, truncation, exponent).compute_messages(
        incoming, temperature
    )
    assert actual[0] == pytest.approx(reduce_scores(table + incoming[1], temperature, 1), abs=1e-8)
    assert actual[1] == pytest.approx(
        reduce_scores(table.T + incoming[0], temperature, 1), abs=1e-8
    )


@TEMPERATURES
def test_a_large_cardinality_message_is_accurate_in_the_tails(temperature):
    rng, size = np.random.default_rng(2), 301
    count_scores = np.where(rng.random(size + 1) < 0.97, -np.inf, 500 * rng.normal(size=size + 1))
    incoming = 8 * rng.normal(size=(size, 2))
    actual = CardinalityFactor(range(size), count_scores).compute_messages(incoming, temperature)
    for variable in (0, 150, 300):
        counts = np.zeros(1)
        for zero, one in np.delete(incoming, variable, axis=0):
            shifted = [np.append(counts + zero, -np.inf), np.append(-np.inf, counts + one)]
            counts = reduce_scores(shifted, temperature, 0)
        expected = [
            reduce_scores(counts + count_scores[own:][:size], temperature) for own in (0, 1)
        ]
        assert actual[variable] == pytest.approx(expected, abs=1e-8)


@TEMPERATURES
def test_a_large_noisy_or_with_equal_probabilities_is_a_cardinality_factor(temperature):
    size, incoming = 200, np.random.default_rng(3).normal(size=(200, 2)) * 0.02
    log_active = np.log1p(-0.999 * 0.99 ** np.arange(size + 1))
    factor = NoisyOrFactor(range(size + 1), [0.01] * size, 0.001)
    actual = factor.compute_messages([*incoming, [-np.inf, 0]], temperature)
    expected = CardinalityFactor(range(size), log_active).compute_messages(incoming, temperature)
    assert np.array(actual[:-1]) == pytest.approx(np.array(expected), abs=1e-8)


def test_a_noisy_or_with_too_many_states_is_refused():
    factor = NoisyOrFactor(range(41), np.random.default_rng(4).random(40) / 10)
    with pytest.raises(UnsupportedProblemError, match="states"):
        factor.compute_messages(np.zeros((41, 2)), 0.5)


def test_the_mass_of_a_missing_part_does_not_cancel():
    (message, _, _) = SubstructureTable(range(3), [], []).compute_messages([[-100, 0]] * 3, 1)
    assert message[1] == pytest.approx(math.log(2) - 100)


@pytest.mark.parametrize(
    ("build_factor", "message"),
    [
        (lambda: PottsFactor((0, 0), 1), r"PottsFactor on \(0, 0\) repeats a variable: 0"),
        (lambda: PottsFactor((0, 1, 2), 1), "needs 2 variables, got 3"),
        (lambda: PottsFactor((0, 1), math.nan), r"penalty of PottsFactor on \(0, 1\).*nan"),
        (lambda: PottsFactor((0, 1), [1, 2]), r"one number.*\[1, 2\]"),
        (lambda: DistanceFactor((0, 1), 1, -1), "truncation of DistanceFactor.*-1"),
        (lambda: DistanceFactor((0, 1), 1, exponent=0), "exponent of DistanceFactor.*got 0"),
        (lambda: DistanceFactor((0, 2), 1e200, exponent=2), "factor 0 .* magnitude 4e\\+200"),
        (lambda: CardinalityFactor((0, 1), [0, 1]), r"CardinalityFactor.*shape \(3,\), got \(2,\)"),
        (lambda: CardinalityFactor((0, 1), [0, math.nan, 0]), r"NaN at index \(1,\)"),
        (lambda: ParityFactor((0, 1), "yes"), "odd of ParityFactor.*'yes'"),
        (lambda: ParityFactor((0, 7)), r"factor 0 \(ParityFactor on \(0, 7\)\) has variable 7"),
        (lambda: NoisyOrFactor((0, 1), [1.5]), "from 0 to 1, got 1.5"),
        (lambda: NoisyOrFactor((0, 1), [0.5, 0.5]), r"shape \(1,\)"),
        (lambda: NoisyOrFactor((0, 1), [0.5], math.nan), "leak_probability.*nan"),
        (lambda: NoisyOrFactor((0, 2), [0.5]), "child with 2 labels, but variable 2 has 3"),
        (lambda: SparseTable((0, 1), [[0, 2]], [1]), "SparseTable.*label 2 for variable 1"),
        (lambda: SparseTable((0, 1), [[0, 0]] * 2, [1, 2], 0), r"row \[0, 0\] twice"),
        (lambda: SparseTable((0, 1), [[0, 0]], [math.nan]), "factor 0 .*NaN"),
        (lambda: SparseTable((0, 1), [], [], math.inf), "default_score.*inf"),
    ],
)
def test_a_malformed_factor_is_named_with_its_value(build_factor, message):
    with pytest.raises(ValueError, match=message):
        Problem([2, 2, 3], [build_factor()])
