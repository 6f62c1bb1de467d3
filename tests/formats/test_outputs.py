import os

import pytest
from matplotlib.figure import Figure

from detens_pgm.formats.files import FileError
from detens_pgm.formats.outputs import UAI_RESULTS, check_outputs, check_replaceable
from detens_pgm.plotting.figures import PLOT, new_figure, save_figure


def test_two_outputs_cannot_be_one_file(tmp_path):
    with pytest.raises(FileError, match=r"A\.png: is given for two outputs"):
        check_outputs((tmp_path / "a.png", PLOT), (None, None), (tmp_path / "A.png", PLOT))


@pytest.mark.parametrize("content", ["", "MPE\n2 0 1\n", "MPE\r\n2 0 1\r\n"])
def test_an_empty_file_or_an_earlier_output_is_replaceable_unless_read_only(
    tmp_path, monkeypatch, content
):
    (path := tmp_path / "result").write_text(content)
    check_replaceable(path, UAI_RESULTS["MAP"])
    monkeypatch.setattr(os, "access", lambda *_: False)  # Modes do not restrict the superuser.
    with pytest.raises(FileError, match="result: is read-only"):
        check_replaceable(path, UAI_RESULTS["MAP"])


@pytest.mark.parametrize("suffix", ["png", "svg", "svgz", "pdf", "eps", "JPG", "tif", "webp"])
def test_a_plot_is_told_from_another_matplotlib_figure(tmp_path, suffix):
    (figure := new_figure()).subplots().plot([0, 1])
    save_figure(figure, path := tmp_path / f"plot.{suffix}")
    assert PLOT.matches(path)
    figure.savefig(path, dpi=120)
    assert not PLOT.matches(path)


def test_a_png_without_a_creator_is_recognised_by_its_size_and_resolution(tmp_path):
    Figure((10, 4.2)).savefig(path := tmp_path / "plot.png", dpi=120)
    assert PLOT.matches(path)
    Figure((12, 5.04)).savefig(path, dpi=100)
    assert not PLOT.matches(path)
