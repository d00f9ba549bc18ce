"""Tasks, and enqueueing them with their argument types checked."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack

from surefoot._client.client import Client
from surefoot._client.handle import Handle
from surefoot._client.options import Job, JobOptions, with_options
from surefoot._client.policy import GUARANTEES, Guarantee, Limit, Retry
from surefoot._common import validation
from surefoot._common.validation import Duration
from surefoot._db.jobs import Options
from surefoot._db.session import blocking
from surefoot._serialization.codec import Arguments, Codec
from surefoot._serialization.hints import return_annotation, signature, task_parameters
from surefoot.errors import InvalidInput

P = ParamSpec("P")
R = TypeVar("R")


class TaskOptions(TypedDict, total=False):
    """Those of `App.task` that say how a job runs and is kept, for the decorators that pass them on."""

    guarantee: Guarantee
    retry: Retry | None
    timeout: Duration | None
    isolated: bool | None
    on_failure: "Task[..., Any] | None"
    limits: Sequence[Limit]
    keep: Duration | None
    keep_content: Duration | None
    encrypted: bool
    capture_logs: bool


class Call(Generic[P, R]):
    """A task with enqueue options, as `using` returns it. Its methods take the task's arguments, without `ctx`."""

    def __init__(self, task: "Task[P, R]", options: Options, conn: object = None) -> None:
        self._task = task
        self._options = options
        self._conn = conn

    def using(self, *, conn: object = None, **options: Unpack[JobOptions]) -> "Call[P, R]":
        """The same task with other options. With `conn`, the job commits or rolls back with that connection.

        With `conn=False` it commits at once, even inside a transactional task.
        """
        given = with_options(self._options, options, self._task.retry_if_any)
        return Call(self._task, given, self._conn if conn is None else conn)

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Validate the arguments, store a job and return its `Handle`. See docs/enqueueing.md."""
        return blocking(self._enqueue(args, kwargs, awaited=False))

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """The async version of `enqueue`."""
        return await self._enqueue(args, kwargs, awaited=True)

    def job(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Return a `Job` without enqueueing it. This is refused after `using(conn=...)`, since it stores nothing."""
        if self._conn is not None:
            raise InvalidInput("job() stores nothing, so it cannot use conn: pass conn to enqueue_many() instead")
        return self._job(args, kwargs)

    def _job(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Job[R]:
        arguments = self._task.arguments
        return Job(self._options, arguments.encode(arguments.bind(args, kwargs) if args else kwargs))

    async def _enqueue(self, args: tuple[Any, ...], kwargs: dict[str, Any], *, awaited: bool) -> Handle[R]:
        client = self._task.client
        [job_id] = await client.enqueue([self._job(args, kwargs)], self._conn, awaited=awaited)
        return Handle(client, job_id)


class Task(Call[P, R]):
    """A function declared with `@app.task`. It has `kind`, and the methods of `Call`.

    Calling it, as in `task(ctx, ...)`, just calls the function.
    """

    batch_size: int | None = None
    batch_wait = 0.0

    def __init__(
        self,
        client: Client,
        fn: Callable[..., Any],
        kind: str,
        *,
        queue: str,
        priority: int,
        guarantee: Guarantee,
        retry: Retry | None,
        timeout: Duration | None,
        isolated: bool | None,
        on_failure: "Task[..., Any] | None",
        limits: Sequence[Limit],
        keep: Duration | None,
        keep_content: Duration | None,
        encrypted: bool,
        capture_logs: bool,
    ) -> None:
        _check_function(fn, kind)
        _check_policy(kind, guarantee, retry, limits)
        self.client = client
        self.fn = fn
        self.kind = kind
        self.is_async = _is_async(fn)
        self.queue = validation.name("queue", queue)
        self.priority = validation.integer("priority", priority)
        self.guarantee = validation.name("guarantee", guarantee)
        self.retry = retry or Retry()
        self.timeout = None if timeout is None else validation.seconds("timeout", timeout, positive=True)
        self.isolated = guarantee == "at_most_once" if isolated is None else validation.flag("isolated", isolated)
        self.on_failure = None if on_failure is None else _checked_handler(on_failure)
        self.limits = tuple(limits)
        self.keep = None if keep is None else validation.seconds("keep", keep)
        self.keep_content = None if keep_content is None else validation.seconds("keep_content", keep_content)
        self.encrypted = validation.flag("encrypted", encrypted)
        self.capture_logs = validation.flag("capture_logs", capture_logs)
        self.__doc__, self.__module__ = fn.__doc__, fn.__module__

        options: Options = {"kind": kind, "queue": self.queue, "priority": self.priority}
        if self.on_failure:
            options["on_failure"] = self.on_failure.kind
        if self.encrypted:
            options["encrypted"] = True
        super().__init__(self, options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function itself, here and now."""
        return self.fn(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Task {self.kind}>"

    @property
    def options(self) -> Options:
        return self._options

    @property
    def retry_if_any(self) -> Retry | None:
        return None if self.guarantee == "at_most_once" else self.retry

    # Annotations are read at first use, since they may name what the module defines further down.
    @cached_property
    def arguments(self) -> Arguments:
        return Arguments(self.fn, self.kind)

    @cached_property
    def result(self) -> Codec:
        return Codec(return_annotation(self.fn), f"the result of {self.kind}")


def _check_function(fn: Callable[..., Any], kind: str) -> None:
    if not callable(fn) or inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise InvalidInput(f"task {kind} must be a function that returns its result, sync or async")
    parameters = list(signature(fn).parameters.values())
    if not parameters or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
        raise InvalidInput(f"task {kind} must take the context first, as in `def run(ctx: surefoot.Context, ...)`")
    if parameters[0].annotation in (int, str, float, bool, "int", "str", "float", "bool"):
        raise InvalidInput(f"task {kind} must take the context first: add `ctx` before `{parameters[0].name}`")
    for parameter in parameters[1:]:
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise InvalidInput(f"task {kind} gets its arguments by name, so `{parameter}` must be a named parameter")


def _is_async(fn: Callable[..., Any]) -> bool:
    """An async function under a plain decorator is still async, unless it asks for the context of a sync task."""
    if inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__):
        return True
    context = next(iter(signature(fn).parameters.values())).annotation
    asks_for_sync = str(getattr(context, "__name__", context)).rpartition(".")[2] == "Context"
    return inspect.iscoroutinefunction(inspect.unwrap(fn)) and not asks_for_sync


def _check_policy(kind: str, guarantee: str, retry: object, limits: object) -> None:
    if guarantee not in GUARANTEES:
        raise InvalidInput(
            f"guarantee must be one of {', '.join(GUARANTEES)}, not {guarantee!r}"
            + validation.suggestion(str(guarantee), GUARANTEES)
        )
    if not isinstance(retry, Retry | None):
        validation.refuse("retry", "a Retry, such as surefoot.Retry(attempts=5)", retry)
    if retry and guarantee == "at_most_once":
        raise InvalidInput(f"task {kind} runs at most once, so it cannot have retry: raise Snooze if nothing was done")
    if not isinstance(limits, Sequence) or not all(isinstance(limit, Limit) for limit in limits):
        validation.refuse("limits", 'a list such as [surefoot.Limit("llm", concurrency=4)]', limits)


def _checked_handler(handler: "Task[..., Any]") -> "Task[..., Any]":
    if not isinstance(handler, Task):
        validation.refuse("on_failure", "a task", handler)
    try:
        inspect.Signature(task_parameters(handler.fn)).bind(job_id=None)
    except TypeError:
        raise InvalidInput(
            f"{handler.kind} is an on_failure task, so it must take `job_id: UUID` and need no other argument"
        ) from None
    return handler
