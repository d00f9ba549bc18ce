"""The forkserver: forks runners, tells when they end, and ends them when the supervisor or its lease is gone.

Where forks of it are safe, it has imported the app, so runners share that memory and start at once. It runs no task,
lifespan, thread or signal handler of the app's, so it can act however stuck a runner or the supervisor is.

The supervisor sends a number for each new runner, with its socket and its board. The forkserver answers with
[number, "forked", pid] and later [number, "exited", code], or else with [number, "failed", errno].
"""

import contextlib
import errno
import gc
import logging
import os
import select
import signal
import socket
import sys
from typing import Any, NoReturn

from surefoot._common import logs
from surefoot._common.channel import Channel
from surefoot._common.processes import kill_family, run_exit_handlers, signal_group, survive
from surefoot._serialization.codec import codec_for
from surefoot._worker import runner
from surefoot._worker.board import Board
from surefoot._worker.preload import Preload
from surefoot._worker.preload.trial import try_preload
from surefoot._worker.runner.interrupting import make_sleep_interruptible

log = logging.getLogger("surefoot")

_LOOK_EVERY = 0.25  # a timer stands still while the host sleeps
_OWN_SIGNALS = signal.SIGCHLD, signal.SIGTERM, signal.SIGINT


class Forkserver:
    def __init__(self, supervisor: Channel) -> None:
        self._supervisor = supervisor
        self._socket = socket.socket  # as it is before the app's import
        self._numbers: dict[int, int] = {}  # by pid
        self._boards: dict[int, Board] = {}  # likewise
        self._signals, self._signals_in = socket.socketpair()

    def serve(self, preloaded: tuple[Preload, dict[str, Any]] | None) -> None:
        self._preloaded = preloaded
        self._runners_handlers = {
            number: handler
            for number in signal.valid_signals()
            if callable(handler := signal.getsignal(number)) or number in _OWN_SIGNALS
        }
        self._signals_in.setblocking(False)
        signal.set_wakeup_fd(self._signals_in.fileno())
        survive(*self._runners_handlers)
        gc.freeze()  # keeps the collector from writing to pages that the runners share
        try:
            with contextlib.suppress(ConnectionError):
                while True:
                    self._step()
        finally:
            for pid in self._numbers:
                kill_family(pid)
            for pid in self._numbers:
                os.waitpid(pid, 0)

    def _step(self) -> None:
        supervisor, signals = self._supervisor.fileno(), self._signals.fileno()
        readable, _, _ = select.select([supervisor, signals], [], [], self._enforce_lease())
        if signals in readable:
            self._signals.recv(4096)
            self._reap()
        if supervisor in readable:
            self._fork(*self._supervisor.receive_with_descriptors())

    def _enforce_lease(self) -> float:
        """Kill the runners whose guarded runs would outlive the lease. Gives the seconds until the next look."""
        left = {pid: board.time_to_kill() for pid, board in self._boards.items() if not board.lapsed}
        doomed = [pid for pid in left if left[pid] <= 0 and self._boards[pid].has_guarded_run()]
        for pid in doomed:  # all of them first, since finding each one's descendants takes a while
            self._boards[pid].lapse()
            signal_group(pid, signal.SIGSTOP)
        for pid in doomed:
            kill_family(pid)
        return min([_LOOK_EVERY, *(seconds for seconds in left.values() if seconds > 0)])

    def _fork(self, number: int, descriptors: list[int]) -> None:
        try:
            if len(descriptors) < 2:  # the kernel drops those that there is no room for
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            board = Board.of_file(descriptors[1])
            pid = os.fork()
            if pid == 0:
                os.close(descriptors[1])
                self._become_runner(descriptors[0], board)
        except OSError as error:  # out of memory, files or processes, which is no reason to end the other runners
            self._supervisor.send([number, "failed", error.errno])
            return
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)  # on both sides, so that it holds whichever runs first
        self._numbers[pid], self._boards[pid] = number, board
        self._supervisor.send([number, "forked", pid])

    def _become_runner(self, channel: int, board: Board) -> NoReturn:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            for number, handler in self._runners_handlers.items():
                signal.signal(number, handler)
            for inherited in (self._supervisor, self._signals, self._signals_in):
                inherited.close()
            self._boards.clear()
            os.set_inheritable(channel, False)
            imported = None
            if self._preloaded:
                preload, manifest = self._preloaded
                preload.separate()
                imported = preload.app, manifest
            to_supervisor = self._socket(fileno=channel)
            to_supervisor.settimeout(None)  # whatever default the app has set
            runner.main(to_supervisor, board, imported)
            run_exit_handlers()
            os._exit(0)
        except BaseException as error:
            log.error("a runner was ended by %s", logs.origin(error))
        finally:
            os._exit(1)

    def _reap(self) -> None:
        while self._numbers:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            if pid not in self._numbers:  # the import's
                continue
            signal_group(pid, signal.SIGKILL)
            number = self._numbers.pop(pid)
            del self._boards[pid]
            self._supervisor.send([number, "exited", os.waitstatus_to_exitcode(status)])


def main(channel: int, log_descriptor: int, app_path: str | None = None) -> NoReturn:
    survive(signal.SIGTERM, signal.SIGINT)  # a service manager may signal every process. The supervisor will act
    passed = [channel, log_descriptor]
    logs.write_with(logs.QuickWriter(log_descriptor))
    logs.give_way_to_basic_config()
    for descriptor in passed:
        os.set_inheritable(descriptor, False)
    supervisor = Channel(channel)
    forkserver = Forkserver(supervisor)
    make_sleep_interruptible()
    codec_for(dict[str, int], "a first use, which loads pydantic for all runners")
    gc.freeze()
    plain = [sys.executable, *sys.orig_argv[1:-1]]
    preloaded = try_preload(app_path, supervisor, otherwise=plain, passing=passed) if app_path else None
    forkserver.serve(preloaded)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
