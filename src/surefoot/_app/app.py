"""The app: a set of tasks and the database that holds their jobs."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from types import EllipsisType
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, cast, overload
from uuid import UUID

from surefoot._app.scheduling import Scheduling
from surefoot._client import enqueueing
from surefoot._client.batch import BatchTask
from surefoot._client.handle import Handle
from surefoot._client.options import Job, JobOptions, as_jobs, with_options
from surefoot._client.policy import KEEP, Guarantee, Limit, Retry
from surefoot._client.task import Task, TaskOptions
from surefoot._common import validation
from surefoot._common.validation import Duration
from surefoot._db.conninfo import Password
from surefoot._db.session import blocking
from surefoot._run.batch_context import AsyncBatchContext, BatchContext
from surefoot._run.context import AsyncContext, Context
from surefoot._serialization.codec import untyped
from surefoot.errors import InvalidInput
from surefoot.files import Files

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Hook = TypeVar("Hook", bound=Callable[..., Any])
EnqueueHook = TypeVar("EnqueueHook", bound=Callable[[enqueueing.NewJob], object])
Payload = Mapping[str, Any] | None
_BY_NAME = dict[str, Any]


class TaskDecorator(Protocol):
    @overload
    def __call__(self, fn: Callable[Concatenate[AsyncContext, P], Coroutine[Any, Any, R]], /) -> Task[P, R]: ...
    @overload
    def __call__(self, fn: Callable[Concatenate[Context, P], R], /) -> Task[P, R]: ...


class BatchOptions(TaskOptions, total=False):
    queue: str
    priority: int


class BatchDecorator(Protocol):
    @overload
    def __call__(self, fn: Callable[[AsyncBatchContext, list[T]], Coroutine[Any, Any, None]], /) -> Task[[T], None]: ...
    @overload
    def __call__(
        self, fn: Callable[[AsyncBatchContext, list[T]], Coroutine[Any, Any, Sequence[R | BaseException]]], /
    ) -> Task[[T], R]: ...
    @overload
    def __call__(self, fn: Callable[[BatchContext, list[T]], None], /) -> Task[[T], None]: ...
    @overload
    def __call__(self, fn: Callable[[BatchContext, list[T]], Sequence[R | BaseException]], /) -> Task[[T], R]: ...


class App(Scheduling):
    """A set of tasks, and the database that holds their jobs.

    It connects at first use, never at import, to `url` or else to the database that the environment names. It is safe
    to share between threads and event loops, and to use after `fork`.

    `task_url` gives `ctx.conn` another role in the same database. A `password` or `task_password` that is callable is
    called at each connect. See docs/settings.md.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        password: Password | None = None,
        task_url: str | None = None,
        task_password: Password | None = None,
        eager: bool = False,
    ) -> None:
        for name, given in ("password", password), ("task_password", task_password):
            if not (isinstance(given, str | None) or callable(given)):
                raise InvalidInput(f"{name} must be a str or a function that returns one, not {type(given).__name__}")
        if task_password is not None and task_url is None:
            raise InvalidInput("task_password is for the role in task_url: give that too")
        super().__init__(url, password, task_url, task_password)
        self._limits: dict[str, Limit] = {}
        self.eager = eager

    @property
    def eager(self) -> bool:
        """Whether this process runs each job itself, at its enqueue or commit. For tests and development."""
        return self.client.eager is not None

    @eager.setter
    def eager(self, eager: bool) -> None:
        if validation.flag("eager", eager):
            from surefoot._worker.inline.eager import Eager

            self.client.eager = Eager(self)
        else:
            self.client.eager = None

    @property
    def files(self) -> Files:
        """The whole file store: by default the one at SUREFOOT_FILES."""
        return self.client.files

    @files.setter
    def files(self, files: Files) -> None:
        self.client.files = files

    def task(
        self,
        kind: str,
        *,
        queue: str = "default",
        priority: int = 0,
        guarantee: Guarantee = "at_least_once",
        retry: Retry | None = None,
        timeout: Duration | None = 3600,
        isolated: bool | None = None,
        on_failure: Task[..., Any] | None = None,
        limits: Sequence[Limit] = (),
        keep: Duration | None = KEEP,
        keep_content: Duration | None = None,
        encrypted: bool = False,
        capture_logs: bool = False,
    ) -> TaskDecorator:
        """Declare a task. Its first parameter is the context; the others make up the payload. See docs/tasks.md."""
        make = partial(
            Task[..., Any],
            queue=queue,
            priority=priority,
            guarantee=guarantee,
            retry=retry,
            timeout=timeout,
            isolated=isolated,
            on_failure=on_failure,
            limits=limits,
            keep=keep,
            keep_content=keep_content,
            encrypted=encrypted,
            capture_logs=capture_logs,
        )
        return cast(TaskDecorator, self._declaring("task", kind, make))

    def batch(
        self, kind: str, *, size: int = 100, wait: Duration = 0.5, **options: Unpack[BatchOptions]
    ) -> BatchDecorator:
        """Declare a task whose function takes a list of items, each of which is enqueued as a job of its own.

        It gets up to `size` jobs of one tenant, as soon as that many are ready or the oldest has waited `wait` seconds.
        It returns a list with each one's result or exception, or None. The other options are those of `task`. See
        docs/how-to/batches.md.
        """
        defaults: dict[str, Any] = App.task.__kwdefaults__ or {}
        for unknown in options.keys() - defaults.keys():
            hint = validation.suggestion(unknown, [*defaults, "size", "wait"])
            raise InvalidInput(f"a batch has no option {unknown!r}{hint}")
        given: dict[str, Any] = {**defaults, **options}
        make = partial(BatchTask, size=size, wait=wait, **given)
        return cast(BatchDecorator, self._declaring("batch", kind, make))

    def middleware(self, hook: Hook) -> Hook:
        """Wrap every run in a generator function that takes the context and yields once.

        The `yield` returns the task's result, or raises its error. `ctx.arguments` has its arguments.
        """
        self.middlewares.append(_checked_hook(hook, "middleware"))
        return hook

    def on_enqueue(self, hook: EnqueueHook) -> EnqueueHook:
        """Call a plain function with each job that this app is about to store or schedule, as a `NewJob`.

        It runs in the producer, with the caller's context variables, and may change `job.meta`. If it raises, so does
        the enqueue, and nothing is stored.
        """
        self.client.on_enqueue.append(enqueueing.checked_hook(hook))
        return hook

    def lifespan(self, hook: Hook) -> Hook:
        """Wrap every runner process in a generator function that takes nothing and yields once."""
        self.lifespans.append(_checked_hook(hook, "lifespan"))
        return hook

    def job(self, kind: str, payload: Payload = None, **options: Unpack[JobOptions]) -> Job[Any]:
        """Return a `Job` by task name, without enqueueing it. Its payload is checked only just before it runs."""
        kind = validation.name("the kind", kind)
        if not isinstance(payload, Mapping | None):
            raise InvalidInput(f"the payload must be a dict of arguments by name, not {type(payload).__name__}")
        text = untyped("the payload", _BY_NAME).encode(payload or {})
        if task := self.tasks.get(kind):
            return Job(with_options(task.options, options, task.retry_if_any), text)
        return Job(with_options({"kind": kind}, options), text)

    def enqueue(
        self, kind: str, payload: Payload = None, *, conn: object = None, **options: Unpack[JobOptions]
    ) -> Handle[Any]:
        """Enqueue by task name, with a dict of arguments, and return a `Handle`. See docs/enqueueing.md."""
        return self.enqueue_many([self.job(kind, payload, **options)], conn=conn)[0]

    async def aenqueue(
        self, kind: str, payload: Payload = None, *, conn: object = None, **options: Unpack[JobOptions]
    ) -> Handle[Any]:
        """The async version of `enqueue`."""
        return (await self.aenqueue_many([self.job(kind, payload, **options)], conn=conn))[0]

    def enqueue_many(self, jobs: Iterable[Job[R]], *, conn: object = None) -> list[Handle[R]]:
        """Enqueue all of these jobs or none, in one statement, and return their handles."""
        return blocking(self._enqueue_many(jobs, conn, awaited=False))

    async def aenqueue_many(self, jobs: Iterable[Job[R]], *, conn: object = None) -> list[Handle[R]]:
        """The async version of `enqueue_many`."""
        return await self._enqueue_many(jobs, conn, awaited=True)

    def get(self, job_id: UUID | str, *, tenant: str | EllipsisType | None = ...) -> Handle[Any]:
        """Return a job's `Handle`, without a query. With `tenant`, even None, it finds only that tenant's job."""
        try:
            job_id = UUID(str(job_id))
        except ValueError:
            validation.refuse("a job's id", "a UUID", job_id)
        if isinstance(tenant, EllipsisType):
            return Handle(self.client, str(job_id))
        return Handle(self.client, str(job_id), (None if tenant is None else validation.label("tenant", tenant),))

    def worker(
        self,
        *,
        queues: Iterable[str] | Mapping[str, int | None] = (),
        concurrency: int = 16,
        lease: Duration = 15,
        grace: Duration = 25,
    ) -> AbstractAsyncContextManager[None]:
        """Run jobs in this process, for as long as an `async with` block lasts. Leaving it drains."""
        from surefoot._worker.embedded import embedded_worker

        return embedded_worker(self, queues=queues, concurrency=concurrency, lease=lease, grace=grace)

    def close(self) -> None:
        """Close the app's idle connections. It connects again if it is used again."""
        self.client.close()

    async def _enqueue_many(self, jobs: Iterable[Job[R]], conn: object, *, awaited: bool) -> list[Handle[R]]:
        client = self.client
        ids = await client.enqueue(as_jobs(jobs, "enqueue_many()"), conn, awaited=awaited)
        return [Handle(client, job_id) for job_id in ids]

    def _declaring(self, decorator: str, kind: str, make: Callable[..., Task[..., Any]]) -> Callable[..., Any]:
        if function_name := getattr(kind, "__name__", None):
            raise InvalidInput(f'a task needs a name that outlives its code: write @app.{decorator}("{function_name}")')
        kind = validation.name("a task's kind", kind)
        return lambda fn: self._add(make(self.client, fn, kind))

    def _add(self, task: Task[..., Any]) -> Task[..., Any]:
        if known := self.tasks.get(task.kind):
            raise InvalidInput(f"this app already has a task {task.kind!r}, in {known.__module__}: rename one")
        self._share_limits(task.limits)
        self.tasks[task.kind] = task
        self.client.results[task.kind] = lambda: task.result
        return task

    def _share_limits(self, limits: Sequence[Limit]) -> None:
        known = dict(self._limits)
        for limit in limits:
            first = known.setdefault(limit.name, limit)
            if first.describe() != limit.describe():
                raise InvalidInput(
                    f"the limit {limit.name!r} is defined twice, as {first} and as {limit}: define it once, "
                    f"as in `shared = {first}`, and give each task `limits=[shared]`"
                )
        self._limits = known


def _checked_hook(hook: Hook, role: str) -> Hook:
    if not (inspect.isgeneratorfunction(hook) or inspect.isasyncgenfunction(hook)):
        raise InvalidInput(f"@app.{role} takes a generator function that yields once, with no @contextmanager on it")
    return hook
