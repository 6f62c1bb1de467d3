"""The parts file: TOML with a table for each part, naming its keypoints and its size."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from detens_pgm.formats.files import PathLike, naming, read_text

DEFAULT_SIZE = 0.44


@dataclass(frozen=True)
class PartPlan:
    """Part `i` lies at the mean of the keypoints `groups[i]`; its size is in object sizes.

    In a mirrored object it becomes part `mirror[i]`; `None` means that objects are not mirrored.
    """

    names: tuple[str, ...]
    groups: tuple[tuple[int, ...], ...]
    sizes: tuple[float, ...]
    mirror: tuple[int, ...] | None = None


class _Part(msgspec.Struct, forbid_unknown_fields=True):
    points: Annotated[list[int | str], msgspec.Meta(min_length=1)] | int | str
    size: Annotated[float, msgspec.Meta(ge=0.05, le=2)] = DEFAULT_SIZE
    mirror: str | None = None


def part_for_each_point(names: Sequence[str], mirror: tuple[int, ...] | None) -> PartPlan:
    """Return the plan that applies when there is no parts file."""
    groups = tuple((k,) for k in range(len(names)))
    return PartPlan(tuple(names), groups, (DEFAULT_SIZE,) * len(names), mirror)


def read_parts(path: PathLike, point_names: Sequence[str]) -> PartPlan:
    """Read a parts file. Points are given by name, or by number from 0."""
    with naming(path):
        tables = tomllib.loads(read_text(path))
        if not tables:
            raise ValueError("holds no parts; write [name], and under it points = [...]")
        parts = {name: _part(name, table) for name, table in tables.items()}
        groups = tuple(_group(name, part, point_names) for name, part in parts.items())
        sizes = tuple(part.size for part in parts.values())
        return PartPlan(tuple(parts), groups, sizes, _mirror(parts))


def _part(name: str, table: Any) -> _Part:
    if not isinstance(table, dict):
        raise ValueError(f"{name!r} is not a part; write [{name}], and under it points = [...]")
    try:
        return msgspec.convert({key.lower(): value for key, value in table.items()}, _Part)
    except msgspec.ValidationError as error:
        raise ValueError(f"part {name!r}: {error}") from None


def _group(name: str, part: _Part, point_names: Sequence[str]) -> tuple[int, ...]:
    known = {point: k for k, point in enumerate(point_names)}
    if not all(point.isdigit() for point in point_names):  # numbers that are names come first
        known = {str(k): k for k in range(len(point_names))} | known
    points = part.points if isinstance(part.points, list) else [part.points]
    for point in points:
        if str(point) not in known:
            raise ValueError(
                f"part {name!r}: the labels have no point {point!r}; they have "
                f"{', '.join(point_names) or 'none'}"
            )
    return tuple(known[str(point)] for point in points)


def _mirror(parts: dict[str, _Part]) -> tuple[int, ...] | None:
    pairs: dict[str, str] = {}
    for name, part in parts.items():
        if (other := part.mirror) is None:
            continue
        if other not in parts:
            raise ValueError(f"part {name!r} mirrors {other!r}, which is not a part")
        if pairs.setdefault(name, other) != other or pairs.setdefault(other, name) != name:
            raise ValueError(f"part {name!r} mirrors {other!r}, but one has another mirror")
    return tuple(list(parts).index(pairs.get(name, name)) for name in parts) if pairs else None
