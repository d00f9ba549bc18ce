"""Values as people send them."""

from datetime import date
from decimal import Decimal

import pytest
from pikepdf import Dictionary, Name

from tests.kinds.pdf.forms import COMBO, EDIT, MULTILINE, PASSWORD, application


def test_numbers_and_dates_become_text(form, fill):
    spellings = {
        "42": 42,
        "5": 5.0,
        "0.3": 0.1 + 0.2,
        "-1234.5": -1234.5,
        "0.0000001": 1e-7,
        "10.50": Decimal("10.50"),
        "1234567890123456789012345678901": 1234567890123456789012345678901,
        "2026-02-28": date(2026, 2, 28),
        "007": "007",
        r") Tj \( /x <": r") Tj \( /x <",
    }
    for index in range(len(spellings)):
        form.text(str(index))
    filled = fill(form, dict(zip(form.boxes, spellings.values(), strict=True)))

    assert [filled.text(key) for key in form.boxes] == list(spellings)
    assert [str(filled.field(key).V) for key in form.boxes] == list(spellings)


def test_the_ways_to_tick_a_box_and_to_clear_it(form, fill):
    ticks = {f"tick {value!r}": value for value in (True, 1, "1", "Yes", "true", " ON ", "x", "Choice2")}
    clears = {f"clear {value!r}": value for value in (False, 0, "0", "No", "false", "Off", "", None)}
    for name in ticks:
        form.checkbox(name, on="Choice2")
    for name in clears:
        box = form.checkbox(name, on="Choice2")
        box.V = box.AS = Name.Choice2

    assert fill(form, ticks | clears).inked() == ticks.keys()


def test_a_box_that_exports_no_takes_no_doubtful_word(form, fill, refusal):
    form.checkbox("declined", on="No")

    assert fill(form, {"declined": True}).inked() == {"declined"}
    assert "give true or false" in refusal(form, {"declined": "No"})


@pytest.mark.parametrize("value", ["UA", "Ukraine", " ukraine ", ["UA"]])
def test_a_choice_takes_its_export_value_or_its_label(fill, value):
    filled = fill(application(), {"country": value})

    assert (filled.text("country"), filled.field("country").V) == ("Ukraine", "UA")


def test_an_export_value_comes_before_a_label(form, fill):
    form.choice("month", [["0", "1"], ["1", "2"]])

    assert fill(form, {"month": 1}).text("month") == "2"


def test_an_editable_choice_takes_any_text(form, fill):
    form.choice("city", ["Kraków"], Ff=COMBO | EDIT)

    assert fill(form, {"city": "Львів"}).text("city") == "Львів"


def test_true_and_false_answer_a_group_of_yes_and_no(form, fill, refusal):
    form.radio("married", ["Yes", "No"])
    form.radio("children", ["0", "1"], Opt=["1", "2"])

    assert fill(form, {"married": False, "children": 1}).inked() == {"married=No", "children=0"}
    assert fill(form, {"married": True}).inked() == {"married=Yes"}
    assert refusal(form, {"children": True}).startswith("bad_choice")
    assert refusal(form, {"children": 0}).startswith("bad_choice")


def test_line_breaks_of_every_system(form, fill):
    form.text("address", Ff=MULTILINE, height=60)
    form.text("name")
    filled = fill(form, {"address": "one\r\ntwo\rthree\nfour\tfive", "name": "read from a file\n"})

    assert filled.text("address").splitlines() == ["one", "two", "three", "four five"]
    assert filled.field("name").V == "read from a file"


def test_an_accent_sent_apart_counts_with_its_letter(form, fill):
    form.text("city", MaxLen=4)

    assert fill(form, {"city": "Ło\u0301dz\u0301"}).text("city") == "Łódź"


def test_a_password_is_neither_drawn_nor_stored(form, fill):
    widget = form.text("pin", Ff=PASSWORD)
    # The tags of an accessible form lead to its widgets, even once it is flattened.
    form.pdf.Root.StructTreeRoot = Dictionary(K=Dictionary(S=Name.Form, K=Dictionary(Type=Name.OBJR, Obj=widget)))

    filled = fill(form, {"pin": "hunter2"}, flatten=True)

    assert filled.text("pin") == "*******"
    assert not [each for each in filled.pdf.objects if b"hunter2" in each.unparse(resolved=True)]


def test_a_form_that_keeps_its_fields_takes_no_password(form, fill, refusal):
    form.text("pin", Ff=PASSWORD, V="old")

    message = refusal(form, {"pin": "hunter2"})

    assert "password_field" in message
    assert "hunter2" not in message
    assert fill(form, {"pin": None}).field("pin").V == ""


@pytest.mark.parametrize(
    ("name", "value", "code", "advice"),
    [
        ("name", "x", "unknown_field", "did you mean 'applicant.name'?"),
        ("numbr", "x", "unknown_field", "did you mean 'number'?"),
        ("number", "123456", "text_too_long", "holds 5 characters, and the text has 6"),
        ("applicant.name", "W" * 40, "text_too_long", "even at 6 pt"),
        ("notes", "line\n" * 9, "text_too_long", "even at 6 pt"),
        pytest.param("notes", "word " * 9_000, "text_too_long", "even at 6 pt", id="many words"),
        pytest.param("notes", "x" * 1_000_000, "text_too_long", "holds 50000 characters", id="huge"),
        ("applicant.name", "one\ntwo", "bad_value", "holds one line"),
        ("applicant.name", True, "bad_value", "not true or false"),
        ("applicant.name", {"first": "x"}, "bad_value", "not a dict"),
        ("applicant.name", float("nan"), "bad_value", "not finite"),
        ("applicant.name", "東京", "undrawable", "U+6771"),
        ("applicant.name", "a\x00b", "undrawable", "U+0000"),
        ("applicant.name", "a\ud800", "undrawable", "U+D800"),
        ("notes", "fine\n🙂", "undrawable", "U+1F642 SLIGHTLY SMILING FACE"),
        ("agreed", "maybe", "bad_value", "give true or false"),
        ("agreed", 2, "bad_value", "give true or false"),
        ("size", "XL", "bad_choice", "'S', 'M', 'L'"),
        ("country", "DE", "bad_choice", "'PL' (Poland), 'UA' (Ukraine)"),
        ("country", ["PL", "UA"], "bad_value", "takes one option"),
        ("colours", ["red", "pink"], "bad_choice", "'red', 'green', 'blue'"),
    ],
)
def test_a_refusal_names_the_field_and_the_remedy(refusal, name, value, code, advice):
    said = refusal(application(), {name: value})

    assert said.startswith(f"{code}: field '{name}': ")
    assert advice in said


def test_one_refusal_names_every_field_at_fault_and_no_value(refusal):
    said = refusal(application(), {"size": "private", "number": "private", "age": "private"})

    assert [line.split("'")[1] for line in said.splitlines()] == ["age", "number", "size"]
    assert "private" not in said
