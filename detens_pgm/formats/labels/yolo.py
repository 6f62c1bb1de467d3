"""YOLO pose: a text file an image, a line an object, in fractions of the image's size.

A line is the class, the box's centre and size, then two or three numbers a point.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import yaml

from detens_pgm.formats.files import naming, read_text
from detens_pgm.formats.images import image_size
from detens_pgm.formats.labels.drafts import (
    VISIBLE,
    Draft,
    DraftImage,
    DraftObject,
    choose_category,
    flagged_points,
    numbered,
    within,
)
from detens_pgm.formats.labels.splits import parse_split, select_split
from detens_pgm.formats.labels.yolo_layout import (
    list_directory_pairs,
    list_entry_pairs,
    swap_directory,
)

SUFFIXES = (".yaml", ".yml")
_Rows = dict[int, list[float]]  # by line number
_MAX_FRACTION = 8  # Points may lie outside the image, but a value past this is in pixels.


class _Settings(msgspec.Struct):
    path: str | None = None
    names: dict[int, str | int] | list[str | int] = []
    kpt_shape: tuple[int, int] | None = None
    kpt_names: dict[int | str, list[str | int]] | list[str | int] = []
    flip_idx: list[int] | None = None


def read_yolo(path: Path, images: Path | None, category: str | None, split: str) -> Draft:
    """Read one split of a data set's YAML file, or a folder of images or of their labels."""
    config = _read_config(path)
    with within("not a YOLO data set"):
        settings = msgspec.convert({str(k): v for k, v in config.items()}, _Settings, strict=False)
    path, images = path.absolute(), images and images.absolute()
    if path.is_dir():
        pairs = list_directory_pairs(path, images, split)
        root = images or swap_directory(path, "labels", "images")
    else:
        roots = [path.parent / (settings.path or "").replace("\\", "/"), path.parent]
        entries = _get_split_entries(config, split)
        pairs = [pair for entry in entries for pair in list_entry_pairs(entry, roots, images)]
        root = images or path.parent
    rows = [_rows(text) for _, text in pairs]
    if not any(rows):
        raise ValueError("no image has labels" + (f"; looked for {pairs[0][1]}" if pairs else ""))
    listed = settings.names if isinstance(settings.names, dict) else enumerate(settings.names)
    used = sorted({int(row[0]) for lines in rows for row in lines.values()})
    classes = {key: str(key) for key in used} | {k: str(v) for k, v in dict(listed).items()}
    chosen = choose_category(classes, used, category)
    rows = [{n: row for n, row in lines.items() if row[0] == chosen} for lines in rows]
    names = _point_names(settings, chosen, classes[chosen])
    all_rows = [row for lines in rows for row in lines.values()]
    count, width = settings.kpt_shape or _infer_shape(all_rows, len(names))
    if width not in (2, 3) or not 0 <= count <= 10**5:
        raise ValueError("kpt_shape must be the number of points, then 2 or 3")
    names = names or numbered(count)
    drafts = []
    for (file, text), lines in zip(pairs, rows, strict=True):
        name = file.relative_to(root) if file.is_relative_to(root) else file
        drafts.append(DraftImage(name.as_posix(), name.as_posix()))
        size = image_size(file) if lines else (0, 0)
        for number, row in lines.items():
            with naming(text), within(f"line {number}"):
                drafts[-1].objects.append(_object(row, names, width, size))
    return Draft(drafts, [root], names, settings.flip_idx, chosen)


def _read_config(path: Path) -> dict[object, object]:
    """Read the YAML file; for a folder such as `images/val`, the one that lies above it."""
    if path.is_dir():
        folders = [path, *path.absolute().parents[:2]]
        files = (file for folder in folders for s in SUFFIXES for file in folder.glob(f"*{s}"))
        found = next((file for file in files if b"kpt_shape" in file.read_bytes()), None)
        return _read_config(found) if found else {}
    with naming(path), within("not a YOLO data set"):
        try:
            return msgspec.convert(yaml.safe_load(read_text(path)), dict[object, object])
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None


def _get_split_entries(config: dict[object, object], split: str) -> list[str]:
    """Return the directories and list files that the YAML file gives for a split."""
    keys = [str(key) for key, value in config.items() if value and parse_split(str(key))]
    if not keys:
        raise ValueError("names no train, val or test images")
    key, *synonyms = select_split(keys, split)
    if conflicting := [synonym for synonym in synonyms if config[synonym] != config[key]]:
        raise ValueError(f"{key} and {conflicting[0]} name the same split; remove one")
    entries = config[key]
    with within(key):
        return msgspec.convert([entries] if isinstance(entries, str) else entries, list[str])


def _rows(path: Path) -> _Rows:
    rows: _Rows = {}
    for number, line in enumerate(read_text(path).split("\n") if path.is_file() else (), 1):
        with naming(path), within(f"line {number}"):
            if row := [float(word) for word in line.split()]:
                if len(row) < 5 or not row[0].is_integer():
                    raise ValueError("a line starts with a class number and four for the box")
                rows[number] = row
    return rows


def _infer_shape(rows: Sequence[list[float]], name_count: int) -> tuple[int, int]:
    """With no `kpt_shape` or names, points have three numbers if every third one is a flag."""
    length = max(map(len, rows), default=5) - 5
    if name_count:
        return name_count, 3 if length == 3 * name_count else 2
    flagged = length % 3 == 0 and all(flag in (0, 1, 2) for row in rows for flag in row[7::3])
    return (length // 3, 3) if flagged else (length // 2, 2)


def _point_names(settings: _Settings, number: int, name: str) -> list[str]:
    names = settings.kpt_names
    if isinstance(names, dict):
        by_class = {str(key): value for key, value in names.items()}  # Keys may be 0 or '0'.
        names = by_class.get(str(number)) or by_class.get(name, [])
    return [str(name) for name in names]


def _object(row: list[float], names: list[str], width: int, size: tuple[int, int]) -> DraftObject:
    if len(row) not in (5, 5 + width * len(names)):
        raise ValueError(
            f"has {len(row)} numbers, but {len(names)} points take {5 + width * len(names)}"
        )
    if any(abs(value) > _MAX_FRACTION for value in row[1:]):
        raise ValueError("coordinates must be fractions of the image's size, not pixels")
    centre, sides = np.reshape(row[1:5], (2, 2)) * size
    values = np.reshape(row[5:], (-1, width))
    is_labelled = values.any(axis=1) & (values != -1).any(axis=1)  # Neither 0 0 nor -1 -1.
    flags = values[:, 2] if width == 3 else VISIBLE * is_labelled
    flat = np.column_stack([values[:, :2] * size, flags]).ravel().tolist()
    box = [*(centre - sides / 2).tolist(), *sides.tolist()]
    return DraftObject(box, flagged_points(names, flat) if flat else {})
