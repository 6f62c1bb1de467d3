"""An image at the sizes where objects are 64 pixels, and upright crops cut from it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from detens_pgm.ensemble.candidates import Floats, Points
from detens_pgm.ensemble.shape import Poses
from detens_pgm.parts.channels import OBJECT_PIXELS, Bytes

LEVELS_AN_OCTAVE = 3
MAX_SCANNED_PIXELS = 150_000_000
_SMALLEST_SIDE = 36  # an object cut by the border can be larger than its image
HALF = 0.5 + 0.5j  # from a pixel's centre to its corner


def check_min_size(min_size: float) -> None:
    """Raise `ValueError` unless a pyramid can start at objects of `min_size` pixels."""
    if not 1 <= min_size <= 1e6:
        raise ValueError(f"the minimum size must be from 1 to a million pixels, not {min_size}")


def to_grey(image: Bytes) -> Bytes:
    """Return the luma of an RGB image, or a grey image as it is."""
    if image.ndim == 2 or image.size == 0:
        return image.reshape(image.shape[:2])
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)


def resized(grey: Bytes, zoom: float) -> Bytes:
    """Scale about the image's corner without aliasing. Exact halvings are OpenCV's fast case."""
    while zoom <= 0.5 and min(grey.shape) > 1:
        grey = np.asarray(cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        zoom *= 2
    if zoom == 1 or min(grey.shape) * zoom < 1:
        return grey
    return np.asarray(cv2.resize(grey, None, fx=zoom, fy=zoom), np.uint8)


def cut(grey: Bytes, middle: complex, step: complex, size: tuple[int, int]) -> Bytes:
    """Return a (height, width) crop about `middle`, whose pixels lie `step` apart along a row."""
    corner = middle - step * complex(size[1] - 1, size[0] - 1) / 2
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(grey, matrix, size[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(crop, np.uint8)


def upright(image: Bytes, turn: complex, border: int) -> tuple[Bytes, complex]:
    """Return the whole image turned back by `turn`, with a border, and where its corner came from.

    Measured from the corners, a point `p` of the result is at `origin + turn * p` in the image.
    """
    if turn == 1 or image.size == 0:
        if border:
            sides = border, border, border, border
            image = np.asarray(cv2.copyMakeBorder(image, *sides, cv2.BORDER_REPLICATE))
        return image, -2 * HALF * border
    (height, width), cos, sin = image.shape[:2], abs(turn.real), abs(turn.imag)
    tall = round(height * cos + width * sin) + 2 * border
    wide = round(width * cos + height * sin) + 2 * border
    middle = complex(width, height) / 2
    return cut(image, middle - HALF, turn, (tall, wide)), middle - turn * complex(wide, tall) / 2


@dataclass(frozen=True)
class Pyramid:
    """Level `k` is the image scaled by `zooms[k]`."""

    levels: list[Bytes]
    zooms: Floats

    @classmethod
    def of(cls, grey: Bytes, min_size: float) -> Self:
        """Build the levels for objects from `min_size` pixels to the whole image."""
        check_min_size(min_size)
        zoom = OBJECT_PIXELS / min_size
        if grey.size * zoom**2 > MAX_SCANNED_PIXELS:
            raise ValueError(
                f"a minimum size of {min_size:g} would enlarge the image past "
                f"{MAX_SCANNED_PIXELS // 10**6} megapixels; raise it"
            )
        zooms = zoom * 0.5 ** (np.arange(64) / LEVELS_AN_OCTAVE)
        zooms = zooms[zooms * min(grey.shape) >= _SMALLEST_SIDE]
        levels = [resized(grey, zoom)] if len(zooms) else []
        for k in range(1, len(zooms)):
            finer = max(0, k - LEVELS_AN_OCTAVE)
            levels.append(resized(levels[finer], 0.5 ** ((k - finer) / LEVELS_AN_OCTAVE)))
        return cls(levels, zooms)

    def crops(self, poses: Poses, middle: complex, size: tuple[int, int]) -> Bytes:
        """Cut each object out upright and 64 pixels large, about the shape's point `middle`."""
        steps: Points = poses.axis / OBJECT_PIXELS
        chosen = (np.searchsorted(-self.zooms, -0.9 / abs(steps)) - 1).clip(0)
        zoom = self.zooms[chosen]
        middles = (poses.centre + poses.axis * middle + HALF) * zoom - HALF
        places = zip(chosen.tolist(), middles.tolist(), (steps * zoom).tolist(), strict=True)
        return np.array([cut(self.levels[k], at, step, size) for k, at, step in places])
