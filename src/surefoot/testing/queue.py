"""What a test holds: one app's jobs, and the means to run them, to let time pass and to crash."""

import asyncio
import contextvars
import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol

from surefoot._app.registry import Registry
from surefoot._client import encryption
from surefoot._client.task import Task
from surefoot._common import validation
from surefoot._common.records import JobInfo
from surefoot._common.validation import Duration
from surefoot._db import jobs
from surefoot._db.session import blocking
from surefoot._states import State
from surefoot.errors import InvalidInput, Snooze, WrongState
from surefoot.testing.clock import Clock
from surefoot.testing.crashes import Plan
from surefoot.testing.portal import Portal, shared_loop
from surefoot.testing.worker import JobRun, Worker

_MOST_RUNS = 10_000

queues_of_tests: "dict[Registry, Queue]" = {}


class DjangoTask(Protocol):
    @property
    def module_path(self) -> str: ...


AnyTask = Task[..., Any] | DjangoTask | str


class Queue:
    """Made by the fixture `surefoot_queue`, or by `django_queue()`."""

    url: str
    """The test's database, where it may make tables of its own."""

    def __init__(self, app: Registry, url: str, clock: Clock | None) -> None:
        self.url = url
        self._app = app
        self._clock = clock or Clock()
        self._worker = Worker(app, has_clock=clock is not None)
        self._draining = False
        blocking(self._worker.publish())
        self._clock.apps.append(app)

    def jobs(self, task: AnyTask | None = None, *, state: State | str | None = None) -> list[JobInfo]:
        """The committed jobs, oldest first: all, or those of one task or in one state."""
        where: dict[str, Any] = {} if task is None else {"kind": _kind_of(task)}
        if state is not None:
            if state not in list(State):
                validation.refuse("state", f"one of {', '.join(State)}", state)
            where["states"] = [state]
        ids = blocking(jobs.find(self._worker.pool, where, None, 2**31 - 1))
        return sorted(blocking(encryption.read_jobs(self._worker.pool, ids, awaited=False)), key=lambda job: job.id)

    def drain(self, *, limit: int | None = None, raise_errors: bool = False) -> list[JobRun]:
        """Run jobs one at a time, until none is due, one crashes, or `limit` have run. A batch counts as one.

        A task's exception has its usual effect on the job. With `raise_errors`, it is then raised here too.
        """
        drain = partial(self._drain, Portal(shared_loop()), limit, raise_errors)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as thread:  # a sync task expects a thread on which no loop runs
                return thread.submit(partial(contextvars.copy_context().run, drain)).result()
        return contextvars.copy_context().run(drain)

    async def adrain(self, *, limit: int | None = None, raise_errors: bool = False) -> list[JobRun]:
        """`drain`, with async tasks and lifespans on the test's own event loop."""
        portal = Portal(asyncio.get_running_loop())
        draining = asyncio.ensure_future(asyncio.to_thread(self._drain, portal, limit, raise_errors))
        try:
            return await asyncio.shield(draining)
        except asyncio.CancelledError:
            portal.abandon()
            await asyncio.gather(draining, return_exceptions=True)  # it needs this loop to leave the lifespans
            raise

    def advance(self, seconds: Duration) -> None:
        """Let this much time pass, as if no job could start meanwhile."""
        seconds = validation.seconds("the time to advance", seconds)
        blocking(self._worker.publish())
        blocking(self._clock.advance(self._worker.pool, seconds))
        blocking(self._worker.catch_up())
        blocking(self._worker.retain())

    def crash(self, task: AnyTask, *, during: str | None = None, after: str | None = None) -> None:
        """Have the task's process die once, when its function has returned and before the outcome is stored.

        Or name a step or `once` call: it dies `during` it, with the effect made and not recorded, or just `after` it.
        """
        if (kind := _kind_of(task)) not in self._app.tasks:
            raise InvalidInput(f"this app has no task {kind!r}{validation.suggestion(kind, self._app.tasks)}")
        if during is not None and after is not None:
            raise InvalidInput("a run can crash only once: give during or after, and call crash() again for the other")
        self._worker.crashes.append(Plan(kind, during, after))

    def _drain(self, portal: Portal, limit: int | None, raise_errors: bool) -> list[JobRun]:
        if limit is not None:
            validation.integer("limit", limit, lowest=1)
        if self._draining:
            raise WrongState("this queue is being drained already: that drain() also runs the jobs that come meanwhile")
        done: list[JobRun] = []
        error: BaseException | None = None
        turns = 0
        self._draining = True
        try:
            with self._worker.working(portal) as due:
                for runs in itertools.islice(due, limit or _MOST_RUNS):
                    done += runs
                    turns += 1
                    if raise_errors:
                        error = next((e for run in runs if not isinstance(e := run.exception, Snooze | None)), None)
                    if runs[0].crashed or error is not None:
                        break
        finally:
            self._draining = False
        if error is not None:
            raise error
        if limit is None and turns == _MOST_RUNS:
            raise WrongState(
                f"drain() stopped after {_MOST_RUNS} runs, the last of {done[-1].job.kind}: "
                "if jobs are meant to go on for so long, pass it a limit"
            )
        return done

    def _close(self) -> None:
        blocking(self._worker.leave())
        if missed := self._worker.crashes:
            raise AssertionError(f"no run reached the planned crash of {' or of '.join(map(str, missed))}")


def _kind_of(task: AnyTask) -> str:
    return task.kind if isinstance(task, Task) else validation.name("a task's kind", getattr(task, "module_path", task))
