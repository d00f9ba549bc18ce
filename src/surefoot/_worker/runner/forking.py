"""What becomes of a process that a task forks."""

import os
import signal
import sys
import threading
from collections.abc import Iterable
from typing import Any, NoReturn

_ENDING: dict[int, Any] = {signal.SIGTERM: signal.SIG_DFL, signal.SIGINT: signal.default_int_handler}


def let_signals_end_forks() -> None:
    """A runner outlasts these signals, but its forks must not. They are held back until the fork's handlers are set."""
    masks: dict[int, Iterable[int]] = {}  # by thread

    def hold() -> None:
        masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)

    def release() -> None:
        if (mask := masks.pop(threading.get_ident(), None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def reset() -> None:
        for number, handler in _ENDING.items():
            signal.signal(number, handler)
        release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=reset)


def exit_fork() -> NoReturn:
    """A child that the task forked has left the task. It must not carry on as a second runner."""
    error = sys.exception()
    code = error.code if isinstance(error, SystemExit) else error
    os._exit(code if isinstance(code, int) else code is not None)
