"""What a format's reader gives: its labels as written, with no image looked at yet."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from detens_pgm.formats.path_index import normalize_name

UNLABELLED, HIDDEN, VISIBLE = 0, 1, 2  # COCO's flags, which YOLO shares
Point = tuple[float, float, float]  # x, y, flag
Key = TypeVar("Key")


@dataclass
class DraftObject:
    """`points` holds the labelled ones by name; with no `box`, they give one."""

    box: Sequence[float] | None
    points: Mapping[str, Point]
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class DraftImage:
    """`size` is the width and height that the labels claim, if they do.

    `ignores_exif` says that coordinates are in stored pixels, before any EXIF rotation.
    """

    name: str
    record: str
    objects: list[DraftObject] = field(default_factory=list)
    ignore: list[Sequence[float]] = field(default_factory=list)
    size: tuple[float | None, float | None] = (None, None)
    id: int | str | None = None
    ignores_exif: bool = False


@dataclass
class Draft:
    """Image names are relative to the first of `folders` that holds them.

    If the images have `moved`, the folders in their names may be gone.
    """

    images: list[DraftImage]
    folders: list[Path]
    point_names: Sequence[str] | None = None
    mirror: Sequence[int] | None = None
    category_id: int | str = 1
    moved: bool = False


@contextmanager
def within(record: str) -> Iterator[None]:
    """Put the record's name before the message of an error from inside."""
    try:
        yield
    except (ValueError, OverflowError, msgspec.DecodeError) as error:
        raise ValueError(f"{record}: {error}") from error


def numbered(count: int) -> list[str]:
    """Return the names of points in a format that gives none."""
    return [str(index) for index in range(count)]


def flagged_points(names: Sequence[str], values: Sequence[float]) -> dict[str, Point]:
    """Name a flat list of x, y and flag, as COCO and YOLO write points."""
    if len(values) != 3 * len(names):
        raise ValueError(f"{len(names)} keypoints take {3 * len(names)} numbers, not {len(values)}")
    return dict(zip(names, zip(values[::3], values[1::3], values[2::3], strict=True), strict=True))


def point_order(objects: Iterable[DraftObject]) -> list[str]:
    """Order names by number if that is all they differ in, else as the fullest object has them."""
    fullest_first = sorted(objects, key=lambda draft: -len(draft.points))
    names = list(dict.fromkeys(name for draft in fullest_first for name in draft.points))
    _check_point_spellings(names, fullest_first)
    if len({re.sub("[0-9]+$", "#", name) for name in names}) == 1:
        names.sort(key=lambda name: (len(name), name))
    return names


def _check_point_spellings(names: Sequence[str], objects: Sequence[DraftObject]) -> None:
    """Refuse names such as "Nose" and "nose", unless an object has both and so tells them apart."""
    spellings: dict[str, str] = {}
    for name in names:
        first = spellings.setdefault(normalize_name(name).casefold(), name)
        if first != name and not any({first, name} <= draft.points.keys() for draft in objects):
            raise ValueError(f"a point is spelt both {first!r} and {name!r}")


def choose_category(names: Mapping[Key, str], usable: Collection[Key], wanted: str | None) -> Key:
    """Return the category with the `wanted` name or number, or else the only `usable` one."""
    if wanted is None:
        found = list(usable or names)
    else:
        found = [key for key, name in names.items() if name.casefold() == wanted.casefold()]
        found = found or [key for key in names if str(key) == wanted]
    if len(found) == 1:
        return found[0]
    choices = ", ".join(f"{names[key]} ({key})" for key in usable or names) or "none"
    problem = "there is not just one category" if wanted is None else f"no category is {wanted!r}"
    raise ValueError(f"{problem}; choose with --category from: {choices}")
