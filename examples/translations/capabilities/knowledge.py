"""A project's glossary and translation memory. They are imported like texts, into a branch that no release uses."""

from typing import Any
from uuid import UUID

from fastapi import APIRouter

from ..core import operations, texts
from ..core.access import Caller, Session
from ..core.db import Row
from ..core.operations import Operation, operation
from ..core.refusals import Refusal
from ..core.web import MAX_UPLOAD, Name, Page, Upload
from .imports import Conflicts, Reading, apply_preview, make_preview

router = APIRouter(tags=["knowledge"])


def _knowledge(db: Session, project: UUID) -> Row:
    return db.permitted(db.find("select * from branches where project = %s and kind = 'knowledge'", project))


@router.get("/projects/{project}/knowledge")
def list_knowledge(caller: Caller, project: UUID, page: Page = 0) -> Any:
    with caller.session() as db:
        return texts.page(db, _knowledge(db, project).id, page)


@router.post("/projects/{project}/knowledge", status_code=202, max_body_size=MAX_UPLOAD)
def request_preview(caller: Caller, project: UUID, upload: Upload, name: Name, reading: Reading) -> Any:
    if not name.lower().endswith((".csv", ".tsv", ".txt", ".tmx")):
        raise Refusal("unknown_format", "A knowledge file is CSV or TMX. Rename or convert it.")
    with caller.session() as db:
        row = _knowledge(db, project)
        return operations.request_on(db, preview, row, "translator", upload=upload, name=name, **reading)


@router.post("/knowledge/{id}/apply", status_code=202)
def request_apply(caller: Caller, id: UUID, conflicts: Conflicts = "keep") -> Any:
    with caller.session() as db:
        previewed = operations.find_preview(db, id, preview)
        return operations.carry_out(db, apply, previewed, "manager", conflicts=conflicts)


preview = operation("knowledge.preview", queue="knowledge")(make_preview)


@operation("knowledge.apply", queue="knowledge")
def apply(op: Operation) -> None:
    apply_preview(op, "knowledge.applied")
