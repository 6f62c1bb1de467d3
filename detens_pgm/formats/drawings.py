"""Recognise the images that `detens detect --draw` writes."""

from pathlib import Path

from PIL import Image as Pillow

from detens_pgm.formats.outputs import read_prefix

DRAWING_COMMENT = "detens_pgm drawing"
DRAWING_SUFFIXES = (".jpg", ".jpeg", ".png")
_HEADER_BYTES = 128  # Pillow writes the comment directly after the fixed-size header.
_DIRECTORY_MARKER = ".detens-drawings"
_QUALITY_92_LUMA_ROW = [3, 2, 2, 3, 4, 6, 8, 10]  # of the JPEG quantisation table


def is_drawing(path: Path) -> bool:
    """Return whether `path` is an image with `DRAWING_COMMENT`. An unreadable file is not."""
    try:
        if path.suffix.lower() not in DRAWING_SUFFIXES or not path.is_file():
            return False
        return DRAWING_COMMENT.encode() in read_prefix(path, _HEADER_BYTES)
    except OSError:
        return False


def is_uncommented_drawing(path: Path, output_directory: Path) -> bool:
    """Return whether `path` may be a drawing from before drawings had a comment.

    Their `output_directory` has a marker file instead. The encoder's settings are tested too,
    since a user may have added photos to it.
    """
    try:
        if not (output_directory / _DIRECTORY_MARKER).exists() or not path.is_file():
            return False
        if output_directory.resolve() not in path.resolve().parents:
            return False
        with Pillow.open(path, formats=["JPEG", "PNG"]) as image:
            if image.mode != "RGB" or any(not str(key).startswith("jfif") for key in image.info):
                return False
            tables = getattr(image, "quantization", None)
            return tables is None or list(tables.get(0, ()))[:8] == _QUALITY_92_LUMA_ROW
    except (OSError, ValueError, Pillow.DecompressionBombError):
        return False
