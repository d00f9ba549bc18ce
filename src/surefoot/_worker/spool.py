"""Handing log lines to a thread that writes them, so that a reader which has stopped holds up nobody."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Generic, TypeVar

T = TypeVar("T")

log = logging.getLogger("surefoot")

_STALLED_AFTER = 3.0  # a reader that takes anything in this time is only slow
_ROOM, _ROOM_IF_STALLED = 16 << 20, 1 << 20  # in bytes
_TIME_TO_FLUSH = 30.0


class Spool(Generic[T]):
    def __init__(self, write: Callable[[T], None]) -> None:
        self.dropped = 0  # lines, in all
        self._untold = 0
        self._write = write
        self._items: deque[tuple[T, int, int]] = deque()  # each with its size and its number of lines
        self._size = 0
        self._writing_since = math.inf
        self._closed = False
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="surefoot-log", daemon=True).start()

    def put(self, item: T, size: int, lines: int) -> None:
        """Never waits for the reader."""
        with self._changed:
            if self._size > (_ROOM_IF_STALLED if self._is_stalled() else _ROOM):
                self._drop(lines)
                return
            self._items.append((item, size, lines))
            self._size += size
            self._changed.notify_all()

    def await_room(self) -> None:
        """For a source that can slow down, so that a slow reader loses nothing."""
        self._wait_for_reader(lambda: self._size < _ROOM // 2, math.inf)

    def flush(self) -> None:
        self._wait_for_reader(lambda: not self._items, monotonic() + _TIME_TO_FLUSH)

    def close(self) -> None:
        """Let the thread end, once it has written all."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _wait_for_reader(self, done: Callable[[], bool], deadline: float) -> None:
        with self._changed:
            while not (done() or self._is_stalled()) and monotonic() < deadline:
                self._changed.wait(0.1)

    def _is_stalled(self) -> bool:
        return monotonic() - self._writing_since > _STALLED_AFTER

    def _drop(self, lines: int) -> None:
        self.dropped += lines
        self._untold += lines

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item, size, lines = self._items[0]
            self._writing_since = monotonic()
            try:
                self._write(item)
            except Exception:  # as when the reader has gone, so there is nobody to tell
                with self._changed:
                    self._drop(lines)
            else:
                self._writing_since = math.inf
                if self._untold and self._size < _ROOM // 2:
                    self._tell_of_drops()
            with self._changed:
                self._writing_since = math.inf
                self._items.popleft()
                self._size -= size
                self._changed.notify_all()

    def _tell_of_drops(self) -> None:
        with self._changed:
            untold, self._untold = self._untold, 0
        log.error("dropped %(dropped)d log lines, since they were not being read", {"dropped": untold})
