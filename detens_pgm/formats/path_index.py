"""Match the image names that another program wrote to paths on this machine."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

from detens_pgm.formats.files import PathLike, whole_path

_Components = tuple[str, ...]


class PathIndex:
    """Finds the names, written with forward slashes, that are a suffix of a path.

    Every directory in a name must match, so `cam1/0.jpg` never matches `cam2/0.jpg`. Absolute
    names whose directories do not exist come from another machine, and are taken as relative to
    their common directory.
    """

    def __init__(self, names: Collection[str]) -> None:
        foreign = {name: _split_path(name) for name in names if _is_foreign(name)}
        directories = [path[:-1] for path in foreign.values()]
        root_length = len(os.path.commonprefix(directories))  # noqa: RUF071 - tuples, not strings
        self._names: dict[_Components, list[str]] = defaultdict(list)
        for name in names:
            if name in foreign:
                suffix = foreign[name][root_length:]
            else:
                suffix = _split_path(_resolve_directory(name) if Path(name).is_absolute() else name)
            self._names[suffix].append(name)

    def find_names(self, path: PathLike) -> list[str]:
        """Return the longest names that end `path`, before or after its links are resolved."""
        spellings = map(_split_path, [str(whole_path(path)), _resolve_directory(path)])
        suffixes = [
            spelling[start:]
            for spelling in spellings
            for start in range(len(spelling))
            if spelling[start:] in self._names
        ]
        return self._names[max(suffixes, key=len)] if suffixes else []


def normalize_name(name: str) -> str:
    """Remove invisible differences, such as macOS's decomposed accents and no-break spaces."""
    return unicodedata.normalize("NFKC", name).strip()


def list_unicode_forms(name: str) -> list[str]:
    """Return `name`, then with composed and with decomposed accents, as macOS may store it."""
    forms = name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)
    return list(dict.fromkeys(forms))


def _is_foreign(name: str) -> bool:
    return bool(PureWindowsPath(name).anchor) and not os.path.isdir(posixpath.dirname(name))  # noqa: PTH112


def _resolve_directory(path: PathLike) -> str:
    """Resolve the links in a path's directory only: a linked image keeps its own file name."""
    return str(Path(os.path.realpath(Path(path).parent), Path(path).name))


def _split_path(path: str) -> _Components:
    components = posixpath.normpath(normalize_name(path).replace("\\", "/")).split("/")
    return tuple(component for component in components if component != "..")
