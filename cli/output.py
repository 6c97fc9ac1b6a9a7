"""How commands print."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.table import Table

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"note: {note}", err=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    """A heading that starts with `>` is of a column of numbers."""
    from rich.table import Table
    from rich.text import Text

    made = Table(box=None, pad_edge=False)
    for heading in headings:
        made.add_column(heading.lstrip(">"), justify="right" if heading[:1] == ">" else "left", overflow="fold")
    for row in rows:
        made.add_row(*(Text(str(cell)) for cell in row))  # as text, never as markup
    return made


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The same columns as plain text: rich takes a second to lay out a thousand rows."""
    from rich.cells import cell_len

    lines = [[each.lstrip(">") for each in headings], *([_printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip_longest(*lines, fillvalue="")]
    for number, line in enumerate(lines):
        cells = []
        for heading, cell, width in zip(headings, line, widths, strict=False):
            space = " " * (width - cell_len(cell))
            cells.append(space + cell if heading[:1] == ">" else cell + space)
        typer.secho("  ".join(cells).rstrip(), bold=not number)


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


@contextmanager
def showing_progress() -> Iterator[Callable[[str, float], None]]:
    """A bar on standard error, where that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield lambda what, share: bar.update(task, description=what, completed=share)


def size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{int(seconds // 60)} min {int(seconds % 60):02d} s"
