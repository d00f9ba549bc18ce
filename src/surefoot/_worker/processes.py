"""A runner's subprocesses."""

import contextlib
import itertools
import logging
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from surefoot._common import logs

_MOST_THREADS = 64  # that are looked at


def kill_family(leader: int, *, alive: bool = True) -> None:
    """Kill a runner's process group and, if it still lives, the descendants that have left that group."""
    strays: list[psutil.Process] = []
    if alive:
        if leader != os.getpid():
            halt(leader)  # or a task would see its subprocess die, and report on that
        with contextlib.suppress(psutil.Error):
            strays = psutil.Process(leader).children(recursive=True)
    for stray in strays:
        with contextlib.suppress(psutil.Error):
            stray.kill()
    _signal_group(leader, signal.SIGKILL)


def halt(leader: int) -> None:
    _signal_group(leader, signal.SIGSTOP)


@contextlib.contextmanager
def fatal() -> Iterator[None]:
    """Around a runner's talk with its supervisor: nothing may run unsupervised."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, EOFError | OSError):
            logging.getLogger("surefoot").error("a runner failed: %s", logs.trouble(error))
        kill_family(os.getpid())


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def has_runnable_thread(pid: int) -> bool:
    """Whether the process is running, or would be if a core were free. Only Linux says."""
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/task") as threads:
        for thread in itertools.islice(threads, _MOST_THREADS):
            with contextlib.suppress(OSError):
                if Path(thread, "stat").read_bytes().rpartition(b") ")[2].startswith(b"R"):
                    return True
    return False


def started_since(moment: float) -> bool:
    """Whether a process that this runner may have started since this monotonic time is still running."""
    since = time.time() - (time.monotonic() - moment) - 1  # process start times are known only to the second
    me = psutil.Process()
    descendants = set(me.children(recursive=True))
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            ours = process in descendants or (process != me and os.getpgid(process.pid) == me.pid)
            if ours and process.create_time() >= since and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False
