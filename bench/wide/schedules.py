"""Median milliseconds per call beside so many schedules, and how one worker copes with them: at rest, when all are
due at once, and when each has its own moment in every minute."""

import asyncio
import contextlib
import http.client
import json
import time

from bench.web import database
from bench.wide import tables, timing
from bench.wide.site import check, fresh

SIZES = 10_000, 100_000
CALLS = "schedule", "list a tenant's", "pause", "resume", "fire", "unschedule"
TENANT = "ours"
CROWDS = {
    "interval": "declared_at = declared_at - interval '1 day'",
    "cron": "expression = '@yearly', every = null, "  # each made at another time
    "declared_at = date_trunc('year', now(), 'UTC') - random() * interval '30 days'",
}


def python(app, prefix):
    def method(name):
        return lambda subject: getattr(app, prefix + name)(subject, tenant=TENANT)

    job = app.tasks["noop"].using(tenant=TENANT).job()
    return [
        lambda name: getattr(app, prefix + "schedule")(name, job, cron="@yearly"),
        lambda _: getattr(app, prefix + "list_schedules")(tenant="7"),
        *map(method, ["pause_schedule", "resume_schedule", "fire_schedule", "unschedule"]),
    ]


def sql(site):
    def function(name):
        return lambda subject: site.rows(f"select surefoot.{name}(%s, %s)", subject, TENANT)

    return [
        lambda name: site.rows("select surefoot.schedule(%s, 'noop', cron => '0 0 1 1 *', tenant => %s)", name, TENANT),
        lambda _: site.rows("""select * from surefoot.list_schedules('{"tenant": "7"}')"""),
        *map(function, ["pause_schedule", "resume_schedule", "fire_schedule", "unschedule"]),
    ]


def web(connection, token):
    def ask(method, path, body=None):
        connection.request(method, f"/v1/schedules{path}", body, {"authorization": f"Bearer {token}"})
        response = connection.getresponse()
        check(response.read(), response.status // 100, 2)

    def route(method, action="", body=None):
        return lambda name: ask(method, f"/{name}{action}?tenant={TENANT}", body)

    return [
        route("PUT", body=json.dumps({"kind": "noop", "cron": "@yearly"})),
        lambda _: ask("GET", "?tenant=7"),
        *(route("POST", action) for action in ("/pause", "/resume", "/fire")),
        route("DELETE"),
    ]


def cli(site):
    def command(*words):
        return lambda name: site.command(*words, name, f"--tenant={TENANT}")

    return [
        lambda name: site.command("schedule", name, "noop", "--cron=@yearly", f"--tenant={TENANT}"),
        lambda _: site.command("schedules", "--tenant=7"),
        *(command("schedules", action) for action in ("pause", "resume", "fire")),
        command("unschedule"),
    ]


async def column(calls, seconds):
    names, medians = [f"s{number}" for number in range(50)], []
    for call in calls:
        median, answers = await timing.calls(call, names, seconds)
        names = names if medians else names[: len(answers)]
        medians.append(median)
    return medians


def show_calls(site, size, seconds):
    token = database.prepare(site.url, admin=True)
    with site.server() as port, contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        each = {"sync": python(site.app, ""), "async": python(site.app, "a"), "SQL": sql(site)}
        each |= {"HTTP": web(connection, token), "CLI": cli(site)}
        columns = [asyncio.run(column(calls, seconds)) for calls in each.values()]
    tables.show([f"ms beside {size:,}", *each], zip(CALLS, *columns, strict=True))


def idle(site, seconds):
    """The percent of a core that a worker and the database use."""
    site.app.enqueue("noop").result(30)  # warms it up
    time.sleep(seconds)
    before = site.cpu_seconds()
    time.sleep(3 * seconds)
    return sum(site.cpu_since(before, 3 * seconds)) / 1e4


def at_once(site, size, change):
    """The seconds until all have fired, the CPU for each, and the longest that another job waits meanwhile."""
    fired = "select count(*) from surefoot.job where kind = 'unserved'"
    earlier, others = site.value(fired), []
    with site.conn.transaction():
        site.conn.execute(f"update surefoot.schedule set {change}, fired_at = null, due_at = now()")
        before = site.cpu_seconds()
    began = time.perf_counter()
    while site.value("select surefoot.next_tick_in() <= 0"):
        others.append(site.app.tasks["noop"].enqueue(sent=time.time()))
        time.sleep(0.1)
    took, cpu = time.perf_counter() - began, site.cpu_since(before, size)
    check("jobs", site.value(fired) - earlier, size)
    return took, *cpu, max(other.result(30) for other in others) * 1000


def spread(site, seconds):
    """Ticks a second, how many milliseconds late they are at the median and at worst, and the CPU for each."""
    site.conn.execute(
        "update surefoot.schedule set expression = null, every = 60, fired_at = null, (declared_at, due_at) = ("
        "  select start, start + interval '1 minute'"
        "  from (select now() - random() * interval '1 minute' as start where id is not null) own)"
    )
    site.wait_until("select surefoot.next_tick_in() > -1")  # it has caught up with the update
    start, before = site.value("select clock_timestamp()"), site.cpu_seconds()
    time.sleep(4 * seconds)
    cpu = site.cpu_since(before, 1)
    [(count, took, median, worst)] = site.rows(
        "select count(*), max(created_at) - %s, percentile_cont(0.5) within group (order by late), max(late) "
        "from surefoot.job j join surefoot.schedule s using (tenant), "
        "     date_part('epoch', created_at - declared_at - interval '1 minute') late "
        "where created_at > declared_at + interval '1 minute' and declared_at + interval '1 minute' > %s",
        start,
        start,
    )
    return count / took.total_seconds(), median * 1000, worst * 1000, *(total / count for total in cpu)


def measure(options):
    resting, crowds, spreads = [], [], []
    for size in 1, *SIZES:
        with fresh() as site:
            site.rows(
                "select count(surefoot.schedule('s', 'unserved', every => '1 day', tenant => n::text)) "
                "from generate_series(1, %s) n",
                size,
            )
            if size in SIZES:
                show_calls(site, size, options.seconds)
            site.conn.execute("delete from surefoot.schedule where tenant = %s", [TENANT])
            site.conn.execute("vacuum analyze")
            with site.workers():
                resting.append([size, idle(site, options.seconds)])
                if size in SIZES:
                    crowds += [[f"{size:,} by {rule}", *at_once(site, size, change)] for rule, change in CROWDS.items()]
                    spreads.append([size, *spread(site, options.seconds)])
    cpu = "µs of CPU each in the worker", "In the database"
    tables.show(["Schedules, none due", "% of a core"], resting)
    tables.show(["Due at once", "s to fire all", *cpu, "Another job's worst wait, ms"], crowds)
    tables.show(["Spread over a minute", "Ticks/s", "Late, median ms", "Worst ms", *cpu], spreads)
