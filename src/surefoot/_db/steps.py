"""What a running job asks of the database."""

import json
from typing import NamedTuple

from surefoot._db import runs
from surefoot._db.borrowed.base import state_and_message
from surefoot._db.jobs import Batches
from surefoot._db.session import Session, array

_PLACE = "row($1::integer, $2::text, $3::integer, $4::float8)::surefoot.step_place"

Key = tuple[str, int]  # a call's name, and how many waits for that name came before it


class Place(NamedTuple):
    """Where a call ended, among the others of its job."""

    position: int | None = None
    inside: str | None = None  # the step whose function made it
    depth: int | None = None  # how many calls its run had got past, with this one
    elapsed: float | None = None  # seconds since its run's first call


NOWHERE = Place()  # a wait that is given this only begins


class Step(NamedTuple):
    call: str
    state: str | None  # 'open', 'done', 'failed', or 'cut' by a timeout around it; None tells the run to stop
    value: str | None  # of a step that failed, its error; of a wait that was cut, the timeout's index
    place: Place = NOWHERE
    blamed: bool = False  # for the job's last failure
    passed: bool = False  # the task has gone past its error
    guessed: bool = False  # getting here restored the attempts of a failure in no known step
    timeouts: list[float] | None = None  # the seconds left of each that is around a wait
    tries: int = 0  # spent of its own retry policy
    wakes_in: float | None = None  # the seconds left of its backoff, or of a short wait for a limit


class Failure(NamedTuple):
    """How a step's function did not return."""

    id: str  # so that it counts once, however often it is sent
    error: str  # JSON, for a replay
    summary: str  # JSON, for the timeline
    tries: int  # spent so far
    pause: float | None  # until the next
    is_last: bool  # its tries have run out


class Closing(NamedTuple):
    """The end of a step, on its way to the database."""

    job_id: str
    token: int
    name: str
    end: str | Failure
    seconds: float
    place: Place


class Demand(NamedTuple):
    """What an `acquire` asks for."""

    limit: str
    rate: int
    period: float
    per_tenant: bool
    cost: float


class History(NamedTuple):
    steps: dict[Key, Step]
    has_spent: bool  # whether there may be attempts to restore


async def load(session: Session, job_id: str) -> History:
    rows = await session.fetch("select * from surefoot.load_steps($1::uuid)", job_id)
    steps = {
        (name, turn): Step(call, state, value, NOWHERE if state == "open" else Place(*rest[:4]), *rest[4:])
        for name, turn, call, state, value, *rest, _ in rows
    }
    return History(steps, has_spent=not rows or rows[0][-1] > 0)


async def holds(session: Session, job_id: str, token: int) -> bool:
    [(current,)] = await session.fetch("select surefoot.holds($1::uuid, $2::bigint)", job_id, token)
    return bool(current)


async def set_marker(session: Session, job_id: str, token: int, name: str) -> bool | None:
    """Whether the call may be made, which it may not after a restore. None tells the run to stop."""
    [(may,)] = await session.fetch("select surefoot.set_marker($1::uuid, $2::bigint, $3::text)", job_id, token, name)
    return may  # type: ignore[no-any-return]


async def close(
    session: Session, job_id: str, token: int, name: str, end: str | Failure, seconds: float, place: Place
) -> bool:
    value, failure = (end, None) if isinstance(end, str) else (None, json.dumps(end._asdict()))
    sql = f"select surefoot.close_step($5::uuid, $6::bigint, $7::text, $8::text, $9::json, $10::float8, {_PLACE})"
    [(current,)] = await session.fetch(sql, *place, job_id, token, name, value, failure, seconds)
    return bool(current)


async def close_many(session: Session, closings: list[Closing]) -> set[tuple[str, int, str]]:
    """For values only. Gives the job, token and name of each that it has stored: the others need `close`."""
    given = json.dumps([(*closing[:-1], *closing.place) for closing in closings])
    return set(await session.fetch("select * from surefoot.close_steps($1::json)", given))


async def note_running(session: Session, job_id: str, token: int, name: str, seconds: float) -> None:
    sql = "select surefoot.note_running($1::uuid, $2::bigint, $3::text, $4::float8)"
    await session.fetch(sql, job_id, token, name, seconds)


async def mark_passed(session: Session, job_id: str, token: int, names: list[str], passed: bool) -> None:
    sql = "select surefoot.mark_passed($1::uuid, $2::bigint, $3::json, $4::boolean)"
    await session.fetch(sql, job_id, token, json.dumps(names), passed)


async def blame(session: Session, job_id: str, token: int, names: list[str]) -> None:
    await session.fetch("select surefoot.blame_steps($1::uuid, $2::bigint, $3::json)", job_id, token, json.dumps(names))


async def restore_attempts(session: Session, job_id: str, token: int, guessed_at: Key | None) -> None:
    sql = "select surefoot.restore_attempts($1::uuid, $2::bigint, $3::text, $4::integer)"
    await session.fetch(sql, job_id, token, *(guessed_at or (None, None)))


async def limit_wait(session: Session, job_id: str, token: int, key: Key, timeouts: list[float]) -> None:
    sql = "select surefoot.limit_wait($1::uuid, $2::bigint, $3::text, $4::integer, $5::float8[])"
    await session.fetch(sql, job_id, token, *key, array(map(str, timeouts)))


async def wait(
    session: Session, job_id: str, token: int, key: Key, call: str, seconds: float | None, place: Place
) -> Step:
    sql = (
        "select * from surefoot.await_step"
        f"($5::uuid, $6::bigint, $7::text, $8::integer, $9::text::surefoot.step_call, $10::float8, {_PLACE})"
    )
    [row] = await session.fetch(sql, *place, job_id, token, *key, call, seconds)
    return Step(call, *row)


async def acquire(session: Session, job_id: str, token: int, name: str, demand: Demand, place: Place) -> Step:
    """The state is 'refused', with the rate as the value, if the cost can never fit."""
    limit = "row(null, $8::text, null, $9::integer, make_interval(secs => $10::float8), $11::boolean)"
    sql = (
        "select * from surefoot.acquire"
        f"($5::uuid, $6::bigint, $7::text, {limit}::surefoot.task_limit, $12::float8::numeric, {_PLACE})"
    )
    [(state, value, wakes_in)] = await session.fetch(sql, *place, job_id, token, name, *demand)
    return Step("acquire", state, value, wakes_in=wakes_in)


async def gather(
    session: Session, job_id: str, token: int, name: str, children: Batches, tolerant: bool, place: Place
) -> Step:
    sql = f"select * from surefoot.gather($5::uuid, $6::bigint, $7::text, $8::json, $9::text, $10::boolean, {_PLACE})"
    [row] = await session.fetch(sql, *place, job_id, token, name, children.options, children.payloads, tolerant)
    return Step("gather", *row)


async def due(session: Session, job_id: str, waits: list[Key]) -> dict[Key, float]:
    rows = await session.fetch("select * from surefoot.due_waits($1::uuid, $2::json)", job_id, json.dumps(waits))
    return {(name, turn): seconds for name, turn, seconds in rows}


async def drop(session: Session, job_id: str, token: int, waits: list[Key]) -> None:
    await session.fetch("select surefoot.drop_waits($1::uuid, $2::bigint, $3::json)", job_id, token, json.dumps(waits))


async def child_results(session: Session, job_id: str, name: str) -> list[tuple[str, str, bool, bool]]:
    """Each child's kind and result, and whether that is sealed, and erased."""
    return await session.fetch("select * from surefoot.child_results($1::uuid, $2::text)", job_id, name)


async def complete(session: Session, job_id: str, worker_id: int, results: runs.Results, progress: str | None) -> bool:
    """False if the run is over, and its transaction with it. A batch goes by the id of its head."""
    sql = (
        "select 1 from surefoot.complete($1::uuid, $2::bigint, $3::bigint[],"
        " string_to_array($4::text, chr(29)), string_to_array($5::text, chr(29)), $6::text)"
    )
    try:
        await session.fetch(sql, job_id, worker_id, *runs.as_parameters(results), progress)
    except Exception as error:
        if state_and_message(error)[0] == "SF412":
            return False
        raise
    return True
