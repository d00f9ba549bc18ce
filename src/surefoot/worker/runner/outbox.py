"""Sending reports to the supervisor, in batches."""

import contextlib
import socket
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from surefoot.worker import protocol
from surefoot.worker.protocol import Report
from surefoot.worker.runner.assignment import Assignment

_LINGER = 0.004  # while jobs wait for a slot, larger batches matter more than quick ones
_PROGRESS_EVERY = 0.2


class Outbox:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._queue: SimpleQueue[Report | Assignment] = SimpleQueue()
        self._progressing: dict[int, Assignment] = {}  # by seat
        self._progress_due = 0.0
        self.put = self._queue.put  # a report, or a run whose progress is news

    def run(self, has_backlog: Callable[[], bool]) -> None:
        with contextlib.suppress(OSError):  # the reading thread sees to a lost supervisor
            while True:
                if reports := self._collect():
                    self._channel.sendall(protocol.pack(protocol.REPORTS, reports))
                if has_backlog():
                    time.sleep(_LINGER)

    def _collect(self) -> list[Report]:
        patience = max(0, self._progress_due - time.monotonic()) if self._progressing else None
        try:
            items = [self._queue.get(timeout=patience)]
        except Empty:
            items = []
        items += [self._queue.get() for _ in range(self._queue.qsize())]

        reports: list[Report] = []
        for item in items:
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
