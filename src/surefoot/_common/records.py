"""What the database tells about jobs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypedDict
from uuid import UUID

from surefoot._states import State


class Progress(TypedDict):
    done: float
    total: float | None
    message: str | None


class WaitingFor(TypedDict):
    """The job goes on when any of these has come."""

    signals: list[str]
    limits: list[str]  # those in whose line a `ctx.acquire` waits
    until: datetime | None  # the end of a sleep, a backoff or a timeout
    children: int  # how many have not ended


@dataclass(frozen=True, slots=True)
class JobInfo:
    """What `Handle.info` returns: a row of the view `surefoot.jobs`. See docs/sql.md."""

    id: UUID
    kind: str
    queue: str
    priority: int
    tenant: str | None
    key: str | None
    lock: str | None
    parent_id: UUID | None
    state: State
    reason: str | None
    attempts: int
    payload: Any
    result: Any
    error_code: str | None
    error: str | None
    progress: Progress | None
    created_at: datetime
    run_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    sealed: bool  # its content is encrypted, and None here unless this process has the key
    erased: bool  # its content is gone, since `keep_content` has passed
    waiting_for: WaitingFor | None = None
    meta: Any = None  # a dict, unless its content is out of reach
    revision: int = 0  # how often it has been retried by hand or resolved


@dataclass(frozen=True, slots=True)
class Event:
    """A change of state or, if `progress` is set, a report from the running job."""

    position: int  # pass it as `after` to read on from here
    at: datetime
    state: State
    attempt: int
    error_code: str | None
    error: str | None
    progress: Progress | None
    waiting_for: WaitingFor | None = None


@dataclass(frozen=True, slots=True)
class Chunk:
    """A value that a job has emitted. See docs/how-to/streams.md."""

    value: Any
    position: int  # pass it as `after` to read on from here
    restart: bool  # it is the first after a try that was cut short
    discards: tuple[int, ...]  # the positions of that try's chunks
