"""A worker with nothing to do: what it costs, and how soon it starts a job."""

import statistics
import time

from harness.errors import require
from harness.meters import cpu_seconds, percentile, pss_mb, rss_mb
from harness.trial import fresh_trial

SETTLE_SECONDS = 1.5
IDLE_SECONDS = 5
WARM_UP_JOBS = 20
SECONDS_BETWEEN_JOBS = 0.02


def latency(peer, options):
    n = WARM_UP_JOBS + options.scaled(200)
    with (
        fresh_trial(peer) as trial,
        trial.workers() as workers,
        trial.producers("paced", n, SECONDS_BETWEEN_JOBS) as [producer],
    ):
        workers.go()
        time.sleep(SETTLE_SECONDS)
        with options.quiet_machine():
            producer.go()
            producer.expect("result")
            _, done = trial.await_done(n, time.monotonic() + 15)
        require(done == n, "not all jobs completed in the database")
        samples = [child.expect("waited") for child in workers.children for _ in range(child.calls())]
    waits = sorted(microseconds / 1000 for i, microseconds in samples if i >= WARM_UP_JOBS)
    return {f"p{percent}_ms": round(percentile(waits, percent), 2) for percent in (50, 99)}


def import_time(peer, options):
    with options.quiet_machine():
        return {"import_ms": round(statistics.median(peer.import_ms() for _ in range(5)))}


def footprint(peer, options):
    with fresh_trial(peer) as trial, trial.workers() as workers:
        workers.go()
        time.sleep(SETTLE_SECONDS)
        cpu_before = workers.total(cpu_seconds)
        time.sleep(IDLE_SECONDS)
        figures = {
            "cpu_percent": round((workers.total(cpu_seconds) - cpu_before) / IDLE_SECONDS * 100, 1),
            "rss_mb": round(workers.total(rss_mb), 1),
            "pss_mb": round(workers.total(pss_mb), 1),
            "connections": trial.store.connections(),
        }
    return figures | import_time(peer, options)
