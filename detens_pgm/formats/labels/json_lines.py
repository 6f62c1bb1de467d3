"""JSON lines: one line an image, with `file`, `objects` and perhaps `ignore` and its size."""

import json
from pathlib import Path
from typing import Annotated, Any

import msgspec

from detens_pgm.formats.files import read_text
from detens_pgm.formats.labels.drafts import (
    UNLABELLED,
    VISIBLE,
    Draft,
    DraftImage,
    DraftObject,
    Point,
    numbered,
    within,
)

_Point = Annotated[list[float | None], msgspec.Meta(min_length=2, max_length=3)] | None


class _Object(msgspec.Struct):
    box: list[float] | None = None
    points: list[_Point] | dict[str, _Point] | None = None


class _Image(msgspec.Struct):
    file: str
    objects: list[_Object]
    ignore: list[list[float]] | None = None
    width: int | None = None
    height: int | None = None


def read_json_lines(path: Path) -> Draft:
    """Read a file. `points` is a list or maps names to points; other keys are attributes."""
    images = []
    lengths: set[int] = set()
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        with within(record := f"line {number}"):
            written = _decode(line)
            image = msgspec.convert(written, _Image, strict=False)
            lengths |= {len(o.points) for o in image.objects if isinstance(o.points, list)}
            if len(counts := sorted(lengths - {0})) > 1:
                raise ValueError(
                    f"objects have both {counts[0]} and {counts[1]} points; "
                    "write null for an unlabelled point"
                )
        objects = list(map(_object, image.objects, written["objects"]))
        size = image.width, image.height
        images.append(DraftImage(image.file, record, objects, [*(image.ignore or ())], size))
    return Draft(images, [path.parent, path.parent / "images"])


def _decode(line: str) -> Any:
    try:
        return json.loads(line)  # Unlike msgspec, it reads the NaN that Python writes.
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not JSON at column {error.colno} ({error.msg}); write one JSON object on each line"
        ) from None


def _object(entry: _Object, written: dict[str, Any]) -> DraftObject:
    points = entry.points or {}
    if isinstance(points, list):
        points = dict(zip(numbered(len(points)), points, strict=True))
    attributes = {key: value for key, value in written.items() if key not in ("box", "points")}
    return DraftObject(entry.box, {name: _point(p) for name, p in points.items()}, attributes)


def _point(values: list[float | None] | None) -> Point:
    x, y, flag = [*(values or (None, None)), VISIBLE][:3]
    return (0, 0, UNLABELLED) if x is None or y is None or flag is None else (x, y, flag)
