"""Which runs were going at once, less the one exception that the guarantees make."""

from collections import defaultdict

TIME_TO_STOP = 5  # once a worker is back in touch and can learn that its lease is lost


def answerable_spans(evidence):
    """For each job, the spans of time in which a run of it must not overlap others.

    A run is excused only if the database took it from its worker, and only while that worker was really frozen or
    cut off, and had not yet had the time to stop it. For a run with a lock or a limit, only being frozen counts.
    """
    outages = evidence.all("outage")
    of_any, of_guarded = _excuses(outages), _excuses([line for line in outages if line.get("frozen")])
    spans = defaultdict(list)
    for job, runs in evidence.runs.items():
        known = evidence.jobs.get(job)
        excuses = of_guarded if known and (known.lock or known.kind == "limited") else of_any
        for run in runs:
            excused = excuses[run.worker] if (job, run.attempt) in evidence.lost_runs else []
            spans[job] += _outside(run.since, run.until, excused)
    return spans


def crowds(spans, most):
    """The names in each group of more than `most` spans that were going at once. A span is (since, until, name)."""
    going = []
    for span in sorted(spans):
        going = [other for other in going if other[1] > span[0]] + [span]
        if len(going) > most:
            yield [name for *_, name in going]


def _excuses(outages):
    downtimes = sorted((line["since"], line["at"]) for line in outages if line["worker"] is None)
    excuses = defaultdict(list)
    for line in outages:
        until = line["at"] + TIME_TO_STOP
        for down, up in downtimes:  # a worker that comes back to no database is still cut off
            if down < until and up > line["at"]:
                until = up + TIME_TO_STOP
        excuses[line["worker"]].append((line["since"], until))
    return excuses


def _outside(since, until, windows):
    for opens, closes in sorted(windows):
        if opens <= until and closes >= since:
            if since < opens:
                yield since, opens
            since = closes
    if since <= until:
        yield since, until
