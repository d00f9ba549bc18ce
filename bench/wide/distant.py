"""The database is 5 ms away, there and back. Round trips are those of all connections, maintenance included."""

import contextlib

import psycopg
from bench.wide import clients, history, tables
from bench.wide.delay import delayed
from bench.wide.operations import OPERATIONS
from bench.wide.site import check, fresh
from bench.wide.tasks import STEPS, make_app
from bench.wide.timing import DATA, drain, latency

ROUND_TRIP = 0.005
CALLS = "enqueue", "enqueue with a key", "bulk", "info", "result", "events", "cancel"


def call_row(site, client, name, trips, seconds):
    trips_per_call = None

    def time(subjects):
        nonlocal trips_per_call
        before = trips()
        took, answers = client.time(name, subjects, 2 * seconds)
        trips_per_call = (trips() - before) / len(answers)
        return took, answers

    return [name, OPERATIONS[name](site, time), trips_per_call]


def drain_rows(site, trips, seconds):
    def row(label, jobs, **how):
        found = drain(site, jobs, seconds, trips=trips, **how)
        return [label, found.rate, found.round_trips / found.jobs]

    tasks = site.app.tasks
    noop = tasks["noop"]
    site.conn.execute("create table effect ()")
    rows = [
        row("plain", [noop.job(DATA)], first=1000),
        row("enqueued one by one", [noop.job(DATA)], first=1000, per_call=1),
        row("transactional", [tasks["transactional"].job()]),
        row("at most once", [tasks["at_most_once"].job(DATA)]),
        row("over 1,000 locks", [noop.using(lock=str(number)).job(DATA) for number in range(1000)], first=1000),
        row("with one lock", [noop.using(lock="one").job(DATA)], first=8),
        row("limited to 16 at once", [tasks["limited"].job(DATA)]),
        row(f"of {STEPS} steps", [tasks["steps"].job()], first=16),
    ]
    for table, kind, each in ("effect", "transactional", 1), ("surefoot.step", "steps", STEPS):
        jobs = site.value("select count(*) from surefoot.job where kind = %s", kind)
        check(f"rows in {table}", site.value(f"select count(*) from {table}"), jobs * each)
    return rows


def measure(options):
    seconds = options.seconds
    with (
        fresh() as site,
        delayed(site.url, ROUND_TRIP) as (url, trips),
        contextlib.closing(make_app(url)) as app,
        psycopg.connect(url, autocommit=True) as conn,
    ):
        history.load(site.url, 1000)
        noop = app.tasks["noop"]
        client = clients.Client(
            clients.sync(app) | {"select": conn.execute, "wait": lambda data: noop.enqueue(data).result(timeout=30)}
        )
        noop.enqueue(DATA)  # connects
        rows = [["`select 1`", client.time("select", ["select 1"] * 20, seconds)[0], None]]
        rows += [call_row(site, client, name, trips, seconds) for name in CALLS]
        with site.workers(url=url):
            site.wait_until("select surefoot.backlog() = 0")
            rows.append(["enqueue to start", latency(site, [noop], seconds)[0], None])
            rows.append(["enqueue to result", client.time("wait", [DATA] * 20, 4 * seconds)[0], None])
            tables.show(["Sync call", "Median ms", "Round trips"], rows)
            tables.show(["Drain", "Jobs/s", "Round trips per job"], drain_rows(site, trips, seconds))
