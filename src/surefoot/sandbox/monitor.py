"""The monitor: it enforces each call's limits from outside, and ends everything when the caller has gone.

It is a new interpreter with a clean environment. It runs none of the user's code, and reads no argument or result.
"""

import os
import signal
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple, NoReturn

import psutil

from surefoot._common.channel import Channel
from surefoot._common.processes import signal_group
from surefoot.files import scratch
from surefoot.sandbox import template, workspace
from surefoot.sandbox.messages import Exit, Plan, Request

_POLL_SECONDS = 0.01
_MOST_THREADS = 256
_OUTPUT_KEPT = 2000


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a service manager may send these to all, and a call should finish
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    control = Channel(0)
    caller, fields = control.receive()
    plan = Plan(*fields)
    tempfile.tempdir = os.path.realpath(plan.temporary)
    scratch.sweep_temporary(100)  # what monitors that were killed have left
    with scratch.temporary_folder() as root:
        monitor = Monitor(control, caller, plan, root)
        try:
            with suppress(ConnectionError):
                monitor.serve()
        finally:
            monitor.kill_all()
            workspace.remove(root)
    os._exit(0)


class Child(NamedTuple):
    pid: int
    requests: Channel
    output: int


class Monitor:
    _spare: Child  # forked ahead, so that a call need not wait for that

    def __init__(self, control: Channel, caller: int, plan: Plan, root: Path) -> None:
        self._control = control
        self._caller = caller
        self._plan = plan
        self._root = root
        self._children: set[int] = set()
        self._template_lock = threading.Lock()  # the template answers one request at a time
        self._shared_memory = 0
        self._template, far = Channel.pair()
        with far:
            self._template_pid = template.fork(lambda: template.main(far, plan, root), keep=[far.fileno()])

    def serve(self) -> None:
        if self._template.fileno() not in self._wait(self._template, self._control):
            return
        try:
            refusal = self._template.receive()
        except ConnectionError:
            refusal = f"module {self._plan.module} ended its process while it was imported in the sandbox"
        if refusal:
            self._control.send({"refusal": refusal})
            return
        usage = psutil.Process(self._template_pid).memory_info()
        self._shared_memory = usage.rss - getattr(usage, "shared", 0)  # what a child is born with
        self._spare = self._fork()
        self._control.send({"root": str(self._root)})
        while self._wait(self._control):
            request, (channel, exchange) = self._control.receive_with_descriptors()
            threading.Thread(
                target=self._run, args=(Request(*request), Channel(channel), exchange), daemon=True
            ).start()

    def kill_all(self) -> None:
        self._template_lock.acquire(timeout=1)  # and keep it, so that no more children start
        children = list(self._children)
        for pid in children:
            signal_group(pid, signal.SIGKILL)
        with suppress(ConnectionError):
            for pid in children:  # or they would be left to an init that may not reap
                self._reap(pid)
        signal_group(self._template_pid, signal.SIGKILL)
        os.waitpid(self._template_pid, 0)

    def _wait(self, *channels: Channel) -> list[object]:
        """The descriptors that are ready, or none if the caller has died: its end may be open in a fork of it."""
        while os.getppid() == self._caller:
            if ready := wait([channel.fileno() for channel in channels], 0.25):
                return list(ready)
        return []

    def _run(self, request: Request, channel: Channel, exchange: int) -> None:
        try:
            with self._template_lock:
                pid, requests, output = self._spare
                if wait([self._template.fileno(), requests.fileno()], 0):
                    raise ConnectionResetError("the template or the spare child has died")
                _tell(channel, "started")  # first, because a caller that has not heard this tries another server
                with requests:
                    requests.send(request, [exchange])
                self._spare = self._fork()
            exceeded, tail = self._watch(pid, request, channel, exchange, output)
            signal_group(pid, signal.SIGKILL)
            os.close(output)
            with self._template_lock:
                exit_code, peak = self._reap(pid)
            if peak - self._shared_memory > request.memory:  # between two polls
                exceeded = exceeded or "memory"
            _tell(channel, Exit(exceeded, exit_code, tail.decode(errors="replace")))
        except BaseException:
            self._control.hang_up()  # the caller then stops us, and starts another server
            raise
        finally:
            channel.close()
            os.close(exchange)

    def _fork(self) -> Child:
        requests, far = Channel.pair()
        output, printed = os.pipe()
        with far:
            self._template.send(["fork", None], [far.fileno(), printed])
        os.close(printed)
        pid = self._template.receive()
        self._children.add(pid)
        return Child(pid, requests, output)

    def _reap(self, pid: int) -> list[int]:
        """The child's exit code and peak memory. Until now its id could not be reused, so it was safe to kill."""
        self._children.discard(pid)
        self._template.send(["reap", pid])
        return list(self._template.receive())

    def _watch(
        self, pid: int, request: Request, channel: Channel, exchange: int, output: int
    ) -> tuple[str | None, bytes]:
        """Wait until the child ends, exceeds a limit or is cancelled. Returns that limit, and the end of its output."""
        started = polled = time.monotonic()
        tail = b""
        while True:
            ready = wait([output, channel.fileno()], _POLL_SECONDS)
            if channel.fileno() in ready:
                return None, tail
            if ready:
                if not (chunk := os.read(output, 65536)):
                    return None, tail
                tail = (tail + chunk)[-_OUTPUT_KEPT:]
            now = time.monotonic()
            if now - started > request.timeout:
                return "timeout", tail
            if now - polled < _POLL_SECONDS:
                continue
            polled = now
            child = psutil.Process(pid)
            with suppress(psutil.ZombieProcess), child.oneshot():
                if child.memory_info().rss - self._shared_memory + os.fstat(exchange).st_size > request.memory:
                    return "memory", tail
                if child.num_threads() > _MOST_THREADS:
                    return "threads", tail
            if not ready and child.status() == psutil.STATUS_ZOMBIE:  # something else holds its output open
                return None, tail


def _tell(channel: Channel, message: object) -> None:
    with suppress(ConnectionError):  # the caller was interrupted, and has stopped listening
        channel.send(message)
