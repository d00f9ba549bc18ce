"""Run a server so that it cannot outlive the process that owns it, even one killed with SIGKILL.

A small process, the watchdog, stands between the two. It is this file run as a script, which therefore imports
only the standard library.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_STOP_SIGNALS = [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGKILL]
_SECONDS_PER_SIGNAL = 10


class Watchdog:
    """The owner's hold on a running server.

    `options` go to the server's `Popen`, by way of a command line that every user can read. So secrets belong in `env`,
    which adds to the owner's variables. With no `log`, the server writes where the owner does.

    The file descriptors in `hold` stay open until the server has ended. Before they close, the directories in `remove`
    are removed, and those in `remove_if_orphaned` too if the owner ended without calling `stop`.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        options: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        log: Path | None = None,
        hold: Sequence[int] = (),
        remove: Sequence[Path] = (),
        remove_if_orphaned: Sequence[Path] = (),
    ) -> None:
        settings = {
            "owner": os.getpid(),
            "command": command,
            "options": options or {},
            "remove": remove,
            "remove_if_orphaned": remove_if_orphaned,
        }
        with log.open("ab") if log else contextlib.nullcontext() as output:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, json.dumps(settings, default=str)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env={**os.environ, **env} if env else None,
                pass_fds=hold,
                start_new_session=True,  # Ctrl-C is for the owner, which may need the server while it winds down.
            )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def stop(self, first_signal: signal.Signals = signal.SIGINT) -> None:
        """Send this signal, then harsher ones if need be, and wait until the server has ended."""
        if self._process.stdin and not self._process.stdin.closed:  # Closed by a call that Ctrl-C cut short.
            self._process.communicate(bytes([first_signal]))
        self._process.wait()


def _supervise(
    owner: int, command: list[str], options: dict[str, Any], remove: list[str], remove_if_orphaned: list[str]
) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
    first_signal = signal.SIGINT
    try:
        if request := _wait_for_request(server, owner):
            first_signal = signal.Signals(request[0])
        else:
            remove += remove_if_orphaned
    finally:
        _stop(server, first_signal)
        for directory in remove:
            shutil.rmtree(directory, ignore_errors=True)


def _wait_for_request(server: subprocess.Popen[bytes], owner: int) -> bytes:
    """The signal that the owner asks for, or nothing if the owner is gone."""
    # The end of the pipe is not enough: processes forked from the owner hold it open.
    while os.getppid() == owner:
        if server.poll() is not None:
            sys.exit(server.returncode)
        if select.select([sys.stdin], [], [], 0.1)[0]:
            return os.read(sys.stdin.fileno(), 1)
    return b""


def _stop(server: subprocess.Popen[bytes], first_signal: signal.Signals) -> None:
    for stop_signal in _STOP_SIGNALS[_STOP_SIGNALS.index(first_signal) :]:
        server.send_signal(stop_signal)
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(_SECONDS_PER_SIGNAL)
            return


if __name__ == "__main__":
    _supervise(**json.loads(sys.argv[1]))
