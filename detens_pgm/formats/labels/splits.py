"""Select one split of a data set, so that training and evaluation never share images."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

SPLITS = ("train", "val", "test")
# Such as train2017 (COCO), trainset (iBUG), valid (Roboflow) and obj_Validation_data (CVAT).
_SPLIT_NAME = re.compile(
    r"(?:obj_)?(train|val|test)(?:ing|id|idation)?[-_ ]?(?:set|data|[0-9]{4})?", re.IGNORECASE
)


def parse_split(name: str) -> str | None:
    """Return the member of `SPLITS` that a key or directory name stands for, if any."""
    match = _SPLIT_NAME.fullmatch(name)
    return match[1].lower() if match else None


def select_split(names: Collection[str], split: str) -> list[str]:
    """Return the `names` that stand for `split`. Only "val" has a fallback, which is "test"."""
    accepted = ("val", "test") if split == "val" else (split,)
    for candidate in accepted:
        if selected := [name for name in names if parse_split(name) == candidate]:
            return selected
    raise ValueError(
        f"has no {' or '.join(accepted)} split, only {', '.join(sorted(names))}; "
        "to use another split, give its directory"
    )


def filter_by_split(paths: Sequence[Path], split: str) -> list[Path]:
    """Return the relative `paths` below a directory of `split`; all if none is in any split."""
    directories = [next(filter(parse_split, path.parent.parts), "") for path in paths]
    if not any(directories):
        return list(paths)
    if not all(directories):
        raise ValueError(
            f"{paths[directories.index('')]} is in no split, but other files are in "
            f"{max(directories)}; move it, or give the directory of one split"
        )
    selected = select_split(set(directories), split)
    return [path for path, name in zip(paths, directories, strict=True) if name in selected]
