"""References and values as people type them."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from tests.kinds.workbook.books import refusal, run


@pytest.fixture
def sheets(book):
    cells = {"Sheet1!B2": 1, "It's 2030!B2": 2, "Łódź!B2": 3, "alarms!B2": ("='It''s 2030'!B2+Łódź!B2", 5)}
    names = {
        "Price": "=Sheet1!$B$2",
        "Alias": "=Price",
        "Rate": "=0.2",
        "Łódź!Only": "=Łódź!$B$2",
        "Near": "=Sheet1!B2",
    }
    return book(cells, names=names | {"Sheet1!Twice": "=Sheet1!$B$2", "Łódź!Twice": "=Łódź!$B$2"})


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *((typed, 1) for typed in ("sheet1!b2", "=Sheet1!$B$2", " 'Sheet1' ! B2 ", "PRICE", "alias", "Sheet1!Price")),
        *((typed, 2) for typed in ("'It''s 2030'!B2", "it's 2030!B$2")),
        *((typed, 3) for typed in ("łódź!B2", "only", "Łódź!Twice")),
        ("alarms!B2", 5),
        ("Sheet1!B2 : A1", [[None, None], [None, 1]]),
    ],
)
def test_a_reference_works_and_keys_its_value(sheets, typed, value):
    assert run(sheets, {}, [typed]) == {typed: value}


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("B2", "any of the sheets"),
        ("Twice", "any of the sheets"),
        ("Sheet2!B2", "the sheets are 'Sheet1'"),
        ("Prise", "try 'price'"),
        ("Sheet1!B0", "neither"),
        ("Sheet1!XFE1", "neither"),
        ("Rate", "put it in a cell"),
        ("Near", "relative"),
        ("Sheet1!B2+1", "put it in a cell"),
        ("Sheet1!B2,C3", "write Sheet1!B2"),
        ("", "write Sheet1!B2"),
    ],
)
def test_a_bad_reference_is_refused_with_advice(sheets, typed, advice):
    assert advice in refusal("bad_reference", run, sheets, {}, [typed])
    assert advice in refusal("bad_reference", run, sheets, {typed: 1}, ["Price"])


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        *((same, same) for same in ("=1+1", "007", "TRUE", "#N/A", "'a", "", "2030-01-31", True, None, 2.5, 10**15)),
        (Decimal("1.5"), 1.5),
        (date(2030, 1, 31), 47514),
        (datetime(2030, 1, 31, 12), 47514.5),
        ({"date": "2030-01-31T06:00"}, 47514.25),
    ],
)
def test_an_input_keeps_its_type(book, given, stored):
    values = run(book({"A1": 1, "A2": ("=ISTEXT(A1)", False), "A3": ("=1", 1)}), {"A1": given}, ["A1", "A2"])
    assert values == {"A1": stored, "A2": isinstance(stored, str)}
    assert type(values["A1"]) is type(stored)


@pytest.mark.parametrize(
    "given",
    [float("nan"), 10**15 + 1, "a" * 32_768, "\0", {"a": 1}, {"date": "31/1/2030"}, date(1900, 1, 1), b"", [[[1]]]],
    ids=lambda given: repr(given)[:20],
)
def test_a_value_that_no_cell_can_hold_is_refused(book, given):
    assert "Sheet1!A1" in refusal("bad_input", run, book({"A1": 1}), {"A1": given}, ["A1"])


def test_a_range_takes_rows_or_one_line(book):
    path = book({"A1": 1, "D1": ("=SUM(A1:B3)", 1)})
    assert run(path, {"A1:B2": [[1, 2], [3, None]], "A3:B3": [4, 5]}, ["D1"]) == {"D1": 15}
    for given in (1, [1, 2, 3, 4], [[1, 2]], [[1, 2], [3]]):
        assert "2 rows" in refusal("bad_input", run, path, {"A1:B2": given}, ["D1"])


def test_a_cell_given_twice_or_hidden_by_a_merge_is_refused(book):
    path = book({"A1": 1}, finish=lambda _, sheet: sheet.merge_range("B1:C1", "x"))
    assert "twice" in refusal("bad_input", run, path, {"A1": 1, "sheet1!$a$1": 2}, ["A1"])
    assert "use Sheet1!B1" in refusal("bad_input", run, path, {"C1": 1}, ["A1"])


def test_outputs_are_neither_none_nor_endless(book):
    refusal("bad_payload", run, book({"A1": 1}), {}, [])
    assert "'A:A'" in refusal("too_large", run, book({"A1": 1}), {}, ["A1", "A:A"])


@pytest.mark.parametrize("inline", [False, True])
def test_saved_text_is_read_exactly(book, inline):
    text = " a\r\n<b> _x0041_ 😀 "
    assert run(book({"A1": text}, constant_memory=inline), {}, ["A1"]) == {"A1": text}
