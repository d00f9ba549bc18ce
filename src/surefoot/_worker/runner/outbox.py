"""Sending reports to the supervisor, in batches."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue

from surefoot._worker import protocol
from surefoot._worker.protocol import Report
from surefoot._worker.runner.assignment import Assignment

_FULL_BATCH = 1024
_LINGER = 0.01  # while jobs wait for a slot, larger batches matter more than quick ones
_PROGRESS_EVERY = 0.2


class Outbox:
    """A thread of its own sends what has gathered. Busy jobs can keep the GIL from it, so they send full batches."""

    def __init__(self, deliver: Callable[[list[Report]], None]) -> None:
        self._deliver = deliver
        self._open = True
        self._items: deque[Report | Assignment] = deque()
        self._sending = threading.Lock()
        self._alarm: SimpleQueue[None] = SimpleQueue()
        self._alarm_is_set = False
        self._progressing: dict[int, Assignment] = {}  # by seat
        self._progress_due = 0.0

    def put(self, item: Report | Assignment, last: bool = False) -> None:
        """A report, or a run whose progress is news. After the `last` job's report, there is nothing to wait for."""
        self._items.append(item)
        if last:
            self._send()
        elif not self._alarm_is_set:
            self._alarm_is_set = True
            self._alarm.put(None)
        elif len(self._items) >= _FULL_BATCH:
            self._send()

    def run(self, has_backlog: Callable[[], bool]) -> None:
        linger = threading.Event().wait  # time.sleep fails under libfaketime
        while self._open:
            patience = max(0, self._progress_due - time.monotonic()) if self._progressing else None
            with contextlib.suppress(Empty):
                self._alarm.get(timeout=patience)
            self._alarm_is_set = False
            self._send()
            if has_backlog():
                linger(_LINGER)

    def close(self) -> None:
        self._open = False
        self._alarm.put(None)

    def _send(self) -> None:
        with self._sending:
            if reports := self._collect():
                self._deliver(reports)

    def _collect(self) -> list[Report]:
        reports: list[Report] = []
        for _ in range(len(self._items)):
            item = self._items.popleft()
            if isinstance(item, tuple):
                if item[0] in self._progressing:
                    reports += _progress_of(self._progressing.pop(item[0]))
                reports.append(item)
            else:
                self._progressing[item.seat] = item
        if self._progressing and time.monotonic() >= self._progress_due:
            self._progress_due = time.monotonic() + _PROGRESS_EVERY
            while self._progressing:
                reports += _progress_of(self._progressing.popitem()[1])
        return reports


def _progress_of(run: Assignment) -> list[Report]:
    progress = run.take_progress()
    return [(run.seat, protocol.PROGRESS, (run.id, progress), 0.0)] if progress else []
