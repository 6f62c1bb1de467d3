"""numba's disk cache, made to notice edits in other files and to survive damage.

numba keys a compiled function by its own file, although the code holds every subroutine and
constant that it uses. It has no public interface for another key, or for handling a failed read.
"""

import logging
import re
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from detens_pgm\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _read_source(path: Path) -> tuple[bytes, set[Path]]:
    """Return a file's digest, and the files of this package that it imports at its top level."""
    source, candidates = path.read_bytes(), []
    for module, names in _IMPORT.findall(source):
        base = _PACKAGE_DIRECTORY.joinpath(*module.decode().split("."))
        candidates.append(base.with_suffix(".py"))
        if base.is_dir():
            stems = ["__init__", *re.findall(r"\w+", names.decode())]
            candidates += [base / f"{stem}.py" for stem in stems]
    return sha256(source).digest(), set(filter(Path.is_file, candidates))


@cache
def compute_source_hash(path: Path) -> str:
    """Hash a source file together with all that it imports from this package, transitively."""
    digests, pending = dict[Path, bytes](), [path]
    while pending:
        if (current := pending.pop()) not in digests:
            digests[current], imported = _read_source(current)
            pending += imported
    return sha256(b"".join(sorted(digests.values()))).hexdigest()[:16]


class _HashedFileNames(CompileResultCacheImpl):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        self.source_hash = compute_source_hash(Path(function.__code__.co_filename))
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        self.function_name = fullname
        return f"{super().get_filename_base(fullname, abiflags)}.{self.source_hash}"


@cache
def _log_compilation() -> None:
    logging.getLogger(__name__).info("Compiling kernels; later runs reuse them.")


class KernelCache(FunctionCache):  # type: ignore[misc]
    """A cache whose every failure only costs a compilation."""

    _impl_class = _HashedFileNames

    @property
    def is_empty(self) -> bool:
        """Whether no file holds the function's current source."""
        return not any(Path(self.cache_path).glob(f"{self._impl.filename_base}.*.nbc"))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            _log_compilation()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            for path in Path(self.cache_path).glob(f"{self._impl.function_name}-*.nb[ic]"):
                if self._impl.source_hash not in path.name:
                    path.unlink()
            super().save_overload(sig, data)
