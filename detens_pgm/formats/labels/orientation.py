"""Convert labels from an image's stored pixels to the image as shown, after EXIF rotation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detens_pgm.formats.images import read_orientation
from detens_pgm.formats.labels.drafts import DraftImage, DraftObject, Point

# EXIF orientation -> whether to swap x and y, then whether to mirror x, then y.
_TRANSFORMS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def apply_exif_orientation(image: DraftImage, path: Path, size: tuple[int, int]) -> DraftImage:
    """Return `image` in the coordinates of the file as shown, which has `size` (width, height)."""
    orientation = read_orientation(path)
    if orientation not in _TRANSFORMS:
        return image
    swap_axes, mirror_x, mirror_y = _TRANSFORMS[orientation]
    if swap_axes and image.size == size != size[::-1]:
        return image  # The declared size shows that the labelling tool applied the rotation.

    def transform_box(box: Sequence[float]) -> list[float]:
        x, y, width, height = (box[1], box[0], box[3], box[2]) if swap_axes else box
        x = size[0] - x - width if mirror_x else x
        y = size[1] - y - height if mirror_y else y
        return [x, y, width, height]

    def transform_point(point: Point) -> Point:
        x, y, _, _ = transform_box([point[0], point[1], 1, 1])  # A point is a pixel's index.
        return x, y, point[2]

    def transform_object(target: DraftObject) -> DraftObject:
        points = {name: transform_point(point) for name, point in target.points.items()}
        return replace(target, box=target.box and transform_box(target.box), points=points)

    return replace(
        image,
        objects=list(map(transform_object, image.objects)),
        ignore=list(map(transform_box, image.ignore)),
        size=image.size[::-1] if swap_axes else image.size,
    )
