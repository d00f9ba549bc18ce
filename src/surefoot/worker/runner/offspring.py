"""What a run has set going. Cancelling a coroutine stops none of it, and a run has not stopped while any carries on."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from surefoot.journal import current_flow
from surefoot.worker.processes import started_since
from surefoot.worker.runner.assignment import Assignment, current_run

T = TypeVar("T")

_SPAWNS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn"})


def track(loop: asyncio.AbstractEventLoop, threads: int) -> None:
    """From now on, note which run starts each asyncio task, `to_thread` call and process."""
    loop.set_default_executor(_TrackingExecutor(threads, "surefoot-to-thread"))
    factory: Any = loop.get_task_factory() or (lambda loop, coro, **options: asyncio.Task(coro, loop=loop, **options))
    loop.set_task_factory(lambda *args, **options: noted(factory(*args, **options)))
    os.register_at_fork(before=_note_spawn)  # uvloop's subprocesses too
    sys.addaudithook(lambda event, _: _note_spawn() if event in _SPAWNS else None)


def carries_on(run: Assignment, started: float) -> bool:
    return any(not part.done() for part in list(run.offspring or ())) or (run.spawned and started_since(started))


def _note_spawn() -> None:
    if run := current_run.get():
        run.spawned = True


def noted(future: Any) -> Any:
    """Count this among the offspring of the current run, if there is one, until it is done."""
    if run := current_run.get():
        if run.offspring is None:
            run.offspring = set()
        run.offspring.add(future)
        future.add_done_callback(run.offspring.discard)
        if isinstance(future, asyncio.Task):
            current_flow(run).add_branch(future)
    return future


class _TrackingExecutor(ThreadPoolExecutor):
    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = noted(super().submit(fn, *args, **kwargs))
        return future
