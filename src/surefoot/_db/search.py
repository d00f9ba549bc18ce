"""Listing jobs without their content, in steps of bounded cost."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from surefoot._db.session import Session, array

_SORTABLE = 16 * 1024 * 1024  # bytes of the table `ready`: some 150,000 rows, or 50 ms


class Summary(NamedTuple):
    """A job without its content."""

    id: UUID
    kind: str
    queue: str
    tenant: str | None
    parent_id: UUID | None
    state: str
    reason: str | None
    attempts: int
    error_code: str | None
    created_at: datetime
    run_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    sealed: bool
    erased: bool
    key: str | None
    revision: int


async def summaries(session: Session, ids: Sequence[str]) -> list[Summary]:
    sql = f"select {', '.join(Summary._fields)} from surefoot.get_jobs($1::uuid[])"
    return [Summary(*row) for row in await session.fetch(sql, array(ids))]


async def find_some(
    session: Session, where: Mapping[str, Any], before: str | None, count: int, budget: int, sortable: int = _SORTABLE
) -> tuple[list[str], str | None]:
    """Like `jobs.find`, but it looks at only about `budget` jobs. Also gives where to go on, if there may be more."""
    sql = (
        "select ids::text[], resume::text "
        "from surefoot.search_jobs($1::jsonb, $2::uuid, $3::integer, $4::integer, $5::bigint)"
    )
    [(ids, resume)] = await session.fetch(sql, json.dumps(where), before, count, budget, sortable)
    return ids, resume
