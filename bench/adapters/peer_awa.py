"""Awa, whose worker is Rust behind a Python API."""

import asyncio
from dataclasses import dataclass

import awa

from protocol import record, settings

SETTINGS = settings(processes=1, max_workers=1024, claimers=1, claim_batch_size=512, pool=10)
META = {
    "package": "awa-pg",
    "module": "awa",
    "n": 60_000,
    "history": "one array row per completion batch; truncated, with the payloads, when the ring rotates",
    "guarantee": "at least once; heartbeats, and a lease that fences a stale run",
    "stored": "select count(*) from awa.ready_entries",
    "done": """select (select coalesce(sum(completed_count), 0) from awa.receipt_completion_batches)
                    + (select count(*) from awa.done_entries where state = 'completed')
                    + (select coalesce(sum(pruned_completed_count), 0) from awa.queue_terminal_rollups)""",
}


@dataclass
class Noop:
    i: int
    t: int
    pad: str


async def install(url):
    client = awa.AsyncClient(url)
    await client.migrate()
    await client.install_queue_storage()  # its current engine, active before any worker has started


async def producer(url):
    client = awa.AsyncClient(url)

    async def one(payload):
        await client.insert(Noop(**payload))

    async def many(payloads):
        await client.enqueue_many_copy([Noop(**payload) for payload in payloads])

    return one, many


async def work(url):
    client = awa.AsyncClient(url, max_connections=SETTINGS["pool"])

    @client.task(Noop, queue="default")
    async def noop(job):
        record(job.args.i, job.args.t)

    queue = {name: SETTINGS[name] for name in ("max_workers", "claimers", "claim_batch_size")}
    await client.start([{"name": "default", **queue}])
    await asyncio.Event().wait()  # the client works for as long as it is referred to
