"""Stored models of the agreement method: colour Gaussians, templates and an ellipse."""

from collections.abc import Callable
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from detens_pgm.formats.archive import Loaded, Versioned, open_archive, read_archive, write_archive
from detens_pgm.formats.files import PathLike

FORMAT = Versioned(format_version=1, method="agreement")
MAX_BYTES = 16 * 2**20  # unpacked


class Settings(msgspec.Struct):
    """The numbers and names of a model. A `threshold` of `None` is minus infinity."""

    colours: tuple[str, ...]
    slope: float
    middle: float
    aspects: tuple[float, ...]
    window: float
    unsupported: float
    silent: float
    threshold: float | None
    min_size: float


class _Header(Versioned, kw_only=True):
    settings: Settings


class Stored(NamedTuple):
    """What a file holds. Reading checks the types; the models check shapes and ranges."""

    settings: Settings
    means: NDArray[np.float64]
    deviations: NDArray[np.float64]
    patterns: NDArray[np.float32]


def write_agreement(path: PathLike, stored: Stored, build: Callable[[Stored], object]) -> None:
    """Write a model, unless `read_agreement` with the same `build` would refuse it."""
    header = _Header(FORMAT.format_version, FORMAT.method, settings=stored.settings)
    arrays: dict[str, Any] = dict(zip(Stored._fields[1:], stored[1:], strict=True))
    write_archive(path, header, arrays, lambda file: build(_decode_stored(file)))


def read_agreement(path: PathLike, build: Callable[[Stored], Loaded]) -> Loaded:
    """Read a model. `build` validates the file's content and constructs the detector."""
    return read_archive(path, lambda file: build(_decode_stored(file)))


def _decode_stored(file: IO[bytes]) -> Stored:
    with open_archive(file, _Header, FORMAT, MAX_BYTES) as (header, arrays):
        return Stored(
            header.settings,
            arrays["means"].astype(np.float64, casting="safe"),
            arrays["deviations"].astype(np.float64, casting="safe"),
            arrays["patterns"].astype(np.float32, casting="safe"),
        )
