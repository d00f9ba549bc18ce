"""Writing for people and for pipes. Users' text passes through `plain` or `to_json`, so it can never act as a code."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import typer

from surefoot.records import Progress

COLOURS = {
    "running": "cyan",
    "waiting": "blue",
    "succeeded": "green",
    "failed": "red",
    "uncertain": "yellow",
    "cancelled": "magenta",
}
_UNITS = ("d", 86400), ("h", 3600), ("min", 60), ("s", 1)
_WIDEST_CELL = 40  # more than an id needs
_STYLE = re.compile(r"\x1b\[\d+m")


class Verbatim(str):
    """JSON as it is stored. Parsing and writing it again would round its numbers."""

    @classmethod
    def of(cls, text: str | None) -> "Verbatim | None":
        return None if text is None else cls(re.sub(r"[\t\r\n]\s*", " ", text.strip(), flags=re.ASCII))


def is_terminal() -> bool:
    return sys.stdout.isatty()


def say(*lines: str) -> None:
    typer.echo("\n".join(lines))


def remark(line: str) -> None:
    """For the person at the terminal, and not for the next program in a pipe."""
    typer.echo(line, err=True)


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


def to_json(value: Any) -> str:
    """One line of ASCII."""
    if isinstance(value, Verbatim):
        return re.sub(r"[^ -~]+", lambda found: json.dumps(found[0])[1:-1], value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(name)}: {to_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, datetime):
        return f'"{value.astimezone(UTC).isoformat(timespec="microseconds")}"'
    return json.dumps(value) if isinstance(value, str | int | float | None) else json.dumps(str(value))


def columns(record: Any) -> dict[str, Any]:
    """The fields of a dataclass or named tuple."""
    return {name: getattr(record, name) for name in record.__match_args__}


def instant(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    parts: list[tuple[int, str]] = []
    left = round(seconds)
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count}{unit}" for count, unit in parts[:2] if count)


def relative(moment: datetime, now: datetime) -> str:
    ahead = (moment - now).total_seconds()
    return f"in {duration(ahead)}" if ahead > 0 else f"{duration(-ahead)} ago"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def progress_text(progress: Progress) -> str:
    amount = " of ".join(f"{number:,.15g}" for number in (progress["done"], progress["total"]) if number is not None)
    return f"{amount}: {progress['message']}" if progress["message"] else amount


def gist(code: str | None, error: str | None) -> str:
    """An error in one line: its code, and of a traceback the exception that ended it."""
    lines = (error or "").strip().splitlines()
    frames = [number for number, line in enumerate(lines) if line.startswith('  File "')]
    unindented = [line for line in lines[frames[-1] if frames else 0 :] if line[:1].strip()]
    return ": ".join(filter(None, [code, *(unindented or lines)[:1]]))
