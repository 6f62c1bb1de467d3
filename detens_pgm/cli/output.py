"""How commands print: JSON lines, tables, progress and errors. Names are never read as markup."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO, TypeVar

import typer

from detens_pgm.formats.files import FileError
from detens_pgm.formats.outputs import OutputKind

if TYPE_CHECKING:
    from rich.console import Console

NO_SOLUTION, BAD_INPUT, INTERRUPTED = 1, 2, 130
Item = TypeVar("Item")
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, one line an input.")]


class StandardOutput:
    """A line-buffered proxy for `sys.stdout` whose write errors name the stream."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        """Write `text`. A broken pipe stays an `OSError`, on which typer exits quietly."""
        try:
            character_count = self._stream.write(text)
            if "\n" in text:
                self._stream.flush()
        except OSError as error:
            # Discard the buffer, or the flush at interpreter exit would fail a second time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if isinstance(error, BrokenPipeError):
                raise
            raise FileError(f"standard output: {error.strerror or error}") from error
        return character_count


def console(*, stderr: bool = False) -> "Console":
    """Return a console that prints text as it is; into a file or pipe it never wraps."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def printable(text: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def print_json(record: Any) -> None:
    """Print one line of JSON. NumPy values become plain ones, and infinite numbers `null`."""
    import msgspec

    print(msgspec.json.encode(record, enc_hook=lambda value: value.tolist()).decode(), flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table to standard output."""
    from rich.table import Column, Table

    table = Table(*(Column(printable(c), overflow="fold") for c in columns), box=None)
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table)


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Yield `items`, with a bar on standard error if that is a terminal."""
    from rich.progress import Progress

    with Progress(
        console=console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    ) as bar:
        yield from bar.track(items, total=total, description=description)


def report_error(error: object) -> None:
    """Print one line to standard error."""
    print(f"detens: {printable(str(error) or type(error).__name__)}", file=sys.stderr)


def check_plot(path: Path | None) -> tuple[Path | None, OutputKind | None]:
    """Check a plot's suffix and return its argument for `check_outputs`; load matplotlib lazily."""
    if path is None:
        return None, None
    from detens_pgm.plotting.figures import PLOT, check_plot_suffix

    check_plot_suffix(path)
    return path, PLOT
