"""Stand-ins for a workbook saved by Excel and a form from its issuer."""

from pathlib import Path

import pikepdf
import xlsxwriter
from pikepdf import Dictionary, Name

LABELS = {
    "customer": "Customer",
    "amount": "Amount borrowed",
    "months": "Months",
    "rate": "Interest a year",
    "payment": "Monthly payment",
    "total": "Total to repay",
}


def make_workbook(path: Path) -> None:
    # Excel stores each formula's value, and workbook.run checks itself against those. Here they come from Python.
    amount, months, rate = 10_000, 24, 0.06
    payment = round(amount * (rate / 12) / (1 - (1 + rate / 12) ** -months), 2)
    rows = {
        "Amount": [amount],
        "Months": [months],
        "Rate": [rate],
        "Payment": ["=ROUND(-PMT(B3/12,B2,B1),2)", None, payment],
        "Total": ["=B4*B2", None, payment * months],
    }
    with xlsxwriter.Workbook(path) as book:
        book.calc_on_load = False  # which would mark the stored values as not calculated
        sheet = book.add_worksheet("Loan")
        for row, (name, cell) in enumerate(rows.items(), 1):
            sheet.write(f"A{row}", name)
            sheet.write(f"B{row}", *cell)
            book.define_name(name, f"=Loan!$B${row}")


def make_form(path: Path) -> None:
    form = pikepdf.new()
    page = form.add_blank_page(page_size=(595, 842))
    helvetica = Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica, Encoding=Name.WinAnsiEncoding)
    page.Resources = form.make_indirect(Dictionary(Font=Dictionary(Helv=helvetica)))
    drawing, fields = ["BT /Helv 20 Tf 60 770 Td (Loan quote) Tj ET"], []
    for row, (name, label) in enumerate(LABELS.items()):
        y = 710 - 36 * row
        drawing.append(f"BT /Helv 11 Tf 60 {y + 8} Td ({label}) Tj ET 170 {y} 365 24 re S")
        widget = Dictionary(Type=Name.Annot, Subtype=Name.Widget, Rect=[174, y, 531, y + 24], F=4)
        widget.FT, widget.T, widget.TU = Name.Tx, name, label
        fields.append(form.make_indirect(widget))
    page.Contents = form.make_stream("\n".join(drawing).encode())
    page.Annots = fields
    form.Root.AcroForm = Dictionary(Fields=fields, DR=page.Resources, DA="/Helv 11 Tf 0 g")
    form.save(path)


def make_missing(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, make in {"loan.xlsx": make_workbook, "quote.pdf": make_form}.items():
        if not (folder / name).exists():
            make(folder / name)
