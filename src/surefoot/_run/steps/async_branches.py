"""The branches of an async task: the asyncio tasks that it starts."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from surefoot._run.run import Flow
from surefoot._run.steps.branches import Future
from surefoot._run.steps.reach import can_be_reached_from_outside, has_timeout

_TURNS_TO_SETTLE = 6  # the end of a task takes up to 3 turns of the loop to wake one that waits for it
_JOINS = ("TaskGroup.", "_wait", "as_completed.", "_AsCompletedIterator.")  # where asyncio waits for tasks


class AsyncBranches:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._conductor: asyncio.Task[None] | None = None
        self._pausing: asyncio.Future[None] | None = None
        self._nudged = False

    def current(self) -> Any:
        return asyncio.current_task()

    def is_alone(self) -> bool:
        return not self._flow.branches and asyncio.current_task() is self._flow.trunk

    may_hurry = is_alone

    def are_idle(self, parked: Mapping[Future, Any]) -> bool:
        tasks = self._tasks(parked)
        others = tasks.difference(parked.values())
        if any(future is None or future.done() for future in [*map(_awaited_by, others), *parked]):
            return False
        # A timeout around nothing but durable calls is stored with them. Any other may let a branch go on.
        if not all(map(is_joining, others)) and has_timeout(others):
            return False
        awaited = {id(_awaited_by(task)) for task in others}
        return not can_be_reached_from_outside(awaited.difference(map(id, tasks)), tasks)

    async def settle(self, woken: Any) -> None:
        branches, turns = len(self._flow.branches or ()), 0
        while turns < _TURNS_TO_SETTLE:
            await asyncio.sleep(0)
            before, branches = branches, len(self._flow.branches or ())
            turns = turns + 1 if branches == before else 0

    def new_future(self) -> Future:
        return asyncio.get_running_loop().create_future()

    async def wait(self, future: Any) -> Any:
        return await future

    def start(self, conduct: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._conductor = asyncio.Task(conduct())  # not through the loop, which would count it as a branch

    async def pause(self, seconds: float) -> None:
        if not self._nudged:
            loop = asyncio.get_running_loop()
            self._pausing = loop.create_future()
            timer = loop.call_later(seconds, self.nudge)
            await self._pausing
            timer.cancel()
        self._nudged = False

    def nudge(self) -> None:
        self._nudged = True
        if self._pausing and not self._pausing.done():
            self._pausing.set_result(None)

    def dismiss(self, future: Future) -> None:
        future.cancel()

    def unwind(self, parked: Mapping[Future, Any], error: BaseException) -> None:
        for task in self._tasks(parked):
            task.add_done_callback(_retrieve)
            future = _awaited_by(task)
            if future is None or future.done() or isinstance(future, asyncio.Task):
                continue
            if type(future) is asyncio.Future:  # a TaskGroup, a queue and their like clean up only after a cancel
                future.cancel()
            else:
                future.set_exception(error)

    def _tasks(self, parked: Mapping[Future, Any]) -> set[asyncio.Task[Any]]:
        tasks = {*(self._flow.branches or ()), *parked.values()}
        if self._flow.trunk and not self._flow.trunk.done():
            tasks.add(self._flow.trunk)
        return tasks - {self._conductor}


def _awaited_by(task: asyncio.Task[Any]) -> Any:
    """None if the task is ready to run. asyncio has no public name for this."""
    return task._fut_waiter  # type: ignore[attr-defined]


def is_joining(task: asyncio.Task[Any]) -> bool:
    """Whether it waits for other tasks to end, and not on a queue, a lock or their like."""
    if type(_awaited_by(task)) is not asyncio.Future:  # a task, or a `gather`
        return True
    call: Any = task.get_coro()
    while frame := getattr(call, "cr_frame", None):
        name = frame.f_code.co_qualname
        if frame.f_globals.get("__package__") == "asyncio" and name.startswith(_JOINS):
            return True
        call = call.cr_await
    return False


def _retrieve(task: asyncio.Task[Any]) -> None:
    """Or asyncio would log the suspension as an exception that was never retrieved."""
    if not task.cancelled():
        task.exception()
