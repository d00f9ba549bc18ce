"""The supervisor, on a thread and an event loop of its own, so that the host cannot keep it from its duties."""

import asyncio
import contextlib
import logging
import threading
from concurrent.futures import Future
from typing import Any

import uvloop

from surefoot._app.registry import Registry
from surefoot._worker.embedded.deferring import deferred_logging
from surefoot._worker.embedded.spawner import LocalSpawner
from surefoot._worker.pool.runner_pool import RunnerPool
from surefoot._worker.runner.execution import Executor
from surefoot._worker.settings import Settings
from surefoot._worker.supervisor.supervisor import Supervisor

log = logging.getLogger("surefoot")

_LOOK_AT_HOST_EVERY = 0.5


class SupervisorThread:
    """`start` and `drain` are for the host's loop."""

    def __init__(self, settings: Settings, app: Registry, executor: Executor, manifest: dict[str, Any]) -> None:
        self._settings = settings
        self._spawner = LocalSpawner(app, executor, manifest, self._let_host_go)
        self._loop = uvloop.new_event_loop()
        self._stop, self._hurry = asyncio.Event(), asyncio.Event()
        self._started: Future[None] = Future()
        self._left: Future[None] = Future()  # the host need wait no longer
        for future in self._started, self._left:
            future.set_running_or_notify_cancel()  # or a host that is cancelled would cancel it
        self._has_stubborn_jobs = False

    async def start(self) -> None:
        threading.Thread(target=self._run, name="surefoot-supervisor", daemon=True).start()
        try:
            await asyncio.wrap_future(self._started)
        except asyncio.CancelledError:
            self._set(self._stop, self._hurry)
            if self._started.done() and not self._started.exception():  # jobs may have started
                await self.drain()
            raise

    async def drain(self) -> None:
        """Cancelling this ends the grace, as a second signal does."""
        self._set(self._stop)
        try:
            await asyncio.wrap_future(self._left)
        except asyncio.CancelledError:
            self._set(self._hurry)
            await asyncio.wrap_future(self._left)
            raise
        finally:
            if self._has_stubborn_jobs:
                log.error("some jobs have not stopped: this worker keeps its lease until they end or the process exits")

    def _set(self, *events: asyncio.Event) -> None:
        for event in events:
            with contextlib.suppress(RuntimeError):  # the thread has ended
                self._loop.call_soon_threadsafe(event.set)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.run(self._supervise())
            except BaseException as error:
                if self._left.done():
                    raise
                (self._left if self._started.done() else self._started).set_exception(error)
            else:
                if not self._left.done():
                    self._left.set_result(None)

    async def _supervise(self) -> None:
        runner_pool = RunnerPool(self._settings, self._spawner)
        with deferred_logging(), contextlib.closing(runner_pool):
            runner_pool.review()
            supervisor = Supervisor(self._settings, runner_pool, await runner_pool.manifest)
            await supervisor.register()
            self._started.set_result(None)
            self._watch_host()
            await supervisor.serve(self._stop, self._hurry)

    def _watch_host(self) -> None:
        if self._spawner.executor.loop.is_closed():
            self._set(self._stop, self._hurry)
        else:
            self._loop.call_later(_LOOK_AT_HOST_EVERY, self._watch_host)

    def _let_host_go(self) -> None:
        if not self._left.done():
            self._has_stubborn_jobs = True
            self._left.set_result(None)
