"""What every plot shares: its size, users' text kept as text, and saving."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from PIL import Image as Pillow

from detens_pgm.formats.files import FileError, PathLike, naming, write_file
from detens_pgm.formats.outputs import OutputKind

_DPI = 120
_CREATOR = "detens_pgm plot"
_METADATA_BYTES = 2048  # Each format but PDF has its metadata this close to one end of the file.
_MATPLOTLIB_PDF_HEADER = b"%PDF-1.4\n%\xac\xdc \xab\xba\n"
# Plots of version 0.1.0 have no creator. These are the commands' figure sizes then, in inches.
_UNMARKED_SIZES = [
    (10, 4.2),
    (12, 3.8),
    *((10, 0.4 + 3.1 * row_count) for row_count in (2, 3)),
    *((12, 0.8 + 1.8 * row_count) for row_count in range(5)),
]


def new_figure(width: float = 6.4, height: float = 4.4) -> Figure:
    """Return an empty figure, sized in inches, that pyplot does not track."""
    return Figure((width, height), layout="constrained")


def literal(text: object) -> str:
    """Escape a name, which matplotlib would read as mathematics or hide from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def check_plot_suffix(path: PathLike) -> None:
    """Refuse, before the long work, a file type that matplotlib cannot write."""
    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise FileError(f"{path}: a plot's name must end in .png, .svg, .pdf or the like")


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure in the format that the suffix names."""
    check_plot_suffix(path)
    plot_format, buffer = Path(path).suffix[1:].lower(), io.BytesIO()
    with naming(path):
        figure.savefig(buffer, format=plot_format, dpi=_DPI, **_get_creator_options(plot_format))
    write_file(path, buffer.getvalue())


def _get_creator_options(plot_format: str) -> dict[str, Any]:
    """Return the arguments of `savefig` that store `_CREATOR`, if the format has metadata."""
    if plot_format in ("eps", "pdf", "png", "ps", "svg", "svgz"):
        return {"metadata": {"Creator": _CREATOR}}
    if plot_format in ("gif", "jpeg", "jpg"):
        return {"pil_kwargs": {"comment": _CREATOR}}
    if plot_format in ("tif", "tiff"):
        return {"pil_kwargs": {"software": _CREATOR}}
    return {"pil_kwargs": {"xmp": _CREATOR.encode()}} if plot_format in ("avif", "webp") else {}


def _is_plot(path: Path) -> bool:
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".svgz":
            content = gzip.decompress(content)
        if content.startswith(b"%PDF"):  # A paper that embeds a plot has its metadata too.
            return content.startswith(_MATPLOTLIB_PDF_HEADER) and _CREATOR.encode() in content
        metadata = content[:_METADATA_BYTES] + content[-_METADATA_BYTES:]
        return _CREATOR.encode() in metadata or _is_unmarked_plot(path)
    except (OSError, EOFError, zlib.error, Pillow.DecompressionBombError):
        return False


def _is_unmarked_plot(path: Path) -> bool:
    with Pillow.open(path, formats=["PNG"]) as image:
        return (
            str(image.info.get("Software")).startswith("Matplotlib")
            and round(image.info.get("dpi", [0])[0]) == _DPI
            and any(
                image.width == width * _DPI and abs(image.height - height * _DPI) < 1.5
                for width, height in _UNMARKED_SIZES
            )
        )


PLOT = OutputKind("a plot by detens", _is_plot)
