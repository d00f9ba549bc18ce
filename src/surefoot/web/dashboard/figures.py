"""The sums over many jobs, whose cost grows with a backlog or a flood of failures."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from surefoot._client import encryption
from surefoot._common.records import JobInfo
from surefoot._db import jobs, overview
from surefoot._db.overview import TaskFigures, Trouble
from surefoot.web.dashboard.chart import PERIODS, WINDOWS, Chart, Window
from surefoot.web.service import Service

T = TypeVar("T")

_QUICK = 0.1  # seconds
_OLDEST_SHOWN = 120.0
_GROUPS_WITH_JOBS = 20
SAMPLE = 1000  # jobs of a kind whose times are read


class Figure(Generic[T]):
    """While it is quick to count, each page gets it fresh.

    Otherwise pages get the last count, and however many are open, counting takes a fifth of the time at most.
    """

    def __init__(self, count: Callable[[], Awaitable[T]]) -> None:
        self._count = count
        self._task: asyncio.Task[None] | None = None
        self._value: T | None = None
        self._error: Exception | None = None
        self._counted_at = self._took = 0.0

    def forget(self) -> None:
        self._task = self._value = None

    async def read(self, patience: float = _QUICK) -> T | None:
        """None until there is a count."""
        age, task = time.monotonic() - self._counted_at, self._task
        if age > _OLDEST_SHOWN + 5 * self._took:
            self._value = None
        is_slow = self._took > _QUICK and self._value is not None
        if task and task.get_loop() is not asyncio.get_running_loop():  # as under a test client
            task = None
        if task is None or (task.done() and not (is_slow and age < 4 * self._took)):
            task, is_slow = asyncio.create_task(self._refresh()), False  # it may have become quick again
            self._task = task
        if not is_slow:
            await asyncio.wait([task], timeout=patience)
        if self._error and self._value is None:
            raise self._error
        return self._value

    async def _refresh(self) -> None:
        began, value, error = time.monotonic(), None, None
        self._error = None
        try:
            value = await self._count()
        except Exception as caught:
            error = caught
        if self._task is asyncio.current_task():  # or else the jobs have changed since it began
            self._value, self._error, self._counted_at = value, error, time.monotonic()
            self._took = self._counted_at - began


class Group(NamedTuple):
    trouble: Trouble
    jobs: list[JobInfo]  # a few


class Figures:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.backlog = Figure(lambda: jobs.backlog(service.pool))
        self.groups = Figure(self._groups)
        self.per_minute = Figure(lambda: overview.ended_within(service.pool, 60))
        self.charts = {name: Figure(partial(self._chart, window)) for name, window in WINDOWS.items()}
        self.tasks = {name: Figure(partial(self._tasks, window)) for name, window in WINDOWS.items()}

    def forget(self) -> None:
        """After an action, whose effect the next page must show."""
        figures: list[Figure[Any]] = [self.backlog, self.groups, self.per_minute]
        for figure in *figures, *self.charts.values(), *self.tasks.values():
            figure.forget()

    async def needing(self) -> int | None:
        """How many jobs wait for a person."""
        queues = await self.backlog.read(0.02)
        return None if queues is None else sum(queue.failed + queue.uncertain for queue in queues)

    async def _chart(self, window: Window) -> Chart:
        return Chart(window, await overview.throughput(self._service.pool, window.seconds, PERIODS))

    async def _tasks(self, window: Window) -> list[TaskFigures]:
        return await overview.task_figures(self._service.pool, window.minutes * 60, SAMPLE)

    async def _groups(self) -> list[Group]:
        pool = self._service.pool
        troubles = await overview.troubles(pool)
        ids = [job_id for trouble in troubles[:_GROUPS_WITH_JOBS] for job_id in trouble.newest]
        found = {str(job.id): job for job in await encryption.read_jobs(pool, ids, awaited=True, load=lambda _: None)}
        return [Group(trouble, [found[each] for each in trouble.newest if each in found]) for trouble in troubles]
