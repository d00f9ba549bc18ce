"""What a task gets as its first argument."""

import builtins
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable, Mapping
from functools import cached_property
from math import isfinite
from typing import Any, Literal, ParamSpec, TypeVar, overload
from uuid import UUID, uuid5

import psycopg

from surefoot._client import meta
from surefoot._client.options import Job
from surefoot._client.policy import Limit, Retry
from surefoot._common import interruptible, validation
from surefoot._common.validation import Duration
from surefoot._db.session import blocking
from surefoot._run.run import Run
from surefoot._run.steps import Journal
from surefoot._run.streams import Emitter
from surefoot.errors import Fail, JobFailed
from surefoot.files import AsyncFiles, Files

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_MESSAGE = 1000


class _Done:
    def __await__(self) -> Generator[None, None, None]:
        yield from ()


_DONE = _Done()


class _StepCaller:
    _retry: Retry | None = None
    _timeout: Duration | None = None

    def __init__(self, run: Run, retry: Retry | None, timeout: Duration | None) -> None:
        self._run, self._retry, self._timeout = run, retry, timeout

    @property
    def _journal(self) -> Journal:
        run = self._run
        journal: Any = run.journal or vars(run).setdefault("journal", Journal(run))  # atomic, for steps in threads
        return journal  # type: ignore[no-any-return]

    def _step(
        self, name: str, fn: Callable[..., Any], args: Any, kwargs: Any, *, once: bool
    ) -> Coroutine[Any, Any, Any]:
        return self._journal.step(name, fn, args, kwargs, once=once, retry=self._retry, timeout=self._timeout)


class _BaseContext:
    def __init__(self, run: Run, arguments: Mapping[str, Any]) -> None:
        self._run = run
        self._arguments = arguments

    @property
    def id(self) -> UUID:
        """The job's id."""
        return UUID(self._run.id)

    @property
    def kind(self) -> str:
        """The name of the job's task."""
        return self._run.task.kind

    @property
    def tenant(self) -> str | None:
        """The job's tenant, or None."""
        return self._run.tenant

    @property
    def attempt(self) -> int:
        """Counts this job's runs from 1, and never falls."""
        return self._run.attempt

    @property
    def failures(self) -> int:
        """The attempts that this job has spent. Snoozes and waits spend none, and a retry by a person restores all."""
        return self._run.extras.get("failures", 0)

    @property
    def is_last_attempt(self) -> bool:
        """Whether an error now would end the job, even one that its `Retry` covers."""
        retry = self._run.task.retry_if_any
        return retry is None or self.failures + 1 >= self._run.extras.get("attempts", retry.attempts)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the task is called with, by name, for a middleware to read."""
        return dict(self._arguments)

    @cached_property
    def meta(self) -> dict[str, Any]:
        """The job's metadata. It is this run's own copy: changes are neither stored nor inherited."""
        return meta.decode(self._run.meta)

    @property
    def restored(self) -> bool:
        """Whether this job may already have run, in a past that a restore or a failover has undone."""
        return self._run.restored

    def idempotency_key(self, name: str) -> str:
        """A UUID that is the same in every run of this job, for an outside service that takes one."""
        return str(uuid5(self.id, validation.label("an idempotency key's name", name)))

    @property
    def _conn(self) -> Any:
        if self._run.conn is None:
            raise Fail("error", f"only a transactional task has ctx.conn: give {self.kind} guarantee='transactional'")
        return self._run.conn

    def _emit(self, name: str, value: object) -> Emitter | None:
        """Returns the emitter if the task should wait for it."""
        run = self._run
        emitter: Any = run.emitter or vars(run).setdefault("emitter", Emitter(run))  # atomic, for threads
        emitter.emit(name, value)
        return emitter if emitter.is_behind else None

    def _progress(self, done: float, total: float | None, message: str | None) -> None:
        if not (isfinite(done) and (total is None or isfinite(total))):
            validation.refuse("progress", "in finite numbers", (done, total))
        run = self._run
        if message is not None and len(message := str(message)) > _LONGEST_MESSAGE:
            message = message[: _LONGEST_MESSAGE - 1] + "\N{HORIZONTAL ELLIPSIS}"
        run.progress = done, total, message
        if not run.progress_is_news:
            run.progress_is_news = True
            run.on_progress(run)


class _SyncBase(_BaseContext):
    @property
    def conn(self) -> psycopg.Connection[Any]:
        """The transaction that commits together with the job's result, or in a batch with those of all its jobs."""
        return self._conn  # type: ignore[no-any-return]

    @property
    def files(self) -> Files:
        """The file store. A job with a tenant reaches only that tenant's files."""
        interruptible.entering(1)
        return self._run.files


class _AsyncBase(_BaseContext):
    @property
    def conn(self) -> psycopg.AsyncConnection[Any]:
        """`Context.conn`, for an async task."""
        return self._conn  # type: ignore[no-any-return]

    @property
    def files(self) -> AsyncFiles:
        """`Context.files`, for an async task."""
        return AsyncFiles(self._run.files)


class Steps(_StepCaller):
    """What `ctx.using` returns in a sync task."""

    def step(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `fn` and store its value. Later runs of the job return that value without calling `fn` again."""
        return blocking(self._step(name, fn, args, kwargs, once=False))  # type: ignore[no-any-return]

    def once(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """A step that is never entered twice. Unless it returns or says that nothing was done, the job is uncertain."""
        return blocking(self._step(name, fn, args, kwargs, once=True))  # type: ignore[no-any-return]


class AsyncSteps(_StepCaller):
    """What `ctx.using` returns in an async task."""

    @overload
    async def step(self, name: str, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def step(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def step(self, name: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`Context.step`, for an async task."""
        return await self._step(name, fn, args, kwargs, once=False)

    @overload
    async def once(self, name: str, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def once(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def once(self, name: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`Context.once`, for an async task."""
        return await self._step(name, fn, args, kwargs, once=True)


class Context(_SyncBase, Steps):
    """The first argument of a sync task.

    `step`, `once`, `sleep`, `wait_for`, `gather` and `acquire` are durable calls, which only an at-least-once task may
    make. See docs/how-to/steps.md.
    """

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Report progress. It is cheap enough for a tight loop: a few values a second are stored, and always the last.

        A message of over 1,000 characters is cut to that, and ends in an ellipsis.
        """
        self._progress(done, total, message)

    def emit(self, name: str, value: object) -> None:
        """Append a JSON value to the job's stream of this name, for `Handle.stream`. See docs/how-to/streams.md."""
        interruptible.entering(1)
        if emitter := self._emit(name, value):
            blocking(emitter.flush())

    def using(self, *, retry: Retry | None = None, timeout: Duration | None = None) -> Steps:
        """For one `step`: tries of its own, and the seconds that each may take. A `once` takes only the timeout."""
        return Steps(self._run, retry, timeout)

    def sleep(self, name: str, seconds: Duration) -> None:
        """Suspend the job for this long."""
        blocking(self._journal.sleep(name, seconds))

    def acquire(self, name: str, limit: Limit, cost: float = 1) -> None:
        """Take `cost` from a limit's rate, across all workers and in order of arrival. A long wait suspends the job."""
        blocking(self._journal.acquire(name, limit, cost))

    @overload
    def wait_for(self, name: str, type: builtins.type[T], timeout: Duration | None = None) -> T: ...
    @overload
    def wait_for(self, name: str, type: Any = ..., timeout: Duration | None = None) -> Any: ...
    def wait_for(self, name: str, type: Any = Any, timeout: Duration | None = None) -> Any:
        """Suspend the job until it has a signal of this name, and return its value. Raises `WaitTimeout`."""
        return blocking(self._journal.wait_for(name, type, timeout))

    @overload
    def gather(self, name: str, jobs: Iterable[Job[T]], *, return_exceptions: Literal[False] = False) -> list[T]: ...
    @overload
    def gather(self, name: str, jobs: Iterable[Job[T]], *, return_exceptions: bool) -> list[T | JobFailed]: ...
    def gather(self, name: str, jobs: Iterable[Job[Any]], *, return_exceptions: bool = False) -> list[Any]:
        """Enqueue children, suspend until all have ended, and return their results.

        If one did not succeed, it raises `JobFailed` or, with `return_exceptions`, returns that error in its place.
        """
        return blocking(self._journal.gather(name, jobs, bool(return_exceptions)))


class AsyncContext(_AsyncBase, AsyncSteps):
    """The first argument of an async task. It has the members of `Context`, and those that do I/O are awaited."""

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> Awaitable[None]:
        """Takes effect whether or not it is awaited, so callbacks can use it too."""
        self._progress(done, total, message)
        return _DONE

    def emit(self, name: str, value: object) -> Awaitable[None]:
        """Takes effect whether or not it is awaited. Awaiting it slows a task that is far ahead of the database."""
        return self._emit(name, value) or _DONE

    def using(self, *, retry: Retry | None = None, timeout: Duration | None = None) -> AsyncSteps:
        """`Context.using`, for an async task."""
        return AsyncSteps(self._run, retry, timeout)

    async def sleep(self, name: str, seconds: Duration) -> None:
        """`Context.sleep`, for an async task."""
        await self._journal.sleep(name, seconds)

    async def acquire(self, name: str, limit: Limit, cost: float = 1) -> None:
        """`Context.acquire`, for an async task."""
        await self._journal.acquire(name, limit, cost)

    @overload
    async def wait_for(self, name: str, type: builtins.type[T], timeout: Duration | None = None) -> T: ...
    @overload
    async def wait_for(self, name: str, type: Any = ..., timeout: Duration | None = None) -> Any: ...
    async def wait_for(self, name: str, type: Any = Any, timeout: Duration | None = None) -> Any:
        """`Context.wait_for`, for an async task."""
        return await self._journal.wait_for(name, type, timeout)

    @overload
    async def gather(
        self, name: str, jobs: Iterable[Job[T]], *, return_exceptions: Literal[False] = False
    ) -> list[T]: ...
    @overload
    async def gather(self, name: str, jobs: Iterable[Job[T]], *, return_exceptions: bool) -> list[T | JobFailed]: ...
    async def gather(self, name: str, jobs: Iterable[Job[Any]], *, return_exceptions: bool = False) -> list[Any]:
        """`Context.gather`, for an async task."""
        return await self._journal.gather(name, jobs, bool(return_exceptions))
