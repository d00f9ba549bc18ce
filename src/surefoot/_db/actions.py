"""Changing jobs and queues, and the record of who did."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID

from surefoot._db.session import Session, array

Verb = Literal["cancel", "signal", "retry", "force", "succeeded", "failed", "delete"]


class Act(NamedTuple):
    """One decision of one person, however many statements carry it out, and however often it is sent."""

    id: str
    actor: str


class Applied(NamedTuple):
    matched: list[str]  # the jobs that passed the guard
    accepted: list[str]  # those of them that the verb applied to


class Record(NamedTuple):
    id: UUID
    at: datetime
    actor: str
    verb: str
    queue: str | None
    jobs: int
    name: str | None  # of the schedule, the signal, or the step that a job was retried from
    tenant: str | None  # the schedule's


class RecordedJob(NamedTuple):
    action_id: UUID
    id: UUID
    kind: str | None
    tenant: str | None
    key: str | None
    state: str | None  # None: it has been deleted


async def apply(
    session: Session,
    ids: Sequence[str],
    guard: Mapping[str, Any] | None,
    verb: Verb,
    value: str,
    name: str | None,
    act: Act | None,
) -> Applied:
    """`succeeded` and `failed` are verdicts, and `force` is a retry by force."""
    function = "request_as" if verb in ("cancel", "signal") else "change_as"  # a producer may call only the first
    sql = (
        f"select matched::text[], accepted::text[] from surefoot.{function}"
        "($1::uuid, $2::text, $3::uuid[], $4::text::jsonb, $5::text, $6::text, $7::text)"
    )
    guarded = None if guard is None else json.dumps(guard)
    [row] = await session.fetch(sql, *(act or (None, None)), array(ids), guarded, verb, value, name)
    return Applied(*row)


async def futile(session: Session, ids: Sequence[str]) -> set[tuple[UUID, Verb]]:
    """Cancelling a job that is being stopped, and deleting one whose children have not ended."""
    return set(await session.fetch("select * from surefoot.futile_verbs($1::uuid[])", array(ids)))


async def awaited_signals(session: Session, job_id: str) -> dict[str, datetime]:
    """The names that the job waits for and has not been sent, each with when that wait began."""
    return dict(await session.fetch("select * from surefoot.awaited_signals($1::uuid)", job_id))


async def set_paused(session: Session, act: Act, queue: str, paused: bool) -> None:
    await session.fetch("select surefoot.set_paused_as($1::uuid, $2::text, $3::text, $4::boolean)", *act, queue, paused)


async def records(session: Session, job_id: str | None, before: str | None, count: int) -> list[Record]:
    sql = "select * from surefoot.list_actions(null, $1::uuid, $2::timestamptz, $3::integer)"
    return [Record(*row) for row in await session.fetch(sql, job_id, before, count)]


async def record(session: Session, action_id: str) -> Record | None:
    rows = await session.fetch("select * from surefoot.list_actions($1::uuid, null, null, 1)", action_id)
    return Record(*rows[0]) if rows else None


async def jobs_of(session: Session, records: Sequence[Record], after: str | None, count: int) -> list[RecordedJob]:
    """Up to `count` of each record's."""
    sql = "select * from surefoot.jobs_of_actions($1::uuid[], $2::uuid, $3::integer)"
    rows = await session.fetch(sql, array([str(each.id) for each in records]), after, count)
    return [RecordedJob(*row) for row in rows]
