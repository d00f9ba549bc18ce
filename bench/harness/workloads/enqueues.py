"""Producers alone, as fast as they can."""

from harness.trial import fresh_trial

SECONDS = 2
MOST_JOBS = 500_000


def enqueue(peer, options, mode, producers=1):
    with fresh_trial(peer) as trial:
        with trial.producers(mode, MOST_JOBS, SECONDS * options.scale, producers) as children, options.quiet_machine():
            for child in children:
                child.go()
            results = [child.expect("result") for child in children]
        n = sum(result["n"] for result in results)
        trial.require_stored(n)
    seconds = max(result["end"] for result in results) - min(result["start"] for result in results)
    return {"jobs_s": round(n / seconds), "n": n}
