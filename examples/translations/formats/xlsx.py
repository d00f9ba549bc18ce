"""Excel workbooks."""

import io
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any
from xml.etree.ElementTree import Element
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from . import locales, markup, table, table_editing
from .entry import Changes, Entry, Found, Options, Refused, check_depth

MAX_UNZIPPED = 100 * 2**20
_MAX_CELL, _MAX_ROWS = 32_767, 2**20

_MACROS = re.compile(r"vbaProject|macrosheet|macroEnabled", re.IGNORECASE)
# A workbook spells as _x000D_ what XML cannot hold, and as _x005F_ an underscore that would look like that.
# A text of only spaces is spelled so too, or its row could pass for an empty one.
_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")
_TO_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})|^ (?= *$)")

warnings.filterwarnings("ignore", module="openpyxl")  # they are about styles and extensions, and may quote a cell


def read(data: bytes, options: Options) -> Iterator[Found]:
    for sheet in _sheets(data, options).values():
        yield from table.read(sheet)


def _sheets(data: bytes, options: Options) -> dict[str, table.Sheet]:
    """Those with texts, by their paths in the archive."""
    try:
        _inspect(ZipFile(io.BytesIO(data)))
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
        contents = [(sheet, list(_rows(sheet, number))) for number, sheet in enumerate(workbook.worksheets, 1)]
    except (Refused, MemoryError):
        raise
    except Exception:  # openpyxl has no error of its own: damage surfaces as nearly any built-in one
        raise Refused(
            "malformed", "The file is not a workbook, or is damaged or has a password. Save it again as plain XLSX."
        ) from None
    sheets = {}
    for number, (sheet, rows) in enumerate(contents, 1):
        locale = locales.named(sheet.title)
        own = replace(options, locale=locale or (options.locale if len(contents) == 1 else None))
        if header := table.find_header(rows, options) or table.implied_header(rows, own):
            if not locale and len(contents) > 1 and None in header.texts.values():
                locale = locales.natively_named(sheet.title)
            sheets[sheet._worksheet_path] = table.Sheet(header, rows, locale or options.locale)
        elif any(len(cells) - cells.count("") > 1 for _, cells in rows):  # a sheet of notes has one cell to a row
            raise table.no_header(f"Sheet {number}")
    if not sheets:
        raise table.no_header("The workbook")
    return sheets


def _inspect(archive: ZipFile) -> None:
    # The declared sizes can be trusted: zipfile never gives more.
    if sum(part.file_size for part in archive.infolist()) > MAX_UNZIPPED:
        raise Refused("archive_too_large", "The workbook is over 100 MiB unzipped. Split it.")
    if any(map(_MACROS.search, archive.namelist())):
        raise _macros_refused()
    extensions = {name.rpartition(".")[2].lower() for name in archive.namelist()}
    for part in archive.infolist():
        with archive.open(part) as stream, suppress(expat.ExpatError):  # not every part is XML
            _inspect_xml(stream, extensions)


def _macros_refused() -> Refused:
    return Refused("macros", "The workbook has macros. Save it as plain XLSX.")


def _inspect_xml(stream: IO[bytes], extensions: set[str]) -> None:
    path: list[str] = []
    row = column = 0

    def move(to_row: int, to_column: int) -> None:
        nonlocal row, column
        if (to_row, to_column) <= (row, column) or (to_column and to_row != row):
            raise ValueError("rows or cells out of place, of which openpyxl would skip or shift some")
        row, column = to_row, to_column

    def start(tag: str, attributes: dict[str, str]) -> None:
        path.append(tag.rpartition(":")[2])
        check_depth(len(path))
        match path, attributes.get("r"):
            case [_, "sheetData", "row"], stated:
                move(_row_number(stated, row), 0)
            case [_, "sheetData", "row", "c"], place:
                move(*(coordinate_to_tuple(place) if place else (row, column + 1)))
            case [_, "mergeCells", "mergeCell"], _:
                CellRange(attributes["ref"])
            case ["Types", "Default"], _ if attributes.get("Extension", "").lower() not in extensions:
                pass  # SheetJS declares a type with macros in every workbook, and gives it to no part
            case _ if _MACROS.search(attributes.get("ContentType", "")):
                raise _macros_refused()

    def end(tag: str) -> None:
        path.pop()

    def entity(*_: object) -> None:
        raise markup.entities_refused()

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = start, end, entity
    while chunk := stream.read(2**20):
        parser.Parse(chunk)


def _row_number(stated: str | None, previous: int) -> int:
    return previous + 1 if stated is None else int(float(stated))  # openpyxl reads `1.0` too


def _rows(sheet: Any, number: int) -> Iterator[table.Row]:
    sheet.reset_dimensions()  # some writers state too small a size, and the rest would go unread
    for row, cells in enumerate(sheet.iter_rows(), 1):
        if row > _MAX_ROWS:
            raise ValueError("more rows than a sheet can have")
        texts = [_text(cell, number) for cell in cells]
        if any(str(cell.value).strip(" ") for cell in cells if cell.value is not None):
            yield f"row {row} of sheet {number}", texts


def _text(cell: Any, sheet: int) -> str | None:
    if cell.data_type == "f":
        raise Refused("formula_cell", f"Cell {cell.coordinate} of sheet {sheet} is a formula. Paste it as a value.")
    if cell.value is None:
        return ""
    if cell.data_type == "s":
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), cell.value)
    if cell.data_type == "b":
        return str(cell.value).upper()
    if cell.data_type == "n" and cell.number_format in ("General", "@"):
        return f"{cell.value:.15g}"
    return None


def edit(data: bytes, options: Options, changes: Changes) -> bytes:
    """Only the changed cells are rewritten: saving with openpyxl would drop charts, shapes and more."""
    sheets = _sheets(data, options)
    edits = dict(zip(sheets, table_editing.plan([*sheets.values()], changes, options), strict=True))
    with ZipFile(io.BytesIO(data)) as old, ZipFile(output := io.BytesIO(), "w") as new:
        for part in old.infolist():
            content = old.read(part)
            if rows := edits.get(part.filename):
                numbers = [int(place.split()[1]) for place, _ in sheets[part.filename].rows]
                numbers += range(numbers[-1] + 1, numbers[-1] + 1 + len(rows))
                content = _edited(_decoded(content), {numbers[row]: rows[row] for row in rows}).encode()
            new.writestr(part, content, ZIP_DEFLATED)
    return output.getvalue()


def _decoded(sheet: bytes) -> str:
    with suppress(UnicodeDecodeError):
        declared = markup.DECLARATION.match(document := sheet.decode("utf-8-sig"))
        if not declared or declared[1].upper() == "UTF-8":
            return document
    raise Refused("unwritable", "A sheet is not in UTF-8. Save the workbook again as plain XLSX, and import that.")


def _edited(document: str, edits: dict[int, dict[int, str]]) -> str:
    _check_size(max(edits), [text for cells in edits.values() for text in map(_escaped, cells.values())])
    editor = markup.Editor(document, "worksheet")
    rows, number = dict[int, Element](), 0
    for row in editor.root.iterfind("sheetData/row"):
        rows[number := _row_number(row.get("r"), number)] = row
    before = rows[min(rows)]
    for number in sorted(rows.keys() | edits.keys()):
        before = rows.get(number, before)
        if number in edits and number in rows:
            editor.set_content(before, _cells(editor, number, [*before], edits[number]))
        elif number in edits:
            editor.add_after(
                before, editor.new(before, "row", _cells(editor, number, [], edits[number]), r=str(number))
            )
    for dimension in editor.root.iterfind("dimension"):  # it is optional, and the sheet may have grown
        editor.remove(dimension)
    _unmerge(editor, edits)
    return str(editor)


def _unmerge(editor: markup.Editor, edits: dict[int, dict[int, str]]) -> None:
    """Merged cells show only the first one's text, so those that would hide a new text are split."""
    written: dict[int, list[int]] = {}
    for row in sorted(edits):
        for column, text in edits[row].items():
            if text:
                written.setdefault(column + 1, []).append(row)

    def hides(area: CellRange) -> bool:
        return any(
            bisect_left(rows, area.min_row + (column == area.min_col)) < bisect_right(rows, area.max_row)
            for column, rows in written.items()
            if area.min_col <= column <= area.max_col
        )

    for merges in editor.root.iterfind("mergeCells"):
        kept = [merge for merge in merges.iterfind("mergeCell") if not hides(CellRange(merge.get("ref")))]
        if not kept:
            editor.remove(merges)
        elif len(kept) < len(merges):
            editor.set_attribute(merges, "count", str(len(kept)))
            editor.set_content(merges, "".join(map(editor.source, kept)))


def _cells(editor: markup.Editor, row: int, old: list[Element], texts: dict[int, str]) -> str:
    elements, column, root = dict[int, Element](), -1, editor.root
    for element in old:
        elements[column := coordinate_to_tuple(element.attrib["r"])[1] - 1 if element.get("r") else column + 1] = (
            element
        )
    sources = {column: editor.source(element) for column, element in elements.items()}
    for column, text in texts.items():
        attributes = {"r": f"{get_column_letter(column + 1)}{row}"} | ({"t": "inlineStr"} if text else {})
        if column in elements and (style := elements[column].get("s")):
            attributes["s"] = style
        content = editor.new(root, "t", markup.escape(_escaped(text)), **{"xml:space": "preserve"})
        sources[column] = editor.new(root, "c", editor.new(root, "is", content) if text else "", **attributes)
    return "".join(source for _, source in sorted(sources.items()))


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _check_size(rows: int, texts: list[str]) -> None:
    if rows > _MAX_ROWS or any(len(text) > _MAX_CELL for text in texts):
        raise Refused("unwritable", "A sheet holds 1,048,576 rows, and 32,767 characters in a cell. Export as JSON.")


def write(entries: list[Entry]) -> bytes:
    rows = [[*map(_escaped, row)] for row in table.build(entries)]
    _check_size(len(rows), [text for row in rows for text in row])
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("Translations")
    for row in rows:
        sheet.append([_text_cell(sheet, text) if text else None for text in row])
    output = io.BytesIO()
    workbook.save(output)
    return output.getvalue()


def _text_cell(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl takes =A1 for a formula and #N/A for an error
    cell.number_format = "@"  # and so would Excel, once the cell is edited
    return cell
