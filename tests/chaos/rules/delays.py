"""The limits on time. Each counts only the time in which no fault and no recorded stall held the host up."""

from bisect import bisect

from tests.chaos import tasks
from tests.chaos.evidence import CLOCK_DRIFT
from tests.chaos.timeline import LEASE, PROCESS, SHUTDOWN, TIME_TO_STOP

_TIME_TO_START = 2
_TIME_TO_RESCUE = 2  # after the lease
_TIME_TO_SETTLE_A_CRASH = 3  # one second to notice it, and the rest to store it


def an_idle_worker_starts_a_job(e):
    claimed, busy = {}, {}  # by host, of those that serve the default queue
    for job_id, job in e.jobs.items():
        for claim in e.claims.get(job_id, []) if job.kind not in tasks.IN_BULK else []:
            claimed.setdefault(claim.host, []).append(claim.at)
    for run in (run for runs in e.runs.values() for run in runs if run.host in claimed):
        claimed[run.host].append(run.since)
        busy.setdefault(run.host, []).append((run.since, run.until))
    for times in claimed.values():
        times.sort()
    for order in e.orders("committed"):
        since, until = order["at"], order["at"] + _TIME_TO_START
        for job_id in order["jobs"] if order["fate"] == "committed" and "not_before" not in order else []:
            job, claims = e.jobs.get(job_id), e.claims.get(job_id)
            if not (job and claims and job.kind in ("sync", "async") and not job.lock and claims[0].at > until):
                continue
            for host, times in claimed.items():
                if (
                    bisect(times, since) == bisect(times, until)
                    and e.timeline.is_calm(host, since, until)
                    and not any(a < until and b > since for a, b in busy.get(host, []))
                ):
                    yield f"job {job_id} waited {claims[0].at - since:.1f} s, while {host} was idle"


def the_dead_are_noticed(e):
    hosts = {line["host"] for line in e.all("start")}
    kills = [line for line in e.all("trouble") if PROCESS in line["harms"]]
    for job, setback, claim in e.claimed_setbacks():
        if setback.is_takeover and claim.silence:
            since = setback.at - claim.silence
            due = since + e.lease + _TIME_TO_RESCUE
            if setback.at > due and any(e.timeline.is_calm(host, since, due) for host in hosts - {claim.host}):
                yield f"job {job} was rescued {claim.silence:.1f} s after its worker's last renewal"
        elif setback.code == "crashed":
            own = [kill["at"] for kill in kills if kill["host"] == claim.host and kill["since"] < setback.at]
            late = e.timeline.unstalled(since := max(own, default=setback.at), setback.at)
            if late > _TIME_TO_SETTLE_A_CRASH and not e.timeline.explains(
                {LEASE, SHUTDOWN}, claim.host, since, setback.at
            ):
                yield f"the crash of job {job} was stored {late:.1f} s later"


def a_cancelled_job_stops(e):
    for line in e.kept("cancelled"):
        job, at = line["job"], line["at"]
        for claim in e.claims.get(job, []):
            if claim.at > at + CLOCK_DRIFT:
                yield f"job {job} was claimed {claim.at - at:.2f} s after its cancel"
        yield from _too_late(e, e.runs.get(job, []), at, "its cancel")


def a_timeout_stops_the_code(e):
    for job_id, job in e.jobs.items():
        if timeout := tasks.declared(job.kind).timeout:
            for run in e.runs.get(job_id, []):
                yield from _too_late(e, [run], run.since + timeout, "its timeout")


def runners_end_with_their_supervisor(e):
    orphaned = {line["worker"]: line["at"] for line in e.all("orphaned")}
    for run in (run for runs in e.runs.values() for run in runs if run.worker in orphaned):
        if (late := e.timeline.unstalled(orphaned[run.worker], run.until)) > TIME_TO_STOP:
            yield f"job {run.job} ran {late:.1f} s after its supervisor's death"


def _too_late(e, runs, since, what):
    for run in runs:
        if run.until - since > TIME_TO_STOP and e.timeline.calm(run.host, since, run.until) > TIME_TO_STOP:
            yield f"job {run.job} ran {run.until - since:.1f} s after {what}"


RULES = {
    "late start": an_idle_worker_starts_a_job,
    "late recovery": the_dead_are_noticed,
    "cancel": a_cancelled_job_stops,
    "timeout": a_timeout_stops_the_code,
    "unsupervised": runners_end_with_their_supervisor,
}
