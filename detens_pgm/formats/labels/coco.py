"""COCO keypoints: one JSON file of images, annotations and categories, tied by arbitrary ids."""

import json
from pathlib import Path

import msgspec

from detens_pgm.formats.files import read_text
from detens_pgm.formats.labels.drafts import (
    Draft,
    DraftImage,
    DraftObject,
    choose_category,
    flagged_points,
    numbered,
    within,
)


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str = 1
    id: int | str | None = None
    bbox: list[float] | None = None
    keypoints: list[float] | None = None
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None
    attributes: object = None


class _Category(msgspec.Struct):
    id: int | str
    name: str = ""
    keypoints: list[str | int] | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation] = []
    categories: list[_Category] = []


def read_coco(path: Path, category: str | None) -> Draft:
    """Read one category; crowds become `ignore` boxes, and other categories are background.

    Ids are compared as text, since converters write both 1 and "1" in one file.
    """
    with within("not COCO keypoints"):
        # Unlike msgspec, json reads the NaN that Python writes for an unlabelled point.
        content = json.loads(read_text(path), object_hook=_drop_segmentation)
        file = msgspec.convert(content, _File, strict=False)
    images = {
        str(i.id): DraftImage(i.file_name, f"image id {i.id}", size=(i.width, i.height), id=i.id)
        for i in file.images
    }
    if len(images) < len(file.images):
        twice = next(i.id for i in file.images if i.file_name is not images[str(i.id)].name)
        raise ValueError(f"two images have the id {twice}")
    chosen = _category(file, category)
    annotations = [a for a in file.annotations if str(a.category_id) == str(chosen.id)]
    longest = max((len(a.keypoints or ()) for a in annotations), default=0)
    names = [str(name) for name in chosen.keypoints or numbered(longest // 3)]
    for annotation in annotations:
        with within(f"annotation id {annotation.id}"):
            if str(annotation.image_id) not in images:
                raise ValueError(f"no image has the id {annotation.image_id!r}")
            _add(annotation, images[str(annotation.image_id)], names)
    return Draft(list(images.values()), _folders(path), names, category_id=chosen.id)


def _drop_segmentation(fields: dict[str, object]) -> dict[str, object]:
    """Free each polygon as it is parsed: polygons are unused, and are most of a large file."""
    fields.pop("segmentation", None)
    return fields


def _category(file: _File, wanted: str | None) -> _Category:
    used = {str(a.category_id): _Category(a.category_id) for a in file.annotations}
    categories = used | {str(c.id): c for c in file.categories} or {"1": _Category(1)}
    with_points = dict.fromkeys(str(a.category_id) for a in file.annotations if a.keypoints)
    names = {key: category.name for key, category in categories.items()}
    return categories[choose_category(names, with_points or used, wanted)]


def _add(annotation: _Annotation, image: DraftImage, names: list[str]) -> None:
    if annotation.iscrowd or annotation.ignore:
        image.ignore.append(annotation.bbox or [])
        return
    points = flagged_points(names, annotation.keypoints) if annotation.keypoints else {}
    attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
    # A zero box is replaced by that of the labelled points, or dropped if there are none.
    box = annotation.bbox or ([0, 0, 0, 0] if points else None)
    image.objects.append(DraftObject(box, points, attributes))


def _folders(path: Path) -> list[Path]:
    """Beside the file, or as in COCO itself: `annotations/x_val2017.json` beside `val2017/`."""
    split = path.stem.rpartition("_")[2]
    roots = [path.parent]
    if "annotation" in path.absolute().parent.name.lower():
        roots.append(path.absolute().parent.parent)
    return [root / below for root in roots for below in ("", split, f"images/{split}", "images")]
