"""The self-check, and the faults that it could not see by itself."""

import pytest

from tests.kinds.workbook.books import refusal, rewrite, run

SHEET = "xl/worksheets/sheet1.xml"


def test_an_output_that_differs_from_its_saved_value_is_refused_at_its_cause(book):
    path = book({"A1": 2, "A2": ("=A1*2", 5), "A3": ("=A2+1", 6), "B1": ("=A1", 2)})
    assert "Sheet1!A2 was saved as 5.0, but the saved inputs give 4.0" in refusal("mismatch", run, path, {}, ["A3"])
    assert run(path, {"A1": 3}, ["B1"]) == {"B1": 3}
    assert run(path, {"A1": 3}, ["A3"], verify=False) == {"A3": 7}


@pytest.mark.parametrize("stored", [b' t="str"><f>1</f><v>1', b' t="b"><f>1</f><v>1', b"><f>1</f><v>1.000001"])
def test_a_saved_value_must_agree_in_type_and_closely(book, stored):
    path = book({"A1": ("=1", 1)})
    refusal("mismatch", run, rewrite(path, SHEET, lambda xml: xml.replace(b"><f>1</f><v>1", stored)), {}, ["A1"])


def test_manual_calculation_is_named_as_the_cause(book):
    path = book({"A1": 2, "A2": ("=A1*2", 5)}, finish=lambda book, _: book.set_calc_mode("manual"))
    assert "manual" in refusal("mismatch", run, path, {}, ["A2"])


@pytest.mark.parametrize("reads", ["IFERROR(B1,0)", "COUNT(B:B)", "N(OFFSET(A1,0,1))", 'ISERROR(INDIRECT("B1"))'])
@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("mismatch", ("=1+1", 3)),
        ("unsupported", ("=NOSUCH()", 3)),
        ("unsupported", ("=SUM(ABS(1,2))", 3)),
        ("volatile", ("=RAND()", 0.5)),
        ("external_link", ("=[1]Rates!A1", 3)),
        ("circular", ("=B1+1", 3)),
    ],
)
def test_a_faulty_cell_matters_exactly_when_the_inputs_lead_to_it(book, code, fault, reads):
    path = book({"A1": 1, "B1": fault, "C1": (f"=IF(A1<9,A1,{reads})", 1)})
    assert run(path, {"A1": 2}, ["C1"]) == {"C1": 2}
    assert refusal(code, run, path, {"A1": 9}, ["C1"]).startswith("Sheet1!B1 ")
    if code != "mismatch":
        refusal(code, run, path, {"A1": 9}, ["C1"], verify=False)


def test_a_doubt_about_the_saved_inputs_alone_does_not_matter(book):
    path = book({"A1": "5,5", "B1": ("=IFERROR(A1*2,-1)", -1)})
    assert run(path, {"A1": 4}, ["B1"]) == {"B1": 8}


def test_today_is_refused_until_it_is_an_input(book):
    path = book({"A1": ("=TODAY()", 45000), "A2": ("=A1+30", 45030)})
    assert "Sheet1!A1 uses TODAY" in refusal("volatile", run, path, {}, ["A2"])
    assert run(path, {"A1": {"date": "2030-01-31"}}, ["A2"]) == {"A2": 47544}


def test_a_link_to_another_workbook_can_be_given_as_an_input(book):
    path = book({"A1": ("='[1]My rates'!A1", 2), "A2": ("=A1*2", 4)})
    refusal("external_link", run, path, {}, ["A2"])
    assert run(path, {"A1": 3}, ["A2"]) == {"A2": 6}


@pytest.mark.parametrize("cell", ["A2", "B2", "C1"])
def test_an_input_over_a_formula_is_refused(book, cell):
    path = book({"A1": 1, "A2": ("=A1*2", 2), "B1:B2": ("{={1;2}}", 1), "C1": ("=NOSUCH(A1)", 1)})
    assert f"Sheet1!{cell} is calculated" in refusal("input_is_formula", run, path, {cell: 5}, ["A1"])


@pytest.mark.parametrize("stored", [b"<v>0</v>", b"<v></v>"])
def test_a_workbook_that_was_never_calculated_needs_verify_off(book, stored):
    path = book({"A1": 0, "A2": ("=A1*2", 9)})
    rewrite(path, SHEET, lambda xml: xml.replace(b"<v>9</v>", stored))
    assert '"verify": false' in refusal("not_calculated", run, path, {"A1": 2}, ["A2"])
    assert run(path, {"A1": 2}, ["A2"], verify=False) == {"A2": 4}


def test_an_error_is_never_taken_for_text(book):
    path = book({"A1": 1, "A2": ("=1/A1", 1), "A3": "#N/A"})
    assert "Sheet1!A2 is #DIV/0!" in refusal("cell_error", run, path, {"A1": 0}, ["A2"])
    assert run(path, {"A1": 0}, ["A2", "A3"], allow_errors=True) == {"A2": {"error": "#DIV/0!"}, "A3": "#N/A"}


def test_shared_formulas_move_their_relative_references(book):
    def share(xml):
        xml = xml.replace(b"<f>A1*$A$1</f>", b'<f t="shared" ref="B1:B2" si="0">A1*$A$1</f>')
        return xml.replace(b"<f>0</f>", b'<f t="shared" si="0"/>')

    path = rewrite(book({"A1": 2, "A2": 3, "B1": ("=A1*$A$1", 4), "B2": ("=0", 6)}), SHEET, share)
    assert run(path, {"A2": 5}, ["B2"]) == {"B2": 10}


def test_a_pivot_table_does_not_follow_the_inputs(book):
    path = book({"A1": 1, "C1": 1, "D1": ("=C1", 1)})
    link = b'<Relationships><Relationship Id="a" Type="x/pivotTable" Target="../pivot.xml"/></Relationships>'
    rewrite(path, "xl/worksheets/_rels/sheet1.xml.rels", lambda _: link)
    rewrite(path, "xl/pivot.xml", lambda _: b'<pivotTableDefinition><location ref="C1:C9"/></pivotTableDefinition>')
    assert run(path, {"A1": 1}, ["D1"]) == {"D1": 1}
    assert "Sheet1!C1 is in a pivot table" in refusal("unsupported", run, path, {"A1": 2}, ["D1"])


def test_settings_that_change_every_result_are_refused(book):
    assert "1904" in refusal("unsupported", run, book({"A1": 1}, date_1904=True), {}, ["A1"])
    path = rewrite(
        book({"A1": 1}), "xl/workbook.xml", lambda xml: xml.replace(b"<calcPr", b'<calcPr fullPrecision="0"')
    )
    assert "precision" in refusal("unsupported", run, path, {}, ["A1"])
