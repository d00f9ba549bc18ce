"""Waiting for jobs to change, with one query for all who wait."""

import contextlib
import math
import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future, InvalidStateError
from typing import Generic, TypeVar

from surefoot._db.pool import BlockingPool, Pool
from surefoot._db.session import Session, blocking
from surefoot.errors import DatabaseUnavailable

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_SHORTEST_GAP, _LONGEST_GAP = 0.01, 0.25
_FIRST_LOOK = 2.0  # however short a timeout is, the database gets this long to answer once


class Watcher(Generic[K, V]):
    """Polls from a thread that lives only while somebody waits: often at first, then every `longest_gap` seconds.

    Many waiters make the query slow, so after each it pauses for `rest` times as long as that took.
    """

    def __init__(
        self,
        pool: BlockingPool,
        probe: Callable[[Session, list[K]], Awaitable[dict[K, V]]],
        longest_gap: float = _LONGEST_GAP,
        rest: float = 4,
    ) -> None:
        self._pool = pool
        self._probe = probe
        self._longest_gap = longest_gap
        self._rest = rest
        self._waiters: dict[Future[V], tuple[K, float]] = {}
        self._lock = threading.Lock()
        self._joined = threading.Event()
        self._polling = False

    async def wait(self, caller: Pool, key: K, timeout: float | None) -> V:
        """What the probe gives for `key`, once it gives anything."""
        future: Future[V] = Future()
        with self._lock:
            self._waiters[future] = key, math.inf if timeout is None else time.monotonic() + timeout
            self._joined.set()
            if not self._polling:
                self._polling = True
                threading.Thread(target=self._poll, name="surefoot-watcher", daemon=True).start()
        return await caller.wait(future, None if timeout is None else max(timeout, _FIRST_LOOK))

    def _poll(self) -> None:
        gap = _SHORTEST_GAP
        while True:
            with self._lock:
                waiters = self._waiters = {future: w for future, w in self._waiters.items() if not future.done()}
                if not waiters:
                    self._polling = False
                    return
                waiters = dict(waiters)
                gap = _SHORTEST_GAP if self._joined.is_set() else min(gap * 1.5, self._longest_gap)
                self._joined.clear()
            started = time.monotonic()
            blocking(self._answer(waiters))
            if all(future.done() for future in waiters):
                continue  # a caller who reads one result after another need not sit out a pause for each
            rest = max(_SHORTEST_GAP, self._rest * (time.monotonic() - started))
            time.sleep(min(rest, 1))
            self._joined.wait(gap - rest)

    async def _answer(self, waiters: dict[Future[V], tuple[K, float]]) -> None:
        found: dict[K, V] = {}
        failure = None
        try:
            found = await self._probe(self._pool, list({key for key, _ in waiters.values()}))
        except Exception as error:
            if not (isinstance(error, DatabaseUnavailable) and self._pool.has_connected):  # sit out a restart
                failure = error
        now = time.monotonic()
        for future, (key, deadline) in waiters.items():
            if key in found or failure or now >= deadline:
                with contextlib.suppress(InvalidStateError):  # its caller has just given up
                    if key in found:
                        future.set_result(found[key])
                    else:
                        future.set_exception(failure or TimeoutError())
