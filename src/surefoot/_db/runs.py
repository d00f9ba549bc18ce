"""What a supervisor asks of the database."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from surefoot._db.session import GROUP_SEPARATOR, RECORD_SEPARATOR, Row, Session, array

Fields = Mapping[str, Any]
Turns = dict[str, dict[int, str]]  # by queue and priority: where in the ring of tenants the turn is
Results = Sequence[tuple[int, Sequence[str], Sequence[str]]]  # each token, its jobs' ids and their results
RunValue = tuple[str, int, str]  # a job's id, its run's token, and JSON text


class Scanned(NamedTuple):
    """A route, and a page of its lanes. `lanes_for` describes the fields."""

    route: str
    kind: str
    queue: str
    priority: int
    suspicion: int
    has_concurrency_limit: bool
    has_rate: bool
    tenants: list[str] | None
    dues: list[float] | None
    ids: list[str] | None
    jobs: list[int | None] | None
    horizon: str | None
    opens_in: float | None
    batch_size: int | None
    batch_wait: float | None


class Yield(NamedTuple):
    """What a claim took from one lane."""

    taken: int
    last_due: float
    last_id: str
    has_more: bool


class Extras(TypedDict, total=False):
    """What only some jobs have."""

    trace: str | None
    members: list[Row]  # of a batch that it is the head of: each a `Claimed`
    meta: str | None  # as stored
    failures: int  # the attempts that it has spent
    timeout: float  # this and the next in place of its task's
    attempts: int


class Claimed(NamedTuple):
    """Jobs of one route that share a token. This record goes from `claim` in SQL all the way to a runner."""

    pick: int  # the index, among the claim's picks, of a lane on their route
    kind: str
    token: int
    attempt: int
    restored: bool
    plain: bool  # no lock or parent waits for their end
    locked: bool
    ids: list[str]
    payloads: str  # joined by RECORD_SEPARATOR
    waits: list[float]
    tenants: list[str | None]
    extras: dict[str, Extras] | None  # by id

    def only(self, job_id: str, payload: str, waited: float, tenant: str | None) -> "Claimed":
        """The record of one of its jobs."""
        extras = {job_id: self.extras[job_id]} if self.extras and job_id in self.extras else None
        shared = self.pick, self.kind, self.token, self.attempt, self.restored, self.plain, self.locked
        return Claimed(*shared, [job_id], payload, [waited], [tenant], extras)

    def jobs(self) -> Iterator[tuple[str, str, float, str | None]]:
        """Each job's id, payload, wait and tenant."""
        return zip(self.ids, self.payloads.split(RECORD_SEPARATOR), self.waits, self.tenants, strict=True)


class Report(TypedDict, total=False):
    """On a run that did not succeed. It goes from a runner all the way to the SQL type `report`, and is filled in on
    the way: the supervisor adds the first three."""

    id: str
    token: int
    ending: str
    code: str | None
    error: str
    delay: float | None  # until the next run
    steps: list[str]  # that it waits for
    origin: str  # where the error was raised, for the log alone


class Renewal(NamedTuple):
    """`renew` describes the duties."""

    cancelled: list[str]  # the jobs that the worker must stop
    place: int
    watches: bool
    does_maintenance: bool
    sees_lapse: bool  # there is a worker to take over from


class Rescued(NamedTuple):
    id: str
    kind: str
    attempt: int
    state: str
    code: str | None


def session_name(worker_id: int, job_id: str | None = None) -> str:
    """The `application_name` by which `end_sessions` knows a worker's sessions, and a transactional run's."""
    return f"surefoot {hashlib.sha256(worker_id.to_bytes(8)).hexdigest()[:16]}" + (f" {job_id}" if job_id else "")


async def publish(session: Session, app_path: str, tasks: Sequence[Fields], schedules: Sequence[Fields]) -> None:
    sql = "select 1 from surefoot.publish($1::text, $2::json, $3::json)"
    await session.fetch(sql, app_path, json.dumps(tasks), json.dumps(schedules))


async def register(
    session: Session, worker_id: int, lease: float, host: str, pid: int, queues: list[str], tasks: Sequence[Fields]
) -> None:
    """No `queues` means all of them."""
    sql = (
        "select 1 from surefoot.register($1::bigint, $2::float8, $3::text, $4::integer,"
        " nullif(string_to_array($5::text, chr(30)), '{}'), $6::json)"
    )
    await session.fetch(sql, worker_id, lease, host, pid, RECORD_SEPARATOR.join(queues), json.dumps(tasks))


async def renew(session: Session, worker_id: int, team: str = "", load: float = 1.0) -> Renewal | None:
    """None if the worker has lost its lease."""
    [row] = await session.fetch("select * from surefoot.renew($1::bigint, $2::text, $3::real)", worker_id, team, load)
    return None if row[0] is None else Renewal(*row)


async def glance(session: Session, worker_id: int) -> tuple[bool, bool]:
    """Whether there is a job for this worker, and whether `advance` is overdue."""
    [(has_jobs, is_overdue)] = await session.fetch("select * from surefoot.glance($1::bigint)", worker_id)
    return has_jobs, is_overdue


async def deregister(session: Session, worker_id: int) -> None:
    await session.fetch("select 1 from surefoot.deregister($1::bigint)", worker_id)


async def rescue(session: Session, worker_id: int) -> list[Rescued]:
    return [Rescued(*row) for row in await session.fetch("select * from surefoot.rescue($1::bigint)", worker_id)]


async def runs_of(session: Session, worker_id: int) -> list[tuple[str, int, bool]]:
    """Each job's id and token, and whether it was claimed before a restore."""
    return await session.fetch("select * from surefoot.runs_of($1::bigint)", worker_id)


async def advance(session: Session) -> tuple[bool, float | None, float | None]:
    """Whether anything was due, the seconds until the next thing is, and those until a schedule's next tick."""
    [(acted, next_in, tick_in)] = await session.fetch("select *, surefoot.next_tick_in() from surefoot.advance()")
    return acted, next_in, tick_in


async def retain(session: Session, most: int = 5000) -> bool:
    """Erase or delete about this many jobs whose time is up. Gives whether there may be more."""
    [(more,)] = await session.fetch("select surefoot.retain($1::integer)", most)
    return bool(more)


async def forget_old_starts(session: Session) -> None:
    await session.fetch("select 1 from surefoot.forget_old_starts()")


async def has_work(session: Session, worker_id: int) -> bool:
    [(busy,)] = await session.fetch("select surefoot.has_work($1::bigint)", worker_id)
    return bool(busy)


async def scan(
    session: Session, worker_id: int, turns: Turns, page: int, isolated_kinds: Sequence[str] = (), idle_for: float = 0
) -> list[Scanned]:
    sql = "select * from surefoot.scan($1::bigint, $2::jsonb, $3::integer, $4::jsonb, $5::float8)"
    rows = await session.fetch(sql, worker_id, json.dumps(turns), page, json.dumps(isolated_kinds), idle_for)
    return [Scanned(*row) for row in rows]


async def claim(
    session: Session, worker_id: int, picks: Sequence[Fields], budget: int
) -> tuple[list[Claimed], dict[int, Yield]]:
    """What was claimed, and what each pick yielded."""
    sql = "select * from surefoot.claim($1::bigint, $2::json, $3::bigint)"
    rows = await session.fetch(sql, worker_id, json.dumps(picks), budget)
    yields = {row[0] - 1: Yield._make(row[1:5]) for row in rows if row[1] is not None}
    return [Claimed._make((r[0] - 1, *r[5:11], r[11].split(","), *r[12:])) for r in rows[len(yields) :]], yields


async def succeed(session: Session, results: Results) -> list[str]:
    """Takes each token with its jobs' ids, best in order, and their results. Gives the ids of the stale runs."""
    sql = (
        "select surefoot.succeed($1::bigint[], string_to_array($2::text, chr(29)), string_to_array($3::text, chr(29)))"
    )
    [(stale,)] = await session.fetch(sql, *as_parameters(results))
    return stale  # type: ignore[no-any-return]


def as_parameters(results: Results) -> tuple[str, str, str]:
    tokens = array([str(token) for token, _, _ in results])
    ids = GROUP_SEPARATOR.join([array(ids) for _, ids, _ in results])
    return tokens, ids, GROUP_SEPARATOR.join([RECORD_SEPARATOR.join(values) for _, _, values in results])


async def save_progress(session: Session, progress: Sequence[RunValue]) -> None:
    sql = "select 1 from surefoot.save_progress($1::uuid[], $2::bigint[], string_to_array($3::text, chr(30)))"
    ids, tokens, values = zip(*progress, strict=True)
    await session.fetch(sql, array(ids), array(map(str, tokens)), RECORD_SEPARATOR.join(values))


async def abort_runs(session: Session, runs: Sequence[tuple[str, int]]) -> None:
    ids, tokens = array(job_id for job_id, _ in runs), array(str(token) for _, token in runs)
    await session.fetch("select 1 from surefoot.abort_runs($1::uuid[], $2::bigint[])", ids, tokens)


async def limit_batches(session: Session, limits: Sequence[tuple[str, int, int]]) -> None:
    """Takes each job's id, its run's token, and the size of the largest batch that it may be in from now on."""
    columns = (array(map(str, column)) for column in zip(*limits, strict=True))
    await session.fetch("select 1 from surefoot.limit_batches($1::uuid[], $2::bigint[], $3::integer[])", *columns)


async def settle(session: Session, reports: Sequence[Report]) -> dict[str, tuple[str, str | None]]:
    """The new state and error code of each job whose report was not stale."""
    alike: dict[tuple[object, ...], tuple[list[str], Report]] = {}  # in an outage, thousands fail in the same words
    for report in reports:
        said = report["token"], report["ending"], report.get("code"), report.get("error"), report.get("delay")
        alike.setdefault((*said, *report.get("steps", ())), ([], report))[0].append(report["id"])
    stored = json.dumps([{**report, "ids": array(ids), "origin": None} for ids, report in alike.values()])
    rows = await session.fetch("select * from surefoot.settle($1::jsonb)", stored)
    return {job_id: (state, code) for ids, state, code in rows for job_id in ids.split(",")}
