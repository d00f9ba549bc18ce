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
        trial.require_stored(sum(result["n"] for result in results))
    n = sum(result["n"] - result["untimed"] for result in results)
    seconds = max(result["end"] for result in results) - min(result["start"] for result in results)
    return {"jobs_s": round(n / seconds), "n": n}
