"""The API: `uvicorn research.api:api`. What a caller may not see is a 404, like what does not exist."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.sse import EventSourceResponse, ServerSentEvent
from fastapi.staticfiles import StaticFiles
from starlette.formparsers import MultiPartParser
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

import surefoot
from research import accounts, studies, tasks
from research.database import find, find_all, pool

LARGEST_BODY = 10 * 2**20
PAUSE = 0.3  # seconds between two looks at a study that somebody follows
PAGE = Path(__file__).parent / "page"
DOCUMENTS = """select d.id, sealed_name, sealed_upload is null as parsed, state, error_code, finished_at from document d
               left join lateral (select * from surefoot.jobs where id = d.job_id limit 1) job on true
               where project_id = %s"""


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with pool:
        yield


api = FastAPI(title="Research", lifespan=lifespan, docs_url=None, redoc_url=None)
api.mount("/page", StaticFiles(directory=PAGE))
api.add_middleware(RequestBodyLimitMiddleware, max_body_size=LARGEST_BODY)
MultiPartParser.spool_max_size = LARGEST_BODY  # or a private upload would pass through the disk unencrypted


@api.exception_handler(RequestValidationError)
async def refuse(_: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats the input, and fails on one that is not valid Unicode."""
    return JSONResponse({"detail": [{"loc": fault["loc"], "msg": fault["msg"]} for fault in error.errors()]}, 422)


Token = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


async def caller(token: Token) -> UUID:
    if account := await find("select id from account where token_sha256 = %s", accounts.digest(token.credentials)):
        return account.id
    raise HTTPException(401, "Unknown token", {"WWW-Authenticate": "Bearer"})


Caller = Annotated[UUID, Depends(caller)]


async def member(project_id: UUID, account_id: Caller) -> UUID:
    if await find("select 1 as found from member where project_id = %s and account_id = %s", project_id, account_id):
        return account_id
    raise HTTPException(404, "No such project")


async def own_study(study_id: UUID, account_id: Caller) -> Any:
    query = "select id, project_id, created_at, job_id from permitted_study where id = %s and account_id = %s"
    if study := await find(query, study_id, account_id):
        return study
    raise HTTPException(404, "No such study")


Member = Annotated[UUID, Depends(member)]
Study = Annotated[Any, Depends(own_study)]


@api.get("/projects")
async def list_projects(account_id: Caller) -> list[dict[str, Any]]:
    query = "select id, name from project join member on project_id = id where account_id = %s order by name"
    return [project._asdict() for project in await find_all(query, account_id)]


@api.post("/projects/{project_id}/documents", status_code=202)
async def upload(project_id: UUID, _: Member, file: UploadFile, response: Response) -> dict[str, UUID]:
    name, content = await surefoot.aseal((file.filename or "")[:200]), await surefoot.aseal(await file.read())
    async with pool.connection() as conn:  # one transaction
        added = await conn.execute(
            "insert into document (project_id, sealed_name, sealed_upload) values (%s, %s, %s) returning id",
            [project_id, name, content],
        )
        (document_id,) = await added.fetchone()
        job = await tasks.parse.using(conn=conn, tenant=str(project_id)).aenqueue(document_id)
        await conn.execute("update document set job_id = %s where id = %s", [job.id, document_id])
    response.headers["Location"] = f"/projects/{project_id}/documents/{document_id}"
    return {"id": document_id}


@api.get("/projects/{project_id}/documents")
async def list_documents(project_id: UUID, _: Member) -> list[dict[str, Any]]:
    return [
        {"id": row.id, "name": await surefoot.aunseal(row.sealed_name), **status_of(row)}
        for row in await find_all(f"{DOCUMENTS} order by d.created_at", project_id)
    ]


@api.get("/projects/{project_id}/documents/{document_id}")
async def read_document(project_id: UUID, _: Member, document_id: UUID) -> dict[str, Any]:
    if document := await find(f"{DOCUMENTS} and d.id = %s", project_id, document_id):
        return status_of(document)
    raise HTTPException(404, "No such document")


def status_of(document: Any) -> dict[str, Any]:
    if document.parsed:
        return {"state": "succeeded"}
    return {"state": document.state or "deleted"} | ({"code": document.error_code} if document.finished_at else {})


@api.post("/projects/{project_id}/studies", status_code=202)
async def start_study(
    project_id: UUID,
    account_id: Member,
    question: Annotated[str, Body(embed=True, pattern=r"\S", max_length=2000)],
    response: Response,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=200)] = None,
) -> dict[str, UUID]:
    sealed_question = await surefoot.aseal(question)
    async with pool.connection() as conn:  # one transaction
        added = await conn.execute(
            """insert into study (project_id, account_id, request_sha256, sealed_question) values (%s, %s, %s, %s)
               on conflict (project_id, account_id, request_sha256) do update set job_id = study.job_id
               returning id, sealed_question, job_id""",
            [project_id, account_id, idempotency_key and accounts.digest(idempotency_key), sealed_question],
        )
        study_id, first_question, job_id = await added.fetchone()
        if job_id is None:
            job = await tasks.research.using(conn=conn, tenant=str(project_id)).aenqueue(study_id)
            await conn.execute("update study set job_id = %s where id = %s", [job.id, study_id])
        elif await surefoot.aunseal(first_question) != question:
            raise HTTPException(409, "This Idempotency-Key was used for another question")
    response.headers["Location"] = f"/studies/{study_id}"
    return {"id": study_id}


@api.get("/projects/{project_id}/studies")
async def list_studies(project_id: UUID, account_id: Member) -> list[dict[str, Any]]:
    """The caller's own latest."""
    query = """select id, sealed_question from study where project_id = %s and account_id = %s
               order by created_at desc limit 50"""
    rows = await find_all(query, project_id, account_id)
    return [{"id": row.id, "question": await surefoot.aunseal(row.sealed_question)} for row in rows]


@api.get("/studies/{study_id}")
async def read_study(study: Study) -> dict[str, Any]:
    return (await studies.look(study)).status


@api.post("/studies/{study_id}/retry", status_code=204)
async def retry_study(study: Study, pay_again: Annotated[Literal[True], Body(embed=True)]) -> None:
    """Make the calls that gave no usable answer again. The first ones may have been charged for too."""
    if not await (await studies.look(study)).retry():
        raise HTTPException(409, "Only a study that is failed or uncertain can be tried again")


@api.post("/studies/{study_id}/skip", status_code=204)
async def skip_parts(study: Study) -> None:
    """Go on without the parts that could not be summarised."""
    if not await (await studies.look(study)).skip():
        raise HTTPException(409, "This study has not stopped at parts that it could do without")


@api.get("/studies/{study_id}/events", response_class=EventSourceResponse)
async def follow_study(
    study: Study,
    token: Token,
    last_event_id: Annotated[str, Header(pattern=r"^[0-9a-f-]*(:[0-9]{1,9})?$")] = "",
) -> AsyncIterator[ServerSentEvent]:
    """Progress, the answer as it is written, and at the end what reading the study gives."""
    checked_at, progress = 0.0, None

    async def check_again() -> None:  # a stream can outlast a token or a membership
        nonlocal checked_at
        await own_study(study.id, await caller(token))
        checked_at = time.monotonic()

    with suppress(HTTPException):
        while True:
            view = await studies.look(study)
            await check_again()
            if "progress" not in view.status:
                yield ServerSentEvent(event="end", data=view.status)
                return
            if progress != (progress := view.status["progress"]):
                yield ServerSentEvent(event="progress", data=progress)
            async for piece in view.answer(after=last_event_id):
                if time.monotonic() - checked_at > PAUSE:
                    await check_again()
                last_event_id = piece.id
                yield ServerSentEvent(event="text", id=piece.id, data={"text": piece.text, "restart": piece.restart})
            await asyncio.sleep(PAUSE)


@api.get("/", include_in_schema=False)
async def page() -> FileResponse:
    policy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": policy})
