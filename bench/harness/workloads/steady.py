"""A producer and the workers at once."""

import time

from harness.errors import require
from harness.trial import fresh_trial
from harness.workers import POLL_SECONDS

BATCH = 1_000


def flow(peer, options):
    """The producer stays a bounded way ahead, so that the rate is one that both sides could keep up."""
    lead = max(2 * BATCH, peer.meta["n"] // 10)
    with (
        fresh_trial(peer) as trial,
        trial.workers() as workers,
        trial.producers("on_demand", BATCH) as [producer],
        options.quiet_machine(),
    ):
        start, n = time.monotonic(), 0
        workers.go()
        producer.go()
        while time.monotonic() < start + options.steady_seconds:
            for _ in range((workers.calls() + lead - n) // BATCH):
                producer.tell("more")
                n += BATCH
            time.sleep(POLL_SECONDS)
        producer.tell("stop")
        require(producer.expect("result")["n"] == n, "the producer did not enqueue what was asked")
        deadline = time.monotonic() + options.cap
        workers.watch(n, deadline, memory_every=1)
        end, done = trial.await_done(n, deadline)
    require(done == n, f"only {done} of {n} jobs were completed")
    return {"jobs_s": round(n / (end - start)), "n": n, "secs": round(end - start, 2)}
