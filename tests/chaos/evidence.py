"""What the checker goes by: the outside record, and the database as the run left it."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from surefoot import sealing
from surefoot._db.session import blocking
from tests.chaos.overlaps import answerable_spans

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


@dataclass(slots=True)
class Run:
    job: str
    attempt: int
    order: int | None
    act: str
    worker: str
    since: float
    until: float  # its last sign of life


@dataclass
class Evidence:
    lines: list  # the outside record
    jobs: dict  # by id
    endings: dict = field(default_factory=dict)  # each job's outcomes, in order
    lost_runs: set = field(default_factory=set)  # each job and attempt that was taken from its worker
    writes: list = field(default_factory=list)  # job, attempt, and the job that it is about
    purchases: set = field(default_factory=set)
    rated_claims: list = field(default_factory=list)  # times
    firings: list = field(default_factory=list)  # times
    leftovers: dict = field(default_factory=dict)  # rows by table
    logs: dict = field(default_factory=dict)  # by worker

    def all(self, what):
        return self._by_what.get(what, [])

    @cached_property
    def runs(self):
        """By job, in order."""
        runs = defaultdict(list)
        moves = {(line["job"], line["attempt"]): line["at"] for line in self.all("moved")}
        for line in self.all("start"):
            job, at = line["job"], line["at"]
            if moves.get((job, line["attempt"]), at) < at:  # the same run, in a process of its own
                del moves[job, line["attempt"]]
                continue
            runs[job].append(Run(job, line["attempt"], line["order"], line["act"], line["worker"], at, at))
        for line in self.all("alive"):
            for run in runs[line["job"]]:
                if run.attempt == line["attempt"]:
                    run.until = max(run.until, line["at"])
        return dict(runs)

    @cached_property
    def spans(self):
        return answerable_spans(self)

    @cached_property
    def _by_what(self):
        grouped = defaultdict(list)
        for line in self.lines:
            grouped[line["what"]].append(line)
        return grouped


def gather(conn, ledger, folder):
    def rows(query):
        return conn.execute(query).fetchall()

    def column(query):
        return [value for (value,) in rows(query)]

    jobs = rows("""
        select id::text, kind, state::text, coalesce(o.attempts, j.attempts), result::text, error_code, tenant, lock,
               key, parent_id::text, surefoot.is_sealed(payload::text)
        from surefoot.job j left join surefoot.outcome o using (id)""")
    endings = defaultdict(list)
    for job, state in rows("select job::text, state from chaos.ending order by position"):
        endings[job].append(state)
    return Evidence(
        lines=ledger.lines(),
        jobs={row[0]: Job(*row[1:4], _opened(row[4]), *row[5:]) for row in jobs},
        endings=dict(endings),
        lost_runs=set(rows("select job_id::text, attempt from surefoot.event where error like '%its lease'")),
        writes=rows("select job::text, attempt, about::text from chaos.write"),
        purchases=set(column("select number from chaos.purchase")),
        rated_claims=column("select surefoot.epoch(min(at)) from chaos.rated_claim group by job, token order by 1"),
        firings=column("select surefoot.epoch(at) from chaos.firing"),
        leftovers={table: column(f"select count(*) from surefoot.{table}")[0] for table in _QUEUE_TABLES},
        logs={path.stem: path.read_text(errors="replace") for path in folder.glob("worker-*.log")},
    )


def _opened(result):
    if result and sealing.is_sealed(result):
        result = blocking(sealing.open(result, awaited=False))
    return result and json.loads(result)
