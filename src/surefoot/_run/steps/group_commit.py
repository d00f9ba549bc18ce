"""Storing the values of many async jobs' steps in one commit, which is most of what a quick step costs."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass

from surefoot._db import steps
from surefoot._db.pool import Pool
from surefoot._db.steps import Closing

_MOST_ALONE = 2  # in flight, before others share a commit
_MOST_TOGETHER = 200
_LONGEST_VALUE = 8192
_thread = threading.local()


@dataclass(eq=False)
class _Entry:
    closing: Closing
    is_stored: bool = False


class _GroupCommit:
    """Whoever gets the lock sends all that have come meanwhile. It starts no asyncio task, which a job could see."""

    def __init__(self, pool: Pool) -> None:
        self.owners = pool, asyncio.get_running_loop()
        self._pool = pool
        self._lock = asyncio.Lock()
        self._unsent: dict[_Entry, None] = {}
        self._alone = 0

    async def close(self, closing: Closing) -> bool:
        if (self._alone >= _MOST_ALONE or self._lock.locked()) and await self._store_with_others(closing):
            return True
        self._alone += 1
        try:
            return await steps.close(self._pool, *closing)
        finally:
            self._alone -= 1

    async def _store_with_others(self, closing: Closing) -> bool:
        entry = _Entry(closing)
        self._unsent[entry] = None
        try:
            async with self._lock:
                if entry in self._unsent:
                    await self._send(list(self._unsent)[:_MOST_TOGETHER])
        finally:
            self._unsent.pop(entry, None)
        return entry.is_stored

    async def _send(self, entries: list[_Entry]) -> None:
        for entry in entries:
            del self._unsent[entry]
        with suppress(Exception):  # each is then sent alone, so an error reaches only the job that caused it
            stored = await steps.close_many(self._pool, [entry.closing for entry in entries])
            for entry in entries:
                entry.is_stored = (entry.closing.job_id, entry.closing.token, entry.closing.name) in stored


async def close(pool: Pool, closing: Closing) -> bool:
    """`steps.close`. While the database keeps up, that is all."""
    if not pool.awaited or not isinstance(closing.end, str) or len(closing.end) > _LONGEST_VALUE:
        return await steps.close(pool, *closing)
    group: _GroupCommit | None = getattr(_thread, "group", None)
    if group is None or group.owners != (pool, asyncio.get_running_loop()):
        group = _thread.group = _GroupCommit(pool)
    return await group.close(closing)
