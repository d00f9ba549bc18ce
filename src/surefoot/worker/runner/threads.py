"""Letting the threads that a task starts know whose they are, as its asyncio tasks do through their context."""

import threading
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any

from surefoot import boundaries

_PICKLING = getattr(futures, "InterpreterPoolExecutor", ())  # from Python 3.14
_submitting = ContextVar("submitting", default=False)


@cache
def pass_boundaries_to_threads() -> None:
    """Python has no hook for this. Outside a run, both wrappers only call what they wrap."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_for_run(thread: threading.Thread) -> None:
        if (run := boundaries.enclosing()) and not _submitting.get():  # an executor's thread serves many runs
            boundaries.threads_of_runs[thread] = run
        start(thread)

    def submit_for_run(pool: ThreadPoolExecutor, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if not (run := boundaries.enclosing()) or isinstance(pool, _PICKLING):
            return submit(pool, fn, *args, **kwargs)

        def call() -> Any:
            boundaries.threads_of_runs[thread := threading.current_thread()] = run
            try:
                return fn(*args, **kwargs)
            finally:
                del boundaries.threads_of_runs[thread]

        outer = _submitting.set(True)
        try:
            return submit(pool, call)
        finally:
            _submitting.reset(outer)

    threading.Thread.start = start_for_run  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_for_run  # type: ignore[method-assign, assignment]
