"""The state of each operation, and what can be done next."""

import json
from typing import Any
from uuid import UUID

from fastapi import APIRouter, Request, Response

from surefoot import File

from ..capabilities import branches, imports, knowledge, projects
from ..core import operations, stores, texts
from ..core.access import User
from ..core.db import PAGE, Row
from ..core.refusals import Refusal
from ..core.web import Page
from .rendering import checked, follow, screen
from .sessions import Fields, Visitor

router = APIRouter()

_CARRY_OUT = {
    imports.preview.kind: imports.request_apply,
    knowledge.preview.kind: knowledge.request_apply,
    branches.compare.kind: branches.request_merge,
}


@router.get("/projects/{project}/operations")
def show_operations(request: Request, user: Visitor, project: UUID, page: Page = 0) -> Response:
    return screen(request, "operations", project, rows=projects.list_operations(user, project, page), page=page)


@router.get("/operations/{id}")
def show_operation(request: Request, user: Visitor, id: UUID, page: Page = 0) -> Response:
    values: dict[str, Any] = {"page": page}
    with user.session() as db:
        op = operations.find(db, id)
        values["sequel"] = operations.sequel_of(db, id)
        if op.summary and "suggestion" in op.summary:
            values["current"] = texts.find(db, op.input["of"], op.input["key"], op.input["target"])
    if op.output:
        try:
            output = operations.output_of(op)
            values["groups"] = _groups(user, output, page) if op.kind in _CARRY_OUT else None
        except Refusal as refusal:
            values["gone"] = refusal.message
    return screen(request, "operation", op.project, op=op, **values)


def _groups(user: User, preview: File, page: int) -> operations.Groups:
    with stores.unless_expired(), stores.temporary(user.tenant).open(preview) as stream:
        return {name: entries[page * PAGE :][:PAGE] for name, entries in json.load(stream).items()}


@router.get("/operations/{id}/output")
def download_output(user: Visitor, id: UUID) -> Response:
    return projects.download_output(user, id)


@router.post("/operations/{id}/apply")
def carry_out(user: Visitor, id: UUID, form: Fields) -> Response:
    if not (request_it := _CARRY_OUT.get(_find(user, id).kind)):
        raise Refusal("no_preview")
    return follow(checked(request_it)(user, id, **form))


@router.post("/operations/{id}/reread")
def read_again(user: Visitor, id: UUID, form: Fields) -> Response:
    """A new preview of the same upload, for a user who now says its locale, encoding or columns."""
    op = _find(user, id)
    if op.kind not in (imports.preview.kind, knowledge.preview.kind):
        raise Refusal("no_preview")
    upload, reading = File(**op.input["upload"]), imports.Reading.model_validate(form | {"name": op.input["name"]})
    if op.kind == knowledge.preview.kind:
        return follow(knowledge.request_preview(user, op.project, upload, reading))
    return follow(imports.request_preview(user, op.branch, upload, reading))


def _find(user: User, id: UUID) -> Row:
    with user.session() as db:
        return operations.find(db, id)
