"""Skin colour: Gaussians in hue, saturation and intensity, one for each light and skin tone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detens_pgm.agreement.information import Maps
from detens_pgm.agreement.views import View
from detens_pgm.ensemble.candidates import Floats

_NARROWEST = 0.005  # a deviation of about one grey level
_ODDS = 0.37  # of skin, before a pixel's colour is seen


def hsi(rgb: ArrayLike) -> Maps:
    """Return hue, saturation and intensity of 8-bit RGB, on a new first axis.

    Hue is in turns from -0.5 to 0.5, red at 0. The others run from 0 to 1.

    Examples
    --------
    >>> hsi([0, 255, 0]).astype(float).round(2).tolist()
    [0.33, 1.0, 0.33]
    """
    red, green, blue = np.moveaxis(np.asarray(rgb), -1, 0).astype(np.float32, order="C")
    total = red + green + blue
    hue = np.arctan2(3**0.5 * (green - blue), 2 * red - green - blue) / (2 * np.pi)
    saturation = (total - 3 * np.minimum(np.minimum(red, green), blue)) / np.maximum(total, 1)
    return np.stack([hue, saturation, total / 765])


def _validate_rgb(rgb: ArrayLike, name: str) -> NDArray[Any]:
    """Refuse values on another scale than 0 to 255, which `hsi` would read as other colours."""
    pixels = np.asarray(rgb)
    expected = f"{name} needs pixels of R, G and B from 0 to 255"
    if pixels.shape[-1:] != (3,) or pixels.dtype.kind not in "iuf":
        raise ValueError(f"{expected}, got shape {pixels.shape} and dtype {pixels.dtype}")
    if pixels.dtype != np.uint8 and pixels.size:
        low, high = pixels.min(), pixels.max()
        is_unit_scale = pixels.dtype.kind == "f" and 0 < high <= 1
        if is_unit_scale or not 0 <= low <= high <= 255:
            raise ValueError(f"{expected}, got {pixels.dtype} values from {low:g} to {high:g}")
    return pixels


def fit_gaussian(colours: Maps) -> tuple[Floats, Floats]:
    """Return the maximum-likelihood means and deviations of (3, n) colours. Hue wraps round."""
    values = colours.astype(float)
    middle = np.angle(np.exp(2j * np.pi * values[0]).sum()) / (2 * np.pi)
    values[0] -= np.rint(values[0] - middle)
    means = values.mean(1)
    means[0] -= np.rint(means[0])
    return means, np.maximum(values.std(1), _NARROWEST)


@dataclass(frozen=True, eq=False, repr=False)
class SkinColours:
    """Named Gaussians with diagonal covariance; a row holds hue, saturation and intensity.

    As a model, it gives one map for each name, and none for a grey photo.

    Examples
    --------
    >>> colours = SkinColours.fit({"red": [[200, 40, 50], [180, 50, 40]]})
    >>> colours.probabilities([[190, 45, 45], [45, 190, 45]]).round().tolist()
    [[1.0, 0.0]]
    """

    name: ClassVar[str] = "colour"
    names: tuple[str, ...]
    means: Floats
    deviations: Floats

    def __post_init__(self) -> None:
        if not self.means.shape == self.deviations.shape == (len(self.names), 3):
            raise ValueError("each colour model needs a name, 3 means and 3 deviations")
        if not (self.names and all(self.names) and len(set(self.names)) == len(self.names)):
            raise ValueError("there must be a colour model, and each needs a name of its own")
        sound = (abs(self.means) <= 1) & (self.deviations >= 1e-4) & (self.deviations <= 1e4)
        if not sound.all():
            raise ValueError("a colour's means lie within 1, and its deviations above 0")

    @classmethod
    def fit(cls, samples: Mapping[str, ArrayLike]) -> Self:
        """Fit a Gaussian by maximum likelihood to each name's 8-bit RGB pixels."""
        fitted = []
        for name, given in samples.items():
            pixels = _validate_rgb(given, repr(name))
            if pixels.size == 0:
                raise ValueError(f"{name!r} needs at least one pixel")
            fitted.append(fit_gaussian(hsi(pixels.reshape(-1, 3))))
        means, deviations = np.reshape(fitted, (-1, 2, 3)).transpose(1, 0, 2)
        return cls(tuple(samples), means, deviations)

    def only(self, names: str | Iterable[str]) -> Self:
        """Return one or several of the Gaussians."""
        wanted = [names] if isinstance(names, str) else list(names)
        if unknown := [name for name in wanted if name not in self.names]:
            raise ValueError(f"no colour model {unknown[0]!r}; choose from {', '.join(self.names)}")
        rows = [self.names.index(name) for name in wanted]
        return type(self)(tuple(wanted), self.means[rows], self.deviations[rows])

    def log_densities(self, colours: Maps) -> Maps:
        """Return each Gaussian's log density at (3, n) colours, one row a Gaussian."""
        offsets = colours[:, None] - self.means.T.astype(np.float32)[..., None]
        offsets[0] -= np.rint(offsets[0])
        offsets *= (0.5**0.5 / self.deviations.T).astype(np.float32)[..., None]
        offsets *= offsets
        peaks = -np.log((2 * np.pi) ** 1.5 * self.deviations.prod(1)).astype(np.float32)
        return np.asarray(peaks[:, None] - offsets.sum(0))

    def probabilities(self, rgb: ArrayLike) -> Maps:
        """Return, for each Gaussian, each pixel's probability of being skin and not any colour."""
        colours = hsi(_validate_rgb(rgb, "rgb"))
        odds = np.exp(np.maximum(self.log_densities(colours.reshape(3, -1)), -30)) * _ODDS
        return np.asarray(odds / (1 + odds), np.float32).reshape(-1, *colours.shape[1:])

    def __call__(self, view: View) -> dict[str, Maps]:
        if not view.scene.coloured:
            return {}
        return dict(zip(self.names, self.probabilities(view.pixels()), strict=True))

    def __repr__(self) -> str:
        return f"SkinColours({', '.join(map(repr, self.names))})"
