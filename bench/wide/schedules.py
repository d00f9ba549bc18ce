"""Median milliseconds per call beside so many schedules, and how one worker copes with them."""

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


def firing(site, size):
    """The database's microseconds per idle look, and the seconds until all have fired when they are due at once."""
    site.conn.execute("delete from surefoot.schedule where tenant = %s", [TENANT])
    began = time.perf_counter()
    site.rows("select count(surefoot.next_tick_in()) from generate_series(1, 1000)")
    look = (time.perf_counter() - began) * 1000
    with site.workers():
        site.conn.execute("update surefoot.schedule set declared_at = declared_at - interval '1 day', due_at = now()")
        began = time.perf_counter()
        while site.value("select surefoot.next_tick_in() <= 0"):
            time.sleep(0.05)
        took = time.perf_counter() - began
    check("jobs", site.value("select count(*) from surefoot.job where kind = 'unserved'"), size)
    return [size, look, took]


def measure(options):
    rows = []
    for size in SIZES:
        with fresh() as site:
            site.rows(
                "select count(surefoot.schedule('s', 'unserved', every => '1 day', tenant => n::text)) "
                "from generate_series(1, %s) n",
                size,
            )
            show_calls(site, size, options.seconds)
            rows.append(firing(site, size))
    tables.show(["Schedules", "µs per idle look", "s to fire all at once"], rows)
