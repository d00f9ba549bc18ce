"""Rows under a header, as CSV and XLSX have them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import locales
from .entry import Entry, Found, Options, Refused, by_locale

# A cell is None if it holds something that is not text, such as a date.
Cells = Sequence[str | None]
# A row that is not empty, with its place in the file.
Row = tuple[str, Cells]

HEADER_WITHIN = 30

# In order of preference: beside a `key` column, `id` may be Indonesian.
_KEY = ("key", "keys", "key name", "translation key", "string key", "string id", "msgid", "identifier", "id", "name")
_LOCALE = {"locale", "language", "lang"}
_TEXT = {"text", "value", "translation", "target", "msgstr"}
_NUMBER_OR_LOCALE = {"id", "no"}
_REMARK = re.compile(
    r"^[#_]|^(source|name|nr)$|\b(description|comment|note|remark|context|status|state|tag|screenshot|reference"
    r"|length|limit|author|reviewer|owner|created|updated|modified|date|category|type|section|screen|file)s?\b"
)


@dataclass
class Header:
    row: int  # -1 if the user has named the columns of a table that has no header
    labels: list[str]
    key: int
    texts: dict[int, str | None]  # each column of texts, with the locale that its label gives
    locale: int | None = None  # the column that gives each row's locale

    def is_unknown(self, column: int) -> bool:
        if column in (self.key, self.locale, *self.texts):
            return False
        label = self.labels[column] if column < len(self.labels) else ""
        return label not in _NUMBER_OR_LOCALE and not _REMARK.search(label)


class Sheet(NamedTuple):
    header: Header
    rows: list[Row]
    locale: str | None  # of the texts for which the table gives none


def find_header(rows: list[Row], options: Options) -> Header | None:
    return _named_header(rows, options.columns, options.header) if options.columns else _own_header(rows)


def implied_header(rows: list[Row], options: Options) -> Header | None:
    """Two columns of a known locale are keys and texts. A third could be the source, the translation or a comment."""
    if options.columns or not options.locale or not all(cells[0] and not any(cells[2:]) for _, cells in rows):
        return None
    if any(len(cells) < 2 for _, cells in rows):  # the comma is then part of a text, or of a title
        return None
    return _named_header(rows, ("key", "text"), options.header)


def _named_header(rows: list[Row], columns: Sequence[str], has_header: bool | None) -> Header | None:
    labels = [column.strip().casefold() or "#" for column in columns]
    texts = {column: code for column, label in enumerate(labels) if (code := locales.named(label)) or label == "text"}
    unknown = [label for n, label in enumerate(labels) if n not in texts and label not in ("key", "locale", "#")]
    if unknown or not texts or labels.count("key") > 1:
        raise Refused("unknown_column", "Name each column as key, a locale, text, locale or #, as in: key,en,pl.")
    if not any(_filled(cells) > 1 for _, cells in rows):
        return None
    key = labels.index("key") if "key" in labels else min(texts)
    widest = max(_filled(cells) for _, cells in rows[:HEADER_WITHIN])
    first = next(row for row, (_, cells) in enumerate(rows) if _filled(cells) >= min(widest, len(texts.keys() | {key})))
    if has_header is None:
        own = _own_header(rows)
        has_header = bool(own and own.row <= first)
        first = own.row if own and has_header else first
        like_labels = (
            _label(cell) in _KEY if column == key else locales.named(cell or "") == (texts.get(column) or "")
            for column, cell in enumerate(rows[first][1])
        )
        if not has_header and any(like_labels):
            raise Refused(
                "ambiguous_header", f"The row at {rows[first][0]} may or may not be a header. Say which, with `header`."
            )
    locale = labels.index("locale") if "locale" in labels else None
    return Header(first if has_header else -1, ["#"] * len(labels), key, texts, locale)


def _filled(cells: Cells) -> int:
    return len(cells) - cells.count("")


def _own_header(rows: list[Row]) -> Header | None:
    """The first row that reads as a header, unless it only announces one, as in `Languages, en, pl`."""
    headers = [header for row in range(len(rows))[:HEADER_WITHIN] if (header := _header(rows, row))]
    if glossary := _glossary_header(rows, headers):
        return glossary
    if not headers:
        return None
    first = headers[0]
    if first.labels[first.key] in _KEY[:-1]:
        return first
    keyed = (header for header in headers if header.labels[header.key] in _KEY)
    return next((h for h in keyed if h is not first and {*h.texts.values()} >= {*first.texts.values()}), first)


def _glossary_header(rows: list[Row], others: list[Header]) -> Header | None:
    """`source, target`, where the source serves as the key. Above another header, such a row is only a title."""
    for row, (_, cells) in enumerate(rows[:HEADER_WITHIN]):
        labels = [_label(cell) for cell in cells]
        if "source" in labels and (header := _unnamed_header(row, labels, labels.index("source"))):
            is_title = any(other.row <= row + 1 or other.labels[other.key] in _KEY for other in others)
            return None if is_title else header
    return None


def no_header(where: str) -> Refused:
    return Refused(
        "no_header", f"{where} has no header above its texts. Add a row such as key,en,pl, or give that as `columns`."
    )


def _label(cell: str | None) -> str:
    return re.sub(r"(?<=\w)[\s_]+", " ", (cell or "").strip().casefold())


def _header(rows: list[Row], row: int) -> Header | None:
    cells = rows[row][1]
    labels = [_label(cell) for cell in cells]
    key = next((labels.index(name) for name in _KEY if name in labels), None)
    texts: dict[int, str | None] = {
        column: locale
        for column, cell in enumerate(cells)
        if column != key and not _REMARK.search(labels[column]) and (locale := locales.named(cell or ""))
    }
    if key is None:
        if not 1 < len(texts) == len(set(texts.values())):
            return None
        # Whatever stands before the locales is the key. A glossary has nothing there, so its first locale serves.
        key = max(min(texts) - 1, 0)
        is_key = not _REMARK.search(labels[key]) and any(any(below[key : key + 1]) for _, below in rows[row + 1 :])
        return Header(row, labels, key if is_key else min(texts), texts)
    if all(labels[column] in _NUMBER_OR_LOCALE for column in texts) and (header := _unnamed_header(row, labels, key)):
        return header
    return Header(row, labels, key, texts) if texts else None


def _unnamed_header(row: int, labels: list[str], key: int) -> Header | None:
    """One whose columns of texts name no locale."""
    unnamed = [column for column, label in enumerate(labels) if label in _TEXT]
    locale_column = next((column for column, label in enumerate(labels) if label in _LOCALE), None)
    return Header(row, labels, key, dict.fromkeys(unnamed), locale_column) if unnamed else None


def read(sheet: Sheet) -> Iterator[Found]:
    return ((sheet.rows[row][0], entry) for row, _, entry in text_cells(sheet))


def text_cells(sheet: Sheet) -> Iterator[tuple[int, int, Entry]]:
    """The row, column and entry of each cell that holds a text, or waits for one."""
    header, rows, locale = sheet
    _check_title(header, rows[: max(header.row, 0)])
    # Files that were pasted together repeat their header.
    repeat = rows[header.row][1] if header.row >= 0 else None
    body = {n: rows[n] for n in range(header.row + 1, len(rows)) if n == header.row + 1 or rows[n][1] != repeat}
    columns = {n: code for n, code in header.texts.items() if not _numbers_rows(header, n, [*body.values()])}
    width = max((len(cells) for _, cells in body.values()), default=0)
    unknown = [column for column in range(width) if header.is_unknown(column)]
    for number, row in body.items():
        _check_unknown(row, unknown)
        for column, code in columns.items():
            if text := _cell(row, column):
                code = code or locales.require(None if header.locale is None else _cell(row, header.locale), locale)
                yield number, column, Entry(_cell(row, header.key), code, text)
            elif key := _text_at(row, header.key):
                code = code or locales.named(_text_at(row, header.locale) or locale or "")
                yield from [(number, column, Entry(key, code, ""))] if code else []


def _text_at(row: Row, column: int | None) -> str | None:
    return row[1][column] if column is not None and column < len(row[1]) else None


def _check_title(header: Header, above: list[Row]) -> None:
    """A sort can move the header down among the texts. Those above it must not pass for a title."""
    columns = {header.key, *header.texts}
    full = [cells for _, cells in above if all(column < len(cells) and cells[column] for column in columns)]
    if len(columns) > 2 and len(full) > 1:
        raise no_header("The table")


def _check_unknown(row: Row, unknown: list[int]) -> None:
    place, cells = row
    for column in unknown:
        if column >= len(cells):
            return
        if (cells[column] or "").strip():
            raise Refused(
                "unknown_column",
                f"There is text at {place} in column {column + 1}, whose header names no locale. Head the column "
                "with a code such as pl, or with # to leave it out, or name all the `columns`. "
                "In CSV, quote a text that holds the separator.",
            )


def _numbers_rows(header: Header, column: int, body: list[Row]) -> bool:
    """Whether a column headed `id` or `no` is the rows' numbers, and not Indonesian or Norwegian."""
    label = header.labels[column]
    if label not in _NUMBER_OR_LOCALE:
        return False
    numbers = all(_cell(row, column).isdecimal() for row in body if _cell(row, column))
    if column < header.key and numbers:
        return True
    if column >= header.key and not (numbers and sum(bool(_cell(row, column)) for row in body) > 2):
        return False
    raise Refused(
        "ambiguous_locale",
        f"Column {column + 1}, headed {label}, may or may not be a locale. Head it with its language's name, "
        "or with # to leave it out, or name all the `columns`.",
    )


def _cell(row: Row, column: int) -> str:
    place, cells = row
    cell = cells[column] if column < len(cells) else ""
    if cell is None:
        raise Refused(
            "not_text",
            f"Column {column + 1} at {place} holds a date, a formatted number or an error. "
            "Format the cell as text and type it again.",
        )
    return cell


def build(entries: list[Entry]) -> Iterator[list[str]]:
    texts = by_locale(entries) or {"en": {}}
    yield ["key", *texts]
    # Anywhere but first, a row that looks like the header would be read as a repeat of it.
    for key in sorted(dict.fromkeys(entry.key for entry in entries), key=lambda key: key != "key"):
        yield [key, *(column.get(key, "") for column in texts.values())]
