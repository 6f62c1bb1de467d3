from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from detens_pgm.agreement import Detections, Ellipse, Pairs, Ranking, Scene, combine
from detens_pgm.ensemble import Detection


def picture(*blobs, shape=(320, 480)):
    image = np.zeros((*shape, 3), np.uint8)
    for x, y, size, colour in blobs:
        cv2.ellipse(image, (x, y), (round(size * 0.42), round(size * 0.52)), 0, 0, 360, colour, -1)
    return image


def red(view):
    return view.pixels()[..., 0] / 255


def green(view):
    return view.pixels(3)[..., 1] / 255


def blue(view):
    return view.scene.image[..., 2] / 255


def channels(view):
    return {"r": red(view), "g": green(view), "b": blue(view)}


def nothing(view):
    return {}


RED, GREEN, BLUE, YELLOW, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (255,) * 3


@given(st.integers(100, 380), st.integers(100, 220), st.integers(64, 150))
def test_a_blob_is_found_at_its_place_and_size(x, y, size):
    best = combine(red, Ellipse()).rank(picture((x, y, size, RED)))
    assert best.centres[0] == approx([x, y], abs=size / 8)
    assert best.sizes[0] == approx(size, rel=0.25)
    assert (np.diff(best.values) <= 0).all()


def test_a_hole_does_not_score_as_an_object():
    stage, blob = combine(Ellipse(), red), picture((240, 160, 90, WHITE))
    hole = stage.rank(255 - blob)
    assert hole.values[0] < 0.25 * stage.rank(blob).values[0]
    assert (np.hypot(*(hole.centres - [240, 160]).T) > 45).all()


def test_nearby_maxima_merge_and_touching_objects_stay_apart():
    ranking = combine(red, Ellipse()).rank(picture((150, 160, 90, RED), (235, 160, 90, RED)))
    merged = ranking.take(ranking.values > 0.1).merged()
    assert (ranking.values > 0.1).sum() > 2
    assert sorted(merged.centres[:, 0]) == approx([150, 235], abs=10)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99), st.integers(5, 60)), max_size=12))
def test_merging_is_greedy(rows):
    table = np.reshape(rows, (-1, 3)).astype(float) + np.array([0, 0, 0.001])
    kept = []
    for x, y, size in table.tolist():
        if all(np.hypot(x - a, y - b) > 0.55 * max(size, s) for a, b, s in kept):
            kept.append([x, y, size])
    merged = Ranking(table[:, :2], table[:, [2, 2]], -np.arange(len(table))).merged()
    assert merged.centres.tolist() == [row[:2] for row in kept]


def test_each_object_names_its_configuration():
    ranking = combine(channels, Ellipse()).rank(
        picture((100, 160, 90, BLUE), (350, 160, 90, GREEN))
    )
    found = sorted(list(ranking.merged())[:2], key=lambda each: each.box)
    assert [each.configuration for each in found] == [{"channels": "b"}, {"channels": "g"}]


def test_the_ellipse_takes_the_aspect_that_fits():
    image = np.zeros((320, 480, 3), np.uint8)
    cv2.ellipse(image, (240, 160), (80, 40), 0, 0, 360, RED, -1)
    *_, width, height = combine(red, Ellipse((2, 1, 0.5))).rank(image)[0].box
    assert height / width == approx(0.5)


SHAPE = Ellipse()
THREE_WAYS = [
    combine(combine(combine(red, SHAPE), combine(green, SHAPE)), combine(blue, SHAPE)),
    combine(blue, combine(green, combine(SHAPE, red))),
    combine(combine(combine(red, green), blue), SHAPE),
]


@pytest.mark.parametrize("stage", THREE_WAYS)
def test_any_hierarchy_finds_where_all_models_agree(stage):
    blobs = [(80, 80, 90, YELLOW), (240, 240, 90, (0, 255, 255)), (400, 90, 90, (180, 180, 180))]
    ranking = stage.rank(picture(*blobs)).merged()
    assert ranking.centres[0] == approx([400, 90], abs=10)
    assert (ranking.values[1:] < 0.3 * ranking.values[0]).all()


def test_two_models_of_maps_rank_their_configurations():
    view = Scene(picture((100, 160, 90, BLUE), (350, 160, 90, GREEN))).views[0]
    pair = combine(channels, blue)
    assert [row[1] for row in pair.configurations(view)] == ["b", "r", "g"]
    assert list(pair(view)) == ["b"]


def test_a_pair_is_worth_the_geometric_mean_of_its_values():
    image = picture((240, 160, 91, (255, 128, 0)))
    first, second = combine(red, SHAPE), combine(green, SHAPE)
    mean = np.sqrt(first.rank(image).values[0] * second.rank(image).values[0])
    assert combine(first, second).rank(image).values[0] == approx(mean, rel=0.1)


def test_without_a_partner_a_maximum_is_kept_only_if_asked():
    image, first, second = picture((240, 160, 90, RED)), combine(red, SHAPE), combine(blue, SHAPE)
    assert len(Pairs(first, second).rank(image)) == 0
    kept = Pairs(first, second, unsupported=0.01).rank(image)
    assert len(kept) > 0
    assert kept.values == approx(0.1 * np.sqrt(first.rank(image).values))


def test_a_model_that_does_not_apply_leaves_the_other_to_decide():
    image, stage = picture((240, 160, 90, RED)), combine(red, SHAPE)
    expected = stage.rank(image).centres
    assert expected[0] == approx([240, 160], abs=10)
    for both in (
        combine(stage, nothing),
        combine(nothing, stage),
        combine(combine(red, nothing), SHAPE),
    ):
        assert both.rank(image).centres == approx(expected)
    assert len(combine(combine(nothing, SHAPE), nothing).rank(image)) == 0


def test_a_model_used_twice_runs_once_a_view():
    calls = Counter()

    def counted(view):
        calls[view.size] += 1
        return red(view)

    combine(combine(counted, SHAPE), counted).rank(picture())
    assert set(calls.values()) == {1}


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize("values", [[[np.nan]], [[2.0]], [[-1.0]], [0.5], np.zeros((0, 3))])
def test_a_wrong_map_names_its_model(values, kind):
    def faulty(view):
        return (
            np.full(view.shape, values) if np.shape(values) == (1, 1) else np.array(values)
        ).astype(kind)

    with pytest.raises(ValueError, match="faulty"):
        combine(faulty, SHAPE).rank(picture())


@pytest.mark.parametrize(
    "members", [(SHAPE, SHAPE), (SHAPE, THREE_WAYS[0]), (np.ones((3, 3)), SHAPE)]
)
def test_what_cannot_be_combined_is_refused(members):
    with pytest.raises(ValueError, match="model"):
        combine(*members)


@pytest.mark.parametrize("size", [0, -3, np.nan, np.inf, 2])
def test_a_minimum_size_out_of_range_is_refused(size):
    with pytest.raises(ValueError, match="minimum size"):
        Scene(np.zeros((1000, 1000), np.uint8), size)


def test_a_map_reorders_a_detectors_objects():
    objects = [Detection((60, 110, 80, 100), 2.0), Detection((310, 110, 80, 100), 1.0)]
    stage, image = Detections(lambda image: objects), picture((350, 160, 90, RED))
    assert [each.box for each in stage.rank(image)] == [each.box for each in objects]
    assert combine(stage, red).rank(image).centres[0] == approx([350, 160], abs=5)
    assert len(combine(Detections(lambda image: []), red).rank(image)) == 0
    with pytest.raises(ValueError, match="NaN"):
        Detections(lambda image: [Detection((0, 0, 9, 9), np.nan)]).rank(image)
