"""The work of an application: jobs of many kinds, enqueued one at a time."""

import time
from dataclasses import asdict

from harness.backlog import Usage
from harness.errors import require
from harness.meters import cpu_seconds, percentile, tree_sum
from harness.shape import Shape
from harness.trial import PLAIN, fresh_trial
from harness.workloads.drains import drain
from harness.workloads.idle import SETTLE_SECONDS

JOBS = 150_000
PRODUCERS = 4
PRODUCER_SECONDS = 5


def mixed(peer, options, jobs=JOBS, one_by_one=True, **variation):
    n = options.jobs(jobs)
    shape = options.mix.shape(n, **variation)
    return drain(peer, options, n, shape, one_by_one=one_by_one) | {"mix": asdict(options.mix)}


def everyday(peer, options):
    """A peer whose adapter has one kind gets its plain drain, which is its best case."""
    if "kinds" in peer.meta["features"]:
        return mixed(peer, options)
    return drain(peer, options, options.jobs(min(JOBS, peer.meta["n"]))) | {"mix": None}


def one_kind(peer, options, task="noop"):
    return drain(peer, options, options.jobs(100_000), Shape(task), one_by_one=True)


def end_to_end(peer, options):
    """From the first enqueue until the last job is done. The producers go as fast as their commits let them."""
    shape = options.mix.shape(options.scaled(JOBS)) if "kinds" in peer.meta["features"] else PLAIN
    with (
        fresh_trial(peer, shape) as trial,
        trial.workers() as workers,
        trial.producers("sampled", 10**9, PRODUCER_SECONDS * options.scale, PRODUCERS) as producers,
    ):

        def producer_cpu():
            return sum(tree_sum(producer.process.pid, cpu_seconds) for producer in producers)

        workers.go()
        time.sleep(SETTLE_SECONDS)
        with options.quiet_machine():
            usage_at_start, producer_cpu_at_start = Usage.so_far(workers, trial.store), producer_cpu()
            start = time.monotonic()
            for producer in producers:
                producer.go()
            results = [producer.expect("result") for producer in producers]
            total = sum(result["n"] for result in results)
            deadline = time.monotonic() + options.cap
            workers.watch(total, deadline, memory_every=1)
            end, done = trial.await_done(total, deadline)
            usage = Usage.so_far(workers, trial.store) - usage_at_start
            producing = producer_cpu() - producer_cpu_at_start
        require(done == total, f"only {done} of {total} jobs were completed")
        waits = sorted(workers.waits_ms())
    n = total - sum(result["untimed"] for result in results)
    return {
        "jobs_s": round(n / (end - start)),
        "n": n,
        "secs": round(end - start, 2),
        **usage.per_job(n),
        "producer_us_job": round(producing / n * 1e6, 1),
        **{f"p{percent}_ms": round(percentile(waits, percent), 2) for percent in (50, 99)},
    }
