"""The measurement behind most workloads: workers empty a backlog."""

import contextlib
import time
from dataclasses import dataclass

from harness.errors import require
from harness.meters import cpu_seconds, machine_cpu_seconds, pss_mb


@dataclass(frozen=True)
class Usage:
    worker_cpu: float
    store_cpu: float
    machine_cpu: float
    wal_bytes: int

    @classmethod
    def so_far(cls, workers, store):
        return cls(workers.total(cpu_seconds), store.cpu(), machine_cpu_seconds(), store.wal())

    def __sub__(self, earlier):
        return Usage(*(value - getattr(earlier, name) for name, value in vars(self).items()))

    def per_job(self, n):
        return {
            "worker_us_job": round(self.worker_cpu / n * 1e6, 1),
            "db_us_job": round(self.store_cpu / n * 1e6, 1),
            "wal_b_job": round(self.wal_bytes / n),
        }


def empty_backlog(trial, n, options, *, cap=None, pinned=False, memory_every=0.5):
    """The clock runs from the end of the workers' imports until the store shows `n` jobs as done."""
    store = trial.store
    snapshot = store.old_snapshot() if pinned else contextlib.nullcontext()
    with trial.workers() as workers, options.quiet_machine(), snapshot:
        pss_at_start = workers.total(pss_mb)
        usage_at_start = Usage.so_far(workers, store)
        start = time.monotonic()
        deadline = start + (cap or options.cap)
        workers.go()
        progress = workers.watch(n, deadline, memory_every)
        end, done = trial.await_done(n, deadline)
        usage = Usage.so_far(workers, store) - usage_at_start
        peak_pss = max(progress.peak_pss_mb, workers.total(pss_mb))
        calls, log_bytes = workers.calls(), workers.log_bytes()
    require(done > 0, "no job was completed")
    require(done < n or calls >= n, "the database says done, but not every handler ran")
    seconds = end - start
    halfway, calls_by_halfway = progress.last_look_below(done / 2)
    return {
        "jobs_s": round(done / seconds),
        "n": n,
        "done": done,
        "capped": done != n,
        "secs": round(seconds, 2),
        **usage.per_job(done),
        "repeats": calls - n if done == n else None,
        "noise_cores": round(max(0, usage.machine_cpu - usage.worker_cpu - usage.store_cpu) / seconds, 2),
        "unlogged": store.unlogged(),
        "second_half_jobs_s": round((done - calls_by_halfway) / (end - halfway)),
        "peak_pss_mb": round(peak_pss, 1),
        "grown_mb": round(peak_pss - pss_at_start, 1),
        "log_b_job": round(log_bytes / done),
    }
