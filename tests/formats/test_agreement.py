import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detens_pgm import Detector
from detens_pgm.agreement import AgreementDetector, Ellipse
from detens_pgm.demo import PHOTO
from detens_pgm.formats import agreement
from detens_pgm.formats.files import FileError
from detens_pgm.formats.images import read_image
from tests.formats.assertions import allow_file_error

VERSION_1 = Path(__file__).with_name("agreement-1.npz")
ARRAYS = dict(np.load(VERSION_1))
IMAGE = read_image(PHOTO)[40:220, 130:310]


def saved(folder, settings=(), version=1, **arrays):
    header = json.loads(ARRAYS["header"].tobytes()) | {"format_version": version}
    header["settings"].update(settings)
    entries = ARRAYS | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)} | arrays
    np.savez(folder / "model.npz", **{k: v for k, v in entries.items() if v is not None})
    return folder / "model.npz"


def test_format_1_is_still_read():
    x, y, width, height = AgreementDetector.load(VERSION_1).detect(IMAGE)[0].box
    assert (x + width / 2, y + height / 2) == pytest.approx((93, 85), abs=15)


def test_a_model_comes_back_the_same(tmp_path):
    changes = {"threshold": -np.inf, "min_size": 40, "unsupported": 0.002, "silent": 0.2}
    model = replace(AgreementDetector.load(), shape=Ellipse((1, 1.4), 1.8), **changes)
    model.save(tmp_path / "no suffix")
    again = AgreementDetector.load(tmp_path / "no suffix")
    for image in IMAGE, IMAGE[..., 0]:
        assert again.detect(image) == model.detect(image) != []


def test_a_newer_format_gets_a_clear_message(tmp_path):
    with pytest.raises(FileError, match=r"model\.npz: .*format 2.*upgrade"):
        AgreementDetector.load(saved(tmp_path, {"colours": None}, version=2))


def test_a_model_of_the_other_method_is_named_as_such(tmp_path):
    with pytest.raises(FileError, match="for the agreement method"):
        Detector.load(VERSION_1)
    Detector.load("face").save(tmp_path / "parts.npz")
    with pytest.raises(FileError, match="for the ensemble method"):
        AgreementDetector.load(tmp_path / "parts.npz")


def test_a_model_past_the_limit_is_refused(tmp_path):
    with pytest.raises(FileError, match="limit of 16 MB"):
        AgreementDetector.load(saved(tmp_path, patterns=np.zeros(17 << 20, np.uint8)))


@pytest.mark.parametrize("name", ["means", "deviations", "patterns"])
def test_a_missing_or_wrong_array_is_an_error(tmp_path, name):
    array = ARRAYS[name]
    shapes = array[:0], array[:, :-1], array[0], array.flat[0]
    for wrong in (None, *shapes, array * np.nan, array.astype(str), array.astype(object)):
        with pytest.raises(FileError, match=r"model\.npz: "):
            AgreementDetector.load(saved(tmp_path, **{name: wrong}))


WRONG = {
    "colours": [[], ["a", "a"], 3],
    "slope": [0, -1, 1e300, None],
    "middle": [1e300],
    "aspects": [[], [0], [1e9], [1] * 1000],
    "window": [0, 1e9],
    "unsupported": [-1],
    "silent": [-1],
    "min_size": [0],
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_setting_is_an_error(tmp_path, name):
    for wrong in WRONG[name]:
        with pytest.raises(FileError, match=r"model\.npz: "):
            AgreementDetector.load(saved(tmp_path, {name: wrong}))


@given(st.integers(0, VERSION_1.stat().st_size - 1), st.booleans())
def test_a_damaged_file_is_an_error_or_the_same_model(damaged, place, cut):
    path = damaged(VERSION_1, place, cut)
    with allow_file_error(path):
        found = AgreementDetector.load(path).detect(IMAGE)
        assert found == AgreementDetector.load(VERSION_1).detect(IMAGE)


@given(
    st.fixed_dictionaries(
        {
            "threshold": st.floats(max_value=1e308),
            "min_size": st.floats(1, 1e308),
            "unsupported": st.floats(0, 1),
            "silent": st.floats(0, 1),
        }
    )
)
def test_any_valid_settings_round_trip(tmp_path, settings):
    replace(AgreementDetector.load(VERSION_1), **settings).save(tmp_path / "model.npz")
    assert settings.items() <= vars(AgreementDetector.load(tmp_path / "model.npz")).items()


def test_save_refuses_whatever_load_would(tmp_path, monkeypatch):
    detector = AgreementDetector.load(VERSION_1)
    monkeypatch.setattr(agreement, "MAX_BYTES", 1000)
    with pytest.raises(FileError, match=r"model\.npz: the model cannot be saved: .*limit"):
        detector.save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
