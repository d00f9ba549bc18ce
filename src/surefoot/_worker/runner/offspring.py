"""What a run has set going. Stopping the task stops none of it, and a run has not stopped while any carries on."""

import asyncio
import os
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from surefoot._client import boundaries
from surefoot._common.processes import started_since
from surefoot._run.steps import current_flow
from surefoot._worker.runner.assignment import Assignment, current_run
from surefoot._worker.runner.exits import contained

_SPAWNS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn"})


def track(loop: asyncio.AbstractEventLoop, threads: int) -> None:
    """From now on, note which run starts each asyncio task and process."""
    loop.set_default_executor(ThreadPoolExecutor(threads, "surefoot-to-thread"))
    factory: Any = loop.get_task_factory() or (lambda loop, coro, **options: asyncio.Task(coro, loop=loop, **options))
    loop.set_task_factory(lambda loop, coro, **options: noted(factory(loop, contained(coro), **options)))
    os.register_at_fork(before=_note_spawn)  # uvloop's subprocesses too
    sys.addaudithook(lambda event, _: _note_spawn() if event in _SPAWNS else None)


def carries_on(run: Assignment, started: float) -> bool:
    return any(not part.done() for part in list(run.offspring or ())) or (run.spawned and started_since(started))


def has_threads(run: Assignment) -> bool:
    """Whether one that it started by hand is at work. That may also be a library's, which never ends."""
    threads = [thread for thread in threading.enumerate() if not thread.name.startswith("surefoot-")]
    return any(boundaries.threads_of_runs.get(thread) is run and not _is_idle(thread) for thread in threads)


def _is_idle(thread: threading.Thread) -> bool:
    """Whether it waits for a queue's next item. A timed wait may be a pause in its work, unless it is AnyIO's."""
    frame = sys._current_frames().get(thread.ident or 0)
    caller = frame and frame.f_back
    if not (caller and caller.f_code is queue.Queue.get.__code__):
        return False
    is_pausing = caller.f_locals["timeout"] is not None and not type(thread).__module__.startswith("anyio.")
    return not is_pausing and not caller.f_locals["self"].queue


def noted(future: Any) -> Any:
    """Count this among the offspring of the current run, if there is one, until it is done."""
    if run := _enclosing():
        offspring = vars(run).setdefault("offspring", set())  # atomic, for calls from threads
        offspring.add(future)
        future.add_done_callback(offspring.discard)
        if isinstance(future, asyncio.Task) and current_run.get():
            current_flow(run).add_branch(future)
    return future


def _note_spawn() -> None:
    if run := _enclosing():
        run.spawned = True


def _enclosing() -> Assignment | None:
    return cast(Assignment | None, boundaries.enclosing())
