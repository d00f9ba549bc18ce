"""What an app has declared, and where its database is: all that a worker needs of it."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from psycopg.conninfo import conninfo_to_dict

from surefoot._client import enqueueing
from surefoot._client.client import Client
from surefoot._client.options import Job
from surefoot._client.task import Task
from surefoot._db.address import parse_url
from surefoot._db.conninfo import Conninfo, Password, credentials_from


class Schedule(NamedTuple):
    expression: str
    tz: str
    job: Job[Any]


class Registry:
    """The base of `App`, which fills it. `App` can start a worker, so a worker knows only this."""

    def __init__(
        self, url: str | None, password: Password | None, task_url: str | None, task_password: Password | None
    ) -> None:
        self.client = Client(url, password)
        self.task_url = task_url
        self._task_password = task_password
        self.tasks: dict[str, Task[..., Any]] = {}
        self.schedules: dict[str, Schedule] = {}
        self._cron_jobs: dict[Job[Any], Job[Any]] = {}
        self._workers = 0  # that have read `schedules` in this process
        self._declaring_thread = threading.get_ident()
        self.middlewares: list[Callable[..., Any]] = []
        self.lifespans: list[Callable[..., Any]] = []

    @property
    def task_conninfo(self) -> str:
        """Where `ctx.conn` connects. A `task_url` with no password, in it or beside it, takes the app's."""
        if self.task_url is None:
            return self.client.database.address.conninfo
        conninfo = parse_url(self.task_url, "task_url")
        if self._task_password is None and "password" not in conninfo_to_dict(conninfo):
            return Conninfo(conninfo, credentials_from(self.client.password))
        return Conninfo(conninfo, credentials_from(self._task_password))

    def count_worker(self, change: int) -> None:
        """A worker in this process has read the app's schedules, or has ended."""
        self._workers += change

    def cron_job(self, name: str) -> Job[Any]:
        """As the `on_enqueue` hooks leave it. They see it once, at first use, since they may be declared after it."""
        schedule = self.schedules[name]
        if schedule.job not in self._cron_jobs:
            [self._cron_jobs[schedule.job]] = enqueueing.through_hooks(self.client.on_enqueue, [schedule.job])
        return self._cron_jobs[schedule.job]
