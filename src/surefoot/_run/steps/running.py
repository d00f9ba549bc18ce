"""Telling the database which steps are running. Only those that take a while are reported, so a quick one is free."""

import contextlib
import os
import threading
from collections.abc import Iterator
from time import monotonic

from surefoot._client import boundaries
from surefoot._db import steps
from surefoot._db.session import blocking
from surefoot._run.run import Run
from surefoot.errors import SurefootError

_REPORT_AFTER = 0.25


class _Watcher:
    """A thread, since a step may block its own or the event loop. It lives only while there are steps to watch."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._unreported: dict[tuple[Run, str], float] = {}  # with their starts, in that order
        self._is_watching = False

    @contextlib.contextmanager
    def watching(self, run: Run, name: str) -> Iterator[None]:
        with self._lock:
            self._unreported[run, name] = monotonic()
            if not self._is_watching:
                threading.Thread(target=self._watch, name="surefoot-steps", daemon=True).start()
                self._is_watching = True
        try:
            yield
        finally:
            with self._lock:
                self._unreported.pop((run, name), None)

    def _watch(self) -> None:
        boundaries.threads_of_runs.pop(threading.current_thread(), None)  # it serves all runs
        pause = threading.Event().wait  # time.sleep fails under libfaketime
        try:
            while (seconds := self._report_oldest()) is not None:
                pause(seconds)
        except BaseException:
            self._is_watching = False
            raise

    def _report_oldest(self) -> float | None:
        """Returns the seconds until the next look, if there is to be one."""
        with self._lock:
            if not self._unreported:
                self._is_watching = False
                return None
            (run, name), started = next(iter(self._unreported.items()))
            if (age := monotonic() - started) < _REPORT_AFTER:
                return _REPORT_AFTER - age
            del self._unreported[run, name]
        with contextlib.suppress(SurefootError):  # only the timeline needs it
            blocking(steps.note_running(run.database.blocking, run.id, run.token, name, age))
        return 0


watcher = _Watcher()
os.register_at_fork(after_in_child=watcher.reset)
