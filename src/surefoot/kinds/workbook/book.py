"""A workbook as it was saved."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

ROWS = 1_048_576
COLUMNS = 16_384


@dataclass(frozen=True)
class Error:
    """An error value such as #N/A, as opposed to text that looks like one."""

    name: str


RICH = Error("a picture, a linked value or a newer error")  # all saved as #VALUE!, with the truth elsewhere

Value = float | str | bool | Error | None


class Cell(NamedTuple):
    sheet: int
    row: int
    column: int

    @property
    def area(self) -> "Area":
        return Area(*self, self.row, self.column)


class Area(NamedTuple):
    sheet: int
    top: int
    left: int
    bottom: int
    right: int

    @property
    def first(self) -> Cell:
        return Cell(self.sheet, self.top, self.left)

    @property
    def height(self) -> int:
        return self.bottom - self.top + 1

    @property
    def width(self) -> int:
        return self.right - self.left + 1

    @property
    def size(self) -> int:
        return self.height * self.width

    def rows(self) -> Iterator[list[Cell]]:
        for row in range(self.top, self.bottom + 1):
            yield [Cell(self.sheet, row, column) for column in range(self.left, self.right + 1)]

    def cells(self) -> Iterator[Cell]:
        for row in self.rows():
            yield from row

    def joined(self, other: "Area") -> "Area":
        return Area(self.sheet, *map(min, self[1:3], other[1:3]), *map(max, self[3:], other[3:]))

    def meets(self, other: "Area") -> bool:
        return (
            self.sheet == other.sheet
            and max(self.top, other.top) <= min(self.bottom, other.bottom)
            and max(self.left, other.left) <= min(self.right, other.right)
        )


class Formula(NamedTuple):
    text: str
    origin: Cell  # where the text was written: the cells that share it move its relative references
    area: Area  # the cells that hold its result
    array: bool = False
    spills: bool = False


class Table(NamedTuple):
    area: Area
    columns: list[str]
    header_rows: int
    total_rows: int


@dataclass
class Sheet:
    name: str
    hidden_rows: set[int] = field(default_factory=set)
    filtered: bool = False
    merged: list[Area] = field(default_factory=list)


@dataclass
class Book:
    sheets: list[Sheet] = field(default_factory=list)
    values: dict[Cell, Value] = field(default_factory=dict)  # constants, and the saved results of formulas
    formulas: dict[Cell, Formula] = field(default_factory=dict)  # under each cell of the result
    names: dict[tuple[int | None, str], str] = field(default_factory=dict)  # by sheet, if local, and folded name
    tables: dict[str, Table] = field(default_factory=dict)
    pivots: list[Area] = field(default_factory=list)
    manual: bool = False
    asks_for_calculation: bool = False

    def everywhere(self) -> list[Area]:
        return [Area(sheet, 1, 1, ROWS, COLUMNS) for sheet in range(len(self.sheets))]

    def label(self, cell: Cell) -> str:
        name = self.sheets[cell.sheet].name
        return f"{name if name.isidentifier() else quoted(name)}!{letters(cell.column)}{cell.row}"


class Index:
    """Cells that can be found by area, however large the area is."""

    def __init__(self, cells: Iterable[Cell]) -> None:
        self._sheets: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for sheet, row, column in sorted(cells):
            self._sheets[sheet][column].append(row)

    def first(self, area: Area) -> Cell | None:
        spans = self._spans(area)
        tops = (Cell(area.sheet, rows[span.start], column) for column, rows, span in spans if span.start < span.stop)
        return min(tops, default=None)

    def within(self, area: Area) -> list[Cell]:
        return [Cell(area.sheet, row, column) for column, rows, span in self._spans(area) for row in rows[span]]

    def take(self, area: Area) -> list[Cell]:
        """Remove the cells of this area, and return them."""
        found = self.within(area)
        for _, rows, span in self._spans(area):
            del rows[span]
        return found

    def _spans(self, area: Area) -> Iterator[tuple[int, list[int], slice]]:
        columns = self._sheets[area.sheet]
        for column in min(range(area.left, area.right + 1), columns, key=len):
            if area.left <= column <= area.right and (rows := columns.get(column)):
                yield column, rows, slice(bisect.bisect_left(rows, area.top), bisect.bisect_right(rows, area.bottom))


def quoted(sheet_name: str) -> str:
    return "'" + sheet_name.replace("'", "''") + "'"


def letters(column: int) -> str:
    rest, last = divmod(column - 1, 26)
    return (letters(rest) if rest else "") + chr(ord("A") + last)


def column_number(name: str) -> int:
    number = 0
    for letter in name.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def serial(moment: datetime) -> float:
    """Excel's number for a moment from 1 March 1900 on."""
    return (moment - datetime(1899, 12, 30)) / timedelta(days=1)
