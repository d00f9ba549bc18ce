"""A run, with what only its runner needs to know."""

import asyncio
from contextvars import ContextVar
from typing import Any, cast

from surefoot.boundaries import enclosing_run
from surefoot.run import Run


class Assignment(Run):
    seat: int
    payload: str
    waited: float
    worker_id: int
    start_by: float  # after this monotonic time the supervisor takes the job back

    asyncio_task: asyncio.Task[None] | None = None
    offspring: set[Any] | None = None  # its unfinished asyncio tasks and `to_thread` calls
    spawned = False  # whether it has started a process


current_run = cast(ContextVar[Assignment | None], enclosing_run)
