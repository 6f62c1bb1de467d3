import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from detens_pgm.agreement import AgreementDetector, Scene
from detens_pgm.agreement.lights import relit
from detens_pgm.demo import PHOTO
from detens_pgm.formats.images import read_image, write_image
from detens_pgm.plotting.agreement import plot_stages

FACES, IMAGE = AgreementDetector.load(), read_image(PHOTO)
FACE = np.array([223, 125])


def centre(found):
    return np.add(found.box[:2], np.divide(found.box[2:], 2))


def test_the_bundled_model_finds_the_face_and_names_its_colour():
    (face,) = FACES.detect(PHOTO)
    assert centre(face) == approx(FACE, abs=15)
    assert face.configuration == {"colour": FACES.select_colour(IMAGE)}
    assert pickle.loads(pickle.dumps(FACES)).detect(IMAGE) == [face]


@settings(max_examples=20)
@given(st.integers(0, 200), st.integers(0, 200))
def test_the_face_moves_with_the_image(right, down):
    moved = np.pad(IMAGE[:300, 80:380], [(down, 200 - down), (right, 200 - right), (0, 0)])
    assert centre(FACES.detect(moved)[0]) == approx(FACE + np.array([right - 80, down]), abs=15)


def test_selection_picks_the_colour_model_whose_own_agreement_is_highest():
    chosen = []
    for gain in 1, 0.15, (1.2, 0.9, 0.45):
        scene = Scene(relit(IMAGE, gain))
        best = {
            name: FACES.with_colour(name).detect(scene)[0].score for name in FACES.colours.names
        }
        chosen.append(FACES.select_colour(scene))
        assert best[chosen[-1]] == approx(max(best.values()), rel=0.1)
    assert len(set(chosen)) > 1


def test_faces_of_different_colours_in_one_photo_are_all_found():
    crop = IMAGE[:256, 100:356]
    found = FACES.detect(np.hstack([crop, relit(crop, 0.1)]))[:2]
    assert sorted(centre(face)[0] for face in found) == approx([123, 379], abs=15)
    assert found[0].configuration != found[1].configuration


def test_a_crowd_is_not_cut_short():
    crowd = np.tile(IMAGE[40:200, 150:300], (12, 20, 1))
    cells = {
        tuple(centre(face) // [150, 160]) for face in FACES.detect(crowd) if face.configuration
    }
    assert len(cells) == 240


def test_a_grey_photo_works_without_colour_however_it_is_stored():
    grey = cv2.cvtColor(IMAGE, cv2.COLOR_RGB2GRAY)
    found = FACES.detect(grey)
    assert centre(found[0]) == approx(FACE, abs=15)
    assert (found[0].configuration, FACES.select_colour(grey)) == ({}, None)
    assert FACES.detect(np.dstack([grey] * 3)) == found


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (255, 0, 0), (200, 150, 120)])
@pytest.mark.parametrize("shape", [(0, 0), (0, 90), (1, 1), (3, 900), (56, 56), (200, 301)])
def test_blank_saturated_and_tiny_images_give_nothing(shape, colour):
    image = np.full((*shape, 3), colour, np.uint8)
    assert FACES.detect(image, threshold=-np.inf) == []
    assert FACES.detect(image[..., 0], threshold=-np.inf) == []


def test_threshold_and_minimum_size():
    every = FACES.detect(IMAGE, threshold=-np.inf)
    assert len(every) > 3
    assert FACES.detect(IMAGE, threshold=every[2].score) == every[:3]
    small = cv2.resize(IMAGE, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
    assert centre(FACES.detect(small, min_size=20)[0]) == approx(0.3 * FACE, abs=5)
    assert min(found.box[3] for found in FACES.detect(IMAGE, min_size=150, threshold=0)) > 150
    with pytest.raises(ValueError, match="number"):
        FACES.detect(IMAGE, threshold=np.nan)
    with pytest.raises(ValueError, match="choose from"):
        FACES.with_colour("mauve")


@pytest.mark.parametrize("image", [IMAGE, IMAGE[..., 1], np.full((99, 300, 3), (9, 99, 9), "u1")])
def test_the_figure_shows_every_stage(image, tmp_path):
    figure = plot_stages(FACES, image)
    figure.savefig(tmp_path / "stages.png", dpi=30)
    titles = {axes.get_title(): axes for axes in figure.axes}
    assert len(titles) == 6
    assert len(titles["Stage 3: pairs of maxima"].texts) == len(FACES.detect(image))
    assert (FACES.select_colour(image) or "colour") in " ".join(titles)


def test_the_template_map_in_the_figure_shows_the_face():
    panels = plot_stages(FACES, IMAGE).axes
    (drawn,) = (a.images[0].get_array() for a in panels if "templates" in a.get_title())
    assert drawn[tuple((FACE[::-1] * drawn.shape) // IMAGE.shape[:2])] > 0.5


def clutter(rng):
    blocks = rng.integers(0, 200, (*rng.integers(5, 14, 2), 3), np.uint8)
    return cv2.resize(blocks, (200, 160), interpolation=cv2.INTER_NEAREST)


def sign(rng):
    """A wide green oval with a white cross on it, on clutter; and its box."""
    image, (x, y) = clutter(rng), rng.integers([60, 50], [140, 110]).tolist()
    cv2.ellipse(image, (x, y), (50, 32), 0, 0, 360, (20, 150, 60), -1)
    cv2.drawMarker(image, (x, y), (235, 235, 235), cv2.MARKER_TILTED_CROSS, 24, 5)
    return image, [x - 50, y - 32, 100, 64]


@pytest.fixture
def signs(tmp_path):
    rng, lines = np.random.default_rng(0), []
    (tmp_path / "empty").mkdir()
    for number in range(10):
        image, box = sign(rng)
        write_image(tmp_path / f"{number}.png", image)
        write_image(tmp_path / "empty" / f"{number}.png", clutter(rng))
        lines.append(json.dumps({"file": f"{number}.png", "objects": [{"box": box}]}))
    (tmp_path / "labels.jsonl").write_text("\n".join(lines))
    return tmp_path / "labels.jsonl", tmp_path / "empty"


def test_users_fit_another_kind_of_object(signs, monkeypatch):
    monkeypatch.setattr("detens_pgm.agreement.fitting._TRIALS", 20)
    fitted = AgreementDetector.fit(*signs, colours=2, templates=2)
    assert all("green" in name or "jade" in name for name in fitted.colours.names)
    assert fitted.shape.aspects[0] < 1
    for seed in range(1, 6):
        image, (x, y, width, height) = sign(np.random.default_rng(seed))
        assert centre(fitted.detect(image)[0]) == approx([x + width / 2, y + height / 2], abs=14)
    again = AgreementDetector.fit(*signs, colours=2, templates=2)
    assert again.detect(image) == fitted.detect(image)


def test_fitting_says_what_it_lacks(signs):
    with pytest.raises(ValueError, match="there are 10 and 1"):
        AgreementDetector.fit(signs[0], signs[1] / "0.png")
    with pytest.raises(ValueError, match="1 to 64"):
        AgreementDetector.fit(*signs, templates=0)


def test_the_commands_take_the_method(detens, tmp_path):
    result = detens("detect", PHOTO, "--method", "agreement", "--json", "--draw", tmp_path)
    (face,) = json.loads(result.out)["objects"]
    assert face == json.loads(json.dumps(FACES.detect(IMAGE)[0].to_json()))
    assert {"box", "score", "parts", "configuration"} <= set(face)
    assert read_image(tmp_path / PHOTO.name).shape == IMAGE.shape
    replace(FACES, threshold=0.9).save(tmp_path / "strict.npz")
    result = detens("detect", PHOTO, "--method", "agreement", "--model", tmp_path / "strict.npz")
    assert "nothing found" in result.out


@pytest.mark.parametrize("option", [("--backend", "exact"), ("--rotations", 4), ("--rule", "soft")])
def test_options_of_the_ensemble_are_refused(detens, option):
    result = detens("detect", PHOTO, "--method", "agreement", *option)
    assert (result.status, result.err) == (2, f"detens: {option[0]} goes with --method ensemble\n")


def test_evaluate_takes_the_method(detens, tmp_path):
    write_image(tmp_path / "a.png", IMAGE)
    objects = [{"box": [178, 85, 92, 92]}, {"box": [380, 380, 90, 90]}]  # a face and a helmet
    (tmp_path / "labels.jsonl").write_text(json.dumps({"file": "a.png", "objects": objects}))
    result = detens("evaluate", tmp_path / "labels.jsonl", "--method", "agreement", "--json")
    assert json.loads(result.out)["recall"] == 0.5
