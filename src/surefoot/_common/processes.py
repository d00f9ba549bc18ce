"""Starting, watching and ending processes, for the worker, the sandbox and `dev`."""

import atexit
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from surefoot._common.channel import Channel

_MOST_THREADS = 64  # that are looked at


def start_module(
    module: str, *arguments: object, pass_fds: Sequence[int] = (), **options: Any
) -> tuple[subprocess.Popen[bytes], Channel]:
    """Run a module in a new interpreter. Its first argument is the descriptor of the channel's other end."""
    near, far = Channel.pair()
    with far:
        command = [sys.executable, "-P", "-m", module, str(far.fileno()), *map(str, arguments)]
        return subprocess.Popen(command, pass_fds=[far.fileno(), *pass_fds], stdin=subprocess.DEVNULL, **options), near


def wait_or_kill(process: subprocess.Popen[bytes], seconds: float) -> None:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def kill_family(leader: int) -> None:
    """Kill a living process, its process group, and those of its descendants that have left that group."""
    if leader != os.getpid():
        signal_group(leader, signal.SIGSTOP)  # or a task would see its subprocess die, and report on that
    kill_descendants(leader)
    signal_group(leader, signal.SIGKILL)


def kill_descendants(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                descendant.kill()


def signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a group of zombies
        os.killpg(leader, number)


def survive(*signals: int) -> None:
    """Unlike `SIG_IGN`, a handler is not passed on to the programs that this process starts."""
    for number in signals:
        signal.signal(number, lambda *_: None)


def interrupt_once() -> None:
    """Make the first SIGINT or SIGTERM raise `KeyboardInterrupt`. Later ones cannot cut the cleanup short."""
    numbers = signal.SIGINT, signal.SIGTERM

    def interrupt(*_: object) -> None:
        survive(*numbers)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)


def run_exit_handlers() -> None:
    """For a process that will not end the usual way. Error trackers and the like flush here.

    The usual way first waits for all of the app's threads, so one that never ends would keep the handlers from running.
    Python has no public call that only runs them, and `multiprocessing` uses this one for the same purpose.
    """
    atexit._run_exitfuncs()
    sys.stdout.flush()


def has_runnable_thread(pid: int) -> bool:
    """Whether the process is running, or would be if a core were free. Only Linux says."""
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/task") as threads:
        for thread in itertools.islice(threads, _MOST_THREADS):
            with contextlib.suppress(OSError):
                if Path(thread, "stat").read_bytes().rpartition(b") ")[2].startswith(b"R"):
                    return True
    return False


def started_since(moment: float) -> bool:
    """Whether a process that this one may have started since this monotonic time is still running."""
    since = time.time() - (time.monotonic() - moment) - 1  # process start times are known only to the second
    me = psutil.Process()
    descendants = set(me.children(recursive=True))
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            ours = process in descendants or (process != me and os.getpgid(process.pid) == me.pid)
            if ours and process.create_time() >= since and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False
