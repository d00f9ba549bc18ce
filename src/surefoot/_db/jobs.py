"""What producers and operators ask of the database."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from surefoot._common import validation
from surefoot._common.records import Event, JobInfo
from surefoot._db.session import GROUP_SEPARATOR, RECORD_SEPARATOR, Session, array
from surefoot._serialization.annotated import NOTES_PREFIX, split
from surefoot._states import State
from surefoot.errors import Conflict, InvalidInput, WrongState

Options = dict[str, Any]  # a kind, and whichever other fields of `read_batches` are set
Opener = Callable[[str], Awaitable[str | None]]  # gives the text in an envelope, and other text as it is
Differs = Callable[[int, str], Awaitable[bool]]  # whether the new job at this index has other arguments than these
_JSON_COLUMNS = ("payload", "result", "progress", "waiting_for", "meta")
_SEALED_COLUMNS = ("payload", "result", "error", "meta")
_COLUMNS = ", ".join(f"{f.name}::text" if f.name in _JSON_COLUMNS else f.name for f in fields(JobInfo))
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_CASTS = {int: "{}::integer", bool: "{}::boolean", float: "make_interval(secs => {}::float8)"}  # all else is text
_ARGUMENTS = {  # of the SQL function `enqueue`, for options whose type in Python does not say how to pass them
    "run_at": "run_at => {}::text::timestamptz",
    "delay": "run_at => statement_timestamp() + make_interval(secs => {}::float8)",
    "retry": "retry => {}::text::jsonb",
    "meta": "meta => to_jsonb({}::text)",
}
_calls_of_enqueue: dict[tuple[str, ...], str] = {}  # by the names of the options


class NewJob(Protocol):
    options: Options
    payload: str


class Batches(NamedTuple):
    """Jobs in the form that `read_batches` takes: neighbours with equal options share them."""

    options: str
    payloads: str
    keyed: bool

    @classmethod
    def of(cls, jobs: Iterable[NewJob], **common: object) -> "Batches":
        batches: list[tuple[Options, int, list[str]]] = []
        shared, keyed = None, False
        for position, job in enumerate(jobs, 1):
            options, payload = job.options, job.payload
            if options is not shared and options != shared:
                payloads: list[str] = []
                batches.append(
                    (options | {"tenantless": True} if _is_tenantless(options) else options, position, payloads)
                )
                keyed = keyed or "key" in options
                shared = None if "key" in options or "coalesce_on" in options else options
            payloads.append(payload)
        return cls(
            _to_json(
                [{**options, **common, "first": first, "count": len(payloads)} for options, first, payloads in batches]
            ),
            GROUP_SEPARATOR.join([RECORD_SEPARATOR.join(payloads) for _, _, payloads in batches]),
            keyed,
        )


class Outcome(NamedTuple):
    kind: str | None  # None if there is no such job
    state: str | None
    code: str | None
    result: str
    sealed: bool
    erased: bool


class FailedTry(NamedTuple):
    number: int
    started_at: datetime
    finished_at: datetime
    error: str | None  # None if it is sealed, and this process has no key


class Step(NamedTuple):
    name: str
    call: str
    state: str
    started_at: datetime
    finished_at: datetime | None
    wake_at: datetime | None
    children: dict[str, int] | None
    running_since: datetime | None = None
    failures: Sequence[FailedTry] = ()


class Surroundings(NamedTuple):
    now: datetime
    cancelling: bool
    ahead: str | None  # the job that holds its lock, or is first in line for it
    limits: list[str]
    worker: str | None
    worker_is_silent: bool | None
    children: int = 0  # with those of calls that a retry has forgotten


class Backlog(NamedTuple):
    """A queue's jobs: by what they wait for, and then by state."""

    queue: str
    paused: bool
    oldest_due: float | None
    ready: int = 0
    scheduled: int = 0
    blocked: int = 0
    queued: int = 0
    running: int = 0
    waiting: int = 0
    succeeded: int = 0
    cancelled: int = 0
    failed: int = 0
    uncertain: int = 0


class WorkerInfo(NamedTuple):
    id: str
    host: str
    pid: int
    queues: list[str] | None
    started_at: datetime
    silent_for: float
    alive: bool  # it holds its lease
    running: int


def load_json(text: str | None) -> Any:
    # Another language may have stored a number that is too long for int().
    return None if text is None else json.loads(text, parse_int=lambda n: int(n) if len(n) < 4000 else Decimal(n))


async def enqueue(
    session: Session,
    new: Sequence[NewJob],
    common: Options | None = None,
    differs: Differs | None = None,
    *,
    borrowed: bool = False,
) -> list[str]:
    """Store jobs, and return their ids. One job goes to the SQL function `enqueue`, and several go as batches.

    One job is a batch too if it has notes, which `enqueue` does not take, or if sealed arguments must be compared. So
    it is in two cases on a `borrowed` session, which is the caller's own: a key's conflict must leave that transaction
    usable, and `enqueue` has no way to say `tenant=None`.
    """
    common = common or {}
    first = new[0].options
    has_notes = new[0].payload.startswith(NOTES_PREFIX)
    if len(new) == 1 and not (has_notes or differs or (borrowed and ("key" in first or _is_tenantless(first)))):
        options = first | common
        options.pop("encrypted", None)
        sql = _calls_of_enqueue.get(tuple(options)) or _call_of_enqueue(options)
        [(job_id,)] = await session.fetch(sql, new[0].payload, *options.values())
        return [job_id]

    batches = Batches.of(new, **common)
    if batches.keyed:
        return (await _enqueue_keyed(session, batches, differs)).split(",")
    sql = "select surefoot.enqueue_many($1::text::json, $2::text)"
    [(ids,)] = await session.fetch(sql, batches.options, batches.payloads)
    return ids.split(",")  # type: ignore[no-any-return]


async def enqueue_together(session: Session, batches: Batches) -> list[tuple[str, str]]:
    """The jobs of unrelated requests. Each one's id and state, or nothing if some would wait, or fail the others."""
    sql = "select * from surefoot.enqueue_together($1::text::json, $2::text, $3::boolean)"
    return await session.fetch(sql, *batches)


async def _enqueue_keyed(session: Session, batches: Batches, differs: Differs | None) -> str:
    sql = "select ids, conflict, to_compare from surefoot.try_enqueue_many($1::text::json, $2::text, $3::text)"
    compared: list[str] = []
    while True:
        [(ids, conflict, to_compare)] = await session.fetch(
            sql, batches.options, batches.payloads, ",".join(compared) if differs else None
        )
        if conflict:
            raise Conflict(conflict)
        if not (differs and to_compare):
            return ids  # type: ignore[no-any-return]
        for position, job_id, digest, stored in json.loads(to_compare):
            if await differs(position - 1, stored):
                raise Conflict(
                    f"this key was used for job {job_id} with other arguments: repeat those, or use a new key"
                )
            compared.append(digest)


def _is_tenantless(options: Options) -> bool:
    return options.get("tenant", ...) is None


async def in_one_database(one: Session, other: Session) -> bool:
    while True:
        before, theirs, after = [await _incarnation(each) for each in (one, other, one)]
        if before == after:  # no restart came between
            return before == theirs


async def _incarnation(session: Session) -> str:
    """Equal for two sessions only if they are in one database."""
    sql = (
        "select concat_ws(' ', extract(epoch from pg_postmaster_start_time()), oid) "
        "from pg_catalog.pg_database where datname = current_database()"
    )
    [(found,)] = await session.fetch(sql)
    return str(found)


def _call_of_enqueue(options: Options) -> str:
    arguments = ", ".join(
        _ARGUMENTS.get(name, f"{name} => {_CASTS.get(type(value), '{}::text')}").format(f"${number}")
        for number, (name, value) in enumerate({"payload": "", **options}.items(), 1)
    )
    return _calls_of_enqueue.setdefault(tuple(options), f"select surefoot.enqueue({arguments})::text")


async def get(
    session: Session, ids: Sequence[str], load: Callable[[str | None], Any] = load_json, opener: Opener | None = None
) -> list[JobInfo]:
    """`load` reads the JSON of payloads, results and meta. With no `opener`, sealed content comes as it is stored."""
    infos = []
    for row in await session.fetch(f"select {_COLUMNS} from surefoot.get_jobs($1::uuid[])", array(ids)):
        columns = {f.name: value for f, value in zip(fields(JobInfo), row, strict=True)}
        if opener and columns["sealed"]:
            columns |= {name: await opener(columns[name]) for name in _SEALED_COLUMNS if columns[name]}
            columns |= {name: split(columns[name])[1] for name in ("payload", "result") if columns[name]}
        columns |= {name: load(columns[name]) for name in ("payload", "result", "meta")}
        columns |= {"state": State(columns["state"]), "progress": await _read_progress(columns["progress"], opener)}
        infos.append(JobInfo(**columns | {"waiting_for": _read_waits(columns["waiting_for"])}))
    return infos


def _read_waits(text: str | None) -> Any:
    waits = load_json(text)
    return waits and waits | {"until": waits["until"] and datetime.fromisoformat(waits["until"])}


async def _read_progress(text: str | None, opener: Opener | None) -> Any:
    progress = load_json(text)
    if progress and (envelope := progress.pop("sealed", None)) and opener:
        progress["message"] = load_json(await opener(envelope))
    return progress


async def belongs_to(session: Session, job_id: str, tenant: str | None) -> bool:
    sql = "select 1 from surefoot.get_jobs(array[$1::uuid]) where tenant is not distinct from $2::text"
    return bool(await session.fetch(sql, job_id, tenant))


async def find(session: Session, where: Mapping[str, Any], before: str | None, count: int) -> list[str]:
    """Ids, newest first. `where` may have `ids`, `states`, `kind`, `queue`, `tenant`, `code` and `parent_id`."""
    sql = "select surefoot.find_jobs($1::jsonb, $2::uuid, $3::integer)::text[]"
    [(ids,)] = await session.fetch(sql, _to_json(where), before, count)
    return ids  # type: ignore[no-any-return]


async def check_retry_from(session: Session, job_id: str, step: str, force: bool) -> None:
    """Raises if it is the step that keeps a job from being retried."""
    sql = "select * from surefoot.obstacle_to_retry($1::uuid, $2::text, $3::boolean)"
    [(obstacle, name)] = await session.fetch(sql, job_id, step, force)
    if obstacle == "unknown":
        hint = validation.suggestion(step, [each.name for each in await steps(session, job_id)])
        raise InvalidInput(f"job {job_id} has made no durable call named {step!r}{hint or ': see its timeline'}")
    if obstacle:
        repeated = "call" if obstacle == "once" else "enqueue children that must not repeat, in"
        raise WrongState(f"job {job_id} would again {repeated} {obstacle}({name!r}): use force to allow that")


async def children(session: Session, job_id: str) -> list[str]:
    [(ids,)] = await session.fetch("select surefoot.list_children($1::uuid)", job_id)
    return ids  # type: ignore[no-any-return]


async def notable_children(session: Session, job_id: str, count: int) -> list[str]:
    [(ids,)] = await session.fetch("select surefoot.notable_children($1::uuid, $2::integer)", job_id, count)
    return ids  # type: ignore[no-any-return]


async def set_paused(session: Session, queue: str, paused: bool) -> bool:
    [(changed,)] = await session.fetch("select surefoot.set_paused($1::text, $2::boolean)", queue, paused)
    return bool(changed)


async def outcomes(session: Session, ids: list[str]) -> dict[str, Outcome]:
    """The jobs among these that have ended or do not exist."""
    rows = await session.fetch("select * from surefoot.outcomes($1::uuid[])", array(ids))
    return {row[0]: Outcome(*row[1:]) for row in rows}


async def events(session: Session, job_id: str, after: int, opener: Opener | None = None) -> tuple[list[Event], bool]:
    """A job's events after a position, and whether its end is among them."""
    rows = await session.fetch("select * from surefoot.events($1::uuid, $2::bigint)", job_id, after)
    found = []
    for position, at, state, attempt, code, error, progress, waits, _ in rows:
        text = await opener(error) if error and opener else error
        report = await _read_progress(progress, opener)
        found.append(Event(position, at, State(state), attempt, code, text, report, _read_waits(waits)))
    return found, any(row[-1] for row in rows)


async def with_news(session: Session, readers: list[tuple[str, int]]) -> dict[tuple[str, int], None]:
    """The pairs of job and position, among these, that have events to read or will get no more."""
    ids, positions = array(job_id for job_id, _ in readers), array(str(position) for _, position in readers)
    return dict.fromkeys(
        await session.fetch("select * from surefoot.with_news($1::uuid[], $2::bigint[])", ids, positions)
    )


async def steps(session: Session, job_id: str, opener: Opener | None = None) -> list[Step]:
    """With no `opener`, the errors of their tries are left out."""

    async def read(failure: dict[str, Any], created_at: datetime) -> FailedTry:
        start, end = (created_at + timedelta(seconds=failure[name]) for name in ("start", "end"))
        return FailedTry(failure["number"], start, end, load_json(await opener(failure["error"])) if opener else None)

    rows = await session.fetch("select * from surefoot.timeline_steps($1::uuid)", job_id)
    return [Step(*row)._replace(failures=[await read(each, at) for each in failures]) for *row, failures, at in rows]


async def surroundings(session: Session, job_id: str) -> Surroundings:
    [row] = await session.fetch("select * from surefoot.surroundings($1::uuid)", job_id)
    return Surroundings(*row)


async def task_queues(session: Session) -> dict[str, str]:
    """The queue of each published kind."""
    return dict(await session.fetch("select * from surefoot.list_tasks()"))


async def backlog(session: Session) -> list[Backlog]:
    rows = await session.fetch("select * from surefoot.backlog_by_queue()")
    return [Backlog(queue, paused, oldest_due, **counts) for queue, paused, oldest_due, counts in rows]


async def workers(session: Session) -> list[WorkerInfo]:
    return [WorkerInfo(*row) for row in await session.fetch("select * from surefoot.list_workers()")]
