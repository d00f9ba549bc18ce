"""The captured lines of runs, until they are stored."""

import logging
from collections import deque
from time import monotonic

from surefoot._common import logs
from surefoot._db import log_lines
from surefoot._db.log_lines import MOST_LINES, Line
from surefoot._db.session import Session
from surefoot._worker.claiming.claims import Claim
from surefoot._worker.supervisor.refusals import narrow

log = logging.getLogger("surefoot")

_GATHER_FOR = 0.5
_LINES_PER_CALL = 2000


class Tails:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._new: dict[Claim, deque[Line]] = {}
        self._storing: list[Line] = []
        self._due_at = 0.0

    def __bool__(self) -> bool:
        return bool(self._new or self._storing)

    def add(self, claim: Claim, text: str) -> None:
        if not self:
            self._due_at = monotonic() + _GATHER_FOR
        claim.lines_logged += 1
        line = Line(claim.id, claim.group.attempt, claim.lines_logged, text)
        self._new.setdefault(claim, deque(maxlen=MOST_LINES)).append(line)

    def due_in(self) -> float:
        return max(0.0, self._due_at - monotonic())

    def hurry(self) -> None:
        self._due_at = 0.0

    async def store(self) -> None:
        await self._store_taken()  # what an outage has left
        self._storing += [line for lines in self._new.values() for line in lines]
        self._new.clear()
        self._due_at = monotonic() + _GATHER_FOR
        await self._store_taken()

    async def _store_taken(self) -> None:
        while self._storing:
            await narrow(self._storing[:_LINES_PER_CALL], self._save, self._drop)

    async def _save(self, oldest: list[Line]) -> None:
        await log_lines.save(self._session, oldest)
        del self._storing[: len(oldest)]

    def _drop(self, oldest: Line, error: Exception) -> None:
        log.warning("a line that job %s logged was refused: %s", oldest.job_id, logs.trouble(error))
        del self._storing[0]
