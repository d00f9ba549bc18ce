"""Asking the database on behalf of any number of clients."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Generic, TypeVar

from surefoot._common import logs
from surefoot.errors import DatabaseUnavailable

T = TypeVar("T")

log = logging.getLogger("surefoot")

_LONGEST_WAIT = 2.0
_SHORTEST_REST = 1.0


class Sample(Generic[T]):
    """One query, run only when somebody asks, never twice at once, and the less often the longer it takes."""

    def __init__(self, subject: str, query: Callable[[], Awaitable[T]], *, longest_rest: float) -> None:
        self.latest: T | Exception = DatabaseUnavailable("the database has not answered yet")
        self.taken_at = 0.0
        self.thrift = 100  # seconds of rest for each second that the query took
        self._subject = subject
        self._query = query
        self._longest_rest = longest_rest
        self._rest_until = 0.0
        self._taking: asyncio.Task[None] | None = None
        self._overdue_at = 0.0
        self._complaint: str | None = None

    async def refresh(self) -> bool:
        """False if the answer is overdue. It may still come, and until then `latest` is the one before."""
        if self._taking is None and monotonic() >= self._rest_until:
            self._taking = asyncio.create_task(self._take())
            self._overdue_at = monotonic() + _LONGEST_WAIT
        if self._taking is not None:
            await asyncio.wait([self._taking], timeout=max(0, self._overdue_at - monotonic()))
        return self._taking is None

    def forget(self) -> None:
        """Ask again at the next chance: the time that an outage took says nothing of what the query costs."""
        self._rest_until = 0.0

    async def _take(self) -> None:
        started = monotonic()
        try:
            self.latest, self._complaint = await self._query(), None
        except Exception as error:
            self.latest = error
            if logs.trouble(error) != self._complaint:
                self._complaint = logs.trouble(error)
                log.warning("%s failed: %s", self._subject, self._complaint)
        self.taken_at = monotonic()
        rest = max((self.taken_at - started) * self.thrift, _SHORTEST_REST)
        self._rest_until = self.taken_at + min(rest, self._longest_rest)
        self._taking = None
