import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pytest import approx  # noqa: PT013
from scipy.stats import entropy

from detens_pgm.agreement import Ellipse, Ranking, agreement, agreement_map, mutual_information
from detens_pgm.agreement.shapes import FAINTEST, _strong_agreements

chances = st.floats(0, 1) | st.sampled_from([0.0, 1.0])
grids = array_shapes(min_dims=2, max_dims=2, max_side=9)
maps = arrays(float, grids, elements=chances)
pairs = grids.flatmap(lambda shape: st.tuples(*[arrays(float, shape, elements=chances)] * 2))
odd = st.integers(0, 3).map(lambda half: 2 * half + 1)
shapes = arrays(float, st.tuples(odd, odd), elements=chances)


def direct_sum(p, q):
    joint = np.array([[np.mean(a * b) for b in (q, 1 - q)] for a in (p, 1 - p)])
    rows, columns = joint.sum(1), joint.sum(0)
    return sum(
        cell * (math.log(cell) - math.log(rows[i]) - math.log(columns[j]))
        for (i, j), cell in np.ndenumerate(joint)
        if cell > 0
    )


def compute_signed_sum(p, q):
    return math.copysign(direct_sum(p, q), np.mean(p * q) - p.mean() * q.mean())


@given(pairs)
def test_the_value_is_the_direct_sum_over_the_joint(pair):
    assert mutual_information(*pair) == approx(direct_sum(*pair), abs=1e-12)
    assert agreement(*pair) == approx(compute_signed_sum(*pair), abs=1e-12)


@given(pairs)
def test_it_is_symmetric(pair):
    assert agreement(*pair) == approx(agreement(*pair[::-1]), abs=1e-12)


@given(maps, chances)
def test_it_is_zero_for_a_constant_map(p, constant):
    assert agreement(p, np.full_like(p, constant)) == approx(0, abs=1e-12)


@given(pairs)
def test_it_is_at_most_either_entropy(pair):
    least = min(entropy([p.mean(), 1 - p.mean()]) for p in pair)
    assert mutual_information(*pair) <= least + 1e-12


@given(pairs)
def test_a_hole_scores_the_negative_of_the_object(pair):
    p, q = pair
    assert agreement(1 - p, q) == approx(-agreement(p, q), abs=1e-12)
    assert agreement(p, p) >= -1e-12


@given(maps, shapes)
def test_the_map_holds_the_value_of_every_window(p, shape):
    padded = np.pad(p, [(side // 2,) * 2 for side in shape.shape], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, shape.shape)
    expected = [[compute_signed_sum(window, shape) for window in line] for line in windows]
    assert agreement_map(p, shape) == approx(np.array(expected), abs=1e-5)


@given(maps, shapes, st.integers(0, 5), st.integers(0, 5))
def test_the_map_moves_with_the_image(p, shape, down, right):
    still = np.pad(p, 9)
    moved = agreement_map(np.roll(still, (down, right), (0, 1)), shape)
    assert moved == approx(np.roll(agreement_map(still, shape), (down, right), (0, 1)), abs=1e-5)


@given(st.integers(0, 1000), st.integers(1, 4), st.floats(0.3, 3))
def test_the_bound_skips_no_value_that_could_be_a_maximum(seed, count, aspect):
    rng, (mask,) = np.random.default_rng(seed), Ellipse((aspect,)).masks
    stack = np.kron(rng.random((count, 4, 5)) ** 4, np.ones((4, 4))).astype(np.float32)
    full, pruned = (
        np.array([agreement_map(p, mask) for p in stack]),
        _strong_agreements(stack, mask),
    )
    assert (full > FAINTEST).any()
    assert np.maximum(pruned, FAINTEST) == approx(np.maximum(full, FAINTEST), abs=1e-5)


def ellipse(x, y, width, height):
    return Ranking(np.array([[x, y]], float), np.array([[width, height]], float), np.ones(1))


EDGES = (np.min, -0.5), (np.max, 0.5)
offsets, sides = st.floats(-25, 25), st.floats(30, 70)


@given(offsets, offsets, sides, sides)
def test_two_ellipses_agree_as_their_drawn_maps_do(x, y, width, height):
    both = (0, 0, 40, 50), (x, y, width, height)
    low, high = (f([np.add(e[:2], s * np.array(e[2:])) for e in both], 0) for f, s in EDGES)
    steps = (np.arange(200) + 0.5) / 200 - 0.5
    gx, gy = np.meshgrid(*((low + high)[:, None] / 2 + 1.5 * (high - low)[:, None] * steps))
    radii = [(2 * (gx - cx) / w) ** 2 + (2 * (gy - cy) / h) ** 2 for cx, cy, w, h in both]
    p, q = (np.clip(1 - r**2, 0, 1) for r in radii)
    expected = compute_signed_sum(p, q) / math.sqrt(direct_sum(p, p) * direct_sum(q, q))
    first, second = (ellipse(*e) for e in both)
    assert Ellipse().overlaps(first, second)[0] == approx(expected, abs=0.03)
    assert Ellipse().overlaps(first, second) == approx(Ellipse().overlaps(second, first), abs=1e-5)


@pytest.mark.parametrize("size", [1, 60, 5000])
def test_equal_ellipses_agree_fully_whatever_their_size(size):
    same = ellipse(7, 9, size, 1.3 * size)
    assert Ellipse().overlaps(same, same)[0] == approx(1, abs=0.02)


@pytest.mark.parametrize("wrong", [[0.5, np.nan], [0.5, 1.5], [-0.1, 0], [0.5], [], ["a", "b"]])
def test_what_is_no_pair_of_probability_maps_is_refused(wrong):
    with pytest.raises(ValueError, match="map"):
        agreement(wrong, [0.2, 0.4])


def test_a_shape_needs_a_middle():
    with pytest.raises(ValueError, match="odd"):
        agreement_map(np.zeros((5, 5)), np.ones((2, 3)))
