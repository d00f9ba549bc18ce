"""What other jobs, and the reasons why they wait, cost a job that has nothing to do with them."""

import statistics
import time

from harness.backlog import empty_backlog
from harness.errors import require
from harness.home import BENCH
from harness.meters import cpu_seconds
from harness.shape import Shape
from harness.trial import fresh_trial
from harness.workloads.idle import IDLE_SECONDS, SETTLE_SECONDS

PROBES = 20
SECONDS_BETWEEN_PROBES = 0.1
HISTORY_PIECE = 500_000


def start_times(trial, workers, options):
    """Of jobs that are enqueued one after another, in a queue of their own."""
    deadline, waits = time.monotonic() + options.cap, []
    while len(waits) < PROBES and time.monotonic() < deadline:
        waits.append(trial.probe(workers, options.cap, queue="other"))
        time.sleep(SECONDS_BETWEEN_PROBES)
    return {"start_ms": round(statistics.median(waits), 2), "worst_ms": round(max(waits), 2), "probes": len(waits)}


def idle_cpu(trial, workers):
    """Each as a share of one core."""
    before = workers.total(cpu_seconds), trial.store.cpu()
    time.sleep(IDLE_SECONDS)
    after = workers.total(cpu_seconds), trial.store.cpu()
    worker, store = (round((end - start) / IDLE_SECONDS * 100, 1) for start, end in zip(before, after, strict=True))
    return {"cpu_percent": round(worker + store, 1), "worker_cpu_percent": worker, "db_cpu_percent": store}


def held_tenants(peer, options, tenants):
    """Each tenant has spent its rate on one job, and has another. The worker that is measured starts after that."""
    tenants = tenants and options.scaled(tenants)
    with fresh_trial(peer, Shape(crowd="rate_held")) as trial:
        if tenants:
            trial.run("crowd", tenants, timeout=600)
            spending = empty_backlog(trial, tenants, options)
            require(not spending["capped"], f"only {spending['done']} of {tenants} tenants ran their first job")
            trial.store.settle()
        trial.store.set_for_others("statement_timeout", "1s")
        with trial.workers() as workers, options.quiet_machine():
            workers.go()
            time.sleep(SETTLE_SECONDS)
            figures = idle_cpu(trial, workers) | start_times(trial, workers, options)
            require(workers.calls() == figures["probes"], "a job ran that its rate should have held")
    return {"n": tenants, **figures}


def line(peer, options, jobs):
    """The jobs of one lock, while a transaction that has written something stays open."""
    n = options.scaled(jobs)
    with fresh_trial(peer, Shape(locks=1)) as trial:
        trial.add_backlog(n)
        with trial.store.open_write():
            before = trial.store.buffers()
            figures = empty_backlog(trial, n, options)
            buffers = trial.store.buffers() - before
    return {"buffers": buffers, "buffers_job": round(buffers / figures["done"]), **figures}


def expiry(peer, options):
    """Jobs with a lock of their own are enqueued from just before the crowd expires until all of it has."""
    n = options.scaled(200_000)
    with fresh_trial(peer, Shape(crowd="expiring")) as trial:
        crowd = trial.run("crowd", n, timeout=600)
        with trial.workers() as workers, options.quiet_machine():
            workers.go()
            trial.probe(workers, options.cap, lock="first")
            require(time.time() < crowd["expires_at"], "the crowd expired before the worker was ready")
            time.sleep(max(0, crowd["expires_at"] - time.time() - SECONDS_BETWEEN_PROBES))
            waits, expired = [], 0
            while expired < n and time.time() < crowd["expires_at"] + options.cap:
                waits.append(trial.probe(workers, options.cap, lock=str(len(waits))))
                time.sleep(SECONDS_BETWEEN_PROBES)
                expired = trial.store.count(crowd["expired"])
            seconds = time.time() - crowd["expires_at"]
    require(expired == n, f"only {expired} of {n} jobs expired")
    return {"worst_ms": round(max(waits), 1), "probes": len(waits), "n": n, "secs": round(seconds, 2)}


def stats(peer, options):
    """The whole command, with the start of Python."""
    n = options.scaled(10_000_000)
    with fresh_trial(peer, Shape(crowd="history")) as trial:
        conn = trial.store.conn
        conn.execute((BENCH / "history.sql").read_text())
        conn.execute("insert into plan values (%s, now() - interval '1 minute')", [n])
        for first in range(1, n + 1, HISTORY_PIECE):
            conn.execute("call add_history(%s, %s)", [first, min(first + HISTORY_PIECE - 1, n)])
        trial.store.settle()
        with options.quiet_machine():
            runs = [trial.run("stats") for _ in range(3)]
    require(all(run["jobs"] == n for run in runs), f"stats counted {runs[0]['jobs']} of {n} jobs")
    return {"secs": round(statistics.median(run["secs"] for run in runs), 2), "n": n}
