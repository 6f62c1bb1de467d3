"""Our occluders, matching and figures against the reference script that defines them."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from detens_pgm.evaluation.curves import curves
from detens_pgm.evaluation.occluders import KINDS, read_textures
from detens_pgm.evaluation.samples import off_centre, samples
from detens_pgm.formats.labels import LabelledImage, LabelledObject, read_labels


@pytest.fixture(scope="module")
def reference(shared):
    script = SimpleNamespace(**runpy.run_path(str(shared / "protocol/occlusion.py")))
    script.textures = [script.read(p) for p in sorted(shared.glob("data/negatives/*.jpg"))[-40:]]
    return script


@pytest.fixture(scope="module")
def textures(shared):
    return read_textures(shared / "data/negatives")


@pytest.fixture(scope="module")
def helen(shared):
    return read_labels(shared / "data/helen_test")


@pytest.mark.parametrize("kind", KINDS)
def test_occluded_faces_are_the_same_pixels(reference, helen, textures, kind):
    theirs = reference.samples(helen.source.parent, kind, reference.textures, limit=12, seed=3)
    ours = list(samples(helen, kind, textures, limit=12, seed=3))
    assert len(ours) == 12
    for (rgb, _), (bgr, _) in zip(ours, theirs, strict=True):
        assert np.array_equal(rgb, bgr[..., ::-1])


def test_off_centre_gives_the_same_pixels_and_boxes(reference, helen, textures):
    theirs = reference.samples(helen.source.parent, limit=8)
    theirs = reference.off_centre(theirs, reference.textures)
    ours = list(off_centre(samples(helen, limit=8), textures))
    assert len(ours) == 8
    for (rgb, labelled), (bgr, record) in zip(ours, theirs, strict=True):
        assert np.array_equal(rgb, bgr[..., ::-1])
        assert [o.box.tolist() for o in labelled.objects] == [o["box"] for o in record["objects"]]
        assert labelled.ignore.tolist() == record["ignore"]


# A coarse grid, so that ties and boundary cases are common.
place, side = st.sampled_from(range(0, 120, 10)), st.sampled_from([0, 40, 64, 80, 100, 144])
boxes = st.tuples(place, place, side, side).map(list)
faces = st.fixed_dictionaries(
    {"box": boxes, "masked": st.booleans(), "points": st.lists(st.tuples(place, place), max_size=2)}
)
records = st.fixed_dictionaries(
    {"objects": st.lists(faces, min_size=1, max_size=4), "ignore": st.lists(boxes, max_size=2)}
)


@st.composite
def results(draw):
    record = draw(records)
    near = st.sampled_from([face["box"] for face in record["objects"]])
    rows = st.builds(lambda box, score: [*box, score], boxes | near, st.integers(0, 4))
    return draw(st.lists(rows, max_size=8)), record


def labelled_image(record):
    objects = tuple(
        LabelledObject(np.array(o["box"], float), np.reshape(o["points"], (-1, 2)), attributes=o)
        for o in record["objects"]
    )
    return replace(LabelledImage(Path(), objects), ignore=np.reshape(record["ignore"], (-1, 4)))


@given(st.lists(results(), min_size=1, max_size=4), st.sampled_from([0, 0.5, 2]), st.booleans())
def test_recall_and_average_precision_are_the_same(reference, images, rate, masked):
    assume(sum(reference.match(rows, record, masked)[1] for rows, record in images))
    pairs = [(rows, labelled_image(record)) for rows, record in images]
    ours = curves(pairs, only="masked" if masked else None)
    assert (ours.recall(rate), ours.average_precision) == reference.evaluate(images, rate, masked)
