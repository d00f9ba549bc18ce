"""Starting jobs as slots come free: async ones on the event loop, sync ones on threads."""

import asyncio
import contextlib
import contextvars
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic
from typing import Any, TypeVar

from surefoot import files, logs
from surefoot.app import App
from surefoot.db.session import Row, blocking
from surefoot.worker.processes import started_since
from surefoot.worker.protocol import FINISHED
from surefoot.worker.runner.assignment import Assignment
from surefoot.worker.runner.execution import Executor
from surefoot.worker.runner.outbox import Outbox

T = TypeVar("T")

log = logging.getLogger("surefoot")
current_run: contextvars.ContextVar[Assignment | None] = contextvars.ContextVar("current_run", default=None)

_STARTED = "job %(job_id)s started kind=%(kind)s attempt=%(attempt)d wait=%(wait).3fs"


class Slots:
    """A job that ends passes its slot straight to the next in line, on the same thread where it can."""

    def __init__(
        self, app: App, executor: Executor, marks: "memoryview[float]", outbox: Outbox, most: int, log_content: bool
    ) -> None:
        self._tasks = app.tasks
        self._executor = executor
        self._marks = marks
        self._report = outbox.put
        self._log_content = log_content
        self._logging = log.isEnabledFor(logging.INFO)
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(_TrackingExecutor(most + 32, "surefoot-to-thread"))
        self._threads = ThreadPoolExecutor(most, "surefoot-job")
        self._context = contextvars.copy_context()  # each run gets a copy, so that none sees another's variables
        files.set_provider(lambda: (run := current_run.get()) and run.files)
        self._seated: dict[int, Assignment] = {}
        self._line: deque[Assignment] = deque()
        self._lock = threading.Lock()
        self._busy = 0
        self._limit = 0

    def has_backlog(self) -> bool:
        return bool(self._line)

    def accept(
        self, worker_id: int, start_by: float, slots: int, kinds: list[str], seats: list[int], rows: list[Row]
    ) -> None:
        tasks = [self._tasks[kind] for kind in kinds]
        runs = []
        for seat, (pick, job_id, token, attempt, _, waited, tenant, payload) in zip(seats, rows, strict=True):
            run = self._seated[seat] = Assignment(tasks[pick - 1], job_id, token, attempt, tenant, self._report)
            run.seat, run.payload, run.waited, run.worker_id, run.start_by = seat, payload, waited, worker_id, start_by
            runs.append(run)
        with self._lock:
            self._line.extend(runs)
            self._limit = slots
            starting = [self._line.popleft() for _ in range(min(len(self._line), slots - self._busy))]
            self._busy += len(starting)
        self._launch(starting)

    def stop(self, seat: int) -> None:
        """Ask nicely. The supervisor kills this process if that is not enough."""
        if run := self._seated.get(seat):
            run.stopped = True
            if run.task.is_async:
                self._loop.call_soon_threadsafe(self._cancel, run)

    def recall(self) -> None:
        """Give back the jobs that are waiting for a slot."""
        with self._lock:
            waiting, self._line = self._line, deque()
        for run in waiting:
            self._release(run, "unstarted", {}, 0.0)

    def _cancel(self, run: Assignment) -> None:
        if run.asyncio_task and self._marks[run.seat] > 0:
            run.asyncio_task.cancel()

    def _launch(self, runs: list[Assignment]) -> None:
        if on_loop := [run for run in runs if run.task.is_async]:
            self._loop.call_soon_threadsafe(self._create_tasks, *on_loop)
        for run in runs:
            if not run.task.is_async:
                self._threads.submit(self._run_on_thread, run)

    def _create_tasks(self, *runs: Assignment) -> None:
        for run in runs:
            run.asyncio_task = self._loop.create_task(self._run_on_loop(run), context=self._context.copy())

    async def _run_on_loop(self, run: Assignment) -> None:
        await self._run(run)
        run.asyncio_task = None
        if following := self._pass_slot():
            if following.task.is_async:
                self._create_tasks(following)
            else:
                self._launch([following])

    def _run_on_thread(self, run: Assignment | None) -> None:
        while run and not run.task.is_async:
            self._context.copy().run(blocking, self._run(run))
            run = self._pass_slot()
        if run:
            self._launch([run])

    def _pass_slot(self) -> Assignment | None:
        with self._lock:
            if self._line and self._busy <= self._limit:
                return self._line.popleft()
            self._busy -= 1
            return None

    async def _run(self, run: Assignment) -> None:
        started = self._mark_start(run)
        if not started:
            self._release(run, "unstarted", {}, 0.0)
            return
        if self._logging:
            self._log_start(run)
        current_run.set(run)
        ending, detail = await self._executor.execute(run)
        # A run has not stopped while a thread or process of its own carries on.
        while run.stopped and (run.threads or started_since(started)):
            with contextlib.suppress(asyncio.CancelledError):
                await run.pool.sleep(0.1)
        self._marks[run.seat] = FINISHED
        self._release(run, ending, detail, monotonic() - started)

    def _mark_start(self, run: Assignment) -> float:
        """The time of the start, or 0 if the job must not start.

        The supervisor takes back a job that has no mark after `start_by`. So the mark is written first and the clock
        read second: a job that starts was seen to.
        """
        if run.stopped or (started := monotonic()) > run.start_by:
            return 0
        self._marks[run.seat] = started
        return started if monotonic() <= run.start_by else 0

    def _release(self, run: Assignment, ending: str, detail: Any, seconds: float) -> None:
        del self._seated[run.seat]
        self._report((run.seat, ending, detail, seconds))

    def _log_start(self, run: Assignment) -> None:
        fields = {"job_id": run.id, "kind": run.task.kind, "attempt": run.attempt, "wait": run.waited}
        if self._log_content:
            log.info(_STARTED + " payload=%(payload)s", fields | {"payload": run.payload})
        else:
            logs.emit(log, logging.INFO, _STARTED, fields)


class _TrackingExecutor(ThreadPoolExecutor):
    """Notes which run each `asyncio.to_thread` call is for, since cancelling the run does not stop the thread."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(fn, *args, **kwargs)
        if run := current_run.get():
            if run.threads is None:
                run.threads = set()
            run.threads.add(future)
            future.add_done_callback(run.threads.discard)
        return future
