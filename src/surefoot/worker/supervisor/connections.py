"""The supervisor's connections: named after the worker, and never waited on for ever."""

import asyncio

from surefoot.db.conninfo import amended
from surefoot.db.link import Link
from surefoot.db.pool import AsyncPool
from surefoot.db.runs import session_name
from surefoot.db.session import Parameter, Row


class WatchedPool(AsyncPool):
    def __init__(self, conninfo: str, *, size: int, patience: float) -> None:
        super().__init__(conninfo, size=size)
        self._patience = patience
        self._in_use: set[Link] = set()

    def name_after(self, worker_id: int) -> None:
        """So that a rescuer can end these sessions if this worker freezes inside a statement."""
        self.conninfo = amended(self.conninfo, application_name=session_name(worker_id))
        self.trim(0)

    def sever(self) -> None:
        """Drop every connection. Calls in progress fail at once."""
        self.trim(0)
        for link in self._in_use:
            link.sever()

    async def _prepare(self, link: Link) -> None:
        timer = self._watch(link)
        try:
            await super()._prepare(link)
        finally:
            self._unwatch(link, timer)

    async def _fetch_on(self, link: Link, sql: str, parameters: tuple[Parameter, ...]) -> list[Row]:
        timer = self._watch(link)
        try:
            return await super()._fetch_on(link, sql, parameters)
        finally:
            self._unwatch(link, timer)

    def _watch(self, link: Link) -> asyncio.TimerHandle:
        self._in_use.add(link)
        return asyncio.get_running_loop().call_later(self._patience, link.sever)

    def _unwatch(self, link: Link, timer: asyncio.TimerHandle) -> None:
        self._in_use.discard(link)
        timer.cancel()
