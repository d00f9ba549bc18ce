"""What routes share: checked values, uploads, downloads and the form of errors."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any, BinaryIO

import psycopg
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import AfterValidator, StringConstraints, ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from surefoot import File, Files, KeysUnavailable, SurefootError
from surefoot.files import FileError

from ..formats import canonical_locale
from . import stores
from .access import Caller
from .refusals import Refusal
from .request_ids import log, request_id

MAX_UPLOAD = 64 * 2**20


def _known(locale: str) -> str:
    if canonical := canonical_locale(locale):
        return canonical
    raise ValueError("give a locale such as pl or pt-BR")


Locale = Annotated[str, StringConstraints(max_length=30), AfterValidator(_known)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\p{Cc}\p{Zl}\p{Zp}]*$")]
Search = Annotated[str, StringConstraints(max_length=200, pattern=r"^[^\x00]*$")]
Page = Annotated[int, Query(ge=0, le=10**6)]
Text = Annotated[str, StringConstraints(min_length=1, pattern=r"^[^\x00]*$")]


Explain = Callable[[Request, Refusal], Response]


def as_json(_: Request, refusal: Refusal) -> Response:
    body = {"code": refusal.code, "message": refusal.message, "request_id": request_id.get()}
    return JSONResponse(body, refusal.status)


def service(title: str, explain: Explain = as_json, **options: Any) -> FastAPI:
    """An application that has `explain` answer whatever goes wrong."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    log.setLevel(logging.INFO)
    api = FastAPI(title=title, max_body_size=2**20, **options)

    def answer(request: Request, error: Exception) -> Response:
        response = explain(request, _refusal_for(error))
        response.headers.update(getattr(error, "headers", None) or {})
        return response

    for kind in (
        Refusal,
        RequestValidationError,
        ValidationError,
        HTTPException,
        psycopg.Error,
        SurefootError,
        Exception,
    ):
        api.add_exception_handler(kind, answer)
    return api


def explaining_size(app: ASGIApp, explain: Explain) -> ASGIApp:
    """Starlette answers a body that is too large with three bare words, past every exception handler."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        is_replaced = False

        async def relay(message: Message) -> None:
            nonlocal is_replaced
            if message.get("status") == 413:
                is_replaced = True
                await explain(Request(scope), Refusal("too_large"))(scope, receive, send)
            elif not is_replaced:
                await send(message)

        await app(scope, receive, relay)

    return serve


def _refusal_for(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case RequestValidationError() | ValidationError():
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:10])
            return Refusal("invalid", "; ".join(fault.removeprefix(": ") for fault in faults))
        case HTTPException():
            return Refusal("not_found" if error.status_code == 404 else "invalid", error.detail, error.status_code)
        case psycopg.Error():  # its message may quote a text
            log.error("request=%s failed: %s", request_id.get(), type(error).__name__)
            return Refusal("database")
        case SurefootError():
            log.error("request=%s failed: %s", request_id.get(), error)
            if isinstance(error, FileError | KeysUnavailable):
                return Refusal("store" if isinstance(error, FileError) else "keys_unavailable")
    return Refusal("internal")


@asynccontextmanager
async def uploaded(caller: Caller, content: AsyncIterator[bytes] | BinaryIO) -> AsyncIterator[File]:
    """The content in the temporary store, where it stays unless the request is refused."""
    store = stores.temporary(caller.tenant)
    file = await store.aput(content, name="upload", expires=stores.DAY)
    try:
        yield file
    except (Refusal, RequestValidationError, ValidationError):
        await store.adelete(file)
        raise


async def _body(request: Request, caller: Caller) -> AsyncIterator[File]:
    async with uploaded(caller, request.stream()) as file:
        yield file


Upload = Annotated[File, Depends(_body)]
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
UPLOAD_ROUTE: dict[str, Any] = {
    "status_code": 202,
    "max_body_size": MAX_UPLOAD,
    "openapi_extra": {"requestBody": {"required": True, "description": "At most 64 MiB.", "content": _BINARY}},
}


def download(store: Files, file: File, media_type: str = "application/octet-stream") -> StreamingResponse:
    stream = store.open(file)

    def chunks() -> Iterator[bytes]:
        with stream:
            yield from iter(partial(stream.read, 2**20), b"")

    headers = {
        "Content-Disposition": f'attachment; filename="{file.name}"',  # never a name that a user chose
        "Content-Length": str(file.size),
        "Cache-Control": "private, no-store",
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(chunks(), media_type=media_type, headers=headers)
