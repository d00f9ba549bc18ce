"""Runners that are processes of their own, forked by the forkserver."""

import asyncio
import contextlib
import dataclasses
import errno
import itertools
import logging
import os
import resource
import signal
import socket
import subprocess
import tempfile
from time import monotonic
from typing import Any

import psutil

from surefoot._common.channel import HEADER, Channel
from surefoot._common.processes import has_runnable_thread, kill_family, start_module, wait_or_kill
from surefoot._worker import protocol
from surefoot._worker.board import Board
from surefoot._worker.pool.spawner import News, Runner, Spawner
from surefoot._worker.settings import Settings
from surefoot.errors import ConfigurationError

log = logging.getLogger("surefoot")

_SPARE_DESCRIPTORS = 12  # for connections to the database, probes, and replacing a shared runner


class ForkedRunner(Runner):
    def __init__(self, channel: socket.socket, board: Board, news: News, *, isolated: bool) -> None:
        super().__init__(board, isolated=isolated)
        self._channel = channel
        self.news = news
        self._known_process: psutil.Process | None = None
        self._received = bytearray()
        self._unsent = bytearray()
        self._loop = asyncio.get_running_loop()
        channel.setblocking(False)
        self._loop.add_reader(channel, self._receive)

    def send(self, *message: Any) -> None:
        if self._channel.fileno() >= 0:  # or it has died, and been closed
            self._unsent += protocol.pack(*message)
            self._flush()

    def kill(self) -> None:
        if self.pid is not None and not self.killed:
            self.killed = True
            kill_family(self.pid)

    def memory(self) -> int:
        with contextlib.suppress(psutil.Error):
            return self._process.memory_info().rss
        return 0

    def cpu_time(self) -> float:
        with contextlib.suppress(psutil.Error):
            return sum(self._process.cpu_times()[:2])
        return 0.0

    def wants_cpu(self) -> bool:
        return self.pid is not None and has_runnable_thread(self.pid)

    @property
    def _process(self) -> psutil.Process:
        if self.pid is None:  # the forkserver has yet to say
            raise psutil.NoSuchProcess(0)
        self._known_process = self._known_process or psutil.Process(self.pid)
        return self._known_process

    def close(self) -> None:
        """Once the process is dead: hear its last words."""
        while self._receive():
            pass
        self._loop.remove_reader(self._channel)
        self._loop.remove_writer(self._channel)
        self._channel.close()

    def _flush(self) -> None:
        try:
            del self._unsent[: self._channel.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # it is dead, as the forkserver is about to say
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._channel, self._flush)
        else:
            self._loop.remove_writer(self._channel)

    def _receive(self) -> bool:
        try:
            data = self._channel.recv(1 << 17)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._loop.remove_reader(self._channel)
            return False
        received = self._received
        received += data
        while len(received) >= HEADER.size and len(received) >= (end := HEADER.size + HEADER.unpack_from(received)[0]):
            message = protocol.unpack(received[HEADER.size : end])
            del received[:end]
            self._handle(message)
        return True

    def _handle(self, message: tuple[Any, ...]) -> None:
        match message:
            case (protocol.REPORTS, reports):
                self.news.on_reports(self, reports)
            case (protocol.READY, manifest):
                self.ready, self.idle_since = True, monotonic()
                self.news.on_ready(self, manifest)
            case (protocol.BROKEN, fault):
                self.fault = fault


class ForkedSpawner(Spawner):
    """Starts runners through the forkserver, and tells what they say and when they end."""

    def __init__(self, settings: Settings, log_descriptor: int) -> None:
        self._log_descriptor = log_descriptor
        self.runners: dict[int, ForkedRunner] = {}
        self._settings = settings
        self._has_had_runner = False
        self._numbers = itertools.count()
        self._forkserver: tuple[subprocess.Popen[bytes], Channel] | None = None

    def start(self, news: News, *, seats: int, isolated: bool) -> Runner:
        if isolated:
            _check_spare_descriptors()
        with tempfile.TemporaryFile(dir=_temporary_directory()) as file:
            file.write(Board.blank(seats))
            file.flush()
            board = Board.of_file(file.fileno())
            _, to_forkserver = self._forkserver or self._start_forkserver()
            number = next(self._numbers)
            ours, theirs = socket.socketpair()
            with theirs, contextlib.suppress(ConnectionError):  # a dead forkserver is about to be noticed
                for end in ours, theirs:
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
                to_forkserver.send(number, [theirs.fileno(), file.fileno()])
        runner = self.runners[number] = ForkedRunner(ours, board, news, isolated=isolated)
        self._has_had_runner |= any(other.ready for other in self.runners.values())
        setup = {
            "app_path": self._settings.app_path,
            "isolated": isolated,
            "check_sandbox": not self._has_had_runner,
            "concurrency": 1 if isolated else self._settings.concurrency,
            "max_memory": self._settings.max_memory,
            "logs": dataclasses.asdict(self._settings.logs),
        }
        runner.send(protocol.SETUP, setup)
        return runner

    def close(self) -> None:
        """Kill whatever is left."""
        for runner in self.runners.values():
            runner.kill()
        if self._forkserver:
            (process, to_forkserver), self._forkserver = self._forkserver, None
            asyncio.get_running_loop().remove_reader(to_forkserver.fileno())
            to_forkserver.close()
            wait_or_kill(process, 2)

    async def outlast_runs(self) -> None:
        pass

    def _start_forkserver(self) -> tuple[subprocess.Popen[bytes], Channel]:
        self._forkserver = process, channel = start_module(
            "surefoot._worker.forkserver",
            self._log_descriptor,
            *([self._settings.app_path] if self._settings.preload else []),
            pass_fds=[self._log_descriptor],
            process_group=0,  # so that it outlives a signal to the supervisor's group, and can clean up
        )
        asyncio.get_running_loop().add_reader(channel.fileno(), self._hear_forkserver, process, channel)
        return self._forkserver

    def _hear_forkserver(self, process: subprocess.Popen[bytes], channel: Channel) -> None:
        try:
            message = channel.receive()
        except ConnectionError:
            message = None
        match message:
            case number, "forked", pid:
                self.runners[number].pid = pid
            case number, "exited", code:
                self._reap(number, _manner_of(code))
            case number, "failed", code:
                self._reap(number, f"could not be forked ({os.strerror(code)})")
            case None:
                if has_forked := any(runner.pid for runner in self.runners.values()):
                    log.error("the process that keeps the runners died: replacing it and them")
                self.close()
                for number in list(self.runners):
                    self._reap(number, "died with its parent" if has_forked else _manner_of(process.returncode))

    def _reap(self, number: int, how: str) -> None:
        runner = self.runners[number]
        runner.close()
        self._has_had_runner |= runner.ready
        runner.news.on_exit(self.runners.pop(number), how)


def _manner_of(code: int) -> str:
    return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"


def _temporary_directory() -> str:
    try:
        if not os.path.isdir(tempfile.gettempdir()):
            tempfile.tempdir = None  # a cleaner has removed it: choose again
        return tempfile.gettempdir()
    except FileNotFoundError:
        raise ConfigurationError(
            "a worker needs a temporary directory, and none is writable: mount one at /tmp, or set TMPDIR"
        ) from None


def _check_spare_descriptors() -> None:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= limit < psutil.Process().num_fds() + _SPARE_DESCRIPTORS:
        raise OSError(errno.EMFILE, f"this worker is near its limit of {limit} open files: raise `ulimit -n`")
