"""Workbooks made for a test."""

import zipfile

import pytest
import xlsxwriter

from surefoot import Fail
from surefoot.kinds.workbook import reader
from surefoot.kinds.workbook.calculation import values_of


def make(path, cells, *, names=None, finish=None, **options):
    """`cells` is by address, on Sheet1 unless it names another. A formula and its saved value are a pair."""
    with xlsxwriter.Workbook(path, {"strings_to_urls": False, "use_future_functions": True, **options}) as book:
        for address, content in cells.items():
            name, _, cell = address.rpartition("!")
            sheet = book.get_worksheet_by_name(name or "Sheet1") or book.add_worksheet(name or "Sheet1")
            if isinstance(content, tuple):
                text, saved = content
                if text.startswith("{"):
                    sheet.write_array_formula(cell if ":" in cell else f"{cell}:{cell}", text, None, saved)
                elif ":" in cell:
                    sheet.write_dynamic_array_formula(cell, text, None, saved)
                else:
                    sheet.write_formula(cell, text, None, saved)
            else:
                sheet.write(cell, content)
        for name, definition in (names or {}).items():
            book.define_name(name, definition)
        if finish:
            finish(book, book.worksheets()[0])
    return path


def rewrite(path, part, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    changed = change(parts.get(part, b""))
    assert changed != parts.get(part)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (parts | {part: changed}).items():
            archive.writestr(name, content)
    return path


def run(path, inputs, outputs, verify=True, allow_errors=False):
    """`workbook.run` without the sandbox's process."""
    with path.open("rb") as stream:
        return values_of(reader.read(stream), inputs, outputs, verify, allow_errors)


def refusal(code, function, *arguments, **options):
    with pytest.raises(Fail) as raised:
        function(*arguments, **options)
    assert raised.value.code == code, raised.value
    return raised.value.message
