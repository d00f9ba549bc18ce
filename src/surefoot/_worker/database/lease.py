"""The worker's lease. One lease covers all its runs, so renewing costs the same for one job as for thousands."""

import hashlib
import json
import logging
import os
import secrets
import socket
from collections.abc import Callable, Iterable
from time import monotonic

from surefoot._app.manifest import ScheduleSpec, TaskSpec, without_waits
from surefoot._db import runs
from surefoot._db.runs import Renewal
from surefoot._worker.board import Term, lease_clock
from surefoot._worker.database.connections import WatchedPool
from surefoot._worker.database.listener import Listener
from surefoot._worker.loops import Bell, Bells
from surefoot._worker.settings import Settings

log = logging.getLogger("surefoot")


class Lease:
    def __init__(
        self,
        settings: Settings,
        tasks: list[TaskSpec],
        schedules: list[ScheduleSpec],
        pool: WatchedPool,
        conninfo: str,
        bells: Bells,
    ) -> None:
        self._bell = Bell()  # to renew now, which tells of cancellations
        self._settings = settings
        self._tasks = without_waits(tasks) if settings.burst else tasks
        self._pool = pool
        self._team = _team_of(tasks, schedules, settings.queues)
        self._beat = min(settings.lease / 5, 1)  # `is_steady` in SQL counts on this
        self._margin = min(settings.lease / 8, 1.5)  # for guarded runs to unwind, and again for their kill
        self._next_beat = 0.0
        topics: dict[str, Callable[[str], None]] = {
            "ready": bells.on_jobs,
            "due": lambda _: bells.advancing.bell.ring(),
            "cancel": lambda _: self._bell.ring(),
        }
        # A connection of its own, so that a renewal never waits for other work, and past the pooler if possible.
        self.listener = Listener(conninfo, topics, self._bell.ring, patience=min(max(settings.lease / 3, 1), 5))
        self.renewed_at = monotonic()
        self._take_new_identity()

    @property
    def is_sure(self) -> bool:
        """Whether there is enough of it left to start a run."""
        return lease_clock() < self.term.stop_at

    def _take_new_identity(self) -> None:
        self.worker_id = secrets.randbits(63)
        self.registered = False
        self.term = Term()
        self._pool.name_after(self.worker_id)

    async def register(self, pool: WatchedPool) -> None:
        settings = self._settings
        await runs.register(
            pool,
            self.worker_id,
            settings.lease,
            socket.gethostname(),
            os.getpid(),
            [*settings.queues],
            self._tasks,
        )
        self.registered, self.renewed_at = True, monotonic()

    async def renew(self, load: float) -> Renewal | None:
        """Returns None if the lease is lost. The worker then has a new id, which it must register."""
        started = lease_clock()  # the database starts the new lease at some moment after this
        renewal = await runs.renew(self.listener, self.worker_id, self._team + " deaf" * self.listener.is_deaf, load)
        if renewal is None:
            log.error("this worker's lease ran out and its jobs were taken over: stopping them")
            self._take_new_identity()
            return None
        self.renewed_at, self._next_beat = monotonic(), started + self._beat
        kill_at = started + self._settings.lease - self._margin
        self.term = Term(self.worker_id, kill_at - self._margin, kill_at)
        return renewal

    async def await_next_beat(self) -> None:
        await self._bell.wait(max(0, self._next_beat - lease_clock()))


def _team_of(tasks: Iterable[TaskSpec], schedules: Iterable[ScheduleSpec], queues: Iterable[str]) -> str:
    """The same for workers that may run the same jobs, and have the same schedules in their code."""
    served = sorted((task["kind"], bool(task["keyless"])) for task in tasks), sorted(queues)
    ticks = sorted((schedule["name"], schedule["expression"], schedule["tz"]) for schedule in schedules)
    return hashlib.sha256(json.dumps([served, ticks]).encode()).hexdigest()[:16]
