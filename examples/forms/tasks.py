"""The worker's side: work out a loan in the workbook, and put the figures on the form."""

import logging
import os

import surefoot
from surefoot.kinds import pdf, workbook

log = logging.getLogger("forms")

app = surefoot.App()  # `surefoot worker` reads the application's .env, and finds the database by DB_*
app.files = surefoot.Files(os.environ["FILESYSTEM_ROOT"])


@app.task("quote.render", queue="documents", guarantee="at_most_once", timeout=120)
def render_quote(ctx: surefoot.Context, customer: str, amount: int, months: int) -> surefoot.File:
    figures = workbook.run(
        surefoot.File("templates/loan.xlsx"),
        inputs={"Amount": amount, "Months": months},
        outputs=["Payment", "Total"],
    )
    fields = {
        "customer": customer,
        "amount": f"{amount:,.2f}",
        "months": str(months),
        "payment": f"{figures['Payment']:,.2f}",
        "total": f"{figures['Total']:,.2f}",
    }
    quote = pdf.fill(ctx.files, surefoot.File("templates/quote.pdf"), fields, flatten=True)
    log.info("job %s rendered sha256=%s", ctx.id, quote.sha256)
    return quote
