"""Raising `Interrupted` in the threads of a sync run, at a point where that harms nothing else."""

import contextlib
import ctypes
import itertools
import math
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial, update_wrapper
from types import FrameType
from typing import Any

import psycopg

from surefoot._client import boundaries
from surefoot._common import interruptible
from surefoot._run.run import Run
from surefoot._worker.runner.main_thread import WAKE_UP
from surefoot.errors import Interrupted

_LOOK_EVERY = 0.005
_LONGEST_NAP = 0.2
_TIME_TO_CANCEL = 1.0

# Modules of surefoot that only pass a call on, or wait.
_TRANSPARENT = (
    __name__,
    "surefoot._common.channel",
    "surefoot._db.job_connection",
    "surefoot.contrib.django.sessions",  # these three wrap the ORM's queries
    "surefoot.contrib.django.transactions",
    "surefoot.contrib.django.writes",
    "surefoot.sandbox.server",
)
# These may hold what all jobs share, so a thread is given time to leave them. One that stays is blocked there.
_DELICATE_PACKAGES = ("threading", "logging", "importlib", "queue", "weakref", "contextlib", "psycopg")
_DELICATE_FUNCTIONS = ("__enter__", "__exit__", "__del__")
_TIME_TO_LEAVE = 0.5

_set_async_exception = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)


class Interrupter:
    """The task's thread gets the exception once, and so does each that runs a call for it."""

    def __init__(self, run: Run, is_running: Callable[[], bool]) -> None:
        self._run = run
        self._is_running = is_running
        self._impatient_at = time.monotonic() + _TIME_TO_LEAVE
        self._has_it: dict[int, bool] = {}  # by thread

    def start(self) -> None:
        threading.Thread(target=self._keep_trying, name="surefoot-interrupter", daemon=True).start()

    def _keep_trying(self) -> None:
        run, pause = self._run, threading.Event().wait
        unstarted = list(run.offspring or ())
        interruptible.on_entry.append(self._raise_here)
        try:
            while self._is_running():
                self._try(run.trunk)
                is_patient = time.monotonic() < self._impatient_at
                if run.trunk in self._has_it or not is_patient:  # or it would get their errors in place of its own
                    cancel_calls(unstarted)
                    unstarted = []
                    for thread in self._helpers():
                        self._try(thread)
                pause(_LOOK_EVERY if is_patient else 10 * _LOOK_EVERY)
        finally:
            interruptible.on_entry.remove(self._raise_here)

    def _helpers(self) -> list[Any]:
        return [thread.ident for thread in threading.enumerate() if boundaries.threads_of_runs.get(thread) is self._run]

    def _is_due(self, thread: int, stack: list[FrameType]) -> bool:
        """Whose the thread is must be asked after its stack is known, since it may have gone on to another job."""
        if thread in self._has_it or not stack:
            return False
        if not (self._is_running() and (thread == self._run.trunk or thread in self._helpers())):
            return False
        if _is_unwinding(thread):
            self._has_it[thread] = True
            return False
        return _may_land(stack, is_patient=time.monotonic() < self._impatient_at)

    def _try(self, thread: int) -> None:
        if not self._is_due(thread, stack := _stack_from(sys._current_frames().get(thread))):
            return
        wakers = list(_wakers(thread, stack))
        # Other threads can run after a call, and not after an unpacking. So none does from this look to the raise.
        [frames] = itertools.starmap(sys._current_frames, [()])
        if thread in self._has_it or thread not in frames or frames[thread] is not stack[0]:
            return
        self._has_it[thread] = True
        _set_async_exception(thread, Interrupted)
        for wake in wakers:
            with contextlib.suppress(OSError, RuntimeError, psycopg.Error):  # it has woken by itself
                wake()

    def _raise_here(self, caller: FrameType | None) -> None:
        if self._is_due(thread := threading.get_ident(), _stack_from(caller)):
            self._has_it[thread] = True
            raise Interrupted


def cancel_calls(parts: Iterable[Any]) -> None:
    """Those that wait for their turn in an executor."""
    for part in parts:
        if isinstance(part, Future):
            part.cancel()


def _stack_from(frame: FrameType | None) -> list[FrameType]:
    """Outwards to the nearest interruptible call, if there is one."""
    stack = []
    while frame:
        stack.append(frame)
        if frame.f_code is interruptible.call.__code__:
            return stack
        frame = frame.f_back
    return []


def _is_unwinding(thread: int) -> bool:
    """A durable call of a stopped run raises the exception by itself. A second would cut its cleanup short."""
    handled: Any = sys._current_exceptions().get(thread)
    error = handled[1] if isinstance(handled, tuple) else handled  # a tuple before Python 3.12
    return isinstance(error, Interrupted) or isinstance(getattr(error, "__context__", None), Interrupted)


def _may_land(stack: list[FrameType], is_patient: bool) -> bool:
    places = [(str(frame.f_globals.get("__name__")), frame.f_code.co_qualname) for frame in stack[:-1]]
    packages = [module.partition(".")[0] for module, _ in places]
    if any(module.startswith("surefoot.") and module not in _TRANSPARENT for module, _ in places):
        return False
    if places and places[0] in (("threading", "Condition.wait"), ("psycopg.connection", "Connection.wait")):
        return True
    is_delicate = any(package in _DELICATE_PACKAGES for package in packages)
    return not (is_patient and (is_delicate or any(name.endswith(_DELICATE_FUNCTIONS) for _, name in places)))


def _wakers(thread: int, stack: list[FrameType]) -> Iterator[Callable[[], object]]:
    """A thread sees the exception only once its blocking call has returned. These make it return."""
    top = stack[0]
    place = top.f_globals.get("__name__"), top.f_code.co_qualname
    if place == ("psycopg.connection", "Connection.wait"):  # a signal would leave the query running
        yield partial(top.f_locals["self"].cancel_safe, timeout=_TIME_TO_CANCEL)
        return
    if thread == threading.main_thread().ident:
        yield partial(signal.pthread_kill, thread, WAKE_UP)
        return
    match place:
        case "threading", "Condition.wait" if waiter := top.f_locals.get("waiter"):
            yield waiter.release
        case ("socket", "SocketIO.readinto") | ("httpcore._backends.sync", "SyncStream.read"):
            if sock := getattr(top.f_locals["self"], "_sock", None):
                yield partial(socket.socket.shutdown, sock, socket.SHUT_RDWR)
        case "ssl", "SSLSocket.read":
            yield partial(socket.socket.shutdown, top.f_locals["self"], socket.SHUT_RDWR)
    for frame in stack:
        if frame.f_code.co_qualname in ("Popen.wait", "Popen.communicate"):
            yield frame.f_locals["self"].kill
        elif (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("surefoot.sandbox.server", "receive"):
            yield frame.f_locals["line"].hang_up


class _Sleep:
    """`time.sleep`, which nothing can wake on a thread, in naps. Like the original, it binds to no instance."""

    def __init__(self, sleep: Callable[[float], None]) -> None:
        self._sleep, self._clock = sleep, time.monotonic
        update_wrapper(self, sleep)

    def __call__(self, seconds: float, /) -> None:
        if isinstance(seconds, int | float) and _LONGEST_NAP < seconds < math.inf and boundaries.enclosing():
            until = self._clock() + seconds
            while (seconds := until - self._clock()) > _LONGEST_NAP:
                self._sleep(_LONGEST_NAP)
            seconds = max(seconds, 0)
        self._sleep(seconds)

    def __reduce__(self) -> str:
        return "sleep"


def make_sleep_interruptible() -> None:
    """Call this before the app is imported, which may bind the name."""
    time.sleep = _Sleep(time.sleep)  # type: ignore[assignment]
