"""CSV, with any of the usual separators."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import accumulate, islice, product, takewhile
from typing import Any

from . import table, table_editing
from .entry import Changes, Entry, Found, Options, Refused
from .splicing import Splice, lines_of, newline_of, spliced

UTF8 = "utf-8-sig"  # without the mark, Excel takes it for a legacy encoding

_SEPARATORS = ",;\t|"
# What a spreadsheet would run gets an apostrophe in front. So does what already looks guarded, to keep that reversible.
_RUNS = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@]| +\Z)")  # and spaces alone, which could pass for an empty row
# In a file that a project reads, a cell that was not edited is guarded only if it could call something.
_CALLS = re.compile(r"\s*[-=+@].*(?:\w\((?![a-z]{1,3}\))|\|)", re.DOTALL)  # `file(s)` could not
_NUMBER = re.compile(r"[-+][0-9][0-9.,]*%?")

csv.field_size_limit(2**31 - 1)


def read(document: str, options: Options) -> Iterator[Found]:
    return table.read(_sheet(document, options)[0])


def _sheet(text: str, options: Options) -> tuple[table.Sheet, dict[str, Any]]:
    dialect, header_place = _layout(text, options)
    try:
        rows = _sound_rows(text, header_place, **dialect)
    except Refused:
        if '\\"' not in text:
            raise
        # Some tools write \" and \\ where the standard has "" and \. Any other backslash stands for itself.
        text = re.sub(r'(\\["\\])|\\', lambda match: match[1] or r"\\", text)
        dialect["escapechar"] = "\\"
        rows = _sound_rows(text, header_place, **dialect)
    if not (header := table.find_header(rows, options) or table.implied_header(rows, options)):
        raise table.no_header("The file")
    for place, cells in rows[max(header.row, 0) :]:
        if len(cells) == 1 and max(map(str(cells[0]).count, _SEPARATORS)) >= len(header.texts):
            raise Refused("malformed", f"The row at {place} is all in one cell. Separate it as the others are.")
    return table.Sheet(header, rows, options.locale), dialect


def _line_break(document: str) -> str:
    """The one inside texts: CRLF only if every line break was made so."""
    return "\r\n" if document.count("\n") == document.count("\r\n") > 0 else "\n"


def _layout(text: str, options: Options) -> tuple[dict[str, Any], str]:
    """The first dialect that gives a header, and that header's place. A space after each separator is part of it."""

    def first_rows(delimiter: str, skip: bool = True) -> list[table.Row]:
        return list(islice(_rows(text, delimiter=delimiter, skipinitialspace=skip), table.HEADER_WITHIN))

    delimiters = [*_SEPARATORS]
    if columns := options.columns:
        fits = {each: sum(len(cells) == len(columns) for _, cells in first_rows(each)) for each in delimiters}
        delimiters.sort(key=lambda each: (-fits[each], each == ","))  # a comma is the likeliest to be part of a text
    for find, delimiter in product([table.find_header, table.implied_header], delimiters):
        if header := find(trimmed := first_rows(delimiter), options):
            place = trimmed[max(header.row, 0)][0]
            spaced = all(str(cell)[:1] == " " for cell in dict(first_rows(delimiter, skip=False)).get(place, ())[1:])
            return {"delimiter": delimiter, "skipinitialspace": spaced}, place
    raise table.no_header("The file")


def _sound_rows(text: str, header_place: str, **dialect: Any) -> list[table.Row]:
    """Quotes must be sound from the header on. A title may have any."""
    title = takewhile(lambda row: row[0] != header_place, _rows(text, **dialect))
    return [*title, *_rows(text, _line(header_place), strict=True, **dialect)]


def _line(place: str) -> int:
    return int(place.removeprefix("line "))


def _rows(text: str, first: int = 1, **dialect: Any) -> Iterator[table.Row]:
    reader = csv.reader(islice(io.StringIO(text, newline=""), first - 1, None), **dialect)
    line, line_break = first, _line_break(text)
    try:
        for cells in reader:
            if "".join(cells).strip(" "):
                yield f"line {line}", [_unguarded(cell).replace(line_break, "\n") for cell in cells]
            line = reader.line_num + first
    except csv.Error:
        raise Refused(
            "malformed",
            f"The row at line {line} has a stray or unclosed quote. Double each quote inside a quoted text.",
        ) from None


def edit(document: str, options: Options, changes: Changes) -> str:
    sheet, dialect = _sheet(document, options)
    [edits] = table_editing.plan([sheet], changes, options)
    newline, starts = newline_of(document), [0, *accumulate(map(len, lines_of(document)))]
    line_break = _line_break(document)
    separator = dialect["delimiter"] + " " * dialect["skipinitialspace"]

    def quoted(text: str) -> str:
        text = re.sub(r'["\\]', r"\\\g<0>", text) if "escapechar" in dialect else text.replace('"', '""')
        text = text if _NUMBER.fullmatch(text) else _guarded(text)
        return '"' + text.replace("\n", line_break) + '"' if text else ""

    def joined(cells: dict[int, str], columns: range) -> str:
        return "".join(separator * bool(column) + quoted(cells.get(column, "")) for column in columns)

    width = max((max(cells) + 1 for cells in edits.values()), default=0)
    new_width = width if sheet.header.row in edits else 0  # a new column goes into every row
    splices: list[Splice] = []
    for number, (place, texts) in enumerate(sheet.rows):
        cells, calls = edits.get(number, {}), {n: text for n, text in enumerate(texts) if text and _CALLS.match(text)}
        if cells or calls or (new_width and number > sheet.header.row):
            spans = list(_spans(document, starts[_line(place) - 1], dialect))
            cells = {n: text for n, text in calls.items() if document[slice(*spans[n])].lstrip('"')[0] != "'"} | cells
            splices += [(*span, quoted(cells[column])) for column, span in enumerate(spans) if column in cells]
            end, missing = spans[-1][1], range(len(spans), max(max(cells, default=0) + 1, new_width))
            splices.append((end, end, joined(cells, missing)))
    columns = range(max(width, len(sheet.header.labels)))
    added = "".join(joined(cells, columns) + newline for number, cells in edits.items() if number >= len(sheet.rows))
    return spliced(document, splices) + (newline if added and document[-1] not in "\r\n" else "") + added


def _spans(document: str, position: int, dialect: dict[str, Any]) -> Iterator[tuple[int, int]]:
    """Where each cell of a row is, quotes included."""
    escaped = r'\\["\\]|' if "escapechar" in dialect else ""
    space, delimiter = " *" * dialect["skipinitialspace"], re.escape(dialect["delimiter"])
    cell = re.compile(rf'{space}((?:"(?:{escaped}""|[^"])*+")?[^{delimiter}\r\n]*)({delimiter})?')
    for match in cell.finditer(document, position):
        yield match.span(1)
        if not match[2]:
            return


def _guarded(cell: str) -> str:
    return f"'{cell}" if _RUNS.match(cell) else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _RUNS.match(cell) else cell


def write(entries: list[Entry]) -> bytes:
    output = io.StringIO()
    # Quoting every cell keeps a spreadsheet that splits at semicolons from finding a formula in the middle of one.
    writer = csv.writer(output, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows(map(_guarded, row) for row in table.build(entries))
    return output.getvalue().encode(UTF8)
