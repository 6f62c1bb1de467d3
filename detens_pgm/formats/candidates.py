"""Part candidates found by another program, as a table (CSV and its kin) or as JSON lines."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np
from numpy.typing import NDArray

from detens_pgm.formats.files import FileError, PathLike, naming, read_text
from detens_pgm.formats.path_index import PathIndex, normalize_name
from detens_pgm.formats.tables import Sheet, read_sheet

PartRows = dict[str, NDArray[np.float64]]
COLUMNS = ("file", "part", "x", "y", "scale", "score")
_SYNONYMS = {"image": "file", "filename": "file", "path": "file", "size": "scale"}
_SYNONYMS |= dict.fromkeys(["conf", "confidence", "likelihood", "prob", "probability"], "score")
_INDEX_COLUMNS = ("id", "index", "unnamed0")  # pandas writes "Unnamed: 0" for a reloaded index.
_Entry = tuple[str, str, str | None, list[float]]  # record, file, part, values


@dataclass(frozen=True, eq=False)
class CandidateFile(Mapping[str, PartRows]):
    """Maps an image's name to its parts, and a part to rows of x, y, scale and perhaps score.

    Every image has every part, with no rows where the file lists none.
    """

    source: Path
    part_names: tuple[str, ...]
    scored: bool
    images: Mapping[str, PartRows]

    def __getitem__(self, name: str) -> PartRows:
        return self._no_rows() | self.images[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.images)

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        counts = f"{len(self)} images, {len(self.part_names)} parts"
        return f"CandidateFile({str(self.source)!r}, {counts})"

    def of(self, image: PathLike) -> PartRows:
        """Return the candidates listed under the longest name that is a suffix of `image`.

        An image that is not listed has no candidates.
        """
        name = self._find_name(image)
        return self._no_rows() if name is None else self[name]

    def check_lists(self, images: Iterable[PathLike]) -> None:
        """Refuse a file that lists none of `images`, or in which one name matches two of them."""
        matches: dict[str, Path] = {}
        for image in map(Path, images):
            if (name := self._find_name(image)) is None:
                continue
            if (first := matches.setdefault(name, image)).resolve() != image.resolve():
                raise FileError(
                    f"{self.source}: {name} matches both {first} and {image}; "
                    "write each image's directory in the file column"
                )
        if not matches:
            raise FileError(
                f"{self.source}: lists none of the images; its first is {min(self)}, "
                "and a name must be the end of an image's path"
            )

    def _find_name(self, image: PathLike) -> str | None:
        names = self._index.find_names(image)
        if len(names) > 1:
            raise FileError(f"{self.source}: {image} could be {names[0]} or {names[1]}")
        return names[0] if names else None

    @cached_property
    def _index(self) -> PathIndex:
        return PathIndex(self.images)

    def _no_rows(self) -> PartRows:
        return {part: np.empty((0, 3 + self.scored)) for part in self.part_names}


class _Line(msgspec.Struct):
    """One candidate, or with `parts` all of an image's."""

    file: str
    parts: dict[str, list[list[float]]] | None = None
    part: str | int | None = None
    x: float | None = None
    y: float | None = None
    scale: float | None = None
    score: float | None = None


def read_candidates(path: PathLike) -> CandidateFile:
    """Read a table with the columns file, part, x, y, scale and perhaps score, or JSON lines.

    A JSON line has those keys, or `file` and `parts`, which maps a part's name to its rows.
    Parts keep the order in which they first appear. Either every candidate has a score or none.
    A repeated candidate counts once.
    """
    is_json = Path(path).suffix.lower() in (".json", ".jsonl", ".ndjson")
    images: dict[str, dict[str, dict[tuple[float, ...], None]]] = {}  # rows as an ordered set
    parts: dict[str, str] = {}
    width = 0
    with naming(path):
        for record, file, part, values in (_lines if is_json else _rows)(path):
            name = PurePosixPath(file.replace("\\", "/")).as_posix()
            if not file or part == "":
                raise ValueError(f"{record}: the file or the part has no name")
            listed = images.setdefault(name, {})
            if part is None:
                continue
            first = parts.setdefault(normalize_name(part).casefold(), part := part.strip())
            if unicodedata.normalize("NFC", first) != unicodedata.normalize("NFC", part):
                raise ValueError(f"{record}: a part is spelt both {first!r} and {part!r}")
            if values:
                _check(record, values, width := width or len(values))
                listed.setdefault(first, {})[tuple(values)] = None
        if not images:
            raise ValueError(f"lists no candidates; expected the columns {', '.join(COLUMNS)}")
    arrays = {
        name: {part: np.array([*rows]) for part, rows in listed.items()}
        for name, listed in images.items()
    }
    return CandidateFile(Path(path), tuple(parts.values()), width == 4, arrays)


def _check(record: str, values: list[float], width: int) -> None:
    if len(values) not in (3, 4):
        raise ValueError(f"{record}: a candidate is x, y, scale and perhaps score")
    if len(values) != width:
        raise ValueError(f"{record}: some candidates have a score and some have none")
    if not all(abs(value) < 1e30 for value in values) or values[2] <= 0:
        raise ValueError(f"{record}: numbers must be finite and the scale above 0, not {values}")


def _lines(path: PathLike) -> Iterator[_Entry]:
    for number, text in enumerate(read_text(path).split("\n"), 1):
        if not text.strip():
            continue
        record = f"line {number}"
        try:
            line = _decode_line(text)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"{record}: {error}") from None
        if line.parts is not None:
            yield record, line.file, None, []
            for part, rows in line.parts.items():
                yield from ((record, line.file, part, row) for row in rows or [[]])
        elif line.part is None or line.x is None or line.y is None or line.scale is None:
            raise ValueError(f"{record}: needs either parts, or part, x, y and scale")
        else:
            score = [] if line.score is None else [line.score]
            yield record, line.file, str(line.part), [line.x, line.y, line.scale, *score]


def _decode_line(text: str) -> _Line:
    """Decode one JSON object, whose keys are spelt as freely as a table's columns."""
    fields = msgspec.json.decode(text, type=dict[str, object])
    keys = list(map(_normalize_column, fields))
    # An exact key takes precedence: "size" or "image" beside it may hold something else.
    line = msgspec.convert(
        dict(zip(keys, fields.values(), strict=True)) | fields, _Line, strict=False
    )
    if line.parts is None and "score" not in keys:
        _check_no_unknown_score([key for key in fields if _is_number(fields[key])])
    elif "score" not in fields and keys.count("score") > 1:
        raise ValueError("several keys could be the score; name one of them score")
    return line


def _is_number(value: object) -> bool:
    """Return whether a JSON value would be accepted as a coordinate, as "0.5" is."""
    try:
        msgspec.convert(value, float, strict=False)
    except msgspec.ValidationError:
        return False
    return True


def _rows(path: PathLike) -> Iterator[_Entry]:
    sheet = read_sheet(path)
    if sheet.rows:
        file, part, *numbers = _columns(sheet)
    for row in sheet.rows:
        if tuple(map(str.lower, row.cells)) != sheet.header:  # Joined files repeat their header.
            values = [sheet.number(row, column) for column in numbers]
            yield f"row {row.line}", row.cells[file], row.cells[part], values


def _columns(sheet: Sheet) -> list[int]:
    header = list(map(_normalize_column, sheet.header))
    if not header:
        if (width := len(sheet.rows[0].cells)) not in (5, 6):
            raise ValueError(f"has {width} columns and no header; expected {', '.join(COLUMNS)}")
        return list(range(width))
    indices = []
    for column in COLUMNS:
        matches = [index for index, name in enumerate(header) if name == column]
        matches = [index for index in matches if sheet.header[index] == column] or matches
        if len(matches) > 1 or (not matches and column != "score"):
            raise ValueError(
                f"needs one column named {column}, with data in it; "
                f"the columns with data are headed {list(sheet.header)}"
            )
        indices += matches
    unread = [i for i in range(len(header)) if i not in indices and sheet.has_numbers(i)]
    for index in unread:
        if index and not sheet.header[index]:  # An unnamed first column is a row index.
            line = next(row.line for row in sheet.rows if row.cells[index])
            raise ValueError(
                f"row {line}: a cell has no header; name its column, or quote decimal commas"
            )
    if "score" not in header:
        _check_no_unknown_score([sheet.header[index] for index in unread if sheet.header[index]])
    return indices


def _check_no_unknown_score(numeric_columns: Sequence[str]) -> None:
    """Refuse to drop a column that may be the score, which would make the detector binary."""
    for name in numeric_columns:
        if _normalize_column(name) not in COLUMNS + _INDEX_COLUMNS:
            raise ValueError(
                f"has no score, but {name!r} holds numbers; name it score, or remove it"
            )


def _normalize_column(name: str) -> str:
    key = "".join(filter(str.isalnum, name.lower()))
    return _SYNONYMS.get(key, key)
