"""A branch as a file: one that it imported, with today's texts filled in, or else a plain one."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal, Self
from uuid import UUID

from fastapi import APIRouter
from pydantic import BaseModel, Field, model_validator

from .. import formats
from ..core import operations, parsing, stores, templates, texts
from ..core.access import Caller
from ..core.db import Db, Row
from ..core.operations import Operation, operation
from ..core.refusals import Refusal
from ..core.web import Locale, Page

router = APIRouter(tags=["exports"])


class Export(BaseModel, extra="forbid"):
    format: Literal["json", "yaml", "po", "xliff", "tmx", "csv", "xlsx"] | None = None
    file: UUID | None = Field(None, description="In place of a format: an imported file, with only its own keys.")
    locales: set[Locale] | None = Field(None, description="By default the file's, or with a format all the branch's.")
    source: Locale = Field("en", description="Comes first in a plain file, which makes it the source of XLIFF.")
    plain: bool = Field(False, description="A new file of only the texts, whatever was imported.")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if bool(self.format) == bool(self.file) or (self.file and self.plain):
            raise ValueError("give either a format, or an imported file's id without plain")
        return self


@router.get("/branches/{branch}/files")
def list_files(caller: Caller, branch: UUID, page: Page = 0) -> Any:
    """The files that the branch has imported, and that its exports are made from."""
    with caller.session() as db:
        query = """
            select id, name, format, locales, cardinality(keys) as keys, imported_at
            from templates where branch = %s order by name, locales
        """
        return db.page(query, db.branch(branch).id, page=page)


@router.delete("/branches/{branch}/files/{id}", status_code=204)
def forget_file(caller: Caller, branch: UUID, id: UUID) -> None:
    """Its texts stay."""
    with caller.session() as db:
        if not db.run("delete from templates where branch = %s and id = %s", db.branch(branch, "manager").id, id):
            raise Refusal("not_found")


@router.post("/branches/{branch}/exports", status_code=202)
def request_export(caller: Caller, branch: UUID, wanted: Export) -> Any:
    """The operation's summary names the imported `file` that was filled in. That of a plain file names none."""
    with caller.session() as db:
        return operations.request_on(db, export, db.branch(branch), "viewer", **wanted.model_dump())


@dataclass
class _Output:
    content: bytes
    extension: str
    entries: int
    template: str | None = None


@operation("export", queue="exports")
def export(op: Operation) -> None:
    wanted, kept = Export(**op.input), templates.of(op.db, op.branch)
    entries = [formats.Entry(key, locale, text) for (key, locale), text in texts.read(op.db, op.branch).items()]
    op.check_revision()
    entries.sort(key=lambda entry: (entry.locale != wanted.source, entry))
    with parsing.refusing():
        output = (_of_file if wanted.file else _of_format)(op.db, wanted, kept, entries)
    file = op.ctx.files.put(output.content, f"export.{output.extension}", stores.DAY)
    op.succeed(file, entries=output.entries, **({"file": output.template} if output.template else {}))


def _of_file(db: Db, wanted: Export, kept: list[Row], entries: list[formats.Entry]) -> _Output:
    if not (template := next((each for each in kept if each.id == wanted.file), None)):
        raise Refusal("not_found")
    foreign = templates.foreign_keys(kept, template)
    own = [entry for entry in entries if entry.key not in foreign]
    return _filled(db, template, own, wanted.locales or set(template.locales))


def _of_format(db: Db, wanted: Export, kept: list[Row], entries: list[formats.Entry]) -> _Output:
    format, locales = (
        str(wanted.format),
        {entry.locale for entry in entries} if wanted.locales is None else wanted.locales,
    )
    kept = [template for template in kept if template.format == format and not wanted.plain]
    if kept and wanted.locales != set():
        if format == "yaml" and len(locales) > 1 and all(len(template.locales) == 1 for template in kept):
            return _joined(db, kept, entries, locales, wanted.source)
        template = templates.closest(kept, locales, wanted.source)
        try:
            return _filled(db, template, entries, wanted.locales or locales | set(template.locales))
        except Refusal as refusal:
            # A plain table or JSON file loses no part of a text. Plain XLIFF would turn placeholders into words.
            if refusal.code != "other_locales" or format in ("xliff", "tmx"):
                raise
    entries = [entry for entry in entries if entry.locale in locales]
    return _Output(formats.write(entries, format), format, len(entries))


def _joined(db: Db, kept: list[Row], entries: list[formats.Entry], locales: set[str], source: str) -> _Output:
    """Each locale from its own file, since a plain one would make strings of numbers and drop what is empty."""
    parts = {
        locale: _filled(db, templates.closest(kept, {locale}, source), entries, {locale})
        for locale in sorted(locales, key=lambda locale: (locale != source, locale))
    }
    content = parsing.join_yaml({locale: part.content for locale, part in parts.items()})
    names = dict.fromkeys(str(part.template) for part in parts.values())
    return _Output(content, "yaml", sum(part.entries for part in parts.values()), ", ".join(names))


def _filled(db: Db, template: Row, entries: list[formats.Entry], locales: set[str]) -> _Output:
    entries = [entry for entry in entries if entry.locale in locales or entry.locale in template.locales]
    content, options = templates.content(db, template), formats.Options(**template.options)
    with parsing.refusing():
        content = parsing.fill(content, template.name, options, entries, locales)
    extension = PurePosixPath(template.name).suffix[1:].lower()  # one of the few that an import accepts
    return _Output(content, extension, sum(entry.locale in locales for entry in entries), template.name)
