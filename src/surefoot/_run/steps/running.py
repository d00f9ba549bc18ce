"""Telling the database which steps are running. Only those that take a while are told of, so a quick one is free."""

import contextlib
import os
import threading
from time import monotonic

from surefoot._client import boundaries
from surefoot._db import steps
from surefoot._db.session import blocking
from surefoot._run.run import Run
from surefoot.errors import SurefootError

_A_WHILE = 0.25


class _Watcher:
    """A thread, since a step may block its own or the event loop. It lives only while there are steps to watch."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._untold: dict[tuple[Run, str], float] = {}  # with their starts, in that order
        self._is_watching = False

    def add(self, run: Run, name: str) -> None:
        with self._lock:
            self._untold[run, name] = monotonic()
            if not self._is_watching:
                threading.Thread(target=self._watch, name="surefoot-steps", daemon=True).start()
                self._is_watching = True

    def remove(self, run: Run, name: str) -> None:
        with self._lock:
            self._untold.pop((run, name), None)

    def _watch(self) -> None:
        boundaries.threads_of_runs.pop(threading.current_thread(), None)  # it serves all runs
        pause = threading.Event().wait  # time.sleep fails under libfaketime
        try:
            while (seconds := self._tell_of_oldest()) is not None:
                pause(seconds)
        except BaseException:
            self._is_watching = False
            raise

    def _tell_of_oldest(self) -> float | None:
        """Returns the seconds until the next look, if there is to be one."""
        with self._lock:
            if not self._untold:
                self._is_watching = False
                return None
            (run, name), started = next(iter(self._untold.items()))
            if (age := monotonic() - started) < _A_WHILE:
                return _A_WHILE - age
            del self._untold[run, name]
        with contextlib.suppress(SurefootError):  # only the timeline needs it
            blocking(steps.note_running(run.database.blocking, run.id, run.token, name, age))
        return 0


watcher = _Watcher()
os.register_at_fork(after_in_child=watcher.reset)
