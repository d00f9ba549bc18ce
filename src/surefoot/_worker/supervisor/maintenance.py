"""Duties that a few workers do for all. They are safe to run from any number at once."""

import asyncio
import logging
from time import monotonic

from surefoot._db import runs
from surefoot._db.runs import Renewal
from surefoot._worker.database.connections import SharedPool
from surefoot._worker.database.lease import Lease
from surefoot._worker.joblog import failures
from surefoot._worker.loops import Bell, Bells
from surefoot._worker.supervisor.scheduler import Scheduler

log = logging.getLogger("surefoot")

_SHARE_IN_VAIN, _LONGEST_REST = 0.05, 0.05
_RETAIN_EVERY = 1.0
_FORGET_EVERY = 600.0


class Maintenance:
    def __init__(self, pool: SharedPool, lease: Lease, bells: Bells, scheduler: Scheduler) -> None:
        self._session, self._background = pool, pool.background
        self._on_duty = asyncio.Event()
        self._watches = True
        self._time_to_rescue = Bell()
        self._lease = lease
        self._bells = bells
        self._scheduler = scheduler
        self._poll = bells.advancing
        self._rung = False  # again, after a round that found nothing

    def follow(self, renewal: Renewal) -> None:
        self._watches = renewal.watches
        (self._on_duty.set if renewal.does_maintenance else self._on_duty.clear)()
        if renewal.does_maintenance or renewal.sees_lapse:
            self._time_to_rescue.ring()

    async def advance(self) -> None:
        """Move on the jobs whose time, lock or signal has come."""
        self._poll.bell.clear()
        started = monotonic()
        acted, next_in, tick_in = await runs.advance(self._session)
        self._scheduler.expect(tick_in)
        if acted:
            self._bells.on_jobs()
            self._poll.reset()
        elif self._rung and (next_in is None or next_in > _LONGEST_REST):
            # Jobs that share a lock ring the bell each time one ends, though it has passed the lock on itself.
            # Deleted rows in `timer` make each needless round costly, so rest between them.
            rest = min((monotonic() - started) / _SHARE_IN_VAIN, _LONGEST_REST)
            await asyncio.sleep(rest)
            next_in = next_in and next_in - rest
        self._rung = False
        if next_in is None or next_in > 0:
            self._rung = await self._poll.wait(next_in if self._watches else None) and not acted
        elif not acted:  # another worker is at it
            await self._poll.wait()

    async def retain(self) -> None:
        """Erase and delete the jobs whose time is up."""
        await self._on_duty.wait()
        if not await runs.retain(self._background):
            await asyncio.sleep(_RETAIN_EVERY)

    async def forget(self) -> None:
        await asyncio.sleep(_FORGET_EVERY)
        await self._on_duty.wait()
        await runs.forget_old_starts(self._background)

    async def rescue(self) -> None:
        """Take over from workers that have died."""
        await self._time_to_rescue.wait()
        for job in await runs.rescue(self._session, self._lease.worker_id):
            log.log(
                logging.WARNING if job.state == "queued" else logging.ERROR,
                "job %(job_id)s lost its worker outcome=%(outcome)s kind=%(kind)s attempt=%(attempt)d",
                {
                    "job_id": job.id,
                    "outcome": "retry" if job.state == "queued" else job.state,
                    "kind": job.kind,
                    "attempt": job.attempt,
                },
            )
            failures.announce(job.id, job.kind, job.attempt, job.code or "lost")
            self._bells.on_jobs()
