"""Whether a worker's memory stays level under jobs that leak, suspend and are cancelled.

It makes a database of its own on the benchmark's server. From the repository's root: python -m bench.soak
"""

import argparse
import asyncio
import contextlib
import os
import statistics
import subprocess
import sys
import time

import psutil
import psycopg
import surefoot
from psycopg.conninfo import make_conninfo

SERVER = f"postgresql://postgres@127.0.0.1:{os.environ.get('PEERS_PG_PORT', 5501)}/postgres"
URL = make_conninfo(SERVER, dbname="soak")
MIB = 1 << 20
ROUND = 1.0  # seconds
ROUNDS_TO_A_SYNC_CANCEL = 50  # which may cost a runner, and so would hide a leak if it came often
TOLERANCE = 1.15

app = surefoot.App(URL)
leaked = []


def leak(ctx: surefoot.Context) -> None:
    leaked.append(b"x" * 4 * MIB)


def suspend(ctx: surefoot.Context) -> int:
    held = b"x" * 2 * MIB
    ctx.sleep("pause", 3)
    return len(held)


async def asuspend(ctx: surefoot.AsyncContext) -> int:
    held = b"x" * 2 * MIB
    await ctx.sleep("pause", 3)
    return len(held)


def linger(ctx: surefoot.Context) -> int:
    held = b"x" * 2 * MIB
    for _ in range(10_000):
        time.sleep(0.05)
    return len(held)


async def alinger(ctx: surefoot.AsyncContext) -> int:
    held = b"x" * 2 * MIB
    await asyncio.Event().wait()
    return len(held)


FINISHING = [
    app.task("leak")(leak),
    app.task("isolated_leak", isolated=True)(leak),
    app.task("suspend")(suspend),
    app.task("asuspend")(asuspend),
]
LINGER, ALINGER = app.task("linger")(linger), app.task("alinger")(alinger)


@contextlib.contextmanager
def fresh_worker(options):
    with psycopg.connect(SERVER, autocommit=True) as admin:
        admin.execute("drop database if exists soak with (force)")
        admin.execute("create database soak")
    command = [sys.executable, "-m", "surefoot"]
    subprocess.run([*command, "migrate", "bench.soak:app"], check=True, capture_output=True)
    worker = subprocess.Popen([*command, "worker", "bench.soak:app", "--log-level=warning", *options])
    try:
        FINISHING[0].enqueue().result(60)
        yield psutil.Process(worker.pid)
    finally:
        worker.terminate()
        worker.wait()


def memory(supervisor):
    """The PSS of each process in MiB, the supervisor's first."""
    sizes = {}
    for process in [supervisor, *supervisor.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes[process.pid] = process.memory_full_info().pss / MIB
    return sizes


def soak(supervisor, seconds):
    """Gives the worker's memory at each round."""
    rounds, totals, seen = int(seconds / ROUND), [], set()
    interval, started = max(1, rounds // 20), time.monotonic()
    print("second   mean MiB   peak MiB   supervisor MiB   runners so far")
    for number in range(1, rounds + 1):
        app.enqueue_many([task.job() for task in FINISHING])
        lingering = [ALINGER.enqueue(), *([LINGER.enqueue()] if number % ROUNDS_TO_A_SYNC_CANCEL == 0 else [])]
        time.sleep(max(0, started + number * ROUND - time.monotonic()))
        for handle in lingering:
            handle.cancel()
        sizes = memory(supervisor)
        totals.append(sum(sizes.values()))
        seen |= sizes.keys()
        if number % interval == 0:
            mean, peak = statistics.mean(totals[-interval:]), max(totals[-interval:])
            print(f"{number * ROUND:6.0f} {mean:10.0f} {peak:10.0f} {sizes[supervisor.pid]:16.1f} {len(seen) - 2:16}")
    return totals


def final_states():
    deadline = time.monotonic() + 30
    with psycopg.connect(URL, autocommit=True) as conn:
        while True:
            states = dict(conn.execute("select state, count(*) from surefoot.jobs group by 1").fetchall())
            if not states.keys() & {"queued", "running", "waiting"} or time.monotonic() > deadline:
                return states
            time.sleep(0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--max-memory", default="150MiB", help="the worker's")
    options = parser.parse_args()
    if options.seconds < 3 * ROUND:
        parser.error("--seconds must be at least 3")
    with fresh_worker(["--max-memory", options.max_memory]) as supervisor:
        totals = soak(supervisor, options.seconds)
        states = final_states()
    third = len(totals) // 3
    middle, last = statistics.mean(totals[third:-third]), statistics.mean(totals[-third:])
    print(f"mean of the middle third {middle:.0f} MiB, of the last {last:.0f} MiB; jobs: {states}")
    if states.keys() != {"succeeded", "cancelled"}:
        sys.exit("some jobs did not end as they should")
    if last > TOLERANCE * middle:
        sys.exit("memory is not level")


if __name__ == "__main__":
    main()
