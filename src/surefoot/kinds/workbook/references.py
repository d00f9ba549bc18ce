"""Which cells a reference, a defined name or a part of a table means."""

import re
from typing import NamedTuple

from surefoot.kinds.workbook.book import COLUMNS, ROWS, Area, Book, Cell, Formula
from surefoot.kinds.workbook.syntax import Coordinate, Name, Node, Reference, TablePart, Unsupported, parse

_ITEM = re.compile(r"\[((?:'.|[^]['])*)\]", re.DOTALL)


class External(Unsupported):
    """A reference into another workbook."""


class Place(NamedTuple):
    """Where a formula is calculated, and how far that is from where its text was written."""

    cell: Cell
    down: int = 0
    across: int = 0

    @classmethod
    def of_formula(cls, formula: Formula) -> "Place":
        cell = formula.area.first
        return cls(cell, cell.row - formula.origin.row, cell.column - formula.origin.column)

    def of_names(self) -> "Place":
        """The relative references of a defined name are written as seen from A1."""
        return Place(self.cell, self.cell.row - 1, self.cell.column - 1)


def sheets(book: Book, name: str | None, place: Place) -> range:
    """One sheet, or for Jan:Dec all from the one to the other."""
    if name is None:
        return range(place.cell.sheet, place.cell.sheet + 1)
    if "[" in name:
        raise External("refers to another workbook")
    known = {sheet.name.casefold(): index for index, sheet in enumerate(book.sheets)}
    ends = [known.get(end.casefold(), -1) for end in name.split(":")]
    if -1 in ends:
        names = ", ".join(repr(sheet.name) for sheet in book.sheets[:20])
        raise Unsupported(f"refers to the sheet {name!r}, but the sheets are {names}")
    return range(min(ends), max(ends) + 1)


def areas(book: Book, node: Reference | TablePart, place: Place) -> list[Area]:
    if isinstance(node, TablePart):
        return [_table_area(book, node, place.cell)]
    top, bottom = sorted(_moved(row, place.down, ROWS) for row in node.rows)
    left, right = sorted(_moved(column, place.across, COLUMNS) for column in node.columns)
    return [Area(sheet, top, left, bottom, right) for sheet in sheets(book, node.sheet, place)]


def definition(book: Book, node: Name, place: Place) -> Node | None:
    name = node.name.casefold()
    for scope in (sheets(book, node.sheet, place)[0], None):
        if (scope, name) in book.names:
            return parse(book.names[scope, name])
    return TablePart(name, "") if name in book.tables else None


def _moved(coordinate: Coordinate, by: int, edge: int) -> int:
    return coordinate.number if coordinate.fixed else (coordinate.number + by - 1) % edge + 1


def _table_area(book: Book, node: TablePart, cell: Cell) -> Area:
    around = (table for table in book.tables.values() if table.area.meets(cell.area))
    if not (table := book.tables.get(node.table.casefold()) if node.table else next(around, None)):
        raise Unsupported(f"refers to the table {node.table!r}, which the workbook lacks")
    area = table.area
    first, last = area.top + table.header_rows, area.bottom - table.total_rows
    bands = {
        "#all": range(area.top, area.bottom + 1),
        "#headers": range(area.top, first),
        "#data": range(first, last + 1),
        "#totals": range(last + 1, area.bottom + 1),
        "#this row": range(max(cell.row, first), min(cell.row, last) + 1),
    }
    selector = node.selector.casefold()
    items = _ITEM.findall(selector) if selector.lstrip().startswith("[") else [selector] * bool(selector)
    chosen = [bands[item] for item in items if item in bands] or [bands["#data"]]
    names = [re.sub(r"'(.)", r"\1", item) for item in items if item not in bands]
    if not any(chosen) or set(names) - set(table.columns):
        raise Unsupported(f"refers to [{node.selector}], which the table {node.table!r} lacks")
    columns = [area.left + table.columns.index(name) for name in names] or [area.left, area.right]
    rows = [row for band in chosen if band for row in (band[0], band[-1])]
    return Area(area.sheet, min(rows), min(columns), max(rows), max(columns))
