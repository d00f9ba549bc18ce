"""What a test holds: one app's jobs, and the means to run them, to let time pass and to crash."""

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
from surefoot._worker.inline.crashes import Plan
from surefoot._worker.inline.drainer import Drainer
from surefoot.errors import InvalidInput
from surefoot.testing.clock import Clock


class DjangoTask(Protocol):
    @property
    def module_path(self) -> str: ...


AnyTask = Task[..., Any] | DjangoTask | str


class Queue(Drainer):
    """Made by the fixture `surefoot_queue`, or by `django_queue()`."""

    url: str
    """The test's database, where it may make tables of its own."""

    def __init__(self, app: Registry, url: str, clock: Clock) -> None:
        super().__init__(app, has_clock=True)
        self.url = url
        self._app = app
        self._clock = clock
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


def _kind_of(task: AnyTask) -> str:
    return task.kind if isinstance(task, Task) else validation.name("a task's kind", getattr(task, "module_path", task))
