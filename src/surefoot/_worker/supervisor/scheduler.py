"""Firing a schedule of this worker's own code, by the database's clock."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime
from typing import Any

from surefoot._app.manifest import ScheduleSpec
from surefoot._client import encryption
from surefoot._client.cron import next_tick
from surefoot._client.options import Job
from surefoot._db import runs
from surefoot._db.jobs import Batches
from surefoot._db.session import Session

log = logging.getLogger("surefoot")

_LONGEST_SLEEP = 30.0  # this host's clock may run differently, or stand still
_PAUSE_IF_HELD_UP = 0.5  # by the barrier, or by a transaction that holds the job's coalesce name


class Scheduler:
    def __init__(self, session: Session, spec: ScheduleSpec, since: datetime, on_fired: Callable[[], None]) -> None:
        self._session = session
        self._spec = spec
        self._job = Job[Any](spec["options"], spec["payload"])
        self._since = since
        self._on_fired = on_fired

    async def fire(self) -> float:
        """Fire if a tick is due, and give the seconds until the next."""
        job = Batches.of(await encryption.seal_jobs([self._job], awaited=True))
        job_id, covered, now = await runs.fire(self._session, self._spec["name"], self._next(), job)
        self._since = max(self._since, covered or self._since)
        if job_id:
            fields = {"job_id": job_id, "kind": self._spec["kind"], "schedule": self._spec["name"]}
            log.info("job %(job_id)s enqueued kind=%(kind)s schedule=%(schedule)s", fields)
            self._on_fired()
        return (self._next() - now).total_seconds()

    async def tick(self) -> None:
        next_in = await self.fire()
        await asyncio.sleep(min(next_in, _LONGEST_SLEEP) if next_in > 0 else _PAUSE_IF_HELD_UP)

    def _next(self) -> datetime:
        return next_tick(self._spec["expression"], self._spec["tz"], self._since)
