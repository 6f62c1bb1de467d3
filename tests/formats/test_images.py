import io
import os
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from detens_pgm.formats.files import FileError
from detens_pgm.formats.images import as_image, image_files, image_size, read_image, write_image
from tests.formats.assertions import allow_file_error

# Pillow warns of the damaged and oversized files that these tests make.
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin", "ignore:Image size")

# Smooth, so that lossy formats stay close, and short of white, so that stretching would show.
ROWS, COLUMNS = np.mgrid[:32, :48]
RGB = np.dstack([4 * COLUMNS, 5 * ROWS, 200 - 2 * ROWS - 2 * COLUMNS]).astype(np.uint8)
GREY = RGB[..., 0]
STORED = {  # How a camera stores the picture under each EXIF orientation.
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.transpose(1, 0, 2),
    6: np.rot90(RGB),
    7: RGB[::-1, ::-1].transpose(1, 0, 2),
    8: np.rot90(RGB, -1),
}


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif.tobytes()}


def encoded(kind, **options):
    Image.fromarray(RGB).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def distance(a, b):
    assert (a.dtype, a.shape) == (np.uint8, b.shape)
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize(
    ("name", "mode", "options", "error"),
    [
        ("a.png", "RGB", {}, 0),
        ("a.png", "RGBA", {}, 0),
        ("a.BMP", "RGB", {}, 0),
        ("é [1] (b).TIFF", "RGB", {"compression": "tiff_lzw"}, 0),
        ("a.tif", "CMYK", {}, 0),
        ("a.webp", "RGB", {"lossless": True}, 0),
        ("a.JPG", "RGB", {"progressive": True, "quality": 95}, 2),
        ("a.jpg", "CMYK", {"quality": 95}, 2),
        ("a.gif", "RGB", {}, 4),
    ],
)
def test_ordinary_files_give_the_picture(tmp_path, name, mode, options, error):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, **options)
    assert distance(read_image(tmp_path / name), RGB) <= error
    assert image_size(tmp_path / name) == (48, 32)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_give_the_same_values_as_eight(tmp_path, suffix):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / f"a.{suffix}")
    assert distance(read_image(tmp_path / f"a.{suffix}"), GREY) == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_photo_is_turned_as_shown(tmp_path, suffix, orientation):
    Image.fromarray(STORED[orientation]).save(
        path := tmp_path / f"a.{suffix}", **oriented(orientation)
    )
    assert distance(read_image(path), RGB) < 3
    assert image_size(path) == (48, 32)


def test_a_palette_is_looked_up_and_transparency_is_white(tmp_path):
    picture = Image.new("P", (2, 1))
    picture.putpalette([10, 20, 30, 0, 0, 0])
    picture.putpixel((1, 0), 1)
    picture.save(tmp_path / "a.png", transparency=1)
    assert read_image(tmp_path / "a.png").tolist() == [[[10, 20, 30], [255, 255, 255]]]


@pytest.mark.parametrize(
    "array",
    [
        RGB / 255,
        RGB.astype(np.float32),
        RGB.astype(np.int64),
        (RGB.astype(np.uint16) * 257).astype(">u2"),
        np.rint(RGB * (4095 / 255)).astype(np.uint16),
        np.asfortranarray(RGB),
        np.broadcast_to(RGB, RGB.shape),
        np.dstack([RGB, np.full_like(GREY, 255)]),
        np.dstack([RGB, np.ones_like(GREY)]) / [255, 255, 255, 1],
        RGB.tolist(),
        Image.fromarray(RGB),
    ],
)
def test_arrays_of_any_type_and_layout_give_the_picture(array):
    before = np.array(array)
    assert distance(as_image(array), RGB) == 0
    assert as_image(array).flags.c_contiguous
    assert np.array_equal(array, before)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (None, "shape"),
        (np.zeros((3, 8, 8)), "shape"),
        (np.full((4, 4), np.nan), "NaN"),
        (np.full((4, 4), "a"), "holds numbers"),
        (np.broadcast_to(0, (20_000, 20_000)), "150 megapixels"),
    ],
)
def test_what_is_no_picture_is_refused(array, message):
    with pytest.raises(ValueError, match=message):
        as_image(array)


def claiming(side):
    png = encoded("PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"hello", "not an image"),
        (encoded("EPS"), "not an image"),
        (encoded("JPEG")[:-60], "cut short"),
        (encoded("PNG")[:-40], "cut short"),
        (claiming(13_000), "150 megapixels"),
        (claiming(100_000), "150 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(FileError, match=rf"a\.jpg: .*{message}"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP"])
@given(st.dictionaries(st.integers(0, 160), st.integers(0, 255), min_size=1, max_size=3))
def test_a_damaged_header_gives_a_picture_or_a_file_error(tmp_path, kind, changes):
    content = bytearray(encoded(kind, **oriented(6)))
    for at, value in changes.items():
        content[at % len(content)] = value
    (tmp_path / "a").write_bytes(content)
    with allow_file_error(tmp_path / "a"):
        size = image_size(tmp_path / "a")
        if size[0] * size[1] < 10**6:
            assert read_image(tmp_path / "a").shape[1::-1] == size


@pytest.mark.parametrize("suffix", ["png", "JPG", "jfif", "tif", "webp", "bmp", "gif", "ppm"])
def test_what_is_written_reads_back(tmp_path, suffix):
    write_image(tmp_path / f"a.{suffix}", RGB)
    assert distance(read_image(tmp_path / f"a.{suffix}"), RGB) < 4


@pytest.mark.parametrize("name", ["a", "a.txt", "a.psd"])
def test_a_suffix_that_cannot_be_written_is_refused(tmp_path, name):
    with pytest.raises(FileError, match=r"must end in \.png"):
        write_image(tmp_path / name, RGB)
    assert not list(tmp_path.iterdir())


def test_a_folder_gives_its_images_in_order_and_no_strays(tmp_path):
    wanted = ["B.JPG", "a [1].png", "é.webp", "sub/c.tiff"]
    for name in [*wanted, "notes.txt", "Thumbs.db", "._B.JPG", ".cache/d.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = image_files([tmp_path, tmp_path / "absent.txt"])
    assert list(found) == [tmp_path / name for name in [*wanted, "absent.txt"]]


def test_a_folder_that_cannot_be_listed_is_not_passed_over(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    (tmp_path / "locked").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    assert list(image_files([tmp_path])) == [tmp_path / "locked"]


@pytest.mark.parametrize(
    "array",
    [
        (RGB - RGB.mean()) / RGB.std(),
        (RGB / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        np.linspace(-0.2, 2.6, 64).reshape(8, 8),  # a bright photo, normalised likewise
        (np.eye(100) - 0.01) / 0.1,  # a dark one
        RGB / 127.5 - 1,
        RGB - RGB.mean(),
        RGB.astype(np.int16) - 128,
    ],
)
def test_a_normalised_array_is_refused_with_its_range(array):
    with pytest.raises(ValueError, match=f"got {array.min():.4g} to {array.max():.4g};"):
        as_image(array)


@pytest.mark.parametrize("white", [1, 255])
def test_the_overshoot_of_a_filter_is_clipped(white):
    step = Image.fromarray(np.float32(white) * (COLUMNS // 8 % 2).astype(np.float32))
    array = np.asarray(step.resize((144, 96), Image.Resampling.LANCZOS))
    assert array.min() < -0.05 * white
    assert distance(as_image(array), array.clip(0, white) * 255 / white) < 0.5


def test_a_normalised_file_is_not_called_damaged(tmp_path):
    Image.fromarray(GREY / np.float32(94) - 1).save(tmp_path / "a.tif")
    with pytest.raises(FileError, match=r"a\.tif: pixel values .* got -1 to 1;"):
        read_image(tmp_path / "a.tif")
