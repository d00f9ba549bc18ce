"""PgQueuer on asyncpg, its fastest driver."""

import json

import asyncpg
from pgqueuer import AsyncpgDriver, PgQueuer, Queries

from protocol import record, settings

SETTINGS = settings(processes=2, batch_size=500, pool=0)  # pool 0: one connection
META = {
    "package": "pgqueuer",
    "n": 100_000,
    "history": "job row deleted; one log row per state change, without the payload",
    "guarantee": "at least once; a job whose heartbeat is 30 s old is picked again",
    "stored": "select count(*) from pgqueuer",
    "done": """select least(count(*), {n} - (select count(*) from pgqueuer))
               from pgqueuer_log where status = 'successful'""",
}


async def install(url):
    await Queries(AsyncpgDriver(await asyncpg.connect(url))).install()  # default durability: all tables logged


async def producer(url):
    queries = Queries(AsyncpgDriver(await asyncpg.connect(url)))

    async def one(payload):
        await queries.enqueue("noop", json.dumps(payload).encode())

    async def many(payloads):
        bodies = [json.dumps(payload).encode() for payload in payloads]
        await queries.enqueue(["noop"] * len(bodies), bodies, [0] * len(bodies))

    return one, many


async def work(url):
    if size := SETTINGS["pool"]:
        app = PgQueuer.from_asyncpg_pool(await asyncpg.create_pool(url, min_size=size, max_size=size))
    else:
        app = PgQueuer.from_asyncpg_connection(await asyncpg.connect(url))

    @app.entrypoint("noop")
    async def noop(job):
        payload = json.loads(job.payload)
        record(payload["i"], payload["t"])

    await app.run(batch_size=SETTINGS["batch_size"])
