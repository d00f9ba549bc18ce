"""Steering jobs in somebody's name, and the record of that."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from surefoot._db.session import Session, array

Verb = Literal["cancel", "retry", "force", "succeeded", "failed", "delete"]


class Act(NamedTuple):
    """One decision of one person, however many statements carry it out."""

    id: str
    actor: str


class Record(NamedTuple):
    at: datetime
    actor: str
    verb: str
    queue: str | None
    jobs: int
    job_id: str | None


async def steer(
    session: Session, ids: Sequence[str], act: Act, verb: Verb, result: str = "null", from_step: str | None = None
) -> list[str]:
    """The jobs that it applied to. `succeeded` and `failed` are verdicts, and `force` is a retry by force."""
    if verb == "cancel":
        sql = "select surefoot.cancel_as($1::uuid, $2::text, $3::uuid[])::text[]"
        [(accepted,)] = await session.fetch(sql, *act, array(ids))
    else:
        sql = "select surefoot.steer_as($1::uuid, $2::text, $3::uuid[], $4::text, $5::text, $6::text)::text[]"
        [(accepted,)] = await session.fetch(sql, *act, array(ids), verb, result, from_step)
    return accepted  # type: ignore[no-any-return]


async def set_paused(session: Session, act: Act, queue: str, paused: bool) -> None:
    await session.fetch("select surefoot.set_paused_as($1::uuid, $2::text, $3::text, $4::boolean)", *act, queue, paused)


async def records(session: Session, job_id: str | None, before: str | None, count: int) -> list[Record]:
    sql = "select * from surefoot.list_actions($1::uuid, $2::timestamptz, $3::integer)"
    return [Record(*row) for row in await session.fetch(sql, job_id, before, count)]
