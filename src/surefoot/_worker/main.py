"""`surefoot worker`: the supervisor as a process of its own, with its event loop, signals and health server."""

import asyncio
import contextlib
import gc
import logging
import signal
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

import uvloop

from surefoot._common import logs
from surefoot._db.conninfo import Conninfo
from surefoot._worker.joblog.forwarding import Forwarder
from surefoot._worker.passwords import PasswordAgent
from surefoot._worker.pool.forks import ForkedSpawner
from surefoot._worker.pool.runner_pool import RunnerPool
from surefoot._worker.relay import Relay
from surefoot._worker.settings import Settings
from surefoot._worker.supervisor.supervisor import Supervisor

if TYPE_CHECKING:
    from surefoot._worker.health import Monitor


def run_worker(settings: Settings) -> int:
    """Run until a signal, or in a burst until the work is done. Gives the exit code."""
    logs.configure(settings.logs)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False  # no format here shows them
    loop = uvloop.new_event_loop()  # never closed: that would wait for calls on a network that may be silent
    with contextlib.closing(Relay()) as relay:
        return loop.run_until_complete(_run(settings, relay))


async def _run(settings: Settings, relay: Relay) -> int:
    stop, hurry = asyncio.Event(), asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, lambda: (hurry if stop.is_set() else stop).set())
    runner_pool = RunnerPool(settings, ForkedSpawner(settings, relay.inlet))
    forwarder = Forwarder(runner_pool)
    agent = PasswordAgent(settings.app_path)
    monitor = None
    if settings.health:
        from surefoot._worker.health import Monitor

        monitor = Monitor(settings, runner_pool, relay, stop)
    try:
        starting = asyncio.create_task(_start(settings, runner_pool, agent, monitor))
        await _first_of(asyncio.shield(starting), stop.wait())
        if not starting.done():
            starting.cancel()
            return 0
        gc.freeze()
        gc.set_threshold(50_000)  # claims come and go by the thousand, and form no cycles
        return await starting.result().serve(stop, hurry, forwarder)
    finally:
        forwarder.close()
        runner_pool.close()
        agent.close()


async def _start(
    settings: Settings, runner_pool: RunnerPool, agent: PasswordAgent, monitor: "Monitor | None"
) -> Supervisor:
    runner_pool.review()
    manifest = await runner_pool.manifest
    if manifest["has_own_password"]:
        manifest = manifest | {"address": [Conninfo(text, agent) for text in manifest["address"]]}
        await _first_of(asyncio.wrap_future(agent.ask()))  # importing the app may take longer than a connect waits
    supervisor = Supervisor(settings, runner_pool, manifest, monitor.start_counting(manifest) if monitor else None)
    if monitor:
        await monitor.await_database(supervisor.pool)
    await supervisor.register()
    if monitor:
        monitor.watch(supervisor.lease, supervisor.completer)
    return supervisor


async def _first_of(*awaitables: Awaitable[Any]) -> None:
    waits = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        if not wait.cancel():
            wait.exception()
