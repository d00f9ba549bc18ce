"""The upkeep that needs the app, and which a supervisor therefore cannot do."""

import asyncio
import logging
import threading

from surefoot import logs
from surefoot.app import App
from surefoot.db import operations
from surefoot.db.session import blocking
from surefoot.errors import DatabaseUnavailable, SchemaError
from surefoot.worker.runner.execution import Executor

log = logging.getLogger("surefoot")

_TRIM_EVERY = 1.0
_SWEEP_EVERY = 60.0
_SWEEP_BATCH = 100


async def trim_connections(app: App, executor: Executor) -> None:
    while True:
        await asyncio.sleep(_TRIM_EVERY)
        app.client.database.trim()
        executor.transactions.trim()


def sweep_files(app: App, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            if blocking(_sweep_some_files(app)) >= _SWEEP_BATCH:
                continue
        except (DatabaseUnavailable, SchemaError):
            pass  # the supervisor says so
        except Exception as error:
            log.warning("sweeping files failed and will be tried again: %s", logs.origin(error))
        stop.wait(_SWEEP_EVERY)


async def _sweep_some_files(app: App) -> int:
    files = app.files
    if not files.url:  # only this host's scratch files, which no backup holds
        return files.sweep(_SWEEP_BATCH)
    async with operations.unless_barred(app.client.database.blocking) as may_act:
        return files.sweep(_SWEEP_BATCH) if may_act else 0
