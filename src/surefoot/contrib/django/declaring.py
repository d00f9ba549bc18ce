"""The surefoot task behind a Django task."""

import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar, Unpack

from asgiref.sync import sync_to_async

from surefoot._app.app import App
from surefoot._client.policy import Retry
from surefoot._client.task import Task, TaskOptions
from surefoot._common import validation
from surefoot._run.context import AsyncContext, Context
from surefoot.contrib.django import framework
from surefoot.contrib.django.finding import DjangoTask, find_task
from surefoot.contrib.django.hosting import DjangoApp
from surefoot.contrib.django.reading import ON_DEMAND, ON_DEMAND_ASYNC, read_result
from surefoot.contrib.django.results import Result, variant
from surefoot.contrib.django.running import Attempt
from surefoot.errors import Fail, InvalidInput

F = TypeVar("F")

_NO_RETRY = Retry(attempts=1)
_declaring = threading.Lock()  # a web server's threads may meet a task at the same time


def options(**given: Unpack[TaskOptions]) -> Callable[[F], F]:
    """surefoot's options for a Django task. Other backends ignore them, so tests can still use Django's own."""
    for name in given.keys() - TaskOptions.__optional_keys__:
        known = sorted(TaskOptions.__optional_keys__)
        hint = (
            validation.suggestion(name, known) or f": it takes {', '.join(known)}; queue_name and priority go in @task"
        )
        raise InvalidInput(f"@options has no option {name!r}{hint}")

    def decorate(task_or_function: Any) -> Any:
        function: Any = task_or_function.func if isinstance(task_or_function, framework.Task) else task_or_function
        App().task(function.__name__, **given)(lambda ctx: None)  # refuse now what would be refused later
        function.surefoot_options = given
        return task_or_function

    return decorate


def options_of(task: DjangoTask) -> TaskOptions:
    return getattr(task.func, "surefoot_options", TaskOptions())


def declare(app: DjangoApp, task: DjangoTask) -> Task[..., Any]:
    """Under its own path as the kind. `task` must be as its module has it, and no variant."""
    given: dict[str, Any] = {"queue": task.queue_name, "priority": int(task.priority), **options_of(task)}
    # In a transactional task the coroutine is run from the job's thread, which then serves its ORM calls.
    on_loop = inspect.iscoroutinefunction(task.func) and given.get("guarantee") != "transactional"
    return _declare(app, task.module_path, _function(app, task, on_loop=on_loop), given)


def declare_on_demand(app: DjangoApp, *, on_loop: bool) -> Task[..., Any]:
    return _declare(app, ON_DEMAND_ASYNC if on_loop else ON_DEMAND, _function(app, None, on_loop=on_loop), {})


def _declare(app: DjangoApp, kind: str, function: Callable[..., Any], given: dict[str, Any]) -> Task[..., Any]:
    if given.get("guarantee") != "at_most_once":
        given.setdefault("retry", _NO_RETRY)
    with _declaring:
        return app.tasks.get(kind) or app.task(kind, **given)(function)


def _function(app: DjangoApp, declared: DjangoTask | None, *, on_loop: bool) -> Callable[..., Any]:
    """Its parameters are the payload of every Django task."""

    def so_far(ctx: Context | AsyncContext) -> Result:
        """Not on Django's connection, where a transactional task may yet choose its isolation level."""
        return read_result(app, str(ctx.id))

    def run(
        ctx: Context,
        args: list[Any] | None = None,
        kwargs: dict[str, Any] | None = None,
        using: dict[str, Any] | None = None,
        task: str = "",
    ) -> Any:
        attempt = Attempt(ctx, variant(declared or _import(task), using), args or (), kwargs or {})
        return attempt.run(so_far(ctx) if ctx.attempt > 1 else None)

    async def arun(
        ctx: AsyncContext,
        args: list[Any] | None = None,
        kwargs: dict[str, Any] | None = None,
        using: dict[str, Any] | None = None,
        task: str = "",
    ) -> Any:
        attempt = Attempt(ctx, variant(declared or await sync_to_async(_import)(task), using), args or (), kwargs or {})
        return await attempt.arun(await sync_to_async(so_far)(ctx) if ctx.attempt > 1 else None)

    function = arun if on_loop else run
    if declared:
        function.__module__, function.__doc__ = declared.func.__module__, declared.func.__doc__
    return function


def _import(path: str) -> DjangoTask:
    if (task := find_task(path)) is None:
        raise Fail("bad_payload", f"there is no Django task {path!r}: it was removed, or this worker's code is older")
    if options_of(task).get("guarantee", "at_least_once") != "at_least_once" or options_of(task).get("encrypted"):
        raise Fail("bad_payload", f"this job was enqueued before {path} had its @options: enqueue it again")
    return task
