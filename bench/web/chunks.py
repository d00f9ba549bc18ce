"""The time from `ctx.emit` in a worker until an HTTP reader has the chunk."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import time

import surefoot
import uvloop
from bench.harness.meters import percentile
from bench.web import database, servers

OPTIONS = {"jobs": 10, "chunks": 100}
TARGET_MS = 50


async def delays_of(port, token, handle):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"GET /v1/jobs/{handle.id}/streams/times HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {token}\r\n"
    writer.write(f"{head}Connection: close\r\n\r\n".encode())
    await reader.readuntil(b"\r\n\r\n")
    await handle.asignal("go")
    with contextlib.closing(writer):
        return [time.monotonic() - json.loads(line[5:])["value"] async for line in reader if line.startswith(b"data:")]


async def read_all(port, token, handles):
    each = await asyncio.gather(*(delays_of(port, token, handle) for handle in handles))
    return sorted(1000 * delay for delays in each for delay in delays)


@contextlib.contextmanager
def working(url, slots):
    command = [sys.executable, "-m", "surefoot", "worker", "bench.web.tasks:app", "--log-level=warning"]
    with subprocess.Popen([*command, f"--concurrency={slots}"], env=os.environ | {"SUREFOOT_DATABASE_URL": url}) as run:
        try:
            yield
        finally:
            run.terminate()


def measure(jobs, chunks):
    with database.temporary("web_chunks") as url, contextlib.closing(surefoot.App(url)) as app:
        token = database.prepare(url)
        handles = app.enqueue_many([app.job("talk", {"chunks": chunks})] * jobs)
        with servers.surefoot(url) as port, working(url, jobs):
            delays = uvloop.run(read_all(port, token, handles))
    median, slow = percentile(delays, 50), percentile(delays, 99)
    print(f"{len(delays):,} of {jobs * chunks:,} chunks reached {jobs:,} readers.")
    print(f"They took {median:.1f} ms at the median, and {slow:.1f} ms at the 99th percentile.")
    return len(delays) == jobs * chunks and median <= TARGET_MS
