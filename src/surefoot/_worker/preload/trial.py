"""The forkserver's try at importing the app. An import cannot be undone, so if it goes wrong it starts afresh."""

import os
import select
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

from surefoot._common.channel import Channel
from surefoot._common.processes import kill_descendants, run_exit_handlers
from surefoot._worker.preload import IS_SUPPORTED, Preload
from surefoot._worker.preload.hazards import descriptors
from surefoot._worker.runner.process import manifest_of

_LOOK_EVERY_MS = 100
_TIME_TO_CLEAN_UP = 2  # seconds, for the app's `atexit` functions


def try_preload(
    app_path: str, supervisor: Channel, *, otherwise: list[str], passing: list[int]
) -> tuple[Preload, dict[str, Any]] | None:
    """The import and the app's manifest. Or this process becomes the command `otherwise`, with these descriptors."""
    if not IS_SUPPORTED:
        return None
    start_afresh = partial(_start_afresh, otherwise, passing, os.getcwd(), dict(os.environ))
    with _ending_with(supervisor), suppress(Exception):  # a runner will meet the same error, and report it
        preload = Preload(app_path)
        manifest = manifest_of(preload.app)
        if not preload.hazard():
            preload.prepare()
            return preload, manifest
    return _clean_up(then=start_afresh)


@contextmanager
def _ending_with(supervisor: Channel) -> Iterator[None]:
    """An import may hang or crash, so another process ends it along with the supervisor or the forkserver."""
    forkserver, waitpid = os.getpid(), os.waitpid  # before the app can patch it
    if (guard := os.fork()) == 0:
        try:
            os.setpgid(0, 0)
            hangup = select.poll()
            hangup.register(supervisor, select.POLLHUP)
            while os.getppid() == forkserver and not hangup.poll(_LOOK_EVERY_MS):
                pass
            os.killpg(forkserver, signal.SIGKILL)
        finally:
            os._exit(0)
    try:
        yield
    finally:
        os.kill(guard, signal.SIGKILL)
        with suppress(ChildProcessError):
            waitpid(guard, 0)


def _clean_up(then: Callable[[], NoReturn]) -> NoReturn:
    signal.signal(signal.SIGALRM, lambda *_: then())
    signal.alarm(_TIME_TO_CLEAN_UP)
    try:
        run_exit_handlers()
    finally:
        then()


def _start_afresh(command: list[str], passing: list[int], directory: str, environment: dict[str, str]) -> NoReturn:
    signal.alarm(0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    kill_descendants(os.getpid())
    for descriptor in descriptors():
        with suppress(OSError):  # a thread has just closed it
            os.set_inheritable(descriptor, descriptor in (0, 1, 2, *passing))
    os.chdir(directory)
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, signal.SIG_IGN)  # which, unlike a handler, lasts until the new forkserver has its own
    os.execve(command[0], command, environment)
