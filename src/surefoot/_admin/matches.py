"""Going through all the jobs that match a filter, however many they are."""

import math
from collections.abc import Mapping
from typing import Any

from surefoot._db import jobs
from surefoot._db.session import Session

_IDS_PER_QUERY = 100_000  # each query sorts all jobs that are ready, so few and large ones are best


class Matches:
    """The ids of at most `limit` jobs, newest first, from below `before`."""

    def __init__(self, where: Mapping[str, Any], before: str | None = None, limit: float = math.inf) -> None:
        self._where = where
        self._before = before
        self._left = limit

    async def read_on(self, session: Session) -> list[str]:
        """The next ones, or none at the end."""
        wanted = int(min(self._left, _IDS_PER_QUERY))
        ids = await jobs.find(session, self._where, self._before, wanted) if wanted else []
        if ids:
            self._before = ids[-1]
        self._left = self._left - wanted if len(ids) == wanted else 0
        return ids


def in_batches(ids: list[str], size: int) -> list[list[str]]:
    return [ids[start : start + size] for start in range(0, len(ids), size)]
