"""Knowing whose work threads and pools do, as asyncio tasks do through their context."""

import inspect
import multiprocessing.pool
import socket
import threading
import weakref
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from surefoot._client import boundaries
from surefoot._common import interruptible
from surefoot._run.steps import try_threads
from surefoot._worker.runner.offspring import noted
from surefoot.errors import ConfigurationError

_PICKLING = (ProcessPoolExecutor, getattr(futures, "InterpreterPoolExecutor", ()))  # that is from Python 3.14
_submitting = ContextVar("submitting", default=False)


@cache
def follow_runs_into_threads_and_pools() -> None:
    """Python has no hook for this. Outside a run, each wrapper only calls what it wraps."""
    _wrap(threading.Thread, "start", _start)
    _wrap(ThreadPoolExecutor, "submit", _submit)
    _wrap(ProcessPoolExecutor, "submit", _submit)
    _wrap(Future, "add_done_callback", _add_callback)
    _wrap(multiprocessing.pool.ApplyResult, "__init__", _await_pool)
    _wrap(multiprocessing.pool.IMapIterator, "__init__", _await_pool)


def refuse_green_threads() -> None:
    """Nothing would ever switch to them, so the worker would run no job."""
    for library in "gevent", "eventlet":
        if threading.get_ident.__module__.partition(".")[0] == library:
            raise ConfigurationError(
                f"{library} has monkey-patched threading, and a worker needs real threads: patch only in the program "
                "that needs it, such as your web server's entry point, and not in a module that the worker imports"
            )


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        run = boundaries.enclosing()
        return wrapper(original, run, *args, **kwargs) if run else original(*args, **kwargs)

    setattr(owner, name, method)


def _start(start: Callable[..., None], run: boundaries.EnclosingRun, thread: threading.Thread) -> None:
    if not _submitting.get():  # an executor's thread serves many runs
        boundaries.threads_of_runs[thread] = run
    start(thread)


def _submit(
    submit: Callable[..., Future[Any]], run: boundaries.EnclosingRun, pool: Any, fn: Any, /, *args: Any, **kwargs: Any
) -> Any:
    outer = _submitting.set(True)
    try:
        if isinstance(pool, _PICKLING):
            return noted(submit(pool, fn, *args, **kwargs))
        # asyncio's look-up of a name cannot be interrupted, and does nothing that is worth a kill.
        call = interruptible.call if fn is socket.getaddrinfo else try_threads.enlisted(interruptible.call)
        return noted(submit(pool, _errand(run, call), fn, args, kwargs))
    finally:
        _submitting.reset(outer)


def _add_callback(add: Callable[..., None], run: boundaries.EnclosingRun, future: Future[Any], fn: Any) -> None:
    is_plumbing = (getattr(fn, "__module__", None) or "").startswith(("asyncio.", "surefoot."))
    add(future, fn if is_plumbing or inspect.isbuiltin(fn) else _errand(run, fn))


def _errand(run: boundaries.EnclosingRun, fn: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `fn` part of the run, whichever thread calls it."""
    is_its_own = not boundaries.may_serve_others(run)

    def call(*args: Any) -> Any:
        with boundaries.on_behalf_of(run, vouched=is_its_own):
            return fn(*args)

    return call


def _await_pool(init: Callable[..., None], _: object, result: Any, pool: Any, *args: Any, **kwargs: Any) -> None:
    init(result, pool, *args, **kwargs)
    noted(_PoolCall(pool, result._job))


class _PoolCall:
    """A call on a `multiprocessing` pool, as much like a future as `noted` needs."""

    __slots__ = ("_job", "_pool")

    def __init__(self, pool: Any, job: int) -> None:
        self._pool = weakref.ref(pool)  # a pool that nobody holds ends
        self._job = job

    def done(self) -> bool:
        pool = self._pool()
        return pool is None or pool._state == "TERMINATE" or self._job not in pool._cache

    def add_done_callback(self, callback: object) -> None:
        pass
