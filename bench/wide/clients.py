"""Each interface's way to do each operation. An operation takes a job's id, a unique name, or a task's argument."""

import asyncio
import contextlib
import http.client
import json
from collections.abc import Callable
from typing import NamedTuple

from bench.web import database
from bench.wide.site import check
from bench.wide.timing import DATA, JOBS_PER_CALL, calls
from surefoot._db.session import blocking

DELAY = 1
PAGE = 50
NOOP = "noop", "data"  # a kind, and the name of its argument


class Client(NamedTuple):
    operations: dict[str, Callable]
    run: Callable = blocking

    def time(self, operation, subjects, seconds):
        return self.run(calls(self.operations[operation], subjects, seconds))


@contextlib.contextmanager
def of_each_interface(site, **scope):
    """`scope` is that of the HTTP client's token."""
    token = database.prepare(site.url, **scope)
    with (
        site.server() as port,
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
        asyncio.Runner() as runner,
    ):
        clients = {
            "sync": Client(sync(site.app)),
            "async": Client(awaited(site.app), runner.run),
            "SQL": Client(sql(site)),
            "HTTP": Client(web(connection, token)),
        }
        for client in clients.values():
            client.time("enqueue", [DATA], 0)  # connects
        yield clients | {"CLI": Client(cli(site))}


def sync(app):
    noop = app.tasks["noop"]
    return {
        "enqueue": noop.enqueue,
        "enqueue with a key": lambda name: noop.using(key=name).enqueue(DATA),
        "enqueue with a lock": lambda name: noop.using(lock=name).enqueue(DATA),
        "enqueue to coalesce": lambda name: noop.using(coalesce=name).enqueue(DATA),
        "enqueue with a delay": lambda data: noop.using(delay=DELAY).enqueue(data),
        "bulk": lambda data: app.enqueue_many([noop.job(data) for _ in range(JOBS_PER_CALL)]),
        "info": lambda job: app.get(job).info(),
        "result": lambda job: app.get(job).result(),
        "events": lambda job: list(app.get(job).events()),
        "signal": lambda job: app.get(job).signal("go", 1),
        "cancel": lambda job: app.get(job).cancel(),
        "retry": lambda job: app.get(job).retry(),
        "delete": lambda job: app.get(job).delete(),
    }


def awaited(app):
    async def events(job):
        return [event async for event in app.get(job).aevents()]

    noop = app.tasks["noop"]
    return {
        "enqueue": noop.aenqueue,
        "enqueue with a key": lambda name: noop.using(key=name).aenqueue(DATA),
        "enqueue with a lock": lambda name: noop.using(lock=name).aenqueue(DATA),
        "enqueue to coalesce": lambda name: noop.using(coalesce=name).aenqueue(DATA),
        "enqueue with a delay": lambda data: noop.using(delay=DELAY).aenqueue(data),
        "bulk": lambda data: app.aenqueue_many([noop.job(data) for _ in range(JOBS_PER_CALL)]),
        "info": lambda job: app.get(job).ainfo(),
        "result": lambda job: app.get(job).aresult(),
        "events": events,
        "signal": lambda job: app.get(job).asignal("go", 1),
        "cancel": lambda job: app.get(job).acancel(),
        "retry": lambda job: app.get(job).aretry(),
        "delete": lambda job: app.get(job).adelete(),
    }


def sql(site):
    def enqueue(data, option="", *values, to=NOOP):
        return site.value(f"select surefoot.enqueue('{to[0]}', %s::text{option})", to_json({to[1]: data}), *values)

    def bulk(data):
        payloads = to_json([{"data": data}] * JOBS_PER_CALL)
        return site.rows("select surefoot.enqueue('noop', value) from json_array_elements(%s::json)", payloads)

    return {
        "enqueue": enqueue,
        "enqueue with a key": lambda name: enqueue(DATA, ", key => %s", name),
        "enqueue with a lock": lambda name: enqueue(DATA, ", lock => %s", name),
        "enqueue to coalesce": lambda name: enqueue(DATA, ", coalesce_on => %s", name),
        "enqueue with a delay": lambda data: enqueue(data, f", run_at => now() + interval '{DELAY} s'"),
        "bulk": bulk,
        "info": lambda job: site.rows("select * from surefoot.jobs where id = %s", job),
        "result": lambda job: site.value("select result from surefoot.jobs where id = %s", job),
        "signal": lambda job: site.value("select surefoot.signal(%s, 'go', '1')", job),
        "list": lambda _: site.rows(f"select * from surefoot.jobs order by id desc limit {PAGE}"),
        "backlog": lambda _: site.value("select surefoot.backlog()"),
    }


def web(connection, token):
    def ask(method, path, body=None, headers=()):
        connection.request(method, f"/v1/jobs{path}", body, {"Authorization": f"Bearer {token}", **dict(headers)})
        response = connection.getresponse()
        answer = response.read()
        check(f"success of {method} {path}, which gave {answer[:200]}", response.status < 300, True)
        return answer

    def enqueue(data, headers=(), to=NOOP, **options):
        return ask("POST", "", to_json({"kind": to[0], "payload": {to[1]: data}, **options}).encode(), headers)

    return {
        "enqueue": enqueue,
        "enqueue with a key": lambda name: enqueue(DATA, {"Idempotency-Key": name}),
        "enqueue with a delay": lambda data: enqueue(data, delay=DELAY),
        "info": lambda job: json.loads(ask("GET", f"/{job}")),
        "result": lambda job: json.loads(ask("GET", f"/{job}?wait=30"))["result"],
        "events": lambda job: ask("GET", f"/{job}/events"),
        "signal": lambda job: ask("POST", f"/{job}/signals/go", b"1"),
        "cancel": lambda job: ask("POST", f"/{job}/cancel"),
        "retry": lambda job: ask("POST", f"/{job}/retry"),
        "list": lambda _: json.loads(ask("GET", ""))["jobs"],
    }


def cli(site):
    def enqueue(data, *flags, to=NOOP):
        return site.command("enqueue", to[0], "-", *flags, stdin=to_json({to[1]: data}))

    return {
        "enqueue": enqueue,
        "enqueue with a key": lambda name: enqueue(DATA, "--key", name),
        "enqueue with a lock": lambda name: enqueue(DATA, "--lock", name),
        "enqueue to coalesce": lambda name: enqueue(DATA, "--coalesce", name),
        "enqueue with a delay": lambda data: enqueue(data, f"--delay={DELAY}"),
        "info": lambda job: site.command("show", job),
        "events": lambda job: site.command("watch", job),
        "signal": lambda job: site.command("signal", job, "go", "1"),
        "cancel": lambda job: site.command("cancel", job),
        "retry": lambda job: site.command("retry", job),
        "delete": lambda job: site.command("delete", job),
        "list": lambda _: json.loads(site.command("jobs", "--json")),
        "stats": lambda _: json.loads(site.command("stats", "--json")),
    }


def to_json(value):
    return json.dumps(value, separators=(",", ":"))
