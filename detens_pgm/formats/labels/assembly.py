"""Check a draft against its images, and bring it to the one form that every format shares."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import ArrayLike

from detens_pgm.formats.files import whole_path
from detens_pgm.formats.images import image_size
from detens_pgm.formats.labels.drafts import (
    HIDDEN,
    UNLABELLED,
    VISIBLE,
    Draft,
    DraftImage,
    DraftObject,
    point_order,
    within,
)
from detens_pgm.formats.labels.duplicates import merge_images
from detens_pgm.formats.labels.orientation import apply_exif_orientation
from detens_pgm.formats.labels.records import Floats, LabelledImage, LabelledObject, Labels
from detens_pgm.formats.path_index import list_unicode_forms

MAX_POINTS = 2000
MAX_COORDINATE = 1e7
_SIDES = {"left": "right", "Left": "Right", "LEFT": "RIGHT", "l": "r", "L": "R"}
_SIDES |= {right: left for left, right in _SIDES.items()}
_SIDE = re.compile("[Ll]eft|LEFT|[Rr]ight|RIGHT|^[lrLR](?=[_ .-])|(?<=[_ .-])[lrLR]$")


def assemble(draft: Draft, source: Path) -> Labels:
    """Return the draft's labels, with images sorted, merged if listed twice, and deduplicated."""
    if not draft.images:
        raise ValueError("lists no images")
    names = draft.point_names or point_order(o for image in draft.images for o in image.objects)
    if len(names) > MAX_POINTS:
        raise ValueError(f"has {len(names)} points an object; the limit is {MAX_POINTS}")
    rows = {name: row for row, name in enumerate(names)}
    if len(rows) < len(names):
        raise ValueError(f"two points are named {max(names, key=names.count)!r}")
    images: dict[Path, LabelledImage] = {}
    for entry in draft.images:
        with within(entry.record):
            image = _image(entry, rows, draft)
            path = whole_path(image.path)
            if Path(name := images.get(path, image).name) != Path(image.name):
                raise ValueError(f"{name} and {image.name} both lead to {image.path}")
            images[path] = merge_images([images[path], image] if path in images else [image])
    ordered = sorted(images.values(), key=lambda image: image.path.as_posix())
    counted = (i if i.id != "" else replace(i, id=number) for number, i in enumerate(ordered, 1))
    return Labels(source, tuple(names), tuple(counted), _mirror(draft, names), draft.category_id)


def _image(draft: DraftImage, rows: Mapping[str, int], whole: Draft) -> LabelledImage:
    name = draft.name.replace("\\", "/")
    paths = (path for form in list_unicode_forms(name) for path in _places(form, whole))
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        raise ValueError(
            f"the image {name} is missing from {whole.folders[0]}; --images names another folder"
        )
    size = image_size(path)
    if draft.ignores_exif:
        draft = apply_exif_orientation(draft, path, size)
    if any(claimed and claimed != real for claimed, real in zip(draft.size, size, strict=True)):
        raise ValueError(
            f"{name} is {size[0]}x{size[1]} as shown (after any EXIF rotation), "
            f"but was labelled at {draft.size[0]}x{draft.size[1]}"
        )
    objects = []
    for number, entry in enumerate(draft.objects, 1):
        with within(f"object {number}"):
            target = _object(entry, rows, size)
        # An empty box with no labelled point is a labelling tool's placeholder.
        if target.box[2:].all() or target.labelled.any():
            objects.append(target)
    ignore = np.reshape([_box(box) for box in draft.ignore], (-1, 4))
    identity = "" if draft.id is None else draft.id
    return LabelledImage(path, tuple(objects), ignore, *size, name, draft.record, identity)


def _places(name: str, draft: Draft) -> Iterator[Path]:
    yield from (folder / name for folder in draft.folders)
    written = PureWindowsPath(name)
    if written.anchor or draft.moved:  # A full path may be from another machine.
        for start in range(1, len(written.parts)):
            yield from (folder.joinpath(*written.parts[start:]) for folder in draft.folders)


def _object(draft: DraftObject, rows: Mapping[str, int], size: tuple[int, int]) -> LabelledObject:
    values = np.zeros((len(rows), 3))
    values[[rows[name] for name in draft.points]] = np.reshape([*draft.points.values()], (-1, 3))
    flags = values[:, 2]
    if not ((flags == UNLABELLED) | (flags == HIDDEN) | (flags == VISIBLE)).all():
        raise ValueError("a point's visibility must be 0 (unlabelled), 1 (hidden) or 2 (visible)")
    labelled = (flags != UNLABELLED) & ~np.isnan(values).any(axis=1)
    points = np.full((len(rows), 2), np.nan)
    points[labelled] = known = _pixels(values[labelled, :2])
    visible = (flags == VISIBLE) & ((points >= 0) & (points <= size)).all(axis=1)
    box = None if draft.box is None else _box(draft.box)
    if len(known) and (box is None or not box[2:].all()):
        box = _pixels([*known.min(axis=0), *np.ptp(known, axis=0)])
    if box is None:
        raise ValueError("has neither a box nor a labelled point")
    return LabelledObject(box, points, visible, draft.attributes)


def _box(values: Sequence[float]) -> Floats:
    if len(values) != 4 or min(values[2:]) < 0:
        raise ValueError(f"a box is x, y, width and height, not {list(values)}")
    return _pixels(values)


def _pixels(values: ArrayLike) -> Floats:
    """Round to 1/100 px, which undoes YOLO's division and the shift in `.pts` files."""
    pixels = np.asarray(values, np.float64)
    if not (np.abs(pixels) <= MAX_COORDINATE).all():
        raise ValueError(f"a coordinate is not a number between ±{MAX_COORDINATE:.0f}")
    return pixels.round(2) + 0.0  # Adding zero turns -0.0 into 0.0.


def _mirror(draft: Draft, names: Sequence[str]) -> tuple[int, ...] | None:
    # Labelling tools write the identity when nobody gave them a pairing, so it says nothing.
    identity = list(range(len(names)))
    if draft.mirror and (given := list(draft.mirror)) != identity:
        if sorted(given) != identity or [given[index] for index in given] != identity:
            raise ValueError(f"flip_idx must pair up the points 0 to {len(names) - 1}")
        return tuple(given)
    swapped = [_SIDE.sub(lambda side: _SIDES[side[0]], name) for name in names]
    if swapped == list(names) or set(swapped) != set(names):
        return None
    return tuple(map(names.index, swapped))
