"""What must not run at once, or out of turn."""

import math
from collections import defaultdict

from tests.chaos import tasks
from tests.chaos.timeline import outside


def a_job_runs_once_at_a_time(e):
    for job, runs in e.runs.items():
        if len(runs) > 1 and any(_crowds(_spans(e, job), 1)):
            yield f"two runs of job {job} overlapped"


def a_lock_has_one_holder(e):
    holders = defaultdict(list)
    for job_id, job in e.jobs.items():
        if job.lock and (spans := _spans(e, job_id)):  # it keeps the lock between its runs
            holders[job.tenant, job.lock].append((min(spans)[0], max(until for _, until, _ in spans), job_id))
    for lock, spans in holders.items():
        yield from (f"{lock} was held by {jobs} at once" for jobs in _crowds(spans, 1))


def a_lock_is_taken_in_order(e):
    """A job goes before the later ones of its order, and before any that was enqueued after it had committed."""
    lines = defaultdict(list)
    for order in e.orders("committed"):
        for place, job_id in enumerate(order["jobs"]):
            job = e.jobs.get(job_id)
            if job and job.lock and job_id in e.runs and not order.get("coalesced"):
                lines[job.tenant, job.lock].append((min(run.since for run in e.runs[job_id]), place, job_id, order))
    for lock, line in lines.items():
        newest, places = {"since": 0}, {}
        for _, place, job_id, order in sorted(line):
            is_overtaken = order["fate"] == "committed" and order["at"] < newest["since"]
            if is_overtaken or place < places.get(order["order"], 0):
                yield f"job {job_id} got {lock} after a job that was enqueued later"
            newest, places[order["order"]] = max(newest, order, key=lambda each: each["since"]), place


def limits_hold(e):
    users = defaultdict(list)
    for job_id, job in e.jobs.items():
        if job.kind == "limited":
            users[job.tenant] += _spans(e, job_id)
    for tenant, spans in users.items():
        yield from (f"tenant {tenant} ran {jobs} at once" for jobs in _crowds(spans, tasks.CONCURRENCY))


def rates_hold(e):
    """By the times of the claims, since a frozen worker may start a job much later."""
    rated = (job_id for job_id, job in e.jobs.items() if job.kind == "rated")
    times = sorted(claim.at for job in rated for claim in e.claims.get(job, []) if not e.was_handed_back(job, claim))
    for first, last in zip(times, times[tasks.RATE :], strict=False):
        if last - first < 1 - 1e-5:
            yield f"{tasks.RATE + 1} jobs were claimed within {last - first:.3f} s"


def acquiring_keeps_to_the_rate(e):
    """A job takes its cost after its last wait, and before it first gets past the call. Any window holds the rate."""
    takes = {}
    for line in e.all("acquired"):
        if line["job"] not in takes and e.is_remembered(line):
            earlier = (each for each in e.setbacks.get(line["job"], []) if each.attempt < line["attempt"])
            waits = [setback.at for setback in earlier if setback.state == "waiting"]  # a restore may bring later ones
            starts = [run.since for run in e.runs[line["job"]]]
            since = min((start for start in starts if start > max(waits, default=-math.inf)), default=starts[0])
            takes[line["job"]] = line["at"], since, line["cost"]
    takes = sorted(take for take in takes.values() if not e.may_be_undone(take[1], take[0]))
    for first, (_, opens, _) in enumerate(takes):
        total = 0
        for closes, since, cost in takes[max(0, first - 100) : first + 100]:
            total += cost * (since >= opens)
            if total > tasks.TOKENS * max(1, math.ceil(closes - opens)):
                yield f"{total} was acquired within {closes - opens:.2f} s"
                break


def _spans(e, job_id):
    """The times at which a job's runs must overlap no others, each as (since, until, job).

    Only a run that was taken from its worker is excused, and only until that worker could have stopped it. For a
    guarded run that takes a frozen host. Any other run goes on while its worker is cut off.
    """
    job = e.jobs.get(job_id)
    is_guarded = job and (job.lock or job.kind == "limited" or job.kind in tasks.AT_MOST_ONCE)
    excuses = e.timeline.frozen if is_guarded else e.timeline.cut_off
    taken = {setback.attempt for setback in e.setbacks.get(job_id, []) if setback.is_takeover}
    return [
        (*span, job_id)
        for run in e.runs.get(job_id, [])
        for span in outside(run.since, run.until, excuses(run.host) if run.attempt in taken else [])
    ]


def _crowds(spans, most):
    """The names in each group of more than `most` spans that were going at once."""
    going = []
    for span in sorted(spans):
        going = [other for other in going if other[1] > span[0]] + [span]
        if len(going) > most:
            yield [name for *_, name in going]


RULES = {
    "overlap": a_job_runs_once_at_a_time,
    "lock": a_lock_has_one_holder,
    "lock order": a_lock_is_taken_in_order,
    "limit": limits_hold,
    "rate": rates_hold,
    "acquire": acquiring_keeps_to_the_rate,
}
