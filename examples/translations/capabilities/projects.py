"""Projects, their members, entries and history, and the state of operations. None of this needs a job of its own."""

from datetime import UTC, datetime
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Body, Response
from pydantic import BaseModel, Field, NonNegativeInt

from ..core import glossary, history, operations, stores, texts
from ..core.access import Caller, Role
from ..core.refusals import Refusal
from ..core.web import Locale, Name, Page, Search, Text, download
from .images import request_pruning
from .notifications import notify

router = APIRouter(tags=["projects"])


class Entry(BaseModel):
    key: Text
    locale: Locale
    text: Text | None
    was: Text | None = Field(None, description="If given, also as null, the edit is refused unless this is the text.")


class Membership(BaseModel):
    role: Role | None


class Edit(BaseModel, extra="forbid"):
    entries: list[Entry]
    revision: NonNegativeInt | None = None


@router.post("/projects", status_code=201)
def create_project(caller: Caller, name: Annotated[Name, Body(embed=True)]) -> Any:
    with caller.session() as db:
        id = db.one("insert into projects (name) values (%s) returning id", name).id
        db.run("insert into members (project, member, role) values (%s, %s, 'manager')", id, caller.id)
        db.run("insert into branches (project, kind) values (%s, 'knowledge')", id)
        main = db.one("insert into branches (project, kind, name) values (%s, 'main', 'main') returning id", id)
        return {"id": id, "main": main.id}


@router.get("/projects")
def list_projects(caller: Caller) -> Any:
    with caller.session() as db:
        return db.all(
            "select id, name, role from projects join members on project = id where member = %s order by name", db.user
        )


@router.get("/projects/{project}/members")
def list_members(caller: Caller, project: UUID) -> Any:
    """A manager also sees who could join, with a null role."""
    with caller.session() as db:
        db.require(project, "viewer")
        users = db.all(
            "select id, email, role from users left join members on member = id and project = %s order by email",
            project,
        )
    manages = any(user.id == caller.id and user.role == "manager" for user in users)
    return [user for user in users if user.role or manages]


@router.put("/projects/{project}/members/{user}", status_code=204)
def set_role(caller: Caller, project: UUID, user: UUID, membership: Membership) -> None:
    """With a null role, the user leaves the project."""
    role = membership.role
    with caller.session() as db:
        db.run("select from projects where id = %s for no key update", project)  # or two managers could both leave
        db.require(project, "manager")
        if not db.find("select id from users where id = %s", user):
            raise Refusal("not_found")
        if role:
            db.run(
                """
                insert into members (project, member, role) values (%s, %s, %s)
                on conflict (tenant, project, member) do update set role = excluded.role
                """,
                project,
                user,
                role,
            )
        else:
            db.run("delete from members where project = %s and member = %s", project, user)
        if not db.find("select member from members where project = %s and role = 'manager' limit 1", project):
            raise Refusal("last_manager")
        history.record(db, project, "member.changed", user=str(user), role=role or "none")


@router.get("/projects/{project}/history")
def list_history(caller: Caller, project: UUID, page: Page = 0) -> Any:
    with caller.session() as db:
        db.require(project, "viewer")
        query = "select kind, actor, operation, details, at from history where project = %s order by id desc"
        return db.page(query, project, page=page)


@router.get("/branches/{branch}/entries")
def list_entries(caller: Caller, branch: UUID, page: Page = 0) -> Any:
    with caller.session() as db:
        return {"revision": db.branch(branch).revision, "entries": texts.page(db, branch, page)}


@router.get("/branches/{branch}/translations")
def list_translations(
    caller: Caller,
    branch: UUID,
    source: Locale,
    target: Locale,
    search: Search = "",
    missing: bool = False,
    page: Page = 0,
) -> Any:
    """Each key's texts in two locales, and the glossary's terms in its source. `missing` keeps the untranslated."""
    with caller.session() as db:
        project = db.branch(branch).project
        rows = texts.side_by_side(db, branch, source, target, search, missing, page)
        terms = glossary.terms_in(db, project, [row.source or row.key for row in rows], source, target)
    totals = [row.pop("total") for row in rows]
    return {
        "total": max(totals, default=0),
        "rows": [row | {"terms": own[:10]} for row, own in zip(rows, terms, strict=True)],
    }


@router.patch("/branches/{branch}/entries", status_code=204)
def edit_entries(caller: Caller, branch: UUID, edit: Edit) -> None:
    """A null text removes the entry. With a revision, the edit is refused if the branch has changed since."""
    with caller.session() as db:
        db.run("select from branches where id = %s for no key update", branch)
        row = db.branch(branch, "translator")
        if edit.revision not in (None, row.revision):
            raise Refusal("stale_revision")
        for entry in edit.entries:
            if "was" in entry.model_fields_set and texts.find(db, branch, entry.key, entry.locale) != entry.was:
                raise Refusal("stale_text")
        texts.write(db, branch, {(entry.key, entry.locale): entry.text for entry in edit.entries}, edited=True)
        if any(entry.text is None for entry in edit.entries):
            request_pruning(db, row.project)
        history.record(db, row.project, "entries.edited", branch=str(branch), entries=len(edit.entries))
        notify(db, row.project, "entries.edited", f"{branch} {datetime.now(UTC).date()}")  # so once a day


@router.get("/projects/{project}/operations")
def list_operations(caller: Caller, project: UUID, page: Page = 0) -> Any:
    with caller.session() as db:
        db.require(project, "viewer")
        query = """
            select operations.id, kind, state, code, email as actor, created_at
            from operations join users on users.id = actor where project = %s order by created_at desc, operations.id
        """
        return db.page(query, project, page=page)


@router.get("/operations/{id}")
def show_operation(caller: Caller, id: UUID) -> Any:
    with caller.session() as db:
        operation = operations.find(db, id)
    return {name: operation[name] for name in ("id", "kind", "state", "code", "message", "summary", "request_id")}


@router.get("/operations/{id}/output")
def download_output(caller: Caller, id: UUID) -> Response:
    with caller.session() as db:
        output = operations.output_of(operations.find(db, id))
    with stores.unless_expired():
        return download(stores.temporary(caller.tenant), output)
