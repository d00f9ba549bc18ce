"""Whether a worker is live and ready, and what it has to report."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from importlib.util import find_spec
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from surefoot._db import monitor, schema
from surefoot._worker.database.connections import SharedPool
from surefoot._worker.database.lease import Lease
from surefoot._worker.health.samples import Sample
from surefoot._worker.health.server import Answer, Server
from surefoot._worker.health.tally import Tally
from surefoot._worker.pool.runner_pool import RunnerPool
from surefoot._worker.relay import Relay
from surefoot._worker.settings import Settings
from surefoot._worker.supervisor.completer import Completer, Count
from surefoot.errors import ConfigurationError, DatabaseUnavailable, SchemaError

if TYPE_CHECKING:
    from surefoot._worker.health.metrics import Page

T = TypeVar("T")

log = logging.getLogger("surefoot")

_STALLED_AFTER = 5.0
_NO_METRICS = "/metrics needs prometheus-client: install surefoot with its `metrics` extra"


class _ReadOnly(DatabaseUnavailable):
    pass


class _Database:
    """Asked on the worker's own connections. A count is background work, so a slow one cannot make it unready."""

    def __init__(self, pool: SharedPool) -> None:
        self._pool = pool
        self.probe = Sample("checking the database", self._probe, longest_rest=0.5)
        self.overview = Sample("counting jobs", self._count, longest_rest=300)

    async def trouble(self) -> str | None:
        if not await self.probe.refresh():
            return "database_unreachable"
        match self.probe.latest:
            case _ReadOnly():
                return "database_read_only"
            case SchemaError():
                return "schema_mismatch"
            case ConfigurationError():
                return "database_refused"
            case Exception():
                return "database_unreachable"
        return None

    async def _count(self) -> monitor.Overview:
        overview = await monitor.overview(self._pool.background)
        self.overview.thrift = 5 * max(overview.workers, 20)  # all workers together take a fifth of a core at most
        return overview

    async def _probe(self) -> None:
        try:
            await schema.check(self._pool)
            if not await monitor.is_writable(self._pool):
                raise _ReadOnly("the database is read-only: connect to the primary")
        except Exception:
            self._pool.trim(0)  # a new session may find another server, or other settings
            raise
        if isinstance(self.probe.latest, Exception):
            self.overview.forget()


class Monitor:
    """Serves from before the app is imported. What it reports on is given to it as the worker starts."""

    _database: _Database | None = None
    _tally: Tally | None = None
    _lease: Lease | None = None
    _completer: Completer

    def __init__(self, settings: Settings, runner_pool: RunnerPool, relay: Relay, stop: asyncio.Event) -> None:
        assert settings.health is not None
        self._settings = settings
        self._runner_pool = runner_pool
        self._relay = relay
        self._stop = stop
        self._loop = asyncio.get_running_loop()
        self._has_metrics = find_spec("prometheus_client") is not None
        if not self._has_metrics:
            log.warning(_NO_METRICS)
        routes = {"/health/live": self._live, "/health/ready": self._ready, "/metrics": self._metrics}
        server = Server(*settings.health, {path: _unless_stalled(route) for path, route in routes.items()})
        log.info("serving health at %(url)s", {"url": server.url})

    def start_counting(self, manifest: dict[str, Any]) -> Count:
        self._tally = Tally(manifest["tasks"], self._settings.queues)
        return self._tally.add

    async def await_database(self, pool: SharedPool) -> None:
        """Exiting would make liveness depend on the database, and its manager would restart a worker ever later."""
        self._database = _Database(pool)
        while not self._settings.burst and await self._database.trouble() not in (None, "database_refused"):
            await asyncio.sleep(0.25)

    def watch(self, lease: Lease, completer: Completer) -> None:
        """Once the worker has registered."""
        self._lease, self._completer = lease, completer

    def _live(self) -> Answer:
        self._on_loop(asyncio.sleep(0))
        return Answer(HTTPStatus.OK, "ok\n")

    def _ready(self) -> Answer:
        reason = self._on_loop(self._why_unready())
        return Answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n") if reason else Answer(HTTPStatus.OK, "ok\n")

    def _metrics(self) -> Answer:
        if not self._has_metrics:
            return Answer(HTTPStatus.NOT_IMPLEMENTED, f"{_NO_METRICS}\n")
        from surefoot._worker.health import metrics  # here, so that the loop does not wait for the import

        return Answer(HTTPStatus.OK, self._on_loop(self._gather()).text(), metrics.CONTENT_TYPE)

    def _on_loop(self, call: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(call, self._loop).result(_STALLED_AFTER)

    async def _why_unready(self) -> str | None:
        return self._reason(await self._database.trouble() if self._database and not self._stop.is_set() else None)

    def _reason(self, database_trouble: str | None) -> str | None:
        if self._stop.is_set():
            return "draining"
        if database_trouble:
            return database_trouble
        if self._lease is None:
            return "starting"
        if not self._runner_pool.is_serving():
            return "no_runner"
        if monotonic() - self._lease.renewed_at > self._settings.lease:  # reads work, and writes do not
            return "lease_expired"
        if self._completer.is_stuck:
            return "outcomes_not_stored"
        return None

    async def _gather(self) -> "Page":
        from surefoot._worker.health import metrics

        database, tally = self._database, self._tally
        if database is None or tally is None:
            return metrics.Page([*metrics.of_worker({"ready": 0})])
        if not (trouble := await database.trouble()):
            await database.overview.refresh()
        page = [*metrics.of_worker(self._vitals(trouble)), *metrics.of_runs(tally), metrics.of_log(self._relay.dropped)]
        if not trouble and isinstance(overview := database.overview.latest, monitor.Overview):
            page += metrics.of_database(overview, monotonic() - database.overview.taken_at, tally.queues)
        return metrics.Page(page)

    def _vitals(self, database_trouble: str | None) -> dict[str, float]:
        settings, runners = self._settings, self._runner_pool.runners
        vitals: dict[str, float] = {
            "ready": self._reason(database_trouble) is None,
            "database_up": database_trouble is None,
            "lease_seconds": settings.lease,
            "slots": settings.concurrency,
            "busy_slots": min(sum(len(runner.seated) for runner in runners), settings.concurrency),
            "runners": sum(runner.available for runner in runners),
        }
        if self._lease:
            vitals["heartbeat_age_seconds"] = monotonic() - self._lease.renewed_at
        return vitals


def _unless_stalled(route: Callable[[], Answer]) -> Callable[[], Answer]:
    def answer() -> Answer:
        try:
            return route()
        except TimeoutError:
            return Answer(HTTPStatus.SERVICE_UNAVAILABLE, "stalled\n")

    return answer
