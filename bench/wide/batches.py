"""Batch tasks: median milliseconds to enqueue an item, and microseconds per job in a drain, beside single jobs."""

from bench.wide import clients, operations, tables
from bench.wide.site import check, fresh
from bench.wide.tasks import BATCH_SIZES
from bench.wide.timing import COSTS, DATA, drain

DRAINS = {  # the task that takes one job at a time, and the one that takes batches
    "sync": ("sync", "noops"),
    "async": ("noop", "anoops"),
    "transactional, inserting a row": ("transactional", "inserts"),
}


def enqueues(site, each, kind, seconds):
    task = site.app.tasks[kind]
    ways = {"sync": task.enqueue, "async": task.aenqueue}
    for name, client in each.items():
        way = ways.get(name) or (lambda data, client=client: client.operations["enqueue"](data, to=(kind, "item")))
        timed = client._replace(operations={"it": way})
        yield operations.enqueues(
            site,
            lambda subjects, timed=timed: timed.time("it", subjects, seconds),
            [DATA] * operations.MOST_CALLS,
            having=f"kind = '{kind}'",
        )


def measure(options):
    seconds = options.seconds
    with fresh() as site, clients.of_each_interface(site, admin=True) as each:
        rows = [[f"Batches of {size:,}", *enqueues(site, each, f"noops-{size}", seconds)] for size in BATCH_SIZES]
    tables.show(["Enqueue, ms", *each], rows)

    rows = []
    with fresh() as site, site.workers():
        site.conn.execute("create table effect ()")
        for name, (single, batch) in DRAINS.items():
            rows.append([f"{name}, singly", *drain(site, [site.app.job(single)], seconds).costs])
            for size in BATCH_SIZES:
                job = site.app.tasks[f"{batch}-{size}"].job(DATA)
                rows.append([f"{name}, {size:,} at a time", *drain(site, [job], seconds, first=2 * size).costs])
        inserting = "select count(*) from surefoot.job where kind ~ '^(inserts|transactional)'"
        check("rows", site.value("select count(*) from effect"), site.value(inserting))
    tables.show(["Drain", *COSTS], rows)
