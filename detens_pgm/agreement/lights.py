"""Simulated lights, for fitting colour models and for challenging them as the paper does."""

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.formats.images import Image

_GAMMA = 2.2
_LINEAR = (np.arange(256, dtype=np.float32) / 255) ** _GAMMA


def relit(image: Image, gain: ArrayLike, glare: ArrayLike = 0.0) -> Image:
    """Multiply linear RGB by `gain` and add `glare`, as a light would; the camera then clips."""
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "iu" or pixels.min(initial=0) < 0 or pixels.max(initial=0) > 255:
        raise ValueError(f"image must hold integers from 0 to 255, got dtype {pixels.dtype}")
    linear = _LINEAR[pixels] * np.asarray(gain, np.float32) + np.asarray(glare, np.float32)
    return np.asarray(np.rint(255 * linear.clip(0, 1) ** (1 / _GAMMA)), np.uint8)
