from types import SimpleNamespace

import numpy as np
import pytest

from detens_pgm.agreement import Detections, SkinColours
from detens_pgm.agreement.lights import relit


@pytest.mark.parametrize("pixel", [[0.8, 0.6, 0.5], [-20, 60, 40], [900, 60, 40]])
def test_colours_on_another_scale_are_refused(pixel):
    message = f"from 0 to 255, got .* from {min(pixel)} to {max(pixel)}"
    with pytest.raises(ValueError, match=message):
        SkinColours.fit({"skin": [pixel]})
    with pytest.raises(ValueError, match=message):
        SkinColours.fit({"skin": [[200, 150, 130]]}).probabilities([pixel])


@pytest.mark.parametrize("image", [np.ones((256, 2), bool)[:, 0], np.full((2, 2), -1)])
def test_relit_refuses_pixels_that_would_be_read_as_a_mask_or_negative_indices(image):
    with pytest.raises(ValueError, match="integers from 0 to 255"):
        relit(image, 1.0)


def test_boxes_of_another_length_are_not_regrouped():
    circles = [SimpleNamespace(box=(30, 30, 9), score=1.0)] * 5
    with pytest.raises(ValueError, match="a box of 3 values"):
        Detections(lambda image: circles).rank(np.zeros((96, 96), np.uint8))
