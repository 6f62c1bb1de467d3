"""Merge repeated records, so that no image or object is counted twice."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detens_pgm.formats.files import naming, whole_path
from detens_pgm.formats.labels.records import LabelledImage, LabelledObject, Labels


def merge_label_sets(label_sets: Iterable[Labels]) -> list[LabelledImage]:
    """Return each image once, in order of first appearance, with its labels from every set."""
    images: dict[Path, LabelledImage] = {}
    for labels in label_sets:
        for image in labels.images:
            path = whole_path(image.path)
            with naming(labels.source):
                images[path] = merge_images([images[path], image]) if path in images else image
    return list(images.values())


def merge_images(records: Sequence[LabelledImage]) -> LabelledImage:
    """Combine the records of one image. Equal objects and equal ignored boxes count once."""
    objects: dict[bytes, LabelledObject] = {}
    for target in (target for record in records for target in record.objects):
        key = target.box.tobytes() + target.points.tobytes()
        objects[key] = _merge_objects(objects[key], target) if key in objects else target
    boxes = dict.fromkeys(tuple(box) for record in records for box in record.ignore.tolist())
    ignore = np.reshape([*boxes], (-1, 4))
    return replace(records[0], objects=tuple(objects.values()), ignore=ignore)


def _merge_objects(first: LabelledObject, second: LabelledObject) -> LabelledObject:
    attributes = {**second.attributes, **first.attributes}
    # Values are compared as text, because NaN differs from itself.
    conflicts = [repr(k) for k, v in second.attributes.items() if str(v) != str(attributes[k])]
    if not np.array_equal(first.visible, second.visible):
        conflicts.append("visibility")
    if conflicts:
        raise ValueError(
            f"the object at {first.box.tolist()} is listed twice, with different {conflicts[0]}"
        )
    return replace(first, attributes=attributes)
