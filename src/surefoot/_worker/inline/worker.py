"""The worker behind `drain()`: the real one's parts, taking one job at a time on the caller's thread."""

import asyncio
import bdb
import contextlib
import copy
import math
import os
import secrets
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from surefoot import files
from surefoot._app.manifest import ScheduleSpec, TaskSpec, publish, schedule_specs, task_specs, without_waits
from surefoot._app.registry import Registry
from surefoot._client import frameworks, tracing
from surefoot._client.handle import Handle, kinds_in_drain
from surefoot._common.records import JobInfo
from surefoot._db import runs
from surefoot._db.pool import Pool
from surefoot._db.runs import Claimed
from surefoot._db.session import blocking
from surefoot._run.run import Stop, Suspend
from surefoot._worker.claiming import batches
from surefoot._worker.claiming.claims import Claim, claims_of
from surefoot._worker.claiming.lanes import Lane, Lanes
from surefoot._worker.claiming.planner import Capacity, plan_claim
from surefoot._worker.claiming.prefetch import BYTES_AHEAD
from surefoot._worker.embedded.watching import watching
from surefoot._worker.inline.crashes import Crash, Fuse, Plan, current_fuse
from surefoot._worker.inline.portal import Portal
from surefoot._worker.inline.progress import Report, noting
from surefoot._worker.inline.sharing import OuterTransaction, open_transaction
from surefoot._worker.loops import Bells
from surefoot._worker.protocol import SUCCEEDED
from surefoot._worker.runner.assignment import Assignment, current_run
from surefoot._worker.runner.batches import executor_for
from surefoot._worker.runner.execution import Ending, Executor
from surefoot._worker.runner.exits import BranchExited
from surefoot._worker.runner.lifespans import async_lifespans, sync_lifespans
from surefoot._worker.runner.slots import current_files
from surefoot._worker.supervisor.completer import Completer
from surefoot.errors import Fail

_LEASE = 86400.0  # nothing renews it, and a breakpoint may last
_PAGE = 16
_UNWINDINGS = (Suspend, Stop, Crash)  # not the task's own


@dataclass(frozen=True)
class JobRun:
    """One run of a job."""

    job: JobInfo  # as this run left it
    exception: BaseException | None  # what the task raised
    crashed: bool
    progress: list[Report]


def path_of(app: Registry) -> str:
    """What it is published as, in place of the path that a real worker is given."""
    return f"test:{id(app)}"


class Worker:
    def __init__(self, app: Registry, *, has_clock: bool) -> None:
        self.crashes: list[Plan] = []
        self._app = app
        self._has_clock = has_clock  # without one, the app's schedules are left to real workers
        self._id = 0
        self._published: tuple[list[TaskSpec], list[ScheduleSpec]] | None = None
        self._raised: BaseException | None = None

    @property
    def pool(self) -> Pool:
        return self._app.client.database.blocking

    @property
    def _transaction(self) -> OuterTransaction | None:
        return open_transaction(self._app.client.database)

    async def publish(self) -> None:
        """Start, or start again if the test has declared or changed a task."""
        tasks, schedules = without_waits(task_specs(self._app)), schedule_specs(self._app) if self._has_clock else []
        if self._published == (tasks, schedules) and not self._transaction:  # which may have rolled that back
            return
        if self._published:
            await runs.deregister(self.pool, self._id)
        self._id = secrets.randbits(63)
        await publish(self.pool, path_of(self._app), tasks, schedules, awaited=False)
        await runs.register(self.pool, self._id, _LEASE, socket.gethostname(), os.getpid(), [], tasks)
        self._lanes = Lanes({task["kind"]: task for task in tasks}, capped=[])
        self._published = tasks, schedules

    async def leave(self) -> None:
        if not (self._transaction or self._app.client.is_apart):  # or all is about to go
            await runs.deregister(self.pool, self._id)

    async def catch_up(self) -> None:
        """Move on the jobs whose time, lock or signal has come."""
        while (await runs.advance(self.pool))[0]:
            pass

    async def retain(self) -> None:
        while await runs.retain(self.pool):
            pass

    @contextlib.contextmanager
    def working(self, portal: Portal) -> Iterator[Iterator[list[JobRun]]]:
        """Inside the app's lifespans: an iterator that runs a job or a batch at each turn, while any is due."""
        blocking(self.publish())
        files.set_provider(current_files)
        watched = copy.copy(self._app)
        watched.middlewares = [self._watch, *watched.middlewares]
        executor = executor_for(watched)
        executor.loop = portal.loop
        framework = frameworks.in_use()
        with (
            contextlib.closing(executor.transactions),
            self._transaction.lent() if self._transaction else contextlib.nullcontext(),
            framework.lending_thread() if framework else contextlib.nullcontext(),
            sync_lifespans(self._app),
            portal.inside(async_lifespans(self._app)) as variables,
        ):
            claims = iter(lambda: None if portal.abandoned else blocking(self._claim()), None)
            yield (variables.copy().run(self._run, executor, portal, *claimed) for claimed in claims)

    async def _claim(self) -> tuple[Lane, Claimed] | None:
        await self.catch_up()
        turns = self._lanes.turns
        self._lanes.update(await runs.scan(self.pool, self._id, turns, _PAGE, self._lanes.isolated_kinds), turns)
        while (plan := plan_claim(self._lanes, Capacity(jobs=1, slots=1, isolated=1, queues={}))).picks:
            rows, yields = await runs.claim(self.pool, self._id, plan.picks, BYTES_AHEAD)
            self._lanes.advance(plan.lanes, yields)
            if rows:
                lane = plan.lanes[rows[0].pick]
                return lane, batches.fold([lane], [row._replace(pick=0) for row in rows])[0]
        return await self._claim() if self._lanes.needs_next_page or self._lanes.opens_in == 0 else None

    def _run(self, executor: Executor, portal: Portal, lane: Lane, row: Claimed) -> list[JobRun]:
        [claim] = claims_of([lane], [row], math.inf)
        progress: list[Report] = []
        task = self._app.tasks[row.kind]
        run = Assignment(task, claim.id, row.token, row.attempt, row.tenants[0], noting(progress))
        run.group, run.payload, run.worker_id = row, row.payloads, self._id
        run.take_extras()
        run.errors = [] if run.members else None
        executor.traced = tracing.is_on()
        fuse = Fuse(run, self.crashes)
        current_run.set(run)
        current_fuse.set(fuse)
        kinds_in_drain.set(self._app.tasks)
        self._raised, started = None, time.monotonic()
        ending = portal.call(_execute_watched(executor, run)) if task.is_async else blocking(executor.execute(run))
        if fuse.blown:
            ending = (
                "error" if lane.route.isolated else "bystander",
                {"code": "crashed", "error": "its process crashed"},
            )
        blocking(self._settle(claim, ending, run.latest_progress(), time.monotonic() - started))

        is_unwinding = ending[0] == "suspended" and isinstance(self._raised, asyncio.CancelledError)
        raised = None if fuse.blown or is_unwinding else self._raised
        if raised is not None and _ends_the_test(raised):
            raise raised
        errors = {job.id: job.errors[-1] for job in run.members if job.errors and not fuse.blown}
        return [
            JobRun(Handle(self._app.client, job.id).info(), errors.get(job.id, raised), fuse.blown, progress)
            for job in run.members or (run,)
        ]

    def _watch(self, context: object) -> Iterator[None]:
        """The outermost middleware."""
        try:
            task = cast(Assignment, current_run.get()).task
            if task.is_async and task.guarantee == "transactional" and self._transaction:
                raise Fail("error", "an async transactional task cannot run in a TestCase: use a TransactionTestCase")
            yield
        except BaseException as error:
            self._raised = error.split(_UNWINDINGS)[1] if isinstance(error, BaseExceptionGroup) else error
            if isinstance(error, _UNWINDINGS):
                self._raised = None
            raise
        current_fuse.get().passing()

    async def _settle(self, claim: Claim, ending: Ending, progress: str | None, seconds: float) -> None:
        completer = Completer(self.pool, Bells(), log_content=True)
        if progress:
            completer.add_progress(claim, progress)
        if ending[0] == SUCCEEDED:
            completer.add_successes([(claim.token, claim.id, ending[1], seconds, claim)])
        else:
            completer.add(claim, *ending, seconds)
        if progress or completer:
            await completer.settle()
        while claim.members and completer:  # more than one call stores
            await completer.settle()


async def _execute_watched(executor: Executor, run: Assignment) -> Ending:
    with watching(asyncio.get_running_loop()):  # a job suspends by what its asyncio tasks do
        ending = await executor.execute(run)
    if run.stopped:
        with contextlib.suppress(asyncio.CancelledError):  # a TaskGroup leaves the cancel of a crash pending
            await asyncio.sleep(0)
    return ending


def _ends_the_test(error: BaseException) -> bool:
    """Ctrl-C, leaving the debugger, `pytest.fail` and their like are meant for the test, not for the job."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(_ends_the_test, error.exceptions))
    if isinstance(error, BranchExited):
        return isinstance(error.__cause__, KeyboardInterrupt)
    if isinstance(error, bdb.BdbQuit) or type(error).__module__ == "_pytest.outcomes":
        return True
    return not isinstance(error, Exception | SystemExit | asyncio.CancelledError)
