"""An upload is parsed into a preview, which a second request applies."""

from dataclasses import fields, replace
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, Field

from surefoot import File

from .. import formats
from ..core import operations, parsing, stores, templates, texts
from ..core.access import Caller
from ..core.operations import Groups, Operation, operation
from ..core.web import UPLOAD_ROUTE, Locale, Name, Upload
from .notifications import notify

router = APIRouter(tags=["imports"])
Conflicts = Annotated[Literal["keep", "overwrite"], Body(embed=True)]


class Reading(BaseModel):
    """A file's name, and the fields of `formats.Options`."""

    name: Name = Field(description="Its end gives the format.")
    locale: Locale | None = Field(None, description="For a file that does not say its own.")
    encoding: Name | None = Field(None, description="Such as cp1250. It outranks the file's declaration.")
    columns: str | None = Field(
        None,
        max_length=2000,
        pattern=r"^[^\x00]*$",
        description="A table's columns, such as key,en,#,pl: each is key, a locale, text, locale, or # to skip it.",
    )
    header: bool | None = Field(None, description="Whether a table whose columns are named has a header.")

    def as_input(self) -> dict[str, Any]:
        return self.model_dump() | {"columns": self.columns.split(",") if self.columns else None}


@router.post("/branches/{branch}/imports", **UPLOAD_ROUTE)
def request_preview(caller: Caller, branch: UUID, upload: Upload, reading: Annotated[Reading, Query()]) -> Any:
    """The body is the file."""
    with caller.session() as db:
        return operations.request_on(db, preview, db.branch(branch), "translator", upload=upload, **reading.as_input())


@router.post("/imports/{id}/apply", status_code=202)
def request_apply(caller: Caller, id: UUID, conflicts: Conflicts = "keep") -> Any:
    with caller.session() as db:
        previewed = operations.find_preview(db, id, preview)
        return operations.carry_out(db, apply, previewed, "translator", conflicts=conflicts)


def make_preview(op: Operation) -> None:
    """An entry conflicts if the file would replace a text that was written on the platform."""
    entries = _parsed(op.input).entries
    current, edited = texts.read(op.db, op.branch), texts.edited(op.db, op.branch)
    op.check_revision()

    groups: Groups = {"added": [], "changed": [], "conflicting": []}
    for key, locale, text in entries:
        if (was := current.get((key, locale))) != text:
            group = "added" if was is None else "conflicting" if (key, locale) in edited else "changed"
            groups[group].append({"key": key, "locale": locale, "text": text, "was": was})
    op.show(groups, unchanged=len(entries) - sum(map(len, groups.values())))


def _options(input: dict[str, Any]) -> formats.Options:
    return formats.Options(**{field.name: input.get(field.name) for field in fields(formats.Options)})


def _parsed(input: dict[str, Any]) -> formats.Contents:
    with stores.unless_expired(), parsing.refusing():
        return parsing.parse(File(**input["upload"]), input["name"], _options(input))


def apply_preview(op: Operation, event: str) -> None:
    groups = op.preview()
    if op.input["conflicts"] == "keep":
        del groups["conflicting"]
    changes = {(entry["key"], entry["locale"]): entry["text"] for group in groups.values() for entry in group}

    op.check_revision(hold=True)
    texts.write(op.db, op.branch, changes, edited=False)
    op.record(event, branch=str(op.branch), entries=len(changes))
    notify(op.db, op.project, event, op.id)
    op.succeed(entries=len(changes))


preview = operation("import.preview", queue="imports")(make_preview)


@operation("import.apply", queue="imports")
def apply(op: Operation) -> None:
    previewed = op.db.one("select input from operations where id = %s", op.row.follows).input
    name, contents = previewed["name"], _parsed(previewed)
    with stores.unless_expired(), op.ctx.files.open(File(**previewed["upload"])) as stream:
        content = stream.read()
    apply_preview(op, "import.applied")
    if contents.locales:
        options = replace(_options(previewed), encoding=contents.encoding)  # so it is never guessed again
        templates.keep(op.db, op.branch, name, content, contents, options)
