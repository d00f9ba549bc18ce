"""Reads an .xlsx file. The engine never sees the file, so this is the only reading of it."""

import posixpath
import re
import zlib
from collections.abc import Iterator
from datetime import datetime
from math import isfinite
from typing import BinaryIO
from xml.etree.ElementTree import Element, ParseError
from zipfile import BadZipFile, ZipFile

from defusedxml import ElementTree

from surefoot import Fail
from surefoot.kinds.workbook.book import (
    COLUMNS,
    RICH,
    ROWS,
    Area,
    Book,
    Cell,
    Error,
    Formula,
    Sheet,
    Table,
    Value,
    column_number,
    serial,
)

LARGEST = 100 * 2**20

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_CELL = re.compile(r"\$?([A-Za-z]{1,3})\$?([0-9]{1,7})")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_MACRO_TYPES = re.compile(rb"macroEnabled|vbaProject|macrosheet", re.IGNORECASE)
_TRUE = ("1", "true")


def read(stream: BinaryIO) -> Book:
    if stream.read(4) == _COMPOUND_FILE:
        raise Fail("not_a_workbook", "this is an .xls file or has a password: save it as .xlsx, with no password")
    try:
        with ZipFile(stream) as archive:
            return _Reader(archive).read()
    except (BadZipFile, zlib.error, ParseError, LookupError, ValueError, EOFError, RuntimeError, OSError) as error:
        raise Fail("not_a_workbook", f"this is not a sound .xlsx file ({error}): save it again as .xlsx") from None


class _Reader:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._parts = {part.filename.lower(): part for part in archive.infolist()}
        self._book = Book()
        self._strings: list[str] = []

    def read(self) -> Book:
        self._check_package()
        [path, *_] = self._related("", "officeDocument").values() or ["xl/workbook.xml"]
        root = self._tree(path)
        self._read_settings(root)
        for strings in self._related(path, "sharedStrings").values():
            self._strings = [_rich_text(item) for item in self._elements(strings, "si")]
        worksheets = self._related(path, "worksheet")
        for index, sheet in enumerate(root.iterfind("{*}sheets/{*}sheet")):
            self._book.sheets.append(Sheet(_unescaped(sheet.attrib["name"])))
            link = next((value for name, value in sheet.items() if name.endswith("}id")), "")
            if link in worksheets:  # a chart has a tab too, but no cells
                self._read_sheet(index, worksheets[link])
        if not worksheets or not self._book.sheets:
            raise ValueError("it has no worksheet")
        for name in root.iterfind("{*}definedNames/{*}definedName"):
            scope = int(name.attrib["localSheetId"]) if "localSheetId" in name.attrib else None
            self._book.names[scope, name.attrib["name"].casefold()] = name.text or ""
        return self._book

    def _check_package(self) -> None:
        # zipfile never inflates a part past its stated size.
        if sum(part.file_size for part in self._archive.infolist()) > LARGEST:
            raise Fail("too_large", "the workbook is more than 100 MiB unzipped: remove the sheets that are not needed")
        types = self._archive.read(self._parts["[content_types].xml"])
        if b"sheet.binary" in types:
            raise ValueError("it is an .xlsb file")
        if _MACRO_TYPES.search(types) or any("vbaproject" in name or "macrosheets/" in name for name in self._parts):
            raise Fail("macros", "the workbook is of a type that holds macros, which are never run: save it as .xlsx")

    def _read_settings(self, root: Element) -> None:
        elements = [*root.iterfind("{*}workbookPr"), *root.iterfind("{*}calcPr")]
        settings = {name: value for element in elements for name, value in element.items()}
        if settings.get("date1904") in _TRUE:
            raise Fail("unsupported", 'the workbook counts days from 1904: turn off "Use 1904 date system" in Excel')
        if settings.get("fullPrecision", "1") not in _TRUE:
            raise Fail("unsupported", 'the workbook has "Set precision as displayed": turn it off, and use ROUND')
        self._book.manual = settings.get("calcMode") == "manual"
        self._book.asks_for_calculation = settings.get("fullCalcOnLoad") in _TRUE

    def _read_sheet(self, index: int, path: str) -> None:
        sheet = self._book.sheets[index]
        shared: dict[str, Formula] = {}
        row = 0
        for element in self._elements(path, "row", "mergeCell", "filterColumn"):
            if element.tag.endswith("row"):
                row = int(element.get("r", row + 1))
                if element.get("hidden") in _TRUE:
                    sheet.hidden_rows.add(row)
                self._read_row(element, Cell(index, row, 0), shared)
            elif element.tag.endswith("mergeCell"):
                sheet.merged.append(_area(index, element.attrib["ref"]))
            else:
                sheet.filtered = True
        for table in map(self._tree, self._related(path, "table").values()):
            sheet.filtered |= table.find(".//{*}filterColumn") is not None
            self._book.tables[table.attrib["displayName"].casefold()] = Table(
                _area(index, table.attrib["ref"]),
                [_unescaped(column.attrib["name"]).casefold() for column in table.iterfind(".//{*}tableColumn")],
                int(table.get("headerRowCount", 1)),
                int(table.get("totalsRowCount", 0)),
            )
        for pivot in map(self._tree, self._related(path, "pivotTable").values()):
            self._book.pivots += [_area(index, place.attrib["ref"]) for place in pivot.iterfind("{*}location")]

    def _read_row(self, row: Element, cell: Cell, shared: dict[str, Formula]) -> None:
        for element in row:
            if _tag(element) != "c":
                continue
            address = element.get("r")
            cell = _cell(cell.sheet, address) if address else cell._replace(column=cell.column + 1)
            parts = {_tag(part): part for part in element}
            value = RICH if "vm" in element.attrib else self._value(element.get("t", "n"), parts)
            if value is not None:
                self._book.values[cell] = value
            if "f" in parts and (formula := _formula(cell, parts["f"], "cm" in element.attrib, shared)):
                if formula.area.size > ROWS:
                    raise Fail("too_large", f"{self._book.label(cell)} has an array of over {ROWS:,} cells: shrink it")
                self._book.formulas.update(dict.fromkeys(formula.area.cells(), formula))

    def _value(self, kind: str, parts: dict[str, Element]) -> Value:
        if "is" in parts:
            return _rich_text(parts["is"])
        if "v" not in parts:
            return None
        text = parts["v"].text or ""
        if kind == "str":
            return _unescaped(text)
        if not text:
            return None
        match kind:
            case "s":
                return self._strings[int(text)]
            case "b":
                return text in _TRUE
            case "e":
                return Error(text)
            case "d":
                return serial(datetime.fromisoformat(text).replace(tzinfo=None))
        if not isfinite(number := float(text)):
            raise ValueError("a cell holds a number that is not finite")
        return number

    def _related(self, path: str, kind: str) -> dict[str, str]:
        """The paths of the parts of this kind that a part links to, by the link's id."""
        folder, name = posixpath.split(path)
        links = posixpath.join(folder, "_rels", f"{name}.rels")
        if links.lower() not in self._parts:
            return {}
        return {
            link.attrib["Id"]: posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
            for link in self._tree(links)
            if link.attrib["Type"].endswith(f"/{kind}")
        }

    def _tree(self, path: str) -> Element:
        return ElementTree.fromstring(self._archive.read(self._parts[path.lower()]), forbid_dtd=True)

    def _elements(self, path: str, *tags: str) -> Iterator[Element]:
        with self._archive.open(self._parts[path.lower()]) as part:
            for _, element in ElementTree.iterparse(part, forbid_dtd=True):
                if _tag(element) in tags:
                    yield element
                    element.clear()


def _formula(cell: Cell, element: Element, spills: bool, shared: dict[str, Formula]) -> Formula | None:
    text = _unescaped(element.text or "")
    match element.get("t"):
        case "array":
            area = _area(cell.sheet, element.attrib["ref"])
            return Formula(text, area.first, area, array=True, spills=spills)
        case "dataTable":  # Excel shows these as calls of TABLE
            return Formula("TABLE()", cell, _area(cell.sheet, element.attrib["ref"]), array=True)
        case "shared" if text:
            shared[element.attrib["si"]] = Formula(text, cell, cell.area)
        case "shared":
            return shared[element.attrib["si"]]._replace(area=cell.area)
    return Formula(text, cell, cell.area) if text else None


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _cell(sheet: int, address: str) -> Cell:
    if match := _CELL.fullmatch(address):
        cell = Cell(sheet, int(match[2]), column_number(match[1]))
        if 1 <= cell.row <= ROWS and cell.column <= COLUMNS:
            return cell
    raise ValueError(f"{address[:20]!r} is not a cell")


def _area(sheet: int, address: str) -> Area:
    first, _, last = address.partition(":")
    return Area(*_cell(sheet, first), *_cell(sheet, last or first)[1:])


def _rich_text(item: Element) -> str:
    """Without the phonetic guides, which lie beside the runs."""
    return _unescaped("".join(run.text or "" for run in [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]))


def _unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    units = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
