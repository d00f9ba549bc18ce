"""What each feature promises."""

import math
from collections import defaultdict
from itertools import pairwise

from tests.chaos import tasks
from tests.chaos.evidence import CLOCK_DRIFT

_LATEST_TICK = 10  # in seconds without trouble


def a_key_makes_one_job(e):
    answers = defaultdict(set)
    for order in e.orders("committed"):
        if order.get("keyed"):
            answers[f"order {order['order']}"].update(order["jobs"])
    for job_id, job in e.jobs.items():
        if job.key:
            answers[job.key].add(job_id)
    yield from (f"key {key!r} made {sorted(jobs)}" for key, jobs in answers.items() if len(jobs) > 1)


def a_job_runs_with_its_own_arguments_or_later_ones(e):
    unanswered = {order["order"] for order in e.orders("unknown")}  # these may commit out of turn
    for order in e.orders("committed"):
        number = order["order"]
        for run in _runs_of(e, order):
            if run.order != number and not (order.get("coalesced") and (run.order > number or run.order in unanswered)):
                yield f"job {run.job} of order {number} ran with the arguments of order {run.order}"


def a_run_follows_each_coalesced_request(e):
    for order in e.orders("committed"):
        since = order.get("committing", order["since"])
        if order.get("coalesced") and not any(run.since > since for run in _runs_of(e, order)):
            yield f"no run of {order['jobs']} started after order {order['order']}"


def a_delay_is_kept(e):
    for order in e.all("order"):
        for run in _runs_of(e, order) if "not_before" in order else []:
            if run.since < order["not_before"] - CLOCK_DRIFT:
                yield f"job {run.job} started {order['not_before'] - run.since:.2f} s early"


def every_run_sees_the_same_past(e):
    """That includes the order in which a job's branches ended."""
    children = defaultdict(list)
    for _, job in sorted(item for item in e.jobs.items() if item[1].parent):
        children[job.parent].append(job.result)
    yield from (f"job {job} has {len(of)} children" for job, of in children.items() if len(of) != tasks.CHILDREN)
    first = {}
    for line in _sights(e):
        job, step, value = line["job"], line["step"], line["value"]
        truths = {"signal": e.runs[job][0].order, "children": children[job]}
        if value != (truth := truths.get(step, first.setdefault((job, step), line)["value"])):
            yield f"job {job} saw {value!r} for its {step}, not {truth!r}"
    for line in e.all("called"):
        if (sight := first.get((line["job"], line["step"]))) and line["token"] > sight["token"]:
            yield f"job {line['job']} called its step {line['step']} again"


def a_stream_loses_and_reorders_nothing(e):
    speeches = sorted((line for line in e.all("saw") if line["step"] == "speak"), key=lambda line: line["token"])
    spoken = {line["job"]: line["value"] for line in speeches}
    for job in {line["job"] for line in e.all("follow")} - {line["job"] for line in e.all("read")}:
        yield f"the stream of job {job} never ended"
    for line in e.kept("read"):
        job, shown = line["job"], {}
        for position, value, discards in line["chunks"]:
            shown = {place: each for place, each in shown.items() if place not in discards} | {position: value}
        whole = ["opening", *([spoken.get(job), word] for word in range(tasks.WORDS)), "closing"]
        if [*shown.values()] != whole or any(a[0] >= b[0] for a, b in pairwise(line["chunks"])):
            yield f"job {job} emitted {whole}, and its reader got {line['chunks']}"


def a_batch_keeps_to_its_size_and_tenant(e):
    for line in e.all("batch"):
        jobs = line["jobs"]
        lanes = {(e.jobs[job].kind, e.jobs[job].tenant) for job in jobs if job in e.jobs}
        if len(lanes) > 1 or not len(jobs) == len(set(jobs)) <= tasks.BATCH_SIZE:
            yield f"one call got the jobs {jobs} of {lanes}"


def a_tick_fires_once(e):
    if (ticks := sum(job.kind == "tick" for job in e.jobs.values())) != (firings := sum(map(len, e.firings.values()))):
        yield f"{firings} firings made {ticks} jobs"
    for line in e.all("schedule"):
        # The ticks are `every` apart, from some moment while it was made. Late firings cover several.
        times, every = e.firings.get(line["name"], []), line["every"]
        for count, at in enumerate(times, 1):
            if at < line["since"] + count * every - CLOCK_DRIFT:
                yield f"{line['name']} fired before its tick {count}"
        for first, last in zip(times, times[2:], strict=False):
            if last - first < every:
                yield f"{line['name']} fired three times in {last - first:.2f} s"
    for line in e.kept("unschedule"):
        if any(at > line["at"] + CLOCK_DRIFT for at in e.firings.get(line["name"], [])):
            yield f"{line['name']} fired after it was removed"


def a_schedule_keeps_firing(e):
    """The run goes on after its last fault until every schedule has fired again."""
    removed = {line["name"]: line["at"] for line in e.all("unschedule")}
    quiet = min((line["at"] for line in e.all("quiet")), default=math.inf)
    end = max((line["at"] for line in e.lines), default=0)
    hosts = {line["host"] for line in e.all("start")}
    for line in e.kept("schedule"):
        name, times = line["name"], e.firings.get(line["name"], [])
        if name not in removed and not any(at > quiet for at in times):
            yield f"{name} did not fire after the last fault"
        for since, until in pairwise([line["at"], *times, removed.get(name, min(quiet, end))]):
            longest = line["every"] + _LATEST_TICK
            if until - since > longest and e.timeline.calm_somewhere(hosts, since, until) > longest:
                yield f"{name} did not fire for {until - since:.0f} s"


def what_a_job_enqueues_keeps_its_tenant(e):
    born = [(job.parent, job_id) for job_id, job in e.jobs.items() if job.parent]
    born += [(job, about) for job, _, about in e.writes if about in e.jobs and job in e.jobs]
    for one, other in born:
        if e.jobs[one].tenant != e.jobs[other].tenant:
            yield f"jobs {one} and {other} have different tenants"


def encrypted_jobs_are_stored_sealed(e):
    for job_id, job in e.jobs.items():
        if job.kind == "secret" and not job.sealed:
            yield f"job {job_id} is not sealed"


def a_file_is_whole_or_refused(e):
    yield from (f"job {line['job']} read back another file" for line in e.all("filed") if not line["is_whole"])


def _runs_of(e, order):
    return [run for job in order["jobs"] for run in e.runs.get(job, [])]


def _sights(e):
    """What durable calls have returned, unless a restore may have forgotten it."""
    return [line for line in e.all("saw") if e.is_remembered(line) and not e.may_be_undone(line["at"], line["at"])]


RULES = {
    "key": a_key_makes_one_job,
    "arguments": a_job_runs_with_its_own_arguments_or_later_ones,
    "coalesce": a_run_follows_each_coalesced_request,
    "early": a_delay_is_kept,
    "replay": every_run_sees_the_same_past,
    "stream": a_stream_loses_and_reorders_nothing,
    "batch": a_batch_keeps_to_its_size_and_tenant,
    "tick": a_tick_fires_once,
    "schedule": a_schedule_keeps_firing,
    "tenant": what_a_job_enqueues_keeps_its_tenant,
    "plaintext": encrypted_jobs_are_stored_sealed,
    "file": a_file_is_whole_or_refused,
}
