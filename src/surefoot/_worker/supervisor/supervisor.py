"""A supervisor's parts, and its life: register, serve, drain."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from surefoot._db import runs
from surefoot._db.runs import Renewal
from surefoot._worker import protocol
from surefoot._worker.board import Term
from surefoot._worker.claiming.lanes import Lanes
from surefoot._worker.database.connections import SharedPool, WatchedPool
from surefoot._worker.database.lease import Lease
from surefoot._worker.loops import repeat
from surefoot._worker.pool.runner_pool import RunnerPool
from surefoot._worker.settings import Settings
from surefoot._worker.supervisor.claimer import Claimer
from surefoot._worker.supervisor.completer import Completer
from surefoot._worker.supervisor.dispatcher import Dispatcher
from surefoot._worker.supervisor.maintenance import Maintenance
from surefoot._worker.supervisor.mover import Mover
from surefoot._worker.supervisor.scheduler import Scheduler
from surefoot._worker.supervisor.standby import Standby
from surefoot._worker.supervisor.watchdog import Watchdog
from surefoot._worker.supervisor.witness import Witness
from surefoot.errors import ConfigurationError, Sealed, SurefootError

if TYPE_CHECKING:
    from surefoot._worker.health import Monitor

log = logging.getLogger("surefoot")

_PATIENCE = 30.0  # for any one statement
_TIME_TO_STOP = 4.0  # after the grace: for runs to be stopped and their ends stored
_TIME_TO_LEAVE = 1.0


class Supervisor:
    def __init__(self, settings: Settings, runner_pool: RunnerPool, manifest: dict[str, Any]) -> None:
        self._settings = settings
        self._runner_pool = runner_pool
        self._manifest = manifest
        self._schedulers: list[Scheduler] = []
        self._exit_code = 0

        conninfo, session_conninfo = manifest["address"]
        tasks = {task["kind"]: task for task in manifest["tasks"]}
        pool = self._pool = SharedPool(conninfo, patience=_PATIENCE)
        completer = self._completer = Completer(pool, self._on_settled, log_content=settings.logs.content)
        mover = self._mover = Mover(settings.concurrency, runner_pool, completer, lambda: self._watchdog.bell.ring())
        self._watchdog: Watchdog = Watchdog(runner_pool, completer, mover)
        watchdog = self._watchdog
        lease = self._lease = Lease(
            settings,
            manifest["tasks"],
            pool,
            session_conninfo,
            topics={
                "ready": lambda lane_digest: self._claimer.on_jobs(lane_digest),
                "due": lambda _: self._maintenance.poll.bell.ring(),
                "cancel": lambda _: self._lease.bell.ring(),
            },
            load=lambda: self._dispatcher.load() if runner_pool.spawning else 1.0,
            on_renewed=self._on_renewed,
            on_duties=lambda renewal, listens: self._standby.follow(renewal, listens),
            on_lost=watchdog.abandon_runs,
        )
        self._dispatcher = Dispatcher(
            settings, runner_pool, completer, mover, on_capacity=lambda: self._claimer.on_capacity()
        )
        lanes = Lanes(tasks, capped=[queue for queue, cap in settings.queues.items() if cap])
        self._claimer: Claimer = Claimer(
            settings, pool, lease, lanes, self._dispatcher, runner_pool, watchdog.bell.ring
        )
        self._maintenance = Maintenance(pool, lease, on_jobs=self._claimer.on_jobs)
        self._standby: Standby = Standby(pool, lease, self._claimer, self._maintenance)
        witness = self._witness = Witness(runner_pool, unstored=completer)

        # What points back at the parts that were made later.
        runner_pool.on_reports = self._dispatcher.take_reports
        runner_pool.on_death = watchdog.settle_the_dead
        runner_pool.on_change = self._on_staffed
        pool.has_jobs = self._dispatcher.has_jobs
        completer.more_soon = self._dispatcher.expects_reports
        completer.saw_ends, self._dispatcher.saw_marker = witness.saw_ends, witness.saw_marker
        lease.before_register = self._before_register

    async def register(self) -> None:
        manifest = self._manifest
        await self._publish(self._pool)
        await self._lease.register(self._pool)  # the lease's own connection is too impatient for a start
        for task in manifest["tasks"]:
            if task["keyless"]:
                log.warning("jobs of the encrypted kind %s stay queued: %s", task["kind"], task["keyless"])
        if manifest["schedules"]:
            known = {schedule.name: schedule for schedule in await runs.schedules(self._pool)}
            now = max(schedule.now for schedule in known.values()) if known else None
            for spec in manifest["schedules"]:
                since = known[spec["name"]].since if spec["name"] in known else now
                if since is not None:
                    self._schedulers.append(Scheduler(self._pool, spec, since, self._wake_all))
                    with contextlib.suppress(ConfigurationError, Sealed):  # its loop says why it cannot seal
                        await self._schedulers[-1].fire()

    async def _publish(self, pool: WatchedPool) -> None:
        await runs.publish(pool, self._settings.app_path, self._manifest["tasks"], self._manifest["schedules"])

    async def _before_register(self, pool: WatchedPool, worker_id: int) -> None:
        """A restore may be why the database does not know this worker, and then it may not know its tasks either."""
        await self._witness.testify(pool, worker_id)
        if self._witness.was_forgotten:
            await self._publish(pool)
            self._witness.was_forgotten = False

    async def await_database(self, monitor: "Monitor") -> None:
        await monitor.await_database(self._manifest, self._pool)

    def report_to(self, monitor: "Monitor") -> None:
        monitor.watch(self._lease, self._completer)

    async def serve(self, stop: asyncio.Event, hurry: asyncio.Event) -> int:
        settings = self._settings
        self._runner_pool.on_other_code = lambda: self._quit_for_other_code(stop)
        duties: list[tuple[str, Callable[[], Awaitable[None]]]] = [
            ("claiming", self._claimer.claim),
            ("storing outcomes", self._completer.settle),
            ("watching runners", self._watchdog.watch),
            ("moving jobs", self._mover.watch),
            ("renewing the lease", self._lease.renew),
            ("watching for restores", lambda: self._witness.beat(self._pool, self._lease.worker_id)),
            ("standing by", self._standby.glance),
            ("advancing jobs", self._maintenance.advance),
            ("rescuing jobs", self._maintenance.rescue),
            ("retention", self._maintenance.retain),
            ("forgetting old starts", self._maintenance.forget),
            *[("firing a schedule", scheduler.tick) for scheduler in self._schedulers],
        ]
        if settings.burst:
            duties.append(("looking for work", lambda: self._stop_when_done(stop)))
        loops = [asyncio.create_task(repeat(*duty)) for duty in duties]
        log.info(
            "worker started pid=%(pid)d tasks=%(tasks)d queues=%(queues)s concurrency=%(concurrency)d",
            {
                "pid": os.getpid(),
                "tasks": len(self._manifest["tasks"]),
                "queues": ",".join(settings.queues) or "*",
                "concurrency": settings.concurrency,
            },
        )
        await stop.wait()
        await self._drain(hurry)
        for loop in loops:
            loop.cancel()
        await self._leave()
        log.info("worker stopped")
        return self._exit_code

    async def _drain(self, hurry: asyncio.Event) -> None:
        self._claimer.stop()
        self._runner_pool.spawning = False
        for runner in self._runner_pool.runners:
            runner.send(protocol.RECALL)
        if not self._is_empty():
            log.info("worker draining: running jobs have %g s to finish", self._settings.grace)
        await _until(lambda: self._is_empty() or hurry.is_set(), self._settings.grace)
        self._watchdog.stop("shutdown")
        await self._runner_pool.outlast_runs()
        await _until(self._is_empty, _TIME_TO_STOP)

    async def _leave(self) -> None:
        for runner in self._runner_pool.runners:
            self._runner_pool.dismiss(runner)
        if self._is_empty():
            asyncio.get_running_loop().call_later(_TIME_TO_LEAVE, self._pool.sever)
            with contextlib.suppress(SurefootError, TimeoutError):  # otherwise the lease runs out
                await asyncio.wait_for(self._deregister(), 2 * _TIME_TO_LEAVE)
        else:
            log.error("some outcomes could not be stored: another worker will recover those jobs after the lease")
            self._exit_code = 1
        self._pool.sever()
        self._lease.close()
        while self._runner_pool.runners:
            self._runner_pool.review()
            await asyncio.sleep(0.005)

    async def _deregister(self) -> None:
        await self._witness.testify(self._pool, self._lease.worker_id)  # nobody waits for its word after this
        await runs.deregister(self._pool, self._lease.worker_id)

    def _is_empty(self) -> bool:
        return not self._claimer.claiming and next(self._dispatcher.claims(), None) is None

    async def _stop_when_done(self, stop: asyncio.Event) -> None:
        await asyncio.sleep(0.05)
        if self._is_empty() and self._lease.registered and not await runs.has_work(self._pool, self._lease.worker_id):
            stop.set()

    def _quit_for_other_code(self, stop: asyncio.Event) -> None:
        log.error("the app's tasks have changed on disk since this worker started: draining, so that it is restarted")
        self._exit_code = 1
        self._mover.give_back()
        stop.set()

    def _on_renewed(self, term: Term, renewal: Renewal) -> None:
        self._runner_pool.post(term)
        if renewal.cancelled:
            self._watchdog.stop("cancel", set(renewal.cancelled))
        self._maintenance.follow(renewal)
        self._claimer.on_capacity()

    def _on_staffed(self) -> None:
        self._mover.place()
        self._claimer.on_capacity()

    def _on_settled(self, freed_jobs: bool) -> None:
        self._claimer.on_capacity()
        if freed_jobs:
            self._wake_all()

    def _wake_all(self) -> None:
        self._claimer.on_jobs()
        self._maintenance.poll.bell.ring()


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = monotonic() + seconds
    while not condition() and monotonic() < deadline:
        await asyncio.sleep(0.01)
