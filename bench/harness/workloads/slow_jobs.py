"""Jobs that sleep: do they all get a slot at once?"""

import time

from harness.errors import Skipped, require
from harness.shape import Shape
from harness.trial import fresh_trial


def time_sleepers(peer, options, n, shape):
    """From the first start of a slow job until the database shows every job as done."""
    total = shape.quick + n
    with fresh_trial(peer, shape) as trial:
        trial.add_backlog(total)
        with trial.workers() as workers, options.quiet_machine():
            deadline = time.monotonic() + options.cap
            workers.go()
            progress = workers.watch(total, deadline, memory_every=1)
            end, done = trial.await_done(total, deadline)
    require(done == total, f"only {done} of {total} jobs were completed")
    first_start, _ = progress.last_look_below(shape.quick + 1)
    return {"secs": round(end - first_start, 2), "n": n}


def sleepers(peer, options):
    if "concurrency" not in peer.settings:
        raise Skipped("the adapter has no concurrency")
    n = options.scaled(5_000)
    return time_sleepers(peer.but(concurrency=n), options, n, Shape("sleep", size=1))


def hoarding(peer, options):
    """The slow jobs are of the same kind as the burst and right behind it, so nothing warns a worker of them."""
    return time_sleepers(peer.but(processes=2), options, 32, Shape("sleep", size=5, quick=options.scaled(20_000)))
