"""The keeper: forks runners on request, tells when they end, and ends them when the supervisor or its lease is gone.

It has imported surefoot but not the app, so a runner starts fast and inherits no connection or thread. It runs no task
code either, so it can act however stuck a runner or the supervisor is.
"""

import atexit
import contextlib
import errno
import gc
import logging
import os
import select
import signal
import socket
import sys
from functools import partial
from typing import NoReturn

from surefoot import logs
from surefoot.content import codec_for
from surefoot.worker import runner
from surefoot.worker.board import Board
from surefoot.worker.processes import halt, kill_family
from surefoot.worker.protocol import ALIVE, KEEPER_MESSAGE

log = logging.getLogger("surefoot")

_LOOK_EVERY = 0.25  # a timer stands still while the host sleeps


class Keeper:
    def __init__(self, supervisor: socket.socket) -> None:
        self._supervisor = supervisor
        self._numbers: dict[int, int] = {}  # by pid
        self._boards: dict[int, Board] = {}  # likewise
        self._signals, self._signals_in = socket.socketpair()

    def serve(self) -> None:
        self._signals_in.setblocking(False)
        signal.set_wakeup_fd(self._signals_in.fileno())
        # A service manager may signal every process at once. Stopping is the supervisor's business.
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)
        codec_for(dict[str, int], "a first use, which loads pydantic for all runners")
        gc.freeze()  # keeps the collector from writing to pages that the runners share
        try:
            with contextlib.suppress(ConnectionError):
                while self._step():
                    pass
        finally:
            for pid in self._numbers:
                kill_family(pid)
            for pid in self._numbers:
                os.waitpid(pid, 0)

    def _step(self) -> bool:
        readable, _, _ = select.select([self._supervisor, self._signals], [], [], self._enforce_lease())
        if self._signals in readable:
            self._signals.recv(4096)
            self._reap()
        if self._supervisor in readable:
            request, descriptors, _, _ = socket.recv_fds(self._supervisor, KEEPER_MESSAGE.size, 2)
            if not request:
                return False
            self._fork(KEEPER_MESSAGE.unpack(request)[0], descriptors)
        return True

    def _enforce_lease(self) -> float:
        """Kill the runners whose guarded runs would outlive the lease. Gives the seconds until the next look."""
        left = {pid: board.time_to_kill() for pid, board in self._boards.items() if not board.lapsed}
        doomed = [pid for pid in left if left[pid] <= 0 and self._boards[pid].has_guarded_run()]
        for pid in doomed:  # all of them first, since finding each one's descendants takes a while
            self._boards[pid].lapse()
            halt(pid)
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
            self._supervisor.sendall(KEEPER_MESSAGE.pack(number, 0, error.errno))
            return
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)  # on both sides, so that it holds whichever runs first
        self._numbers[pid], self._boards[pid] = number, board
        self._supervisor.sendall(KEEPER_MESSAGE.pack(number, pid, ALIVE))

    def _become_runner(self, channel: int, board: Board) -> NoReturn:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self._supervisor, self._signals, self._signals_in):
                inherited.close()
            self._boards.clear()
            os.set_inheritable(channel, False)
            runner.main(socket.socket(fileno=channel), board)
            atexit._run_exitfuncs()  # error trackers and the like flush here
            sys.stdout.flush()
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
            kill_family(pid, alive=False)
            number = self._numbers.pop(pid)
            del self._boards[pid]
            self._supervisor.sendall(KEEPER_MESSAGE.pack(number, pid, os.waitstatus_to_exitcode(status)))


if __name__ == "__main__":
    if (log_descriptor := int(sys.argv[2])) != sys.stderr.fileno():
        os.set_inheritable(log_descriptor, False)
        logs.write_with(partial(logs.write_all, log_descriptor))
    Keeper(socket.socket(fileno=int(sys.argv[1]))).serve()
    os._exit(0)
