"""Changing jobs and queues, and the record of who did."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from surefoot._db.session import Parameter, Session, array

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


async def apply(
    session: Session, ids: Sequence[str], verb: Verb, result: str, from_step: str | None, act: Act | None
) -> list[str]:
    """The jobs that it applied to. `succeeded` and `failed` are verdicts, and `force` is a retry by force."""
    arguments: tuple[Parameter, ...] = ()
    if act and verb == "cancel":  # apart from the others, since a producer may cancel
        call, arguments = "cancel_as($2::uuid, $3::text, $1::uuid[])", act
    elif act:
        call = "change_as($2::uuid, $3::text, $1::uuid[], $4::text, $5::text, $6::text)"
        arguments = *act, verb, result, from_step
    elif verb in ("retry", "force"):
        call, arguments = "retry_from($1::uuid[], $2::boolean, $3::text)", (verb == "force", from_step)
    elif verb in ("succeeded", "failed"):
        call, arguments = "resolve($1::uuid[], $2::boolean, $3::text)", (verb == "succeeded", result)
    else:
        call = f"{verb}($1::uuid[])"
    [(accepted,)] = await session.fetch(f"select surefoot.{call}::text[]", array(ids), *arguments)
    return accepted  # type: ignore[no-any-return]


async def set_paused(session: Session, act: Act, queue: str, paused: bool) -> None:
    await session.fetch("select surefoot.set_paused_as($1::uuid, $2::text, $3::text, $4::boolean)", *act, queue, paused)


async def records(session: Session, job_id: str | None, before: str | None, count: int) -> list[Record]:
    sql = "select * from surefoot.list_actions($1::uuid, $2::timestamptz, $3::integer)"
    return [Record(*row) for row in await session.fetch(sql, job_id, before, count)]
