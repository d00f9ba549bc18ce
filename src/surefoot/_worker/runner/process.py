"""A runner's life, from importing the app to leaving its lifespan."""

import asyncio
import contextlib
import gc
import io
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import uvloop

from surefoot import sandbox
from surefoot._app.loader import describe_failure, load_app
from surefoot._app.manifest import schedule_specs, task_specs
from surefoot._app.registry import Registry
from surefoot._common import logs
from surefoot._common.processes import kill_family
from surefoot._worker import protocol
from surefoot._worker.board import Board
from surefoot._worker.joblog.receiving import Receiver
from surefoot._worker.joblog.stamping import stamp_all_records
from surefoot._worker.runner import offspring
from surefoot._worker.runner.batches import executor_for
from surefoot._worker.runner.forking import let_signals_end_forks
from surefoot._worker.runner.housekeeping import sweep_files, trim_connections
from surefoot._worker.runner.lifespans import async_lifespans, sync_lifespans
from surefoot._worker.runner.main_thread import MainThread
from surefoot._worker.runner.memory import slots_within
from surefoot._worker.runner.outbox import Outbox
from surefoot._worker.runner.slots import Slots
from surefoot._worker.runner.threads import refuse_green_threads
from surefoot.errors import SurefootError

log = logging.getLogger("surefoot")


def main(channel: socket.socket, board: Board, imported: tuple[Registry, dict[str, Any]] | None) -> None:
    """`imported` is the app with its manifest, if the forkserver has them."""
    let_signals_end_forks()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # a runner may be killed at any time
    inbox = channel.makefile("rb")
    _, setup = protocol.read(inbox)
    try:
        app, manifest = imported or (app := load_app(setup["app_path"]), manifest_of(app))
        if setup["check_sandbox"]:  # once is enough, and later runners are awaited
            sandbox.check_modules()
        settings = logs.LogSettings(**setup["logs"])
        logs.configure(settings, {task.__module__.partition(".")[0] for task in app.tasks.values()})
        stamp_all_records()
        process = Process(app, channel, inbox, board, settings, setup)
    except SurefootError as error:
        channel.sendall(protocol.pack(protocol.BROKEN, str(error)))
        return
    try:
        process.run(manifest)
    except Exception as error:
        channel.sendall(protocol.pack(protocol.BROKEN, f"the app's lifespan failed: {describe_failure(error)}"))


def manifest_of(app: Registry) -> dict[str, Any]:
    """What a runner tells its supervisor when it is ready."""
    refuse_green_threads()
    app.count_worker(+1)
    address = app.client.database.address
    return {
        "tasks": task_specs(app),
        "schedules": schedule_specs(app),
        "address": (str(address.conninfo), str(address.session_conninfo)),
        "has_own_password": app.client.has_own_password(),
    }


class Process:
    """The main thread runs the event loop. One more thread reads from the supervisor and another writes to it, so
    sync jobs carry on even while an async one blocks the loop."""

    def __init__(
        self,
        app: Registry,
        channel: socket.socket,
        inbox: BinaryIO,
        board: Board,
        settings: logs.LogSettings,
        setup: dict[str, Any],
    ) -> None:
        self._app = app
        self._channel = channel
        self._inbox = inbox
        self._board = board
        self._settings = settings
        self._concurrency: int = setup["concurrency"]
        self._isolated: bool = setup["isolated"]
        self._slots = slots_within(setup["max_memory"]) if setup["max_memory"] else Slots
        self._executor = executor_for(app)
        self._receiver = Receiver(board)
        self._leave = asyncio.Event()

    def run(self, manifest: dict[str, Any]) -> None:
        with sync_lifespans(self._app):
            loop = uvloop.new_event_loop()
            asyncio.set_event_loop(loop)
            if not self._settings.content:
                loop.set_exception_handler(_log_without_content)
            self._main_thread = MainThread(loop)
            self._main_thread.run_until_complete(self._serve(manifest))
        self._app.client.close()

    async def _serve(self, manifest: dict[str, Any]) -> None:
        loop = self._executor.loop = asyncio.get_running_loop()
        async with async_lifespans(self._app):
            refuse_green_threads()
            self._receiver.review()
            gc.freeze()  # what is alive now stays so: spare the collector from visiting it
            self._channel.sendall(protocol.pack(protocol.READY, manifest))
            offspring.track(loop, threads=self._concurrency + 32)
            outbox = Outbox(self._deliver)
            slots = self._slots(self._app, self._executor, self._board, outbox, log_content=self._settings.content)
            slots.own_process(self._main_thread, isolated=self._isolated)
            _start_thread("outbox", lambda: outbox.run(slots.has_backlog))
            _start_thread("inbox", lambda: self._read(slots))
            _start_thread("log", lambda: self._receiver.run(lambda: loop.call_soon_threadsafe(self._leave.set)))
            if not self._isolated:
                _start_thread("sweeper", lambda: sweep_files(self._app, threading.Event()))
            trimming = loop.create_task(trim_connections(self._app, self._executor))
            await self._leave.wait()
            trimming.cancel()

    def _deliver(self, reports: list[protocol.Report]) -> None:
        with _fatal():
            self._receiver.review()  # first, since the supervisor will log these
            self._channel.sendall(protocol.pack(protocol.REPORTS, reports))

    def _read(self, slots: Slots) -> None:
        while True:
            match protocol.read(self._inbox):
                case (protocol.EXIT,):
                    self._receiver.close()  # the runner leaves its lifespan once all records are handled
                case (protocol.RECORDS, records):
                    self._receiver.put(records)
                case message:
                    slots.obey(message)


@contextlib.contextmanager
def _fatal() -> Iterator[None]:
    """Around a runner's talk with its supervisor: nothing may run unsupervised."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, EOFError | OSError):
            log.error("a runner failed: %s", logs.trouble(error))
        kill_family(os.getpid())


def _start_thread(name: str, duty: Callable[[], None]) -> None:
    threading.Thread(target=_fatal()(duty), name=f"surefoot-{name}", daemon=True).start()


def _log_without_content(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    log.error("a background task or callback failed: %s", logs.origin(error) if error else "no exception")
