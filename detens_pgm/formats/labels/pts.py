"""Folders of iBUG `.pts` files: one file an object, named as its image, with pixels from 1."""

import re
from collections.abc import Sequence
from pathlib import Path

from detens_pgm.formats.files import naming, read_text
from detens_pgm.formats.images import image_files
from detens_pgm.formats.labels.drafts import VISIBLE, Draft, DraftImage, DraftObject, Point
from detens_pgm.formats.labels.splits import filter_by_split


def read_pts(folder: Path, files: Sequence[Path], images: Path | None, split: str) -> Draft:
    """Read `files`. `a.pts` labels `a.jpg`, and so does `a_2.pts` if there is no `a_2.jpg`."""
    root = images or folder
    names = [path.relative_to(root) for path in image_files([root])]
    selected = set(filter_by_split([*(f.relative_to(folder) for f in files), *names], split))
    names = [name for name in names if name in selected]
    files = [file for file in files if file.relative_to(folder) in selected]
    drafts = [DraftImage(name.as_posix(), name.as_posix()) for name in names]
    by_stem: dict[str, list[DraftImage]] = {}
    for name, draft in zip(names, drafts, strict=True):
        for key in name.with_suffix("").as_posix(), name.as_posix():
            by_stem.setdefault(key, []).append(draft)
    count = None
    # Shorter names first, so that a_2 comes before a_10.
    for file in sorted(files, key=lambda file: (len(file.name), file)):
        with naming(file):
            stem = file.relative_to(folder).with_suffix("").as_posix()
            owners = by_stem.get(stem) or by_stem.get(re.sub("[_-][0-9]+$", "", stem))
            if not owners:
                raise ValueError(f"its image is missing from {root}; --images names another folder")
            if len(owners) > 1:
                raise ValueError(f"could label either {owners[0].name} or {owners[1].name}")
            points = _points(read_text(file))
            if len(points) != (count := count or len(points)):
                raise ValueError(f"has {len(points)} points, but other files have {count}")
        owners[0].objects.append(DraftObject(None, points))
    return Draft(drafts, [root])


def _points(text: str) -> dict[str, Point]:
    header, opening, rest = text.partition("{")
    body, closing, _ = rest.partition("}")
    if not (opening and closing):
        raise ValueError("the points must stand between { and }; is the file cut short?")
    points: dict[str, Point] = {}
    for number, line in enumerate(body.split("\n"), header.count("\n") + 1):
        if line.strip():
            try:
                x, y = map(float, line.replace(",", " ").split())
            except ValueError:
                raise ValueError(f"line {number}: {line.strip()!r} is not an x and a y") from None
            points[str(len(points))] = x - 1, y - 1, VISIBLE * ((x, y) != (-1, -1))
    declared = re.search(r"n_points\s*:\s*([0-9]+)", header, re.IGNORECASE)
    if declared and int(declared[1]) != len(points):
        raise ValueError(f"n_points is {declared[1]}, but {len(points)} points follow")
    return points
