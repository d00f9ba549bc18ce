"""The worker's side: work out a loan in the workbook, and put the figures on the form."""

import logging
import os
import unicodedata
from pathlib import Path

from noto_cjk_sans_jp_regular import FONT_PATH as CJK_FONT

import surefoot
from surefoot.kinds import pdf, workbook

log = logging.getLogger("forms")

app = surefoot.App()  # `surefoot worker` reads the application's .env, and finds the database by DB_*
app.files = surefoot.Files(os.environ.get("FILESYSTEM_ROOT") or Path(__file__).resolve().parent / ".surefoot/storage")


@app.task("quote.render", queue="documents", guarantee="at_most_once", timeout=120)
def render_quote(ctx: surefoot.Context, customer: str, amount: float, months: int) -> surefoot.File:
    inputs = {"Amount": amount, "Months": months}
    if percent := os.environ.get("INTEREST_PERCENT"):  # the rate that the page states
        inputs["Rate"] = float(percent) / 100
    figures = workbook.run(surefoot.File("templates/loan.xlsx"), inputs, outputs=["Rate", "Payment", "Total"])
    fields = {
        "customer": customer,
        "amount": f"{amount:,.2f}",
        "months": str(months),
        "payment": f"{figures['Payment']:,.2f}",
        "total": f"{figures['Total']:,.2f}",
    }
    form = surefoot.File("templates/quote.pdf")
    if any(field["name"] == "rate" for field in pdf.fields(form)):  # a form made by 0.1 has no box for it
        fields["rate"] = f"{figures['Rate'] * 100:g}%"
    is_cjk = any(unicodedata.east_asian_width(character) in ("W", "F", "H") for character in customer)
    quote = pdf.fill(ctx.files, form, fields, flatten=True, font=CJK_FONT if is_cjk else None)
    log.info("job %s rendered sha256=%s", ctx.id, quote.sha256)
    return quote
