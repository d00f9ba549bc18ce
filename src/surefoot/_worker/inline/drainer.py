"""Running an app's jobs until none is due."""

import asyncio
import contextvars
import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from surefoot._app.registry import Registry
from surefoot._common import validation
from surefoot._db.session import blocking
from surefoot._worker.inline.portal import Portal, shared_loop
from surefoot._worker.inline.worker import JobRun, Worker
from surefoot.errors import Snooze, WrongState

_MOST_RUNS = 10_000

queues_of_tests: "dict[Registry, Drainer]" = {}


class Drainer:
    def __init__(self, app: Registry, *, has_clock: bool = False) -> None:
        self._worker = Worker(app, has_clock=has_clock)
        self._draining = False
        blocking(self._worker.publish())

    def drain(self, *, limit: int | None = None, raise_errors: bool = False) -> list[JobRun]:
        """Run jobs one at a time, until none is due, one crashes, or `limit` have run. A batch counts as one.

        A task's exception has its usual effect on the job. With `raise_errors`, it is then raised here too.
        """
        drain = partial(self._drain, Portal(shared_loop()), limit, raise_errors)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as thread:  # a sync task expects a thread on which no loop runs
                return thread.submit(partial(contextvars.copy_context().run, drain)).result()
        return contextvars.copy_context().run(drain)

    async def adrain(self, *, limit: int | None = None, raise_errors: bool = False) -> list[JobRun]:
        """`drain`, with async tasks and lifespans on the test's own event loop."""
        portal = Portal(asyncio.get_running_loop())
        draining = asyncio.ensure_future(asyncio.to_thread(self._drain, portal, limit, raise_errors))
        try:
            return await asyncio.shield(draining)
        except asyncio.CancelledError:
            portal.abandon()
            await asyncio.gather(draining, return_exceptions=True)  # it needs this loop to leave the lifespans
            raise

    def _drain(self, portal: Portal, limit: int | None, raise_errors: bool) -> list[JobRun]:
        if limit is not None:
            validation.integer("limit", limit, lowest=1)
        if self._draining:
            raise WrongState("this queue is being drained already: that drain() also runs the jobs that come meanwhile")
        done: list[JobRun] = []
        error: BaseException | None = None
        turns = 0
        self._draining = True
        try:
            with self._worker.working(portal) as due:
                for runs in itertools.islice(due, limit or _MOST_RUNS):
                    done += runs
                    turns += 1
                    if raise_errors:
                        error = next((e for run in runs if not isinstance(e := run.exception, Snooze | None)), None)
                    if runs[0].crashed or error is not None:
                        break
        finally:
            self._draining = False
        if error is not None:
            raise error
        if limit is None and turns == _MOST_RUNS:
            raise WrongState(
                f"drain() stopped after {_MOST_RUNS} runs, the last of {done[-1].job.kind}: "
                "if jobs are meant to go on for so long, pass it a limit"
            )
        return done

    def _close(self) -> None:
        blocking(self._worker.leave())
        if missed := self._worker.crashes:
            raise AssertionError(f"no run reached the planned crash of {' or of '.join(map(str, missed))}")
