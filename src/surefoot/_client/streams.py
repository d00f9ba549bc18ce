"""The chunks of streams, as a task emits them and as a reader gets them."""

from collections.abc import Callable
from functools import cache
from typing import Any

from surefoot import sealing
from surefoot._client import control
from surefoot._common import validation
from surefoot._common.records import Chunk
from surefoot._db.session import RECORD_SEPARATOR
from surefoot._db.streams import Page, Reader
from surefoot._serialization.codec import Codec, codec_for

LAST_POSITION = 2**30


@cache
def codec() -> Codec:
    return codec_for(Any, "a chunk")


def checked_name(name: str) -> str:
    return validation.name("a stream's name", name)


def reader_of(job_id: str, name: str, after: int | None) -> Reader:
    if after is not None and (type(after) is not int or not 0 <= after <= LAST_POSITION):
        validation.refuse("after", "the position of a chunk", after)
    return Reader(job_id, checked_name(name), after or 0)


async def texts_in(content: str, sealed: bool, *, awaited: bool) -> list[str]:
    return (await sealing.open(content, awaited=awaited) if sealed else content).split(RECORD_SEPARATOR)


async def chunks_in(page: Page, reader: Reader, decode: Callable[[str], Any], *, awaited: bool) -> list[Chunk]:
    """There are none only at the end of the stream."""
    if page.is_missing:
        raise control.not_found(reader.job_id)
    if page.erased and page.state:
        raise control.erased(reader.job_id, page.state)
    chunks = []
    for first, discards, sealed, content in page.rows:
        for position, text in enumerate(await texts_in(content, sealed, awaited=awaited), first):
            if position > reader.after:
                taken_back = tuple(discards) if position == first else ()
                chunks.append(Chunk(decode(text), position, bool(taken_back), taken_back))
    return chunks
