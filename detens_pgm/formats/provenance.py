"""What a resume file records with each result: the input and the options that produced it."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from detens_pgm.formats.files import PathLike, naming


class Provenance(msgspec.Struct, frozen=True):
    """An input's absolute path and digest, and the value of each option that affects its result."""

    path: str
    sha256: str
    options: dict[str, str]

    def check_options(self, options: Mapping[str, str]) -> None:
        """Raise `ValueError` if the result was computed with other `options`."""
        # An option that only one side has may follow from another difference, such as --method.
        for name in [
            *sorted(self.options.keys() & options),
            *sorted(self.options.keys() ^ options),
        ]:
            stored, current = (side.get(name, "unset") for side in (self.options, options))
            if stored != current:
                raise ValueError(
                    f"holds results for {name} {stored}, but this run has {name} {current}; "
                    "give the same options, or another --resume file"
                )


def compute_sha256(path: PathLike) -> str:
    """Return the hexadecimal SHA-256 digest of a file's content."""
    with naming(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def format_path(path: PathLike) -> str:
    """Return `path` as text that JSON can hold: bytes that are not UTF-8 are escaped."""
    return os.fsencode(path).decode(errors="backslashreplace")
