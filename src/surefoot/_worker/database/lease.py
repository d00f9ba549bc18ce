"""The worker's lease. One lease covers all its runs, so renewing costs the same for one job as for thousands."""

import hashlib
import json
import logging
import os
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping
from time import monotonic

from surefoot._app.manifest import TaskSpec
from surefoot._db import runs
from surefoot._db.runs import Renewal
from surefoot._worker.board import Term, lease_clock
from surefoot._worker.database.connections import WatchedPool
from surefoot._worker.database.listener import Listener
from surefoot._worker.loops import Bell
from surefoot._worker.settings import Settings
from surefoot.errors import DatabaseUnavailable

log = logging.getLogger("surefoot")


class Lease:
    before_register: Callable[[WatchedPool, int], Awaitable[None]]  # told of the worker's new id

    def __init__(
        self,
        settings: Settings,
        tasks: list[TaskSpec],
        pool: WatchedPool,
        conninfo: str,
        topics: Mapping[str, Callable[[str], None]],
        load: Callable[[], float],
        on_renewed: Callable[[Term, Renewal], None],
        on_duties: Callable[[Renewal, bool], None],
        on_lost: Callable[[], None],
    ) -> None:
        self.bell = Bell()  # ring it to learn of cancellations now
        self._settings = settings
        self._tasks = tasks
        self._pool = pool
        self._on_renewed = on_renewed
        self._on_duties = on_duties  # also told whether the worker listens
        self._load = load
        self._team = _team_of(tasks, settings.queues)
        self._on_lost = on_lost
        self._beat = min(settings.lease / 5, 1)  # `is_steady` in SQL counts on this
        self._margin = min(settings.lease / 8, 1.5)  # for guarded runs to unwind, and again for their kill
        # A connection of its own, so that a renewal never waits for other work, and past the pooler if possible.
        self._own = Listener(conninfo, topics, patience=min(max(settings.lease / 3, 1), 5))
        self._own.on_broken = self.bell.ring
        self.renewed_at = monotonic()
        self._take_new_identity()

    @property
    def is_sure(self) -> bool:
        """Whether there is enough of it left to start a run."""
        return lease_clock() < self._term.stop_at

    def _take_new_identity(self) -> None:
        self.worker_id = secrets.randbits(63)
        self.registered = False
        self._term = Term()
        self._pool.name_after(self.worker_id)

    async def register(self, pool: WatchedPool) -> None:
        settings = self._settings
        await self.before_register(pool, self.worker_id)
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

    async def renew(self) -> None:
        started = lease_clock()  # the database starts the new lease at some moment after this
        try:
            if not self.registered:
                await self.register(self._own)
            renewal = await runs.renew(
                self._own, self.worker_id, self._team + " deaf" * self._own.is_deaf, self._load()
            )
        except DatabaseUnavailable:
            self._pool.sever()  # the other connections took the same way
            raise
        if renewal is None:
            log.error("this worker's lease ran out and its jobs were taken over: stopping them")
            self._take_new_identity()
            self._on_lost()
            return
        self.renewed_at = monotonic()
        kill_at = started + self._settings.lease - self._margin
        self._term = Term(self.worker_id, kill_at - self._margin, kill_at)
        self._on_renewed(self._term, renewal)
        try:
            # Before PostgreSQL 19 a notification wakes the backend of every session that listens, to any channel.
            await self._own.listen(renewal.watches)
        finally:
            self._on_duties(renewal, self._own.listens)
        await self.bell.wait(max(0, started + self._beat - lease_clock()))

    def close(self) -> None:
        self._own.sever()


def _team_of(tasks: Iterable[TaskSpec], queues: Iterable[str]) -> str:
    """The same for workers that may run the same jobs."""
    served = sorted((task["kind"], bool(task["keyless"])) for task in tasks), sorted(queues)
    return hashlib.sha256(json.dumps(served).encode()).hexdigest()[:16]
