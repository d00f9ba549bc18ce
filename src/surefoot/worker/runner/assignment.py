"""A run, with what only its runner needs to know."""

import asyncio
from concurrent.futures import Future
from typing import Any

from surefoot.run import Run


class Assignment(Run):
    seat: int
    payload: str
    waited: float
    worker_id: int
    start_by: float  # after this monotonic time the supervisor takes the job back

    asyncio_task: asyncio.Task[None] | None = None
    threads: set[Future[Any]] | None = None  # what it has sent to the loop's default executor
