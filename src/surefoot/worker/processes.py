"""A runner's subprocesses."""

import contextlib
import os
import signal
import time

import psutil


def kill_family(leader: int, *, alive: bool = True) -> None:
    """Kill a runner's process group and, if it still lives, the descendants that have left that group."""
    strays: list[psutil.Process] = []
    if alive:
        with contextlib.suppress(psutil.Error):
            strays = psutil.Process(leader).children(recursive=True)
    for stray in strays:
        with contextlib.suppress(psutil.Error):
            stray.kill()
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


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
