"""The paper's case study: colour with shape, templates with shape, then pairs of their maxima."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.agreement.colour import SkinColours
from detens_pgm.agreement.hierarchy import Pairs, WithShape
from detens_pgm.agreement.ranking import Hypothesis
from detens_pgm.agreement.shapes import Ellipse
from detens_pgm.agreement.templates import Templates
from detens_pgm.agreement.views import Scene
from detens_pgm.formats.agreement import Settings, Stored, read_agreement, write_agreement
from detens_pgm.formats.files import FileError, PathLike

if TYPE_CHECKING:
    from detens_pgm.formats.labels import Labels

BUNDLED = {"face": Path(__file__).parents[1] / "models" / "agreement.npz"}


@dataclass(frozen=True, eq=False, repr=False)
class AgreementDetector:
    """Finds upright faces where colour, templates and shape agree (Kruppa and Schiele, section 3).

    `threshold` and `min_size` are the defaults of `detect`; `unsupported` and `silent` are as in
    `Pairs`. It never changes, and threads may share it; make variants with `dataclasses.replace`.

    Examples
    --------
    >>> from detens_pgm.demo import PHOTO
    >>> face = AgreementDetector.load("face").detect(PHOTO)[0]
    >>> x, y, width, height = face.box
    >>> x < 225 < x + width and y < 120 < y + height
    True
    """

    colours: SkinColours
    templates: Templates
    shape: Ellipse = field(default_factory=Ellipse)
    threshold: float = 0.0
    min_size: float = 64
    unsupported: float = 0.015
    silent: float = 0.05

    def __post_init__(self) -> None:
        if not (0 <= self.unsupported <= 1 and 0 <= self.silent <= 1):
            raise ValueError("`unsupported` and `silent` are agreements, from 0 to 1")
        if not (self.threshold < np.inf and 1 <= self.min_size < np.inf):
            raise ValueError("the threshold must be a number, and the minimum size at least 1")

    @staticmethod
    def locate(model: PathLike) -> PathLike:
        """Return the file of a bundled model's name, or else `model`, which must exist."""
        path = BUNDLED.get(model, model) if isinstance(model, str) else model
        if not Path(path).exists():
            raise FileError(f"{path}: no such file; the bundled models are {', '.join(BUNDLED)}")
        return path

    @classmethod
    def load(cls, model: PathLike = "face") -> Self:
        """Open a bundled model by name, or a file."""
        return read_agreement(cls.locate(model), cls._from_stored)

    @classmethod
    def _from_stored(cls, stored: Stored) -> Self:
        settings, means, deviations, patterns = stored
        return cls(
            SkinColours(settings.colours, means, deviations),
            Templates(patterns, settings.slope, settings.middle),
            Ellipse(settings.aspects, settings.window),
            -np.inf if settings.threshold is None else settings.threshold,
            settings.min_size,
            settings.unsupported,
            settings.silent,
        )

    def save(self, path: PathLike) -> None:
        """Write the model as one `.npz`."""
        colours, templates = self.colours, self.templates
        settings = Settings(
            colours=colours.names,
            slope=float(templates.slope),
            middle=float(templates.middle),
            aspects=tuple(map(float, self.shape.aspects)),
            window=float(self.shape.window),
            unsupported=float(self.unsupported),
            silent=float(self.silent),
            threshold=float(self.threshold),
            min_size=float(self.min_size),
        )
        patterns = templates.patterns.astype(np.float32)
        stored = Stored(settings, colours.means, colours.deviations, patterns)
        write_agreement(path, stored, self._from_stored)

    @classmethod
    def fit(
        cls,
        labels: "PathLike | Labels | Sequence[PathLike | Labels]",
        backgrounds: PathLike | Sequence[PathLike],
        *,
        colours: int = 8,
        templates: int = 4,
        seed: int = 0,
    ) -> Self:
        """Fit up to so many colours and templates to labelled boxes; keypoints are not needed.

        `backgrounds` are images or folders with no object in them. A fifth of the images is held
        out, to set the threshold at 0.1 false positives an image. A `seed` fixes the result.
        """
        from detens_pgm.agreement import fitting
        from detens_pgm.formats.labels import Labels, read_labels

        given = [labels] if isinstance(labels, str | os.PathLike | Labels) else labels
        sets = [each if isinstance(each, Labels) else read_labels(each) for each in given]
        folders = [backgrounds] if isinstance(backgrounds, str | os.PathLike) else backgrounds
        rng = np.random.default_rng(seed)
        material, held_out = fitting.split(sets, folders, rng)
        model = cls(*fitting.fit_models(material, colours, templates, rng))
        threshold, silent = fitting.operating_point(model.hierarchy, held_out)
        return replace(model, threshold=threshold, silent=silent)

    @cached_property
    def hierarchy(self) -> Pairs:
        """The three stages, ready to be combined with further models."""
        by_template, by_colour = (WithShape(m, self.shape) for m in (self.templates, self.colours))
        return Pairs(by_template, by_colour, self.unsupported, self.silent)

    def select_colour(self, image: PathLike | ArrayLike | Scene) -> str | None:
        """Return the colour model that agrees best with the other models on this image.

        `None` means that the photo is grey, or that no colour model agrees with them anywhere.
        """
        labels = self.hierarchy.rank(image, min_size=self.min_size).configurations
        return next((str(name) for name in labels.get(self.colours.name, ()) if name), None)

    def with_colour(self, name: str) -> Self:
        """Return the detector with one colour model only."""
        return replace(self, colours=self.colours.only(name))

    def detect(
        self,
        image: PathLike | ArrayLike | Scene,
        *,
        threshold: float | None = None,
        min_size: float | None = None,
    ) -> list[Hypothesis]:
        """Return the faces in a file or an RGB or grey array, best first.

        Each takes the colour model that agrees best there, and names it in its `configuration`.
        A score is in nats. `threshold=-inf` keeps every hypothesis. A `Scene` brings its own
        minimum size.
        """
        least = self.threshold if threshold is None else threshold
        if least != least:
            raise ValueError("the threshold must be a number")
        smallest = self.min_size if min_size is None else min_size
        ranking = self.hierarchy.rank(image, min_size=smallest)
        return list(ranking.take(ranking.values >= least).merged())

    def __repr__(self) -> str:
        models = f"{len(self.colours.names)} colours, {len(self.templates.patterns)} templates"
        return f"AgreementDetector({models}, threshold={self.threshold:.3g})"
