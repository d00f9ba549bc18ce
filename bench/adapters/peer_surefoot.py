"""surefoot, through its public API and its own commands."""

import asyncio
import contextlib
import hashlib
import json
import os
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import surefoot

import surefoot_tasks as tasks
from protocol import SHAPE, draws, say, settings
from surefoot_tasks import app

SETTINGS = settings(
    checkout=None,  # the directory of another version; the driver puts it on the import path
    sync_tasks=0,  # the no-op is a plain function
    sync_producer=0,
    logs=0,  # keep the default log level; the log goes to a file
    concurrency=None,  # the worker's --concurrency
    runners=None,  # the worker's --processes
    health=0,  # serve --health, and scrape it once a second
)
# The tables behind the `jobs` view are cheaper to count.
DONE = {
    "": "select count(*) from surefoot.outcome where state = 'succeeded'",
    "failed": "select count(*) from surefoot.outcome where state = 'failed'",
    "retry": "select count(*) from surefoot.scheduled",
}
# When one of these changes, a backlog that was kept is of no use.
INSTALLED = [Path(tasks.__file__), *sorted(Path(surefoot.__file__).parent.rglob("*.sql"))]
META = {
    "package": "surefoot",
    "n": 200_000,
    "features": [
        "transactional",
        "batch",
        "at_most_once",
        "sleep",
        "locks",
        "tenants",
        "crowd",
        "steps",
        "stream",
        "acquire",
        "children",
        "progress",
        "kinds",
        "drawn_tenants",
        "raises",
        "limited",
        "compute",
        "isolated",
        "fleet",
    ],
    "history": "job row and outcome row kept, with payload and result",
    "guarantee": "at least once, transactional or at most once; fenced; a dead worker's jobs return after its lease",
    "stored": "select count(*) from surefoot.job",
    "done": DONE[SHAPE.raises],
    "chunks": "select coalesce(sum(count), 0) from surefoot.chunks",
    "enqueue": "surefoot.enqueue(job.kind, payload, queue => 'default', priority => 0, tenant => job.tenant)",
    "probe": "select surefoot.enqueue(%(kind)s, %(payload)s::text, queue => %(queue)s, lock => %(lock)s)",
    "installs": hashlib.sha256(b"".join(path.read_bytes() for path in INSTALLED)).hexdigest(),
}
COMMAND = [sys.executable, "-m", "surefoot"]  # not the script, whose entry point differs between versions
JOBS_PER_CALL = 5_000


def worker_command():
    flags = {
        "--log-level": None if SETTINGS["logs"] else "critical" if SHAPE.raises else "warning",
        "--concurrency": SETTINGS["concurrency"],
        "--processes": SETTINGS["runners"],
        "--queue": "default" if SHAPE.crowd in ("other_queue", "expiring") else None,
        "--health": start_scraper() if SETTINGS["health"] else None,
    }
    return [*COMMAND, "worker", "surefoot_gated:app", *(f"{flag}={value}" for flag, value in flags.items() if value)]


def start_scraper():
    """Gives the address that it scrapes. It becomes a child of the worker, and so counts towards the worker's CPU."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    subprocess.Popen([sys.executable, Path(__file__).with_name("surefoot_scraper.py"), str(port)])
    return f"{host}:{port}"


async def work(url):
    """A fleet. Workers in processes of their own would need gigabytes, and look the same to the database."""
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(SHAPE.fleet):
            member = surefoot.App(url)
            member.task("noop")(tasks.noop)
            await stack.enter_async_context(member.worker())
        say(started=True)
        await asyncio.Event().wait()


async def stats(url):
    start = time.monotonic()
    report = subprocess.check_output([*COMMAND, "stats", "--json"], env=os.environ | {"SUREFOOT_DATABASE_URL": url})
    seconds = time.monotonic() - start
    return {"secs": seconds, "jobs": sum(sum(queue["counts"].values()) for queue in json.loads(report)["queues"])}


async def install(url):
    subprocess.run([*COMMAND, "migrate", "surefoot_tasks:app"], check=True)


def task_variants():
    """The task that SHAPE names, once for each lock or tenant, or the task of each job of its mix."""
    if SHAPE.draws:
        drawn = [tuple(draw) for draw in draws()]
        tasks_of = {(kind, tenant): app.tasks[kind].using(tenant=tenant) for kind, tenant in set(drawn)}
        return [tasks_of[draw] for draw in drawn]
    task = app.tasks["sync_noop" if SHAPE.task == "noop" and SETTINGS["sync_tasks"] else SHAPE.task]
    with_locks = [task.using(lock=str(number)) for number in range(SHAPE.locks)]
    with_tenants = [task.using(tenant=str(number)) for number in range(SHAPE.tenants)]
    return with_locks or with_tenants or [task]


async def producer(url):
    variants = task_variants()

    def task_for(payload):
        return variants[payload["i"] % len(variants)]

    async def one(payload):
        if SETTINGS["sync_producer"]:
            task_for(payload).enqueue(**payload)
        else:
            await task_for(payload).aenqueue(**payload)

    async def many(payloads):
        if SHAPE.task == "batch":
            jobs = [task_for(payload).job(payload) for payload in payloads]
        else:
            jobs = [task_for(payload).job(**payload) for payload in payloads]
        if SETTINGS["sync_producer"]:
            app.enqueue_many(jobs)
        else:
            await app.aenqueue_many(jobs)

    return one, many


def crowd_job(url):
    @surefoot.App(url).task("unknown")
    def unknown(ctx: surefoot.Context) -> None:
        pass

    return {
        "blocked": tasks.bystander.using(lock="held"),
        "throttled": tasks.throttled,
        "scheduled": tasks.bystander.using(delay=timedelta(days=365)),
        "other_queue": tasks.bystander.using(queue="other"),
        "finished": tasks.bystander,
        "unknown": unknown,
    }[SHAPE.crowd].job()


def enqueue_all(jobs):
    for first in range(0, len(jobs), JOBS_PER_CALL):
        handles = app.enqueue_many(jobs[first : first + JOBS_PER_CALL])
    return handles


def expiring_crowd(url, n):
    """They expire a little after the last is stored. A call that is rolled back shows how long that will take."""
    task = tasks.bystander.using(queue="other", run_at=(start := datetime.now(UTC)))
    sample = min(n, JOBS_PER_CALL)
    with psycopg.connect(url) as conn, conn.transaction(force_rollback=True):
        app.enqueue_many([task.using(expires=3600).job()] * sample, conn=conn)
    lifetime = (datetime.now(UTC) - start) * (1 + 1.5 * n / sample) + timedelta(seconds=6)
    enqueue_all([task.using(expires=lifetime).job()] * n)
    return {"expires_at": (start + lifetime).timestamp(), "expired": DONE["failed"]}


async def crowd(url, n):
    if SHAPE.crowd == "expiring":
        return expiring_crowd(url, n)
    if SHAPE.crowd == "rate_held":
        enqueue_all([tasks.rate_held.using(tenant=str(number)).job() for number in range(n)] * 2)
        return None
    if SHAPE.crowd == "blocked":
        tasks.lock_holder.using(lock="held").enqueue()
    handles = enqueue_all([crowd_job(url)] * n)
    if SHAPE.crowd == "finished":
        subprocess.run([*COMMAND, "worker", "surefoot_tasks:app", "--burst", "--log-level=warning"], check=True)
        handles[-1].result(timeout=1)
    newer = f"id > '{max(handle.id for handle in handles)}'"  # ids rise with time
    return {"stored": f"{META['stored']} where {newer}", "done": f"{META['done']} and {newer}"}
