"""Made-up evidence. By default, a job runs once from 0 to 1 on a healthy host, and succeeds."""

from collections import defaultdict

from tests.chaos.checker import check
from tests.chaos.evidence import Claim, Evidence, Job, Setback
from tests.chaos.tasks import stamp

LEASE = 2
TAKEOVER = "its worker stopped renewing its lease"


def line(what, at=0, **details):
    return [{"what": what, "at": at, **details}]


def note(what, at=0, job="a", attempt=1, **details):
    """A run's token is its attempt."""
    return line(what, at, job=job, attempt=attempt, token=attempt, **details)


def run(job="a", since=0, until=1, attempt=1, host="h1", order=1):
    details = {"order": order, "act": "work", "host": host, "worker": f"{host} worker", "pid": 1}
    return note("start", since, job, attempt, **details) + note("alive", until, job, attempt)


def order(*jobs, at=-1, since=None, fate="committed", order=1, **details):
    return line("order", at, since=at if since is None else since, order=order, fate=fate, jobs=jobs, **details)


def trouble(since, until, *harms, host="h1"):
    return line("trouble", until, since=since, harms=harms, host=host)


def stall(since, until, of="machine"):
    return line("stall", until, since=since, of=of)


def done(job="a", kind="async", attempts=1, **details):
    return {job: Job(kind, "succeeded", attempts, stamp(job, attempts), **details)}


def setback(code, since=0, at=1, attempt=1, state="queued", error=None):
    return Setback(attempt, since, at, state, code, error or (TAKEOVER if code == "lost" else None))


def broken_rules(lines, jobs, silence=LEASE, **more):
    """Each run has its claim, unless `claims` is given."""
    claims = defaultdict(list)
    for start in (each for each in lines if each["what"] == "start"):
        claims[start["job"]].append(Claim(start["attempt"], start["token"], start["host"], start["at"], silence))
    return {violation.rule for violation in check(Evidence(lines, jobs, LEASE, **{"claims": claims} | more))}
