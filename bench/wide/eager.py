"""Eager mode: median milliseconds per job, from the call to its outcome, in an app with few tasks and with many."""

import asyncio

from bench.wide import tables
from bench.wide.site import check, fresh
from bench.wide.timing import calls

KINDS = 50, 500
COUNTS = 10, 100


async def row(site, seconds):
    app = site.app
    app.eager = True
    sync, awaited, batch = app.tasks["sync"], app.tasks["noop"], app.tasks["noops-100"]
    sync.enqueue()
    ways = [(lambda _: sync.enqueue(), 1), (lambda _: awaited.aenqueue(), 1)]
    for job in sync.job(), batch.job("item"):
        ways += [(lambda _, jobs=[job] * count: app.enqueue_many(jobs), count) for count in COUNTS]
    cells = [(await calls(call, range(50), 3 * seconds))[0] / count for call, count in ways]
    check("states", site.rows("select distinct state from surefoot.jobs"), [("succeeded",)])
    return cells


def measure(options):
    rows = []
    for kinds in KINDS:
        with fresh(kinds=kinds) as site:
            rows.append([kinds, *asyncio.run(row(site, options.seconds))])
    in_bulk = [f"{count} {what} at once" for what in ("jobs", "items") for count in COUNTS]
    tables.show(["No-op tasks", "sync", "async", *in_bulk], rows)
