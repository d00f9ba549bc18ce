"""The supervisor's connections: few, named after the worker, and never waited on for ever."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic

from surefoot._db.conninfo import amended
from surefoot._db.link import Link
from surefoot._db.pool import AsyncPool
from surefoot._db.runs import session_name
from surefoot._db.session import Parameter, Row, Session
from surefoot._worker.loops import Bell

_SLOW, _STUCK = 0.1, 0.75  # how long a call waits for one other call, and for two
_LATELY = 1.0
_WAITS_WORTH_CONNECTING = 4  # one job's calls meet less often, and connecting would take longer than they do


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
        with self._watching(link):
            await super()._prepare(link)

    async def _fetch_on(self, link: Link, sql: str, parameters: tuple[Parameter, ...]) -> list[Row]:
        with self._watching(link):
            return await super()._fetch_on(link, sql, parameters)

    @contextlib.contextmanager
    def _watching(self, link: Link) -> Iterator[None]:
        self._in_use.add(link)
        timer = asyncio.get_running_loop().call_later(self._patience, link.sever)
        try:
            yield
        finally:
            self._in_use.discard(link)
            timer.cancel()


class SharedPool(WatchedPool):
    """Calls take turns on one connection. There is a second while jobs keep it busy or a call is slow, and a third
    only while both are stuck: the call that waits may be the rescue that frees them."""

    def __init__(self, conninfo: str, *, patience: float, has_jobs: Callable[[], bool] = lambda: False) -> None:
        super().__init__(conninfo, size=3, patience=patience)
        self._has_jobs = has_jobs
        self.background: Session = _OneAtATime(self)  # for what may be slow, and can wait
        self._line = asyncio.Lock()
        self._freed = Bell()
        self._calls = 0
        self._slow_at = -math.inf
        self._waited_at = deque([-math.inf] * _WAITS_WORTH_CONNECTING, maxlen=_WAITS_WORTH_CONNECTING)

    async def fetch(self, sql: str, *parameters: Parameter) -> list[Row]:
        async with self._line:
            await self._await_turn()
        self._calls += 1
        started = monotonic()
        try:
            return await self._fetch(sql, parameters)
        finally:
            self._calls -= 1
            if self._idle and self._calls + len(self._idle) > 2 and monotonic() - started >= _STUCK:
                self._idle.pop().close()
            self.trim(math.inf)
            self._freed.ring()

    async def _await_turn(self) -> None:
        while self._calls:
            self._freed.clear()
            if self._calls == 1:
                if self._may_use_second():
                    return
                self._waited_at.append(monotonic())
                if not await self._freed.wait(_SLOW):
                    self._slow_at = monotonic()
            elif self._idle or not await self._freed.wait(_STUCK if self._calls < self._size else None):
                return

    def _may_use_second(self) -> bool:
        lately = monotonic() - _LATELY
        return self._slow_at > lately or (self._has_jobs() and (bool(self._idle) or self._waited_at[0] > lately))


class _OneAtATime:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._turn = asyncio.Lock()

    async def fetch(self, sql: str, *parameters: Parameter) -> list[Row]:
        async with self._turn:
            return await self._session.fetch(sql, *parameters)
