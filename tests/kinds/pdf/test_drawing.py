"""Where text lands, and in which glyphs."""

import io

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.t2CharStringPen import T2CharStringPen
from pikepdf import Dictionary

from tests.kinds.pdf.forms import COMB, MULTILINE


def block_font(fs_type=0):
    """A font with PostScript outlines, in which 東 is a block of one em and 京 has no outline."""
    pen = T2CharStringPen(1000, None)
    pen.moveTo((0, 0))
    for corner in (1000, 0), (1000, 1000), (0, 1000):
        pen.lineTo(corner)
    pen.closePath()
    blank = {name: T2CharStringPen(1000, None).getCharString() for name in (".notdef", "blank")}
    glyphs = blank | {"block": pen.getCharString()}
    builder = FontBuilder(1000, isTTF=False)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord("東"): "block", ord("京"): "blank"})
    builder.setupCFF("Block", {}, glyphs, {})
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader()
    builder.setupOS2(fsType=fs_type)
    builder.save(stream := io.BytesIO())
    return stream.getvalue()


def test_alignment_size_and_colour_are_the_forms(form, fill):
    for alignment, name in enumerate(["left", "centre", "right"]):
        form.text(name, Q=alignment)
    form.text("red", DA="1 0 0 rg /Helv 20 Tf", height=30, MK=Dictionary(BG=[0, 0, 1]))
    form.text("large", DA="/Helv 20 Tf", height=30)
    filled = fill(form, dict.fromkeys(form.boxes, "HH"))

    assert filled.ink("left")[0] == pytest.approx(3, abs=1)
    assert sum(filled.ink("centre")[::2]) / 2 == pytest.approx(100, abs=1)
    assert filled.ink("right")[2] == pytest.approx(197, abs=1)
    assert filled.ink("large")[1::2] == pytest.approx([15 - 7.14, 15 + 7.14], abs=1)
    assert {(255, 0, 0), (0, 0, 255)} <= {colour for _, colour in filled.picture("red").getcolors(10_000)}


def test_a_comb_has_a_character_in_each_cell(form, fill):
    form.text("short", Ff=COMB, MaxLen=5, width=100)
    form.text("right", Ff=COMB, MaxLen=5, width=100, Q=2)
    filled = fill(form, {"short": "|||", "right": "||"})

    assert filled.ink("short")[::2] == pytest.approx([10, 50], abs=1)
    assert filled.ink("right")[::2] == pytest.approx([70, 90], abs=1)


def test_long_text_shrinks_and_wraps_but_is_all_there(form, fill):
    words = "the quick brown fox jumps over the lazy dog, and then again"
    form.text("line")
    form.text("notes", Ff=MULTILINE, height=40)
    form.text("unbroken", Ff=MULTILINE, height=40)
    filled = fill(form, {"line": words, "notes": f"{words} " * 4, "unbroken": "0123456789" * 9}, flatten=True)

    assert filled.text("line") == words
    assert filled.text("notes").split() == words.split() * 4
    assert "".join(filled.text("unbroken").split()) == "0123456789" * 9
    assert all(filled.ink(key)[2] < 199 for key in form.boxes)


def test_accents_and_tails_stay_inside_a_low_box(form, fill):
    form.text("low", height=9)
    form.text("high", height=30)
    filled = fill(form, {"low": "Źą", "high": "Źą"})

    def proportion(key):
        left, top, right, bottom = filled.ink(key)
        return (bottom - top) / (right - left)

    assert proportion("low") == pytest.approx(proportion("high"), abs=0.1)


@pytest.mark.parametrize("flatten", [False, True])
@pytest.mark.parametrize(("turn", "starts_at_top"), [(90, False), (270, True)])
def test_a_rotated_field(form, fill, turn, starts_at_top, flatten):
    form.text("margin", width=16, height=200, MK=Dictionary(R=turn))
    _, top, _, bottom = fill(form, {"margin": "down the margin"}, flatten).ink("margin")

    assert bottom - top > 70
    assert (top < 5, bottom > 195) == (starts_at_top, not starts_at_top)


def test_a_given_font_comes_first_and_the_built_in_one_fills_its_gaps(form, fill, files):
    form.text("block", height=30)
    form.text("mixed")
    filled = fill(form, {"block": "東東", "mixed": "Łódź東"}, font=files.put(block_font()))

    left, top, right, bottom = filled.ink("block")
    assert (right - left, bottom - top) == pytest.approx((20, 10), abs=1)
    assert filled.text("mixed") == "Łódź東"


def test_a_glyph_with_no_outline_is_refused(form, refusal, files):
    form.text("city")

    assert refusal(form, {"city": "東京"}, font=files.put(block_font())).startswith("undrawable: field 'city'")


def test_a_font_that_cannot_be_used_is_refused(form, refusal, files):
    assert refusal(form, {}, font=files.put(b"text", name="a.ttf")).startswith("bad_font: font: 'a.ttf' is not")
    assert "forbids embedding" in refusal(form, {}, font=[files.put(block_font(fs_type=2))])
    assert refusal(form, {}, font="missing.ttf").startswith("file_missing: font:")


def test_right_to_left_text_is_ordered_and_its_numbers_are_not_reversed(form, fill):
    form.text("logical")
    form.text("visual")
    in_place = "\u200e".join("12 גבא")  # each letter is fenced off, so it stands where it is written
    filled = fill(form, {"logical": "אבג 12", "visual": "\u200e" + in_place})

    assert filled.ink("logical")
    assert filled.picture("logical") == filled.picture("visual")


def test_arabic_letters_join(form, fill):
    form.text("joined")
    form.text("apart")
    filled = fill(form, {"joined": "بببب", "apart": "\u200c".join("بببب")})

    assert filled.ink("joined")[2] < 0.7 * filled.ink("apart")[2]
