"""Eager mode: whoever enqueues a job drains the queue, as soon as that job has committed."""

import asyncio
import contextlib
import threading
from collections.abc import Generator
from contextvars import Context, ContextVar

from surefoot._app.registry import Registry
from surefoot._client import boundaries, frameworks
from surefoot._worker.inline import commits
from surefoot._worker.inline.drainer import Drainer, queues_of_tests

_inside_drain = ContextVar("inside_drain", default=False)


class Eager:
    """Jobs get none of the caller's context variables, as on a worker."""

    def __init__(self, app: Registry) -> None:
        self._app = app
        self._turn = threading.Lock()
        self._has_news = False
        frameworks.watch_commits()

    async def prepare(self, *, awaited: bool) -> None:
        if (framework := frameworks.in_use()) and not (self._is_needless() or self._turn.locked()):
            await framework.join_test(self._app, awaited=awaited)

    async def run_jobs(self, conn: object = None, *, awaited: bool) -> None:
        if self._is_needless():
            return
        await commits.call_again_after_commit(conn, self.run_jobs)
        if awaited:
            await asyncio.create_task(self._adrain(), context=Context())
        else:
            self._drain_outside_atomic()

    def _is_needless(self) -> bool:
        """What a job or a lifespan enqueues is run by the drain or the worker that it is part of."""
        queue = queues_of_tests.get(self._app)
        return bool(
            boundaries.enclosing() or _inside_drain.get() or (queue and queue._draining and not self._turn.locked())
        )

    def _drain_outside_atomic(self) -> None:
        if (framework := frameworks.in_use()) and framework.put_off(self._drain_outside_atomic):
            return
        if not self._is_needless():
            Context().run(self._drain)

    def _drain(self) -> None:
        with contextlib.closing(self._turns()) as turns:
            for queue in turns:
                queue.drain()

    async def _adrain(self) -> None:
        with contextlib.closing(self._turns()) as turns:
            for queue in turns:
                await queue.adrain()

    def _turns(self) -> Generator[Drainer, None, None]:
        """A test's queue has one drain at a time. A caller who finds one under way has it look once more."""
        _inside_drain.set(True)
        if queue := queues_of_tests.get(self._app):
            self._has_news = True
            while self._has_news and self._turn.acquire(blocking=False):
                try:
                    self._has_news = False
                    yield queue
                finally:
                    self._turn.release()
            return
        queue = Drainer(self._app)
        try:
            yield queue
        finally:
            queue._close()
