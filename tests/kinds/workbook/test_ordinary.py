"""What loan schedules and invoices are made of."""

import pytest

from tests.kinds.workbook.books import refusal, run

LOAN = {"A1": 250_000, "A2": 0.06, "A3": 360, "A4": ("=-PMT(A2/12,A3,A1)", 1498.8763128818807)}
NAMES = {"Amount": "=Sheet1!$A$1", "Rate": "=Sheet1!$A$2", "Balance": "=-FV(Rate/12,Sheet1!$A$3,-Sheet1!$A$4,Amount)"}
BALANCES = ["=-FV(A2/12,A3,-A4,A1)", '=IF(A3>0,Balance,"")', "=A1*(1+A2/12)^A3-A4*((1+A2/12)^A3-1)/(A2/12)"]


@pytest.mark.parametrize("balance", BALANCES)
def test_a_last_balance_may_differ_by_rounding_and_so_may_what_reads_it(book, balance):
    path = book(LOAN | {"C2": (balance, -2.5e-7), "C1": ("=C2*100", -2.5e-5), "B1": ("=C1", -2.5e-5)}, names=NAMES)
    assert run(path, {"A1": 1000}, ["B1", "C2"]) == pytest.approx({"B1": 0, "C2": 0}, abs=1e-7)


def test_a_running_balance_inherits_the_rounding_of_every_row(book):
    payment, balance = LOAN["A4"][1] * (1 + 2e-15), 250_000
    cells = LOAN | {"A4": (LOAN["A4"][0], payment), "C1": balance}
    for row in range(2, 362):
        balance -= payment - balance * 0.06 / 12
        cells[f"C{row}"] = (f"=C{row - 1}-($A$4-C{row - 1}*$A$2/12)", balance)
    assert run(book(cells), {"A2": 0.05}, ["C361"]) == pytest.approx({"C361": 0}, abs=1e-6)


@pytest.mark.parametrize("balance", BALANCES)
def test_a_balance_that_is_off_by_a_cent_is_refused(book, balance):
    refusal("mismatch", run, book(LOAN | {"C1": (balance, 0.01)}, names=NAMES), {}, ["C1"])


@pytest.mark.parametrize("stale", [("=A1/A2", 0.51), ("=A1/A2-A3", 0.26), ("=MIN(A1:A3)", 0.26), ("=A2-2*A1", 1)])
def test_large_numbers_excuse_no_real_difference(book, stale):
    refusal("mismatch", run, book({"A1": 5e11, "A2": 1e12, "A3": 0.25, "B1": stale}), {}, ["B1"])


def test_a_decision_that_turns_on_the_noise_is_refused(book):
    path = book({"A1": 1e6, "B1": ("=A1-A1", -2e-10), "B2": ("=IF(B1<0,1,0)", 1)})
    assert run(path, {}, ["B1"]) == {"B1": 0}
    refusal("mismatch", run, path, {}, ["B2"])


def invoices(book, keys, cells):
    def table(_, sheet):
        rows = [[key, 10**row] for row, key in enumerate(keys)]
        total = """=SUMIF(Invoices[Invoice '#],"="&Invoices[[#This Row],[Invoice '#]],Invoices[Amount])"""
        columns = [{"header": "Invoice #"}, {"header": "Amount"}, {"header": "Total", "formula": total}]
        sheet.add_table(0, 0, len(rows), 2, {"name": "Invoices", "columns": columns, "data": rows})

    return book(cells, finish=table)


@pytest.mark.parametrize("lookup", ["VLOOKUP(E1,Invoices[],2)", "XLOOKUP(E1,A2:A4,B2:B4,,-1)", "LOOKUP(E1,A2:B4)"])
@pytest.mark.parametrize(
    ("keys", "wanted", "amount"),
    [
        (["3-456-1", "3-456-2", "3-457-1"], "3-456-2", 10),
        (["3-45-1", "3-456-1", "3-457-1"], "3-456-7", 10),
        (["INV/2030/01", "INV/2030/02", "INV/2030/03"], "inv/2030/03", 100),
        (["Café Nord", "O'Hara & Co.", "Zinc, Ltd"], "O'Hara & Co.", 10),
    ],
)
def test_a_nearest_match_among_keys_with_punctuation(book, lookup, keys, wanted, amount):
    assert run(invoices(book, keys, {"F1": f"={lookup}"}), {"E1": wanted}, ["F1"], verify=False) == {"F1": amount}


@pytest.mark.parametrize("lookup", ["VLOOKUP(E1,Invoices[],2)", "XLOOKUP(E1,A2:A3,B2:B3,,-1)"])
@pytest.mark.parametrize(
    ("keys", "wanted"), [(["A-9", "A1"], "A2"), (["a-b", "ac"], "ab"), (["ea", "ez"], "é"), (["A1", "AZ"], "A_")]
)
def test_a_match_that_the_language_decides_is_refused(book, lookup, keys, wanted):
    path = invoices(book, keys, {"F1": f"={lookup}"})
    assert "language" in refusal("unsupported", run, path, {"E1": wanted}, ["F1"], verify=False)


@pytest.mark.parametrize("code", ["3-456-{}", "2030-00{}", "1001/0{}", "1-2-3-{}", "A-10{}", "E10{}", "#100{}", "{}"])
def test_a_sum_by_invoice_number(book, code):
    path = invoices(book, [code.format(n) for n in (1, 2, 1)], {"E1": 0})
    assert run(path, {}, ["Invoices[Total]"], verify=False) == {"Invoices[Total]": [[101], [10], [101]]}


def test_a_sum_by_the_start_of_an_invoice_number(book):
    path = invoices(book, ["3-4-1", "3-5-1", "3-4-2"], {"E1": '=SUMIF(A2:A4,"3-4-*",B2:B4)'})
    assert run(path, {}, ["E1"], verify=False) == {"E1": 101}


@pytest.mark.parametrize("code", ["3-4-5", "2030-01", "12/2030"])
def test_an_invoice_number_that_could_be_a_date_is_refused(book, code):
    assert "criterion" in refusal("unsupported", run, invoices(book, [code], {"E1": 0}), {}, ["C2"], verify=False)


@pytest.mark.parametrize("formula", ["='OTHER SHEET'!B2:D3", "=Company", '=TRIM(Company)&""', "=_xlfn.SINGLE(Company)"])
def test_a_merged_range_is_one_value(book, formula):
    def merge(book, _):
        book.add_worksheet("OTHER SHEET").merge_range("B2:D3", "Acme")

    cells = {"H9": (formula, "Acme"), "H10": ("='OTHER SHEET'!B2:D4", "#VALUE!")}
    path = book(cells, names={"Company": "='OTHER SHEET'!$B$2:$D$3"}, finish=merge)
    assert run(path, {"'OTHER SHEET'!B2": "Zinc"}, ["Sheet1!H9:H10"], allow_errors=True) == {
        "Sheet1!H9:H10": [["Zinc"], [{"error": "#VALUE!"}]]
    }
