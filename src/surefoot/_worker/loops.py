"""What the supervisor's background loops have in common."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from surefoot._common import logs

log = logging.getLogger("surefoot")

_FIRST_RETRY, _LONGEST_RETRY = 0.05, 0.5
_SHORTEST_POLL = 0.002
_MOST_ANNOUNCED = 8


async def repeat(duty: str, step: Callable[[], Awaitable[None]]) -> NoReturn:
    """Take one step after another until cancelled. A step that fails is tried again, and stops no other duty."""
    failure, pause = None, _FIRST_RETRY
    while True:
        try:
            await step()
        except Exception as error:
            if failure is None:
                log.warning("%s failed and will be tried again: %s", duty, logs.trouble(error))
            failure = error
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_RETRY)
        else:
            if failure is not None:
                log.info("%s works again", duty)
            failure, pause = None, _FIRST_RETRY


class Bell:
    """Wakes one loop. A ring is remembered until that loop next waits."""

    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        self._rung = True
        self._wake()

    def clear(self) -> None:
        self._rung = False

    async def wait(self, timeout: float | None = None) -> bool:
        """Whether it rang."""
        if not self._rung:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if timeout is None else loop.call_later(timeout, self._wake)
            try:
                await self._waiter
            finally:
                if timer:
                    timer.cancel()
        rung, self._rung = self._rung, False
        return rung

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Poll:
    """Pauses between looks at the database: short just after there was work, since more tends to follow."""

    def __init__(self) -> None:
        self.bell = Bell()
        self.longest = 0.5
        self.pause = _SHORTEST_POLL

    def reset(self) -> None:
        self.pause = _SHORTEST_POLL

    def limit(self, longest: float) -> None:
        self.longest = longest
        if self.pause > longest:
            self.pause = longest
            self.bell.ring()

    @property
    def is_idle(self) -> bool:
        return self.pause > _SHORTEST_POLL

    async def wait(self, at_most: float | None = None) -> bool:
        pause, self.pause = self.pause, min(self.pause * 4, self.longest)
        return await self.bell.wait(pause if at_most is None else min(pause, max(at_most, _SHORTEST_POLL)))


class Bells:
    """How the parts of a supervisor wake each other's loops, without knowing of each other."""

    def __init__(self) -> None:
        self.claiming = Poll()  # there may be jobs to claim
        self.advancing = Poll()  # a job's time, lock or signal may have come
        self.capacity = Bell()  # there may be room for more jobs
        self.dispatched = Bell()  # there are new runs to watch
        self.announced: set[str] = set()  # the digests of the lanes that have new jobs, with "" for any lane
        self.short_of_capacity = False  # the last claim left jobs behind

    def on_jobs(self, lane_digest: str = "") -> None:
        """There may be new jobs: in this lane, or anywhere."""
        self.announced.add(lane_digest if len(self.announced) < _MOST_ANNOUNCED else "")
        self.claiming.bell.ring()

    def on_capacity(self) -> None:
        self.capacity.ring()
        if self.short_of_capacity:
            self.claiming.bell.ring()

    def wake_all(self) -> None:
        """Some job may now be ready, or due to be made ready."""
        self.on_jobs()
        self.advancing.bell.ring()
