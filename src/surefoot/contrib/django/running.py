"""Running a Django task as a job, with the context and the signals that Django promises."""

import contextlib
import os
import socket
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.utils import timezone
from django.utils.module_loading import import_string

from surefoot._common import interruptible
from surefoot._run.context import AsyncContext, Context
from surefoot._run.run import Suspend
from surefoot.contrib.django import framework, results
from surefoot.contrib.django.finding import DjangoTask
from surefoot.contrib.django.framework import TaskError, TaskResultStatus, normalize_json, task_finished, task_started
from surefoot.contrib.django.results import Result, update
from surefoot.contrib.django.transactions import outlasting
from surefoot.errors import Snooze

if TYPE_CHECKING:
    _BaseContext = framework.TaskContext[..., Any]
else:
    _BaseContext = framework.TaskContext

_HOST = socket.gethostname()


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskContext(_BaseContext):  # type: ignore[misc]
    """What a task with `takes_context` gets."""

    job: Any  # surefoot's own context: a `Context`, or in an async task an `AsyncContext`


class Attempt:
    def __init__(
        self, ctx: Context | AsyncContext, task: DjangoTask, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        self._task = task
        self._sender = import_string(settings.TASKS[task.backend]["BACKEND"])
        now = timezone.now()
        self._result = results.new_result(
            task,
            str(ctx.id),
            args,
            kwargs,
            status=TaskResultStatus.RUNNING,
            started_at=now,
            last_attempted_at=now,
            worker_ids=[*[results.UNKNOWN_WORKER] * (ctx.attempt - 1), f"{_HOST}:{os.getpid()}"],
        )
        context = [TaskContext(task_result=self._result, job=ctx)] if task.takes_context else []
        self._args = [*context, *args]
        self._kwargs = kwargs

    def run(self, earlier: Result | None) -> Any:
        self._start(earlier)
        with contextlib.ExitStack() as stack:
            (outlasting.get() or stack).enter_context(self._finishing())
            return self._returned(interruptible.call(self._task.call, self._args, self._kwargs))

    async def arun(self, earlier: Result | None) -> Any:
        """Receivers are sync code that may use the ORM, so they run on the job's thread."""
        await sync_to_async(self._start)(earlier)
        try:
            value = self._returned(await self._task.acall(*self._args, **self._kwargs))
        except BaseException as error:
            await sync_to_async(self._finish)(error)
            raise
        await sync_to_async(self._finish)(None)
        return value

    def _start(self, earlier: Result | None) -> None:
        if earlier:
            update(self._result, started_at=earlier.started_at, errors=earlier.errors)
        task_started.send_robust(self._sender, task_result=self._result)

    def _returned(self, value: object) -> Any:
        value = normalize_json(value)
        update(self._result, _return_value=value)
        return value

    @contextlib.contextmanager
    def _finishing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._finish(error)
            raise
        self._finish(None)

    def _finish(self, error: BaseException | None) -> None:
        """With an error, this runs while it is being handled: receivers look for it in `sys.exc_info()`."""
        if isinstance(error, Snooze | Suspend):
            return
        if error is not None:
            results.note_class(error)
            text = "".join(traceback.format_exception(error))
            self._result.errors.append(TaskError(exception_class_path=results.class_path(error), traceback=text))
        status = TaskResultStatus.SUCCESSFUL if error is None else TaskResultStatus.FAILED
        update(self._result, status=status, finished_at=timezone.now())
        task_finished.send_robust(self._sender, task_result=self._result)
