"""A project's glossary and translation memory. They are imported like texts, into a branch that no release uses."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query

from ..core import operations, texts
from ..core.access import Caller, Session
from ..core.db import Row
from ..core.operations import Operation, operation
from ..core.refusals import Refusal
from ..core.web import UPLOAD_ROUTE, Page, Upload
from .imports import Conflicts, Reading, apply_preview, make_preview

router = APIRouter(tags=["knowledge"])


def _knowledge(db: Session, project: UUID) -> Row:
    return db.permitted(db.find("select * from branches where project = %s and kind = 'knowledge'", project))


@router.get("/projects/{project}/knowledge")
def list_knowledge(caller: Caller, project: UUID, page: Page = 0) -> Any:
    with caller.session() as db:
        return texts.page(db, _knowledge(db, project).id, page)


@router.post("/projects/{project}/knowledge", **UPLOAD_ROUTE)
def request_preview(caller: Caller, project: UUID, upload: Upload, reading: Annotated[Reading, Query()]) -> Any:
    if not reading.name.lower().endswith((".csv", ".tsv", ".txt", ".tmx")):
        raise Refusal("unknown_format", "A knowledge file is CSV or TMX. Rename or convert it.")
    with caller.session() as db:
        row = _knowledge(db, project)
        return operations.request_on(db, preview, row, "translator", upload=upload, **reading.as_input())


@router.post("/knowledge/{id}/apply", status_code=202)
def request_apply(caller: Caller, id: UUID, conflicts: Conflicts = "keep") -> Any:
    with caller.session() as db:
        previewed = operations.find_preview(db, id, preview)
        return operations.carry_out(db, apply, previewed, "manager", conflicts=conflicts)


preview = operation("knowledge.preview", queue="knowledge")(make_preview)


@operation("knowledge.apply", queue="knowledge")
def apply(op: Operation) -> None:
    apply_preview(op, "knowledge.applied")
