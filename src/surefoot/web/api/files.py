"""Uploads and downloads. Both stream, so a file of any size takes little memory."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from dataclasses import asdict
from datetime import timedelta
from typing import Annotated
from urllib.parse import quote

from fastapi import Query
from starlette.responses import Response, StreamingResponse

from surefoot._db.files import needed
from surefoot.files import AsyncReader, FileMissing, PathRefused
from surefoot.files.paths import check_path
from surefoot.web import bodies
from surefoot.web.api import models, multipart
from surefoot.web.api.document import may_give
from surefoot.web.api.routing import answer, closed_router
from surefoot.web.caller import Known
from surefoot.web.problems import Problem, invalid

router = closed_router("files")

_LIFETIME = timedelta(hours=24)
_FORM_OVERHEAD = 64 * 1024
_BYTES = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _BYTES}, "required": ["file"]}
_BODIES = {"application/octet-stream": {"schema": _BYTES}, "multipart/form-data": {"schema": _FORM}}


class Attachment(StreamingResponse):
    media_type = "application/octet-stream"


@router.post(
    "/files",
    status_code=201,
    response_model=models.File,
    response_description="Put this object in a payload where the task takes a `File`.",
    responses=may_give(413),
    openapi_extra={"requestBody": {"content": _BODIES}},
)
async def upload_file(
    caller: Known, name: Annotated[str | None, Query(description="What the file's path ends in.")] = None
) -> Response:
    """The body is the file itself, or a form with one file. It stays for 24 hours, and while a job needs it."""
    request, limit = caller.request, caller.service.max_upload
    chunks: AsyncIterator[bytes] = request.stream()
    if boundary := multipart.boundary_of(request):
        bodies.check_length(request, limit + _FORM_OVERHEAD, "the form")
        given_name, chunks = await multipart.only_file(
            bodies.limited(chunks, limit + _FORM_OVERHEAD, "the form"), boundary
        )
        name = name or given_name
    else:
        bodies.check_length(request, limit, "the file")
    store = caller.service.app.files.for_tenant(caller.access.tenant)
    file = await store.aput(bodies.limited(chunks, limit, "the file"), _last_part(name), _LIFETIME)
    return answer(asdict(file), 201, caller.url(f"/v1/files/{quote(file.path)}"))


def _last_part(name: str | None) -> str:
    name = re.split(r"[/\\]", name or "")[-1] or "file"
    try:
        check_path(name)
    except PathRefused:
        raise invalid("name", "must be a file's name of at most 255 bytes, with no control characters") from None
    return name


@router.get("/files/{path:path}", response_class=Attachment, responses=may_give(404))
async def download_file(caller: Known, path: str) -> Response:
    """Always as an attachment, so that no browser runs what a client has uploaded."""
    missing = Problem(404, "not_found", "there is no such file, or it has expired")
    if not caller.access.has_file(path):
        raise missing
    store = caller.service.app.files.for_tenant(caller.access.tenant)
    try:
        if await asyncio.to_thread(store._has_expired, path) and not await needed(caller.service.pool, [path]):
            raise missing
        reader = await store.aopen(path)
    except (PathRefused, FileMissing):
        raise missing from None
    size = await reader.seek(0, os.SEEK_END)
    await reader.seek(0)
    headers = {
        "Content-Length": str(size),
        "Content-Disposition": _disposition(path.rpartition("/")[2]),
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "Cache-Control": "no-store",
    }
    return Attachment(_chunks(reader), headers=headers)


def _disposition(name: str) -> str:
    """RFC 6266: a plain name for old clients, and the true one."""
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", name)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"


async def _chunks(reader: AsyncReader) -> AsyncIterator[bytes]:
    async with reader:
        async for chunk in reader:
            yield chunk
