"""Decide, before the long work, whether a command may write an output file.

An existing file is replaced only if its content shows that it is an earlier output of the same
kind. File names are not evidence: a shell glob can put any file in an option's position.
"""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from detens_pgm.formats.files import FileError, PathLike, check_output, naming


@dataclass(frozen=True)
class OutputKind:
    """`description` completes "is not ..."; `matches` tests the content of a non-empty file."""

    description: str
    matches: Callable[[Path], bool]


def match_prefix(pattern: bytes) -> Callable[[Path], bool]:
    """Return a test of whether a file's first 1024 bytes start with the regular expression."""
    return lambda path: re.match(pattern, read_prefix(path, 1024)) is not None


def read_prefix(path: Path, byte_count: int) -> bytes:
    """Return the first `byte_count` bytes of a file."""
    with path.open("rb") as file:
        return file.read(byte_count)


UAI_RESULTS = {  # by task
    "MAP": OutputKind("an MPE result", match_prefix(rb"MPE\s[\d\s]*\Z")),
    "MMAP": OutputKind("an MMAP result", match_prefix(rb"MMAP\s[\d\s]*\Z")),
    "MAR": OutputKind("a MAR result", match_prefix(rb"MAR\s[-+.e\d\s]*\Z")),
    "PR": OutputKind("a PR result", match_prefix(rb"PR\s[-+.e\d\s]*\Z")),
}


def check_replaceable(path: PathLike, kind: OutputKind) -> None:
    """Raise `FileError` unless `path` is absent, empty or a writable output of this `kind`."""
    with naming(path):
        if not (file := Path(path)).exists():
            return
        if not file.is_file() or (file.stat().st_size and not kind.matches(file)):
            raise ValueError(
                f"exists and is not {kind.description}; give another path, or --force to replace it"
            )
        if not os.access(file, os.W_OK):
            raise ValueError("is read-only; give another path, or --force to replace it")


def check_outputs(
    *outputs: tuple[PathLike | None, OutputKind | None],
    inputs: Collection[PathLike] = (),
    force: bool = False,
) -> None:
    """Check a command's outputs, given as pairs of a path (`None` if unused) and a kind.

    Each must be writable, and differ from `inputs` and the other outputs. Unless `force` is set,
    each must also be replaceable. A resume file has the kind `None`: its reader validates it.
    """
    targets = set()
    for path, kind in outputs:
        if path is None:
            continue
        check_output(path, inputs)
        # Windows and macOS take names that differ in case for the same file.
        if (target := os.path.realpath(path).casefold()) in targets:
            raise FileError(f"{os.fspath(path)}: is given for two outputs")
        targets.add(target)
        if kind and not force:
            check_replaceable(path, kind)
