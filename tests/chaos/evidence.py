"""What the checker goes by: the outside record, and the database as the run left it.

All times are on the machine's monotonic clock.
"""

import json
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from surefoot import sealing
from surefoot._db.session import blocking
from tests.chaos.timeline import Timeline

CLOCK_DRIFT = 0.05  # between the database's clock and that one
_QUEUE_TABLES = ["blocked", "scheduled", "waiting", "ready", "running", "lock_holder", "permit"]


class Job(NamedTuple):
    kind: str
    state: str | None  # None until it has ended
    attempts: int
    result: Any = None
    code: str | None = None
    tenant: str | None = None
    lock: str | None = None
    key: str | None = None
    parent: str | None = None
    sealed: bool = False
    order: int | None = None
    ended_at: float = math.inf


class Claim(NamedTuple):
    attempt: int
    token: int
    host: str
    at: float
    silence: float | None = None  # if its worker has gone: for how long that had not renewed its lease


class Setback(NamedTuple):
    """The end of a run that did not succeed."""

    attempt: int
    since: float
    at: float
    state: str
    code: str | None
    error: str | None = None

    @property
    def is_takeover(self):
        return self.code == "lost" and (self.error or "").endswith("its lease")


@dataclass(slots=True)
class Run:
    job: str
    attempt: int
    token: int
    order: int | None
    act: str
    host: str
    worker: str
    pid: int
    since: float
    until: float  # its last sign of life
    calls: int = 1  # of the task's function, other than after a move


@dataclass
class Evidence:
    lines: list  # the outside record
    jobs: dict  # by id
    lease: float
    claims: dict = field(default_factory=dict)  # each job's, in order
    setbacks: dict = field(default_factory=dict)  # likewise
    endings: dict = field(default_factory=dict)  # each job's outcomes, in order
    writes: list = field(default_factory=list)  # job, attempt, and the job that it is about
    purchases: set = field(default_factory=set)
    firings: dict = field(default_factory=dict)  # each schedule's times
    leftovers: dict = field(default_factory=dict)  # rows by table
    logs: dict = field(default_factory=dict)  # by worker

    def __getstate__(self):
        """Without what is cached, some of which cannot be pickled."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def all(self, what):
        return self._by_what.get(what, [])

    def kept(self, what):
        """Without the lines that a restore may have undone."""
        return [line for line in self.all(what) if not self.may_be_undone(line.get("since", line["at"]), line["at"])]

    def may_be_undone(self, since, until):
        return any(until >= opens and since < closes for opens, closes in self._restores)

    def orders(self, fate):
        return self._orders_by_fate[fate]

    def claimed_setbacks(self):
        """Each with its job and its claim: the last of its attempt, since a job may be given back unstarted."""
        for job, setbacks in self.setbacks.items():
            claims = {claim.attempt: claim for claim in self.claims.get(job, [])}
            yield from ((job, each, claims[each.attempt]) for each in setbacks if each.attempt in claims)

    def was_handed_back(self, job_id, claim):
        """Whether this claim started no run, and the database did not count one either."""
        if any(run.token == claim.token for run in self.runs.get(job_id, [])):
            return False
        is_repeated = any(other.attempt == claim.attempt and other.token > claim.token for other in self.claims[job_id])
        return is_repeated or claim.attempt > self.jobs[job_id].attempts

    def is_remembered(self, line):
        """Whether the database knows the run that wrote this line."""
        return any(claim.token == line["token"] for claim in self.claims.get(line["job"], []))

    def is_forgotten(self, line):
        """Whether this line is of a run that was claimed in a past that a restore has lost."""
        return not self.is_remembered(line) and any(
            line["at"] >= since and line["token"] < next_token for since, next_token in self._lost_pasts
        )

    @cached_property
    def timeline(self):
        return Timeline(self.all("trouble"), self.all("stall"), self.lease)

    @cached_property
    def runs(self):
        """By job, in order."""
        runs = {}
        moves = {(line["job"], line["token"]) for line in self.all("moved")}
        for line in self.all("start"):
            if self.is_forgotten(line):
                continue
            if (name := (line["job"], line["token"])) not in runs:
                details = (line[key] for key in ("job", "attempt", "token", "order", "act", "host", "worker", "pid"))
                runs[name] = Run(*details, line["at"], line["at"])
            elif name in moves:  # the same run, in a process of its own
                moves.remove(name)
            else:
                runs[name].calls += 1
        for line in self.all("alive"):
            if run := runs.get((line["job"], line["token"])):
                run.until = max(run.until, line["at"])
        return _grouped((run.job, run) for run in runs.values())

    @cached_property
    def _by_what(self):
        return _grouped((line["what"], line) for line in self.lines)

    @cached_property
    def _restores(self):
        """From each backup until the last answer of the old server has been recorded."""
        return [(line["since"], self.timeline.later(line["at"], 1)) for line in self.all("restore")]

    @cached_property
    def _lost_pasts(self):
        """When each began, and the first token after it."""
        claims = [claim for claims in self.claims.values() for claim in claims]
        return [
            (restore["since"], min((claim.token for claim in claims if claim.at > restore["at"]), default=math.inf))
            for restore in self.all("restore")
        ]

    @cached_property
    def _orders_by_fate(self):
        """Where the answer to a commit was lost, the row that was written with the jobs tells."""
        orders = defaultdict(list)
        for order in self.all("order"):
            fate = order["fate"]
            if fate != "rolled back" and self.may_be_undone(order["since"], order["at"]):
                fate = "unknown"
            elif fate == "as its purchase":
                fate = "committed" if order["order"] in self.purchases else "rolled back"
            orders[fate].append(order)
        return orders


def gather(conn, ledger, folder, lease):
    offset = time.time() - time.monotonic()

    def rows(query):
        return conn.execute(query).fetchall()

    def clock(column):
        return f"surefoot.epoch({column}) - {offset}"

    jobs = rows(f"""
        select id::text, kind, state::text, coalesce(o.attempts, j.attempts), result::text, error_code, tenant, lock,
               key, parent_id::text, surefoot.is_sealed(payload::text), (payload ->> 'order')::integer,
               coalesce({clock("finished_at")}, 'infinity')
        from surefoot.job j left join surefoot.outcome o using (id)""")
    claims = rows(f"""
        select unnest(jobs)::text, attempt, token, host, {clock("at")}, extract(epoch from silence)::float8
        from chaos.claim left join chaos.lapse using (worker) order by token""")
    setbacks = rows(f"""
        select job_id::text, attempt, {clock("started_at")}, {clock("at")}, state::text, error_code, right(error, 200)
        from surefoot.event where started_at is not null order by at""")
    return Evidence(
        lines=ledger.lines(),
        jobs={row[0]: Job(*row[1:4], _opened(row[4]), *row[5:]) for row in jobs},
        lease=lease,
        claims=_grouped((job, Claim(*details)) for job, *details in claims),
        setbacks=_grouped((job, Setback(*details)) for job, *details in setbacks),
        endings=_grouped(rows("select job::text, state from chaos.ending order by position")),
        writes=rows("select job::text, attempt, about::text from chaos.write"),
        purchases={number for (number,) in rows("select number from chaos.purchase")},
        firings=_grouped(rows(f"select schedule, {clock('at')} from chaos.firing order by at")),
        leftovers={table: rows(f"select count(*) from surefoot.{table}")[0][0] for table in _QUEUE_TABLES},
        logs={path.stem: path.read_text(errors="replace") for path in folder.glob("worker-*.log")},
    )


def _grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def _opened(result):
    if result and sealing.is_sealed(result):
        result = blocking(sealing.open(result, awaited=False))
    return result and json.loads(result)
