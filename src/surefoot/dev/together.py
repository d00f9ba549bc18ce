"""Run an application's processes as one, for trying it out."""

import contextlib
import shlex
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from surefoot._common.processes import interrupt_once
from surefoot.dev.watchdog import Watchdog
from surefoot.errors import SurefootError


@dataclass(frozen=True)
class Command:
    """A program with its arguments, and the variables that it gets besides those of this process.

    With `restart`, it is started again whenever it ends, and the others go on.
    """

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    restart: bool = False


def run_together(*commands: Sequence[str] | Command) -> None:
    """Run the commands until SIGINT or SIGTERM, and then stop them, the last first. None outlives this process.

    If one without `restart` ends by itself, the others are stopped and `SurefootError` is raised.
    """
    interrupt_once()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        processes = []
        for given in commands:
            process = _Process(given if isinstance(given, Command) else Command(given))
            stack.callback(process.stop)
            processes.append(process)
        while True:
            for process in processes:
                process.check()
            time.sleep(0.2)


class _Process:
    def __init__(self, command: Command) -> None:
        self._command = command
        self._start()

    def _start(self) -> None:
        self._watchdog = Watchdog(self._command.argv, env=self._command.env)

    def stop(self) -> None:
        self._watchdog.stop(signal.SIGTERM)

    def check(self) -> None:
        if self._watchdog.running:
            return
        stopped = f"`{shlex.join(map(str, self._command.argv))}` has stopped"
        if not self._command.restart:
            raise SurefootError(f"{stopped}: its output says why")
        print(f"{stopped}: starting it again", file=sys.stderr, flush=True)
        self.stop()
        time.sleep(1)  # in case it fails at every start
        self._start()
