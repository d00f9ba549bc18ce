"""The backend that `TASKS` names."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.core import checks as system
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.utils import timezone

from surefoot._client.options import Job
from surefoot._client.task import Task
from surefoot._common import validation
from surefoot.contrib.django import declaring, finding, results
from surefoot.contrib.django.configuration import is_imported_by_workers
from surefoot.contrib.django.finding import DjangoTask
from surefoot.contrib.django.framework import (
    BaseTaskBackend,
    InvalidTask,
    InvalidTaskBackend,
    normalize_json,
    task_enqueued,
)
from surefoot.contrib.django.hosting import APP_NAME, DjangoApp, app_for
from surefoot.contrib.django.reading import read_result
from surefoot.contrib.django.results import Result

_OPTIONS = ("DATABASE", "IMPORTS")

# By backend and function: the task as its module has it, and the surefoot task that runs it.
_declared: dict[tuple[str, str, object], tuple[DjangoTask, Task[..., Any]]] = {}


class Backend(BaseTaskBackend):
    """The backend to name in Django's `TASKS` setting. See docs/how-to/django.md."""

    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    @property
    def database(self) -> str:
        return self.options.get("DATABASE", DEFAULT_DB_ALIAS)  # type: ignore[no-any-return]

    @property
    def imported_by_workers(self) -> list[str]:
        return list(self.options.get("IMPORTS", ()))

    @property
    def app(self) -> DjangoApp:
        """The surefoot app on this backend's database."""
        return app_for(self.database)

    def enqueue(self, task: DjangoTask, args: Any, kwargs: Any) -> Any:
        app = self.app
        if not app.eager:
            return self._enqueue(app, task, args, kwargs)
        # The job runs at the end of the block, and so after its `task_enqueued`.
        with transaction.atomic(self.database) if app.client.connection else contextlib.nullcontext():
            result = self._enqueue(app, task, args, kwargs)
        result.refresh()
        return result

    def _enqueue(self, app: DjangoApp, task: DjangoTask, args: Any, kwargs: Any) -> Result:
        [handle] = app.enqueue_many([self.job(task, args, kwargs)])
        result = results.new_result(task, str(handle.id), args, kwargs)
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Result:
        return read_result(self.app, result_id, self.app.client.connection)

    def job(self, task: DjangoTask, args: Any, kwargs: Any) -> Job[Any]:
        self.validate_task(task)
        key = self.alias, self.database, task.func
        declared, runner = _declared.get(key) or _declared.setdefault(key, self._declare(task))

        payload = {"args": normalize_json(args), "kwargs": normalize_json(kwargs)}
        if runner.kind != task.module_path:
            payload["task"] = task.module_path
        if changed := results.changes(declared, task):
            payload["using"] = changed
        if not changed and "task" not in payload:
            return runner.job(**payload)
        run_at = task.run_after
        if run_at and timezone.is_naive(run_at):  # Django allows that without USE_TZ
            run_at = timezone.make_aware(run_at, timezone.get_default_timezone())
        return runner.using(queue=task.queue_name, priority=int(task.priority), run_at=run_at).job(**payload)

    def check(self, **kwargs: Any) -> list[system.CheckMessage]:
        return [system.Error(message, id=f"surefoot.E{number:03}") for number, message in self._faults()]

    def _declare(self, task: DjangoTask) -> tuple[DjangoTask, Task[..., Any]]:
        path, module = task.module_path, task.func.__module__
        remedy = f"move it to an app's tasks.py, or add {module!r} to TASKS[{self.alias!r}]['OPTIONS']['IMPORTS']."
        if (declared := finding.find_task(path)) is None:
            raise InvalidTask(f"A worker could not import {path}: define it with @task in a module, such as tasks.py.")
        if is_imported_by_workers(module):
            return declared, declaring.declare(self.app, declared)
        if not finding.may_import(path):
            raise InvalidTask(f"A worker could not import {path}, since its source does not show @task on it: {remedy}")
        if declaring.options_of(task):
            raise InvalidTask(f"{path} has @options, so workers must know it when they start: {remedy}")
        return declared, declaring.declare_on_demand(self.app, on_loop=inspect.iscoroutinefunction(task.func))

    def _faults(self) -> Iterator[tuple[int, str]]:
        here = f"TASKS[{self.alias!r}]"
        if not apps.is_installed(APP_NAME):
            yield 1, f"{here} needs {APP_NAME!r} in INSTALLED_APPS, for its schema and its commands."
        for name in sorted(self.options.keys() - _OPTIONS):
            hint = validation.suggestion(name.upper(), _OPTIONS) or f": they are {' and '.join(_OPTIONS)}."
            yield 2, f"{name!r} is none of the OPTIONS of {here}{hint}"
        if self.database not in connections or connections[self.database].vendor != "postgresql":
            yield 3, f"{here} needs DATABASES[{self.database!r}] to be PostgreSQL; OPTIONS['DATABASE'] names another."
        if isinstance(self.options.get("IMPORTS"), str):
            yield 4, f"The IMPORTS of {here} must be a list of module names."


def as_job(task: DjangoTask, /, *args: Any, **kwargs: Any) -> Job[Any]:
    """A call of a Django task, for `app.cron()`, `app.enqueue_many()` and `gather()`."""
    if not isinstance(backend := task.get_backend(), Backend):
        raise InvalidTaskBackend(f"TASKS[{task.backend!r}] is not a surefoot backend.")
    return backend.job(task, args, kwargs)
