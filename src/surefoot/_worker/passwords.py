"""An app's credentials, for a process that never imports the app.

A process of its own imports it and runs no job, so no task can keep the answer, and with it the lease, from a
supervisor. Each byte that it is sent is a question, and each line that it sends is an answer.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import NoReturn

from psycopg.conninfo import conninfo_to_dict

from surefoot._app.loader import load_app
from surefoot._db.conninfo import current
from surefoot.errors import DatabaseUnavailable, SurefootError

_PATIENCE = 1.0  # and then the last answer is tried, which may well be good still


class PasswordAgent:
    """The `Credentials` of the app at a path. Its process starts at the first call, and again if it has died."""

    def __init__(self, app_path: str) -> None:
        self._app_path = app_path
        self._process: tuple[subprocess.Popen[bytes], socket.socket] | None = None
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
            _, channel = self._process or self._start()
            channel.sendall(b"?")
            with channel.makefile("rb") as lines:
                given = json.loads(lines.readline())
        except (OSError, ValueError):
            self.close()
            given = f"the process that asks {self._app_path} for the password ended, or could not start"
        if isinstance(given, str):
            answer.set_exception(DatabaseUnavailable(given))
        else:
            self._latest = given
            answer.set_result(given)

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, self._app_path, str(theirs.fileno())]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL), ours
        return self._process


def _answer(app_path: str) -> Mapping[str, object] | str:
    """The credentials, or why there are none."""
    try:
        parameters = conninfo_to_dict(current(load_app(app_path).client.database.address.conninfo))
    except SurefootError as error:
        return str(error)
    return {name: parameters[name] for name in ("user", "password") if name in parameters}


def _serve(app_path: str, channel: socket.socket) -> NoReturn:
    channel.set_inheritable(False)
    for number in signal.SIGTERM, signal.SIGINT:  # a worker that drains may still have to connect
        signal.signal(number, lambda *_: None)
    with contextlib.suppress(ConnectionError):
        while channel.recv(1):
            channel.sendall(json.dumps(_answer(app_path)).encode() + b"\n")
    os._exit(0)  # whatever threads the app has started


if __name__ == "__main__":
    _serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
