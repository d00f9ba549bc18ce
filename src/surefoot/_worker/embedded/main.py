"""The life of a worker inside a host, as the host's event loop sees it."""

import asyncio
import contextlib
import contextvars
import logging
import sys
import threading
from collections.abc import AsyncIterator, Iterable, Mapping

from surefoot import sandbox
from surefoot._app.registry import Registry
from surefoot._common import validation
from surefoot._common.validation import Duration
from surefoot._worker.embedded.thread import SupervisorThread
from surefoot._worker.embedded.watching import watching
from surefoot._worker.runner.batches import executor_for
from surefoot._worker.runner.execution import Executor
from surefoot._worker.runner.housekeeping import sweep_files, trim_connections
from surefoot._worker.runner.lifespans import async_lifespans, sync_lifespans
from surefoot._worker.runner.process import manifest_of
from surefoot._worker.settings import Settings
from surefoot.files.threads import Thread

log = logging.getLogger("surefoot")


@contextlib.asynccontextmanager
async def embedded_worker(
    app: Registry,
    *,
    queues: Iterable[str] | Mapping[str, int | None],
    concurrency: int,
    lease: Duration,
    grace: Duration,
) -> AsyncIterator[None]:
    if isinstance(queues, str):
        validation.refuse("queues", 'a list such as ["mail"], or a dict of caps such as {"mail": 2}', queues)
    settings = Settings(
        _path_of(app),
        dict(queues) if isinstance(queues, Mapping) else dict.fromkeys(queues),
        concurrency=validation.integer("concurrency", concurrency, lowest=1),
        processes=1,
        lease=validation.seconds("lease", lease),
        grace=validation.seconds("grace", grace),
    )
    address = app.client.database.address
    manifest = manifest_of(app) | {"address": (address.conninfo, address.session_conninfo)}  # with their credentials
    executor = executor_for(app)
    executor.loop = asyncio.get_running_loop()

    stack = contextlib.AsyncExitStack()
    try:
        stack.callback(app.count_worker, -1)
        stack.callback(executor.transactions.close)
        await _enter_lifespans(app, stack)
        stack.enter_context(watching(executor.loop))
        supervisor = SupervisorThread(settings, app, executor, manifest)
        await supervisor.start()
        stack.push_async_callback(supervisor.drain)
        _keep_house(app, executor, stack)
        _warn_of_isolated_tasks(app, settings)
        yield
    finally:
        await stack.aclose()  # the host's own error is none of the lifespans' business


async def _enter_lifespans(app: Registry, stack: contextlib.AsyncExitStack) -> None:
    thread = await stack.enter_async_context(Thread())
    await thread.call(sandbox.check_modules)
    await thread.enter(sync_lifespans(app))
    for variable, value in (await thread.call(contextvars.copy_context)).items():
        variable.set(value)
    await stack.enter_async_context(async_lifespans(app))


def _keep_house(app: Registry, executor: Executor, stack: contextlib.AsyncExitStack) -> None:
    stop = threading.Event()
    stack.callback(stop.set)
    threading.Thread(target=sweep_files, args=[app, stop], name="surefoot-sweeper", daemon=True).start()
    stack.callback(asyncio.create_task(trim_connections(app, executor)).cancel)


def _warn_of_isolated_tasks(app: Registry, settings: Settings) -> None:
    """An at-most-once task is isolated without having asked, and keeps its guarantee here."""
    for task in app.tasks.values():
        if task.isolated and task.guarantee != "at_most_once" and task.queue in (settings.queues or [task.queue]):
            log.warning(
                "task %s is isolated, but runs in this process: leave its queue to `surefoot worker`, with queues=",
                task.kind,
            )


def _path_of(app: Registry) -> str:
    """The name under which the app's schedules are published: if it can be found, the one that a command would use."""
    modules = dict.fromkeys(task.__module__ for task in app.tasks.values())
    for name in modules:
        for attribute, value in list(getattr(sys.modules.get(name), "__dict__", {}).items()):
            if value is app:
                return f"{name}:{attribute}"
    return next(iter(modules), "__main__")
