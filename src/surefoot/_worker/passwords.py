"""An app's credentials, for a process that never imports the app.

A process of its own imports it and runs no job, so no task can keep the answer, and with it the lease, from a
supervisor. It answers each message with the credentials, or with why there are none.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import NoReturn

from psycopg.conninfo import conninfo_to_dict

from surefoot._app.loader import load_app
from surefoot._common.channel import Channel
from surefoot._common.processes import start_module, survive
from surefoot._db.conninfo import current
from surefoot.errors import DatabaseUnavailable, SurefootError

_PATIENCE = 1.0  # and then the last answer is tried, which may well be good still


class PasswordAgent:
    """The `Credentials` of the app at a path. Its process starts at the first call, and again if it has died."""

    def __init__(self, app_path: str) -> None:
        self._app_path = app_path
        self._process: tuple[subprocess.Popen[bytes], Channel] | None = None
        self._lock = threading.Lock()
        self._asking: Future[Mapping[str, str]] | None = None
        self._latest: Mapping[str, str] | None = None

    def __call__(self) -> Mapping[str, str]:
        try:
            return self.ask().result(None if self._latest is None else _PATIENCE)
        except (TimeoutError, DatabaseUnavailable):
            if self._latest is None:
                raise
            return self._latest

    def ask(self) -> Future[Mapping[str, str]]:
        """Callers that come while a question is open share its answer."""
        with self._lock:
            if self._asking is None or self._asking.done():
                self._asking = Future()
                self._asking.set_running_or_notify_cancel()
                threading.Thread(target=self._fetch, args=[self._asking], name="surefoot-agent", daemon=True).start()
            return self._asking

    def close(self) -> None:
        if running := self._process:
            self._process, (process, channel) = None, running
            process.kill()
            process.wait()
            channel.close()

    def _fetch(self, answer: Future[Mapping[str, str]]) -> None:
        try:
            if self._process and self._process[0].poll() is not None:
                self.close()
            _, channel = self._process = self._process or start_module(__name__, self._app_path)
            channel.send("?")
            given = channel.receive()
        except (OSError, ValueError):
            self.close()
            given = f"the process that asks {self._app_path} for the password ended, or could not start"
        if isinstance(given, str):
            answer.set_exception(DatabaseUnavailable(given))
        else:
            self._latest = given
            answer.set_result(given)


def _answer(app_path: str) -> Mapping[str, object] | str:
    """The credentials, or why there are none."""
    try:
        parameters = conninfo_to_dict(current(load_app(app_path).client.database.address.conninfo))
    except SurefootError as error:
        return str(error)
    return {name: parameters[name] for name in ("user", "password") if name in parameters}


def _serve(descriptor: int, app_path: str) -> NoReturn:
    os.set_inheritable(descriptor, False)
    channel = Channel(descriptor)
    survive(signal.SIGTERM, signal.SIGINT)  # a worker that drains may still have to connect
    with contextlib.suppress(ConnectionError):
        while channel.receive():
            channel.send(_answer(app_path))
    os._exit(0)  # whatever threads the app has started


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
