"""Join the two papers: a detector as a model in the hierarchy, and a map as a source of unaries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.agreement.hierarchy import Stage
from detens_pgm.agreement.ranking import Ranking
from detens_pgm.agreement.shapes import Ellipse
from detens_pgm.agreement.views import CELLS, Model, Scene
from detens_pgm.ensemble import Candidates, Detection, Ensemble
from detens_pgm.formats.files import PathLike
from detens_pgm.formats.images import Image


@dataclass(frozen=True, eq=False)
class Detections(Stage):
    """Any detector as a stage. `detect` takes an image and gives objects with `box` and `score`.

    An object stands for a map: the ellipse in its box, times sigmoid((score - `middle`) / `scale`).
    Its value is that map's agreement with the ellipse. Let `detect` give weak objects too, so that
    the other models can speak for them.
    """

    detect: Callable[[Image], Iterable[Detection]]
    middle: float = 0.0
    scale: float = 1.0
    name: str = "detector"

    def __post_init__(self) -> None:
        if not (np.isfinite(self.middle) and 0 < self.scale < np.inf):
            raise ValueError("the sigmoid needs a finite middle and a scale above 0")

    def search(self, scene: Scene) -> Ranking:
        objects = list(self.detect(scene.image))
        if lengths := {len(o.box) for o in objects} - {4}:
            raise ValueError(
                f"{self.name} gave a box of {min(lengths)} values; expected x, y, width and height"
            )
        rows = np.reshape([[*o.box, o.score] for o in objects], (-1, 5))
        if np.isnan(rows).any() or np.isinf(rows[:, :4]).any() or (rows[:, 2:4] <= 0).any():
            raise ValueError(f"{self.name} gave NaN, an infinite coordinate or an empty box")
        probability = np.exp(-np.logaddexp(0, (self.middle - rows[:, 4]) / self.scale))
        values = Ellipse().with_itself(probability).clip(0)
        return Ranking.pooled([Ranking(rows[:, :2] + rows[:, 2:4] / 2, rows[:, 2:4], values)])


def with_unaries(
    candidates: Candidates,
    ensemble: Ensemble,
    model: Model,
    image: PathLike | ArrayLike | Scene,
    *,
    weight: float = 0.5,
    floor: float = 0.05,
) -> Candidates:
    """Return the candidates with `weight` times a map's log odds added to each one's unary.

    The probability is that of the model's best configuration in the candidate's cell, at the size
    of object that the candidate implies. It is kept `floor` away from 0 and 1, so that no map has a
    veto. Give the result to a `Detector`'s `detect`, `problem` or `factor_graph`.
    """
    slopes = ensemble.calibration[candidates.part, 0]
    if not (np.isfinite(weight) and 0 < floor <= 0.5):
        raise ValueError("the weight must be finite, and the floor above 0 and at most 0.5")
    if candidates.names != ensemble.shape.names or (slopes == 0).any():
        raise ValueError("the ensemble must have these candidates' parts, and use their scores")
    if not len(candidates):
        return candidates
    sizes = candidates.scale / ensemble.shape.sizes[candidates.part]
    scene = image if isinstance(image, Scene) else Scene(image, max(CELLS, sizes.min()))
    probability, views = np.full(len(candidates), 0.5), scene.views
    if views:
        nearest = abs(np.log(sizes[:, None] / [view.size for view in views])).argmin(1)
    for k, view in enumerate(views):
        if (here := nearest == k).any() and (maps := view.maps(model)):
            place = candidates.position[here] + (0.5 + 0.5j)
            rows = (place.imag / view.cell[1]).clip(0, view.shape[0] - 1).astype(int)
            columns = (place.real / view.cell[0]).clip(0, view.shape[1] - 1).astype(int)
            probability[here] = np.max([field[rows, columns] for field in maps.values()], axis=0)
    probability = probability.clip(floor, 1 - floor)
    added = weight * np.log(probability / (1 - probability))
    return replace(candidates, score=candidates.score + added / slopes)
