"""A worker's word on whether the database still has all that it was told."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from surefoot._db.session import Session


class Receipt(NamedTuple):
    beat: int
    incarnation: int
    forgotten: bool = False  # the database knew nothing of this worker


async def testify(
    session: Session, witness_id: int, worker_id: int, last: Receipt, silence: float, memory: Mapping[str, Any] | None
) -> Receipt | None:
    """None if the database needs the memory, or is still being restored."""
    sql = "select * from surefoot.testify($1::bigint, $2::bigint, $3::bigint, $4::bigint, $5::float8, $6::text::json)"
    told = None if memory is None else json.dumps(memory)
    [row] = await session.fetch(sql, witness_id, worker_id, last.beat, last.incarnation, silence, told)
    return None if row[0] is None else Receipt(*row)
