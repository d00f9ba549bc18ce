"""Create, compare, merge and delete branches. A lock on the project lets one of these run at a time, in order."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import APIRouter, Body

from surefoot import Context

from ..core import operations, snapshots, templates, texts
from ..core.access import Caller, Role, Session
from ..core.app import app
from ..core.db import Db, Row
from ..core.operations import Groups, Operation, OperationTask, operation
from ..core.refusals import Refusal
from ..core.web import Name
from .images import request_pruning
from .notifications import notify

router = APIRouter(tags=["branches"])
BATCH = 1000


@router.get("/projects/{project}/branches")
def list_branches(caller: Caller, project: UUID) -> Any:
    with caller.session() as db:
        db.require(project, "viewer")
        query = "select id, name, revision from branches where project = %s and kind <> 'knowledge' order by name"
        return db.all(query, project)


@router.post("/branches/{branch}/branches", status_code=202)
def request_branch(caller: Caller, branch: UUID, name: Annotated[Name, Body(embed=True)]) -> Any:
    with caller.session() as db:
        return _request(db, create, db.branch(branch), "translator", name=name)


@router.post("/branches/{source}/comparisons", status_code=202)
def request_comparison(caller: Caller, source: UUID, target: Annotated[UUID, Body(embed=True)]) -> Any:
    """The preview of a merge of this branch into the target."""
    with caller.session() as db:
        ours, theirs = db.branch(target), db.branch(source)
        if ours.project != theirs.project or source == target:
            raise Refusal("invalid", "The target must be another branch of the same project.")
        return _request(db, compare, ours, "viewer", source=source, source_revision=theirs.revision)


@router.post("/comparisons/{id}/merge", status_code=202)
def request_merge(
    caller: Caller, id: UUID, winner: Annotated[Literal["source", "target"] | None, Body(embed=True)] = None
) -> Any:
    """Conflicts need a winner."""
    with caller.session() as db:
        compared = operations.find_preview(db, id, compare)
        return operations.carry_out(
            db, merge, compared, "manager", lock=str(compared.project), winner=winner, **compared.input
        )


@router.delete("/branches/{branch}", status_code=202)
def request_deletion(caller: Caller, branch: UUID) -> Any:
    with caller.session() as db:
        if (row := db.branch(branch)).kind == "main":
            raise Refusal("main_branch")
        return _request(db, delete, row, "manager")


def _request(db: Session, task: OperationTask, branch: Row, needs: Role, **input: Any) -> Any:
    return operations.request_on(db, task, branch, needs, lock=str(branch.project), **input)


@operation("branch.create", queue="branches")
def create(op: Operation) -> None:
    op.check_revision(hold=True)
    head = snapshots.take(op.db, op.branch)
    new = op.db.find(
        """
        insert into branches (project, kind, name, head) values (%s, 'side', %s, %s)
        on conflict do nothing returning id
        """,
        op.project,
        op.input["name"],
        head,
    )
    if not new:
        raise Refusal("name_taken")
    op.db.run(
        """
        insert into entries (branch, key, key_hash, locale, text, edited)
        select %s, key, key_hash, locale, text, edited from entries where branch = %s
        """,
        new.id,
        op.branch,
    )
    templates.copy(op.db, op.branch, new.id)
    op.record("branch.created", branch=str(new.id))
    op.succeed(branch=new.id)


@operation("branch.compare", queue="branches")
def compare(op: Operation) -> None:
    source = UUID(op.input["source"])
    base = snapshots.read(op.db, snapshots.common_ancestor(op.db, source, op.branch))
    theirs, ours = texts.read(op.db, source), texts.read(op.db, op.branch)
    op.check_revision()
    op.check_revision(source, op.input["source_revision"])

    groups: Groups = {"changes": [], "conflicts": []}
    for place, text in texts.changes(base, theirs).items():
        was, now = base.get(place), ours.get(place)
        if text != now:
            entry = {"key": place[0], "locale": place[1], "base": was, "source": text, "target": now}
            groups["changes" if now == was else "conflicts"].append(entry)
    op.show(groups)


@operation("branch.merge", queue="branches")
def merge(op: Operation) -> None:
    source, groups = UUID(op.input["source"]), op.preview()
    op.check_revision(hold=True)
    op.check_revision(source, op.input["source_revision"], hold=True)
    if groups["conflicts"] and not op.input["winner"]:
        raise Refusal("conflicts")
    taken = groups["changes"] + (groups["conflicts"] if op.input["winner"] == "source" else [])
    changes, typed = {(entry["key"], entry["locale"]): entry["source"] for entry in taken}, texts.edited(op.db, source)

    texts.write(op.db, op.branch, {place: changes[place] for place in changes.keys() & typed}, edited=True)
    texts.write(op.db, op.branch, {place: changes[place] for place in changes.keys() - typed}, edited=False)
    templates.copy(op.db, source, op.branch)
    if None in changes.values():
        request_pruning(op.db, op.project)
    snapshots.take(op.db, op.branch, merged=snapshots.take(op.db, source))
    op.record("branch.merged", source=str(source), target=str(op.branch), entries=len(taken))
    notify(op.db, op.project, "branch.merged", op.id)
    op.succeed(entries=len(taken))


@operation("branch.delete", queue="branches")
def delete(op: Operation) -> None:
    op.check_revision(hold=True)
    op.db.run("delete from branches where id = %s", op.branch)
    op.record("branch.deleted", branch=str(op.branch))
    _request_reclaim(op.db, op.project)
    request_pruning(op.db, op.project)
    op.succeed()


@app.task("branch.reclaim", queue="branches", guarantee="transactional")
def reclaim(ctx: Context, project_id: UUID) -> None:
    """One batch a job. Each joins the back of the project's line, so users wait for one batch at most."""
    db = Db(ctx.conn, ctx.tenant)
    if snapshots.reclaim(db, project_id, BATCH):
        _request_reclaim(db, project_id)


def _request_reclaim(db: Db, project: UUID) -> None:
    reclaim.using(conn=db.conn, tenant=db.tenant, lock=str(project)).enqueue(project)
