"""Imports, exports and the glossary."""

from collections.abc import AsyncIterator
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import UploadFile

from surefoot import File

from ..capabilities import exports, imports, knowledge
from ..core import texts
from ..core.refusals import Refusal
from ..core.web import MAX_UPLOAD, Page, uploaded
from .rendering import follow, redirect, screen
from .sessions import Fields, Visitor

router = APIRouter()
_MAX_FORM = MAX_UPLOAD + 2**16


async def _chosen(user: Visitor, form: Fields) -> AsyncIterator[tuple[File, imports.Reading]]:
    if not isinstance(file := form.get("file"), UploadFile) or not file.filename:
        raise Refusal("invalid", "Choose a file.")
    reading = imports.Reading.model_validate(form | {"name": file.filename})
    async with uploaded(user, file.file) as upload:
        yield upload, reading


Chosen = Annotated[tuple[File, imports.Reading], Depends(_chosen)]


@router.get("/branches/{branch}/files")
def show_files(request: Request, user: Visitor, branch: UUID, page: Page = 0) -> Response:
    with user.session() as db:
        locales = texts.locales(db, db.branch(branch).id)
    rows = exports.list_files(user, branch, page)
    return screen(request, "files", branch=branch, rows=rows, page=page, locales=locales)


@router.post("/branches/{branch}/imports", max_body_size=_MAX_FORM)
def preview_import(user: Visitor, branch: UUID, chosen: Chosen) -> Response:
    return follow(imports.request_preview(user, branch, *chosen))


@router.post("/branches/{branch}/exports")
def export(user: Visitor, branch: UUID, form: Fields) -> Response:
    locales = [locale] if (locale := form.pop("locale", None)) else None
    return follow(exports.request_export(user, branch, exports.Export.model_validate(form | {"locales": locales})))


@router.post("/branches/{branch}/files/{id}/forget")
def forget_file(user: Visitor, branch: UUID, id: UUID, _: Fields) -> Response:
    exports.forget_file(user, branch, id)
    return redirect(f"/branches/{branch}/files", saved=1)


@router.get("/projects/{project}/glossary")
def show_glossary(request: Request, user: Visitor, project: UUID, page: Page = 0) -> Response:
    return screen(request, "glossary", project, rows=knowledge.list_knowledge(user, project, page), page=page)


@router.post("/projects/{project}/glossary", max_body_size=_MAX_FORM)
def preview_glossary(user: Visitor, project: UUID, chosen: Chosen) -> Response:
    return follow(knowledge.request_preview(user, project, *chosen))
