"""The end of each of a job's streams, for a person to read."""

import json
from typing import NamedTuple

from surefoot._client import streams as chunks
from surefoot._db import streams
from surefoot._db.pool import Pool
from surefoot._serialization.annotated import split
from surefoot.errors import InvalidInput, Sealed

MOST_STREAMS = 10
_MOST_ROWS = 500
_LONGEST = 20_000  # characters


class Tail(NamedTuple):
    name: str
    text: str | None  # None if it is sealed, and this process has no key
    is_whole: bool = True


async def tails_of(pool: Pool, job_id: str) -> list[Tail]:
    """Of one stream more than `MOST_STREAMS`, if there is one."""
    pages = await streams.tails(pool, job_id, MOST_STREAMS + 1, _MOST_ROWS, _LONGEST)
    return [await _tail(streams.Reader(job_id, name, 0), page, pool.awaited) for name, page in pages.items()]


async def _tail(reader: streams.Reader, page: streams.Page, awaited: bool) -> Tail:
    """Pieces of text are joined, as a reader would join them. Any other values get a line of JSON each."""
    try:
        read = await chunks.chunks_in(page, reader, lambda text: split(text)[1], awaited=awaited)
    except (Sealed, InvalidInput):
        return Tail(reader.stream, None)
    discarded = {position for chunk in read for position in chunk.discards}
    values = [chunk.value for chunk in read if chunk.position not in discarded]
    is_text = all(value.startswith('"') for value in values)
    text = "".join(map(json.loads, values)) if is_text else "\n".join(values)
    has_start = all(position in discarded for position in range(1, read[0].position))
    return Tail(reader.stream, text[-_LONGEST:], has_start and len(text) <= _LONGEST)
