"""Sealing jobs' content on its way to the database, and opening it for readers that have a key."""

import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import Any

from surefoot import sealing
from surefoot._client import meta
from surefoot._client.options import Job
from surefoot._common.records import Event, JobInfo
from surefoot._db import jobs, log_lines
from surefoot._db.session import Session
from surefoot._serialization.annotated import split
from surefoot.errors import InvalidInput, Sealed


async def seal_jobs(new: Sequence[Job[Any]], *, awaited: bool) -> Sequence[Job[Any]]:
    if not any(["encrypted" in job.options for job in new]):  # noqa: C419 (a list is twice as fast)
        return new
    seal = (await sealing.sealer(awaited=awaited)).seal
    seal_meta = cache(seal)  # once for all that share it, which keeps them one batch

    def sealed(job: Job[Any]) -> Job[Any]:
        has_meta = job.options.get("meta", meta.EMPTY) != meta.EMPTY
        options = job.options | {"meta": seal_meta(job.options["meta"])} if has_meta else job.options
        return Job(options, seal(job.payload))

    return [sealed(job) if "encrypted" in job.options else job for job in new]


def can_compare(new: Sequence[Job[Any]]) -> bool:
    """Whether some of these are sealed and have a key, in a process that may be able to open content."""
    return any("key" in job.options and "encrypted" in job.options for job in new) and not sealing.why_closed()


async def differs(new: Sequence[Job[Any]], index: int, stored: str, *, awaited: bool) -> bool:
    text = await _open_if_possible(stored, awaited=awaited)
    try:
        return text is not None and _value_of(text) != _value_of(new[index].payload)
    except (ValueError, ArithmeticError, RecursionError):  # another language may have sealed anything
        return True


def _value_of(text: str) -> Any:
    """Numbers compare as in `jsonb`: 1 equals 1.0, and not true."""

    def number(digits: str) -> tuple[Decimal]:
        return (Decimal(digits),)

    return json.loads(split(text)[1], parse_int=number, parse_float=number)


async def read_jobs(
    session: Session, ids: Sequence[str], *, awaited: bool, load: Callable[[str | None], Any] = jobs.load_json
) -> list[JobInfo]:
    """Content that this process cannot open is None."""
    return await jobs.get(session, ids, load, partial(_open_if_possible, awaited=awaited))


async def read_events(session: Session, job_id: str, after: int, *, awaited: bool) -> tuple[list[Event], bool]:
    return await jobs.events(session, job_id, after, partial(_open_if_possible, awaited=awaited))


async def read_steps(session: Session, job_id: str, *, awaited: bool) -> list[jobs.Step]:
    return await jobs.steps(session, job_id, partial(_open_if_possible, awaited=awaited))


async def read_logs(session: Session, job_id: str, *, awaited: bool) -> list[log_lines.RunLog]:
    return await log_lines.read(session, job_id, partial(_open_if_possible, awaited=awaited))


async def _open_if_possible(text: str, *, awaited: bool) -> str | None:
    if not sealing.is_sealed(text):
        return text
    try:
        return await sealing.open(text, awaited=awaited)
    except (Sealed, InvalidInput):
        return None
