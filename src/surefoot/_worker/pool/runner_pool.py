"""Keeping the right runners alive: as many shared and isolated ones as there is call for, and none past its bounds."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any, NamedTuple

from surefoot._db.session import Row
from surefoot._worker import protocol
from surefoot._worker.board import Term
from surefoot._worker.claiming.claims import Claim
from surefoot._worker.claiming.lanes import Route
from surefoot._worker.claiming.prefetch import MOST_AHEAD
from surefoot._worker.pool import resources
from surefoot._worker.pool.scaling import Scaling
from surefoot._worker.pool.spawner import News, Runner, Spawner
from surefoot._worker.protocol import Report
from surefoot._worker.settings import Settings
from surefoot.errors import ConfigurationError

log = logging.getLogger("surefoot")

_MOST_STARTING = 8  # if their jobs are quick, a few processes may do for thousands
_WORTH_WAITING_FOR = 1.0
_IDLE_LIFE = 10.0
_TIME_TO_EXIT = 5.0  # for the app's lifespan to end
_PAUSE_AFTER_BAD_START = 1.0


class Observer(NamedTuple):
    """Whom a pool tells about its runners. At first it tells nobody."""

    on_reports: Callable[[Runner, list[Report]], None] = lambda runner, reports: None
    on_death: Callable[[Runner, str], None] = lambda runner, how: None
    on_change: Callable[[], None] = lambda: None
    on_other_code: Callable[[], None] = lambda: None


class RunnerPool:
    """Made before the supervisor, which never imports the app and so needs the first runner's `manifest`."""

    def __init__(self, settings: Settings, spawner: Spawner) -> None:
        self.manifest: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self.spawning = True  # of shared runners: a job may need an isolated one to finish within the grace
        self.reports_due_by = 0.0
        self._settings = settings
        self._spawner = spawner
        self._news = News(self._welcome, self._hear, self._reap)
        self._observer = Observer()
        self.runners = self._spawner.runners.values()
        self._term = Term()
        # For isolated runners and for shared ones: when the next may start, and why the last could not.
        self._not_before = {True: 0.0, False: 0.0}
        self._fault: dict[bool, str | None] = {True: None, False: None}
        most = 1 if settings.processes else min(resources.cores(), settings.concurrency)
        self._scaling = Scaling(most, self.review) if most > 1 else None
        self._is_recycling = False  # a shared runner has been retired, and the next is on its way

    def subscribe(self, observer: Observer) -> None:
        self._observer = observer

    def job_count(self) -> int:
        return sum([len(runner.seated) for runner in self.runners])

    def expects_reports(self) -> bool:
        """Jobs that started together and are quick end together. Stored together, they free their slots together."""
        return monotonic() < self.reports_due_by and self.job_count() > 0

    def is_serving(self) -> bool:
        """Each shared runner serves every queue, and without one nothing is claimed."""
        return self._is_recycling or bool(self.shared())

    def shared(self) -> list[Runner]:
        return [runner for runner in self.runners if runner.available and not runner.isolated]

    def idle_isolated(self) -> list[Runner]:
        return [runner for runner in self.runners if runner.isolated and runner.available and not runner.seated]

    def expects_isolated(self) -> bool:
        """Whether another isolated runner would come soon enough to keep a slot free for its job."""
        overdue = monotonic() - _WORTH_WAITING_FOR
        return not self._fault[True] and all(runner.idle_since > overdue for runner in self._starting_isolated())

    def want_isolated(self, count: int) -> None:
        """Have this many isolated runners on their way, a few at a time."""
        if count:
            self._spawn(min(count, _MOST_STARTING) - len(self._starting_isolated()), isolated=True)

    def send_jobs(
        self,
        runner: Runner,
        worker_id: int,
        start_by: float,
        claims: list[Claim],
        routes: Iterable[Route],
        groups: list[Row],
    ) -> None:
        """Give each claim a seat on the runner's board, and send it the groups that those jobs came in."""
        seats = runner.free_seats[-len(claims) :]
        del runner.free_seats[-len(claims) :]
        runner.seated.update(zip(seats, claims, strict=True))
        for seat, claim in zip(seats, claims, strict=True):
            runner.board.guards[seat] = claim.group.guarded
        runner.given += len(claims)
        runner.jobs_left -= len(claims)
        if runner.jobs_left <= 0:
            self._recycle(runner)
        elif self._scaling and not runner.isolated:
            self._scaling.note_jobs(runner, routes)
        runner.send(protocol.JOBS, worker_id, start_by, runner.next_limit(), seats, groups)

    def post(self, term: Term) -> None:
        self._term = term
        for runner in self.runners:
            runner.board.post(term)

    def review(self) -> None:
        for runner in list(self.runners):
            self._check_memory(runner)
        if self._scaling:
            self._scaling.review(self.shared())
        self._resize_shared()
        now = monotonic()
        for runner in self.idle_isolated():
            if now - runner.idle_since > _IDLE_LIFE:
                self.dismiss(runner)
        for runner in self.runners:
            if runner.retiring and not runner.seated:
                self.dismiss(runner)
            if runner.exit_at is not None and now >= runner.exit_at:
                runner.kill()

    def dismiss(self, runner: Runner) -> None:
        """Let an idle runner leave its lifespan and exit."""
        if runner.exit_at is None:
            runner.retiring = True
            runner.exit_at = monotonic() + (_TIME_TO_EXIT if runner.ready else 0)
            runner.send(protocol.EXIT)

    async def outlast_runs(self) -> None:
        await self._spawner.outlast_runs()

    def close(self) -> None:
        self.spawning = False
        self._spawner.close()

    def _resize_shared(self) -> None:
        wanted = self._scaling.wanted if self._scaling else self._settings.processes or 1
        shared = [runner for runner in self.runners if not runner.isolated and not runner.retiring]
        self._spawn(wanted - len(shared), isolated=False)
        for runner in sorted(shared, key=lambda runner: (not runner.ready, -len(runner.seated)))[wanted:]:
            self._retire(runner)

    def _hear(self, runner: Runner, reports: list[Report]) -> None:
        self._observer.on_reports(runner, reports)
        self._check_memory(runner)
        if runner.retiring and not runner.seated:
            self.dismiss(runner)

    def _check_memory(self, runner: Runner) -> None:
        """One that is too large from its start still runs a job, or none would ever run."""
        if (
            (most := self._settings.max_memory)
            and runner.available
            and runner.given
            and (used := runner.memory()) > most
        ):
            log.info("runner %s has %d MiB, which is past --max-memory: replacing it", runner.pid, used >> 20)
            self._retire(runner)
            self._recycle(runner)

    def _retire(self, runner: Runner) -> None:
        """It finishes the jobs that it has started, however long they take."""
        runner.retiring = True
        runner.send(protocol.RECALL)

    def _recycle(self, runner: Runner) -> None:
        runner.retiring = True
        if not runner.isolated:
            self._is_recycling = True
            self._resize_shared()

    def _starting_isolated(self) -> list[Runner]:
        return [runner for runner in self.runners if runner.isolated and not runner.ready]

    def _spawn(self, count: int, *, isolated: bool) -> None:
        if count <= 0 or not (self.spawning or isolated) or monotonic() < self._not_before[isolated]:
            return
        seats = 1 if isolated else self._settings.concurrency + MOST_AHEAD
        try:
            for _ in range(count):
                runner = self._spawner.start(self._news, seats=seats, isolated=isolated)
                runner.board.post(self._term)
                runner.jobs_left = self._settings.max_jobs or runner.jobs_left
        except ConfigurationError as error:
            self._note_bad_start(str(error), isolated=isolated)
        except OSError as error:
            self._note_bad_start(f"the system has no room for a runner ({error})", isolated=isolated)

    def _note_bad_start(self, fault: str, *, isolated: bool) -> None:
        self._not_before[isolated] = monotonic() + _PAUSE_AFTER_BAD_START
        if not self.manifest.done():
            self.manifest.set_exception(ConfigurationError(fault))
        elif fault != self._fault[isolated]:
            log.error("a runner could not start: %s", fault)
        self._fault[isolated] = fault
        if not isolated:
            self._is_recycling = False
            if self._scaling:
                self._scaling.make_do_with(len(self.shared()))

    def _welcome(self, runner: Runner, manifest: dict[str, Any]) -> None:
        if monotonic() >= self._not_before[runner.isolated]:
            self._fault[runner.isolated] = None
        self._is_recycling &= runner.isolated
        if not self.manifest.done():
            self.manifest.set_result(manifest)
            if (most := self._settings.max_memory) and (used := runner.memory()) > most:
                log.warning("a new runner has %d MiB already, so each will run one job: raise --max-memory", used >> 20)
        elif self.manifest.exception() or _policies(manifest) != _policies(self.manifest.result()):
            # The database holds the first runner's guarantees for this worker's claims.
            self.dismiss(runner)
            self._observer.on_other_code()
        self._observer.on_change()

    def _reap(self, runner: Runner, how: str) -> None:
        if not runner.ready and runner.exit_at is None:
            fault = runner.fault or f"a runner {how} while importing {self._settings.app_path}"
            self._note_bad_start(fault, isolated=runner.isolated)
        elif runner.board.lapsed:
            log.error("runner %s was killed, since it had jobs that must not outlive this worker's lease", runner.pid)
        elif runner.fault:
            log.error("%s", runner.fault)
        elif not (runner.retiring and (runner.killed or not runner.seated)):
            log.error("runner %s %s", runner.pid, how)
        self._observer.on_death(runner, how)
        self.review()
        self._observer.on_change()


def _policies(manifest: dict[str, Any]) -> dict[str, Any]:
    return {task["kind"]: task | {"arguments": None} for task in manifest["tasks"]}
