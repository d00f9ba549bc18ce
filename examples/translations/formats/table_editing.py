"""Decide which cells of a table take changed texts."""

from collections import defaultdict

from . import table
from .entry import Changes, Options, entries_of, other_locales

Edits = dict[int, dict[int, str]]  # by row and column. Rows past the sheet's last are new


def plan(sheets: list[table.Sheet], changes: Changes, options: Options) -> list[Edits]:
    plans, left = [_Plan(sheet) for sheet in sheets], dict(changes)
    for each in plans:
        for row, column, (key, locale, _) in table.text_cells(each.sheet):
            each.rows[key] = row
            each.columns.setdefault(locale, column)
            if (key, locale) in changes:
                left.pop((key, locale), None)
                if changes[key, locale] or column != each.header.key:  # in a glossary, the other texts need it
                    each.edits[row][column] = changes[key, locale]
    for key, locale, text in entries_of(left):
        homes = [each for each in plans if locale in each.columns or each.header.locale is not None]
        homes = homes or [each for each in plans if None not in each.header.texts.values() and not options.columns]
        if not homes:
            raise other_locales()
        max(homes, key=lambda each: key in each.rows).add(key, locale, text)
    return [dict(each.edits) for each in plans]


class _Plan:
    def __init__(self, sheet: table.Sheet) -> None:
        self.sheet, self.header = sheet, sheet.header
        self.edits: Edits = defaultdict(dict)
        self.rows: dict[str, int] = {}
        self.columns = {code: column for column, code in self.header.texts.items() if code}
        self.height = len(sheet.rows)
        self.width = max(column + 1 for _, cells in sheet.rows for column, cell in enumerate(cells) if cell != "")

    def add(self, key: str, locale: str, text: str) -> None:
        header = self.header
        if header.locale is not None:  # a row for each key and locale
            self.edits[self._new_row(key)] |= {header.locale: locale, min(header.texts): text}
            return
        if locale not in self.columns:
            self.edits[header.row][self.width], self.columns[locale] = locale, self.width
            self.width += 1
        self.edits[self.rows[key] if key in self.rows else self._new_row(key)][self.columns[locale]] = text

    def _new_row(self, key: str) -> int:
        row = self.rows[key] = self.height
        self.height += 1
        self.edits[row][self.header.key] = key
        return row
