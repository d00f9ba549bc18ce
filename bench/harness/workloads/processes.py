"""Jobs that need more than one process: those that compute, and those that are isolated."""

import time

from harness.errors import require
from harness.meters import pss_mb
from harness.shape import Shape
from harness.trial import fresh_trial
from harness.workloads.drains import drain

ISOLATED_JOBS = 6
IDLE_SECONDS = 12


def compute(peer, options):
    """One worker, as it comes."""
    return drain(peer.but(processes=1), options, options.jobs(500), Shape("compute", size=400_000))


def memory(peer, options):
    """The worker's memory while six isolated jobs run at once, and the start of another after a pause."""
    with fresh_trial(peer, Shape("isolated", import_mb=options.scaled(200))) as trial:
        trial.add_backlog(ISOLATED_JOBS)
        with trial.workers() as workers:
            deadline = time.monotonic() + options.cap
            workers.go()
            workers.watch(ISOLATED_JOBS, deadline, memory_every=1)
            require(workers.calls() == ISOLATED_JOBS, "the jobs did not all run at once")
            busy = workers.total(pss_mb)
            for child in workers.children:
                (child.scratch / "release").touch()
            require(trial.await_done(ISOLATED_JOBS, deadline)[1] == ISOLATED_JOBS, "the jobs did not end")
            time.sleep(IDLE_SECONDS * options.scale)
            idle = workers.total(pss_mb)
            with options.quiet_machine():
                start = trial.probe(workers, options.cap, kind="isolated")
    return {"busy_pss_mb": round(busy), "idle_pss_mb": round(idle), "start_ms": round(start, 1)}
