"""Reading a request's body, and no more of it than its limit."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import msgspec
import pydantic
from starlette.requests import Request

from surefoot._admin.verbatim import strict_decoder
from surefoot._serialization.codec import DEEPEST, LARGEST
from surefoot.web.problems import FAULTS_SHOWN, Problem, invalid, invalid_fields

T = TypeVar("T")
M = TypeVar("M", bound=pydantic.BaseModel)

LARGEST_BODY = LARGEST + 4096  # the content, and what stands around it
_LARGEST_ON_LOOP = 16 * 1024
_ANYTHING = msgspec.json.Decoder(msgspec.Raw)
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def too_large(what: str, limit: int) -> Problem:
    return Problem(413, "too_large", f"{what} is over the limit of {limit:,} bytes")


def check_length(request: Request, limit: int, what: str) -> None:
    """A body that says it is too large is refused unread."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and (len(declared) > 20 or int(declared) > limit):
        raise too_large(what, limit)


async def limited(chunks: AsyncIterator[bytes], limit: int, what: str) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise too_large(what, limit)
        yield chunk


async def read_text(request: Request, limit: int = LARGEST_BODY) -> str:
    check_length(request, limit, "the body")
    body = b"".join([chunk async for chunk in limited(request.stream(), limit, "the body")])
    try:
        return body.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise invalid("body", "is not UTF-8") from None


def parse(text: str, field: str = "body") -> Any:
    try:
        return strict_decoder.decode(text)
    except RecursionError:
        raise invalid(field, f"is nested more than {DEEPEST} levels deep") from None
    except ValueError as error:
        raise invalid(field, f"is not JSON ({error})") from None


def check_syntax(data: bytes, field: str) -> None:
    _decode(_ANYTHING, data, field)


def members(data: bytes, field: str) -> dict[str, msgspec.Raw]:
    """Those of a JSON object, each as it was written. None of them is made into objects."""
    return _decode(_MEMBERS, data, field)


def _decode(decoder: msgspec.json.Decoder[T], data: bytes, field: str) -> T:
    try:
        return decoder.decode(data)
    except RecursionError:
        raise invalid(field, f"is nested more than {DEEPEST} levels deep") from None
    except msgspec.ValidationError:
        check_syntax(data, field)
        raise invalid(field, "must be a JSON object") from None
    except msgspec.DecodeError as error:
        raise invalid(field, f"is not JSON ({str(error).removeprefix('JSON is malformed: ')})") from None


def parse_as(model: type[M], text: str, content: str = "") -> tuple[M, str | None]:
    """Also gives the member named `content` as it was written, which the model does not see.

    An empty body stands for an empty object.
    """
    try:
        given = members(text.encode() or b"{}", "body")
    except Problem:
        _blame_a_member(text)
        raise
    kept = given.pop(content, None) if content else None
    names = [*islice(given, FAULTS_SHOWN + len(model.model_fields))]  # with more, it is refused anyway
    names += given.keys() & model.model_fields.keys()
    try:
        fields = model.model_validate({name: parse(str(given[name], "utf-8")) for name in dict.fromkeys(names)})
    except pydantic.ValidationError as error:
        raise invalid_fields(error.errors(include_url=False, include_input=False)) from None
    return fields, None if kept is None else str(kept, "utf-8")


def _blame_a_member(text: str) -> None:
    """For half of a surrogate pair, which Python's own parser lets pass."""
    if isinstance(body := parse(text), dict):
        for name, value in body.items():
            if name.isprintable():
                check_syntax(json.dumps(value).encode(), name[:200])


async def read_aside(text: str, read: Callable[[str], T]) -> T:
    """Call `read`, and for a large text away from the event loop."""
    if len(text) <= _LARGEST_ON_LOOP:
        return read(text)
    return await asyncio.get_running_loop().run_in_executor(_reader(os.getpid()), copy_context().run, read, text)


@cache
def _reader(pid: int) -> ThreadPoolExecutor:
    """One thread: each further one would only keep the interpreter's lock from the event loop for longer."""
    return ThreadPoolExecutor(1, "surefoot-bodies")
