"""Runners in the host's process. Async jobs run on the host's event loop, sync ones on threads, and none is killed."""

import asyncio
import contextlib
import contextvars
import itertools
import os
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from surefoot._app.registry import Registry
from surefoot._worker import protocol
from surefoot._worker.board import Board
from surefoot._worker.pool.spawner import News, Runner, Spawner
from surefoot._worker.protocol import Report
from surefoot._worker.runner.execution import Executor
from surefoot._worker.runner.outbox import Outbox
from surefoot._worker.runner.slots import Slots

_TIME_TO_STOP = 3.0  # after the grace, and then the host waits no longer


class LocalRunner(Runner):
    """An isolated one has a single seat, like any other, but no process to itself."""

    can_be_killed = False

    def __init__(self, spawner: "LocalSpawner", news: News, *, seats: int, isolated: bool) -> None:
        super().__init__(Board(Board.blank(seats)), isolated=isolated)
        self.pid = os.getpid()
        self.news = news
        self._spawner = spawner
        self._loop = asyncio.get_running_loop()
        self._outbox = Outbox(self._deliver)
        self._slots = spawner.variables.run(
            Slots, spawner.app, spawner.executor, self.board, self._outbox, log_content=False
        )
        self._closed = False
        threading.Thread(
            target=self._outbox.run, args=[self._slots.has_backlog], name="surefoot-outbox", daemon=True
        ).start()

    def send(self, *message: Any) -> None:
        if message == (protocol.EXIT,):
            self._loop.call_soon(self._spawner.reap, self)
            return
        try:
            self._slots.obey(message)
        except RuntimeError:
            if not self._spawner.executor.loop.is_closed():
                raise

    def kill(self) -> None:
        pass

    def close(self) -> None:
        self._closed = True
        self._slots.close()
        self._outbox.close()

    def _deliver(self, reports: list[Report]) -> None:
        with contextlib.suppress(RuntimeError):  # a stray thread's progress, after the worker has ended
            self._loop.call_soon_threadsafe(self._hear, reports)

    def _hear(self, reports: list[Report]) -> None:
        if not self._closed:
            self.news.on_reports(self, reports)


class LocalSpawner(Spawner):
    """Made on the host's loop, whose context variables the jobs get, and from then on used on the supervisor's."""

    def __init__(
        self, app: Registry, executor: Executor, manifest: dict[str, Any], on_stubborn: Callable[[], None]
    ) -> None:
        self.runners: dict[int, LocalRunner] = {}
        self.app = app
        self.executor = executor
        self.variables = contextvars.copy_context()
        self._manifest = manifest
        self._on_stubborn = on_stubborn  # some run goes on after the shutdown has told it to stop
        self._numbers = itertools.count()

    def start(self, news: News, *, seats: int, isolated: bool) -> Runner:
        runner = self.runners[next(self._numbers)] = LocalRunner(self, news, seats=seats, isolated=isolated)
        asyncio.get_running_loop().call_soon(self._welcome, runner)
        return runner

    def reap(self, runner: LocalRunner) -> None:
        for number in [number for number, known in self.runners.items() if known is runner]:
            runner.close()
            runner.news.on_exit(self.runners.pop(number), "ended with its host's event loop")

    def close(self) -> None:
        for runner in self.runners.values():
            runner.close()

    async def outlast_runs(self) -> None:
        deadline = monotonic() + _TIME_TO_STOP
        while busy := [runner for runner in self.runners.values() if runner.seated]:
            if monotonic() >= deadline:
                self._on_stubborn()
            if self.executor.loop.is_closed():
                for runner in busy:
                    if all(claim.route.task["is_async"] for claim in runner.seated.values()):
                        self.reap(runner)  # these can never go on
            await asyncio.sleep(0.01 if monotonic() < deadline else 0.1)

    def _welcome(self, runner: LocalRunner) -> None:
        runner.ready = True
        runner.news.on_ready(runner, self._manifest)
