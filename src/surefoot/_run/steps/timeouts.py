"""The `asyncio.timeout`s that are around a durable call. Their timers end with the run, and so must be stored."""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NoReturn

from surefoot._client import boundaries
from surefoot._run.steps.async_branches import is_joining

_TURNS_TO_CANCEL = 30  # of the loop: a few for each task that passes a cancel on


class Timeout:
    def __init__(self, timeout: asyncio.Timeout) -> None:
        self.on_error: list[Callable[[BaseException], object]] = []  # each is given the `TimeoutError`
        self.is_open = True
        self._timeout = timeout
        self._task: Any = asyncio.current_task()
        self._holds = 0
        self._held_when: float | None = None
        self._earlier: tuple[float | None, float] | None = None  # this run's deadline, and an earlier run's

    @property
    def has_expired(self) -> bool:
        return self._timeout.expired()

    @property
    def _when(self) -> float | None:
        return self._held_when if self._holds else self._timeout.when()

    def seconds_left(self) -> float:
        """Infinite unless it would cancel the caller."""
        when = self._when
        if when is None or not (self.is_open and (self._task is asyncio.current_task() or is_joining(self._task))):
            return math.inf
        if self._earlier and self._earlier[0] == when:  # or the task has set a new one since
            when = min(when, self._earlier[1])
        return when - asyncio.get_running_loop().time()

    def began_earlier(self, seconds_left: float) -> None:
        self._earlier = self._when, asyncio.get_running_loop().time() + seconds_left

    def hold(self, change: int) -> None:
        when = self._when
        self._holds += change
        self._held_when = when
        self._reschedule(None if self._holds else when)

    async def fire(self) -> NoReturn:
        self._held_when = asyncio.get_running_loop().time()
        self._reschedule(self._held_when)
        self.is_open = False
        for _ in range(_TURNS_TO_CANCEL):
            await asyncio.sleep(0)
        raise TimeoutError  # the caller is shielded

    def _reschedule(self, when: float | None) -> None:
        if self.is_open and not self.has_expired:
            self._timeout.reschedule(when)


_around: ContextVar[tuple[Timeout, ...]] = ContextVar("timeouts", default=())
around = _around.get  # outermost first


def forget() -> None:
    """Those entered so far are not the task's, but a middleware's, which is about one run."""
    _around.set(())


@contextmanager
def held(timeouts: Sequence[Timeout]) -> Iterator[None]:
    """Stop their timers. The database alone then says whether a wait has ended in time, so every run agrees."""
    for timeout in timeouts:
        timeout.hold(+1)
    try:
        yield
    finally:
        for timeout in timeouts:
            timeout.hold(-1)


@cache
def track() -> None:
    """Python has no hook for this. Outside a run, both wrappers only call what they wrap."""
    enter, leave = asyncio.Timeout.__aenter__, asyncio.Timeout.__aexit__

    async def enter_for_run(timeout: Any) -> Any:
        entered = await enter(timeout)
        if boundaries.enclosing_run.get():
            _around.set((*around(), Timeout(timeout)))
        return entered

    async def leave_for_run(timeout: Any, *raised: Any) -> Any:
        ours = next((each for each in around() if each._timeout is timeout), None)
        if ours is None:
            return await leave(timeout, *raised)
        ours.is_open = False
        _around.set(tuple(each for each in around() if each is not ours))
        try:
            return await leave(timeout, *raised)
        except TimeoutError as error:
            while ours.on_error:
                ours.on_error.pop()(error)
            raise

    asyncio.Timeout.__aenter__ = enter_for_run  # type: ignore[method-assign, assignment]
    asyncio.Timeout.__aexit__ = leave_for_run  # type: ignore[method-assign, assignment]
