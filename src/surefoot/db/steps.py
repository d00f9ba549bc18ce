"""What a running job asks of the database."""

from typing import NamedTuple

from surefoot.db.borrowed.base import state_and_message
from surefoot.db.jobs import Batches
from surefoot.db.session import Session


class Step(NamedTuple):
    call: str
    state: str | None  # 'open', 'done' or 'failed'; None tells the run to stop
    value: str | None


async def load(session: Session, job_id: str) -> dict[tuple[str, int], Step]:
    """By name and turn."""
    rows = await session.fetch("select * from surefoot.load_steps($1::uuid)", job_id)
    return {(row[0], row[1]): Step(*row[2:]) for row in rows}


async def holds(session: Session, job_id: str, token: int) -> bool:
    [(current,)] = await session.fetch("select surefoot.holds($1::uuid, $2::bigint)", job_id, token)
    return bool(current)


async def set_marker(session: Session, job_id: str, token: int, name: str) -> bool | None:
    """Whether the call may be made, which it may not after a restore. None tells the run to stop."""
    [(may,)] = await session.fetch("select surefoot.set_marker($1::uuid, $2::bigint, $3::text)", job_id, token, name)
    return may  # type: ignore[no-any-return]


async def close(session: Session, job_id: str, token: int, name: str, value: str | None, seconds: float) -> bool:
    sql = "select surefoot.close_step($1::uuid, $2::bigint, $3::text, $4::text, $5::float8)"
    [(current,)] = await session.fetch(sql, job_id, token, name, value, seconds)
    return bool(current)


async def wait(
    session: Session, job_id: str, token: int, name: str, turn: int, call: str, seconds: float | None
) -> Step:
    sql = (
        "select * from surefoot.await_step"
        "($1::uuid, $2::bigint, $3::text, $4::integer, $5::text::surefoot.step_call, $6::float8)"
    )
    [row] = await session.fetch(sql, job_id, token, name, turn, call, seconds)
    return Step(call, *row)


async def gather(session: Session, job_id: str, token: int, name: str, children: Batches) -> Step:
    sql = "select * from surefoot.gather($1::uuid, $2::bigint, $3::text, $4::json, $5::text)"
    [row] = await session.fetch(sql, job_id, token, name, children.options, children.payloads)
    return Step("gather", *row)


async def child_results(session: Session, job_id: str, name: str) -> list[tuple[str, str, bool, bool]]:
    """Each child's kind and result, and whether that is sealed, and erased."""
    return await session.fetch("select * from surefoot.child_results($1::uuid, $2::text)", job_id, name)


async def complete(
    session: Session, job_id: str, token: int, worker_id: int, result: str, progress: str | None
) -> bool:
    """False if the run is over, and its transaction with it."""
    sql = "select 1 from surefoot.complete($1::uuid, $2::bigint, $3::bigint, $4::text, $5::text)"
    try:
        await session.fetch(sql, job_id, token, worker_id, result, progress)
    except Exception as error:
        if state_and_message(error)[0] == "SF412":
            return False
        raise
    return True
