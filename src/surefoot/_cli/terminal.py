"""Writing for people and for pipes. Users' text passes through `plain` or `to_json`, so it can never act as a code."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import typer

COLOURS = {
    "running": "cyan",
    "waiting": "blue",
    "succeeded": "green",
    "failed": "red",
    "uncertain": "yellow",
    "cancelled": "magenta",
}
_WIDEST_CELL = 40  # more than an id needs
_STYLE = re.compile(r"\x1b\[\d+m")


def is_terminal() -> bool:
    return sys.stdout.isatty()


def say(*lines: str) -> None:
    typer.echo("\n".join(lines))


def remark(line: str) -> None:
    """For the person at the terminal, and not for the next program in a pipe."""
    typer.echo(line, err=True)


def warn(problem: object) -> None:
    remark(f"warning: {plain(str(problem))}")


def complain(problem: object) -> None:
    remark("error: " + "\n  ".join(map(plain, str(problem).split("\n"))))


def plain(text: str) -> str:
    """One line, with anything invisible spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def clipped(text: str, longest: int = _WIDEST_CELL) -> str:
    """`plain`, and in a terminal no longer than `longest`."""
    text = plain(text)
    return f"{text[: longest - 3]}..." if len(text) > longest and is_terminal() else text


def paint(text: str, state: str | None = None, *, bold: bool = False) -> str:
    if not is_terminal() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return typer.style(text, fg=COLOURS.get(state or ""), bold=bold or None)


def paragraph(text: str) -> str:
    """Wrapped to the terminal, but never inside an id or a `command`."""
    text = plain(text)
    if not is_terminal():
        return text
    glued = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), text)
    width = min(shutil.get_terminal_size().columns, 110)
    return textwrap.fill(glued, width, break_long_words=False, break_on_hyphens=False).replace("\0", " ")


class Table:
    """Columns that line up, with each row on one line. Rows may come in parts; a column then only widens."""

    def __init__(self, *headings: str, numeric: Iterable[int] = ()) -> None:
        self._unwritten = [[paint(heading.upper(), bold=True) for heading in headings]] if headings else []
        self._numeric = set(numeric)
        self._widths: dict[int, int] = {}

    def lines(self, rows: Iterable[Sequence[str]]) -> list[str]:
        measured = [[(cell, _width(cell)) for cell in row] for row in [*self._unwritten, *rows]]
        self._unwritten = []
        for row in measured:
            for column, (_, width) in enumerate(row):
                if width <= 2 * _WIDEST_CELL:  # one huge cell must not pad all the others
                    self._widths[column] = max(self._widths.get(column, 0), width)
        return ["  ".join(self._padded(column, *cell) for column, cell in enumerate(row)).rstrip() for row in measured]

    def _padded(self, column: int, cell: str, width: int) -> str:
        padding = " " * (self._widths.get(column, 0) - width)
        return padding + cell if column in self._numeric else cell + padding


def _width(cell: str) -> int:
    cell = _STYLE.sub("", cell)
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)
