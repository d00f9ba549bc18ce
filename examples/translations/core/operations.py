"""An operation is a row that says what a user asked for and what came of it. Its job carries only the row's id."""

import json
from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from typing import Any, Self
from uuid import UUID, uuid4

from psycopg.types.json import Jsonb
from pydantic_core import to_jsonable_python

import surefoot
from surefoot import Context, File

from . import history, stores
from .access import Role, Session
from .app import app
from .db import Db, Row
from .refusals import Refusal
from .request_ids import log, request_id

Groups = dict[str, list[dict[str, str | None]]]
OperationTask = surefoot.Task[[UUID], None]


def request(
    db: Session,
    task: OperationTask,
    project: UUID,
    needs: Role,
    *,
    branch: UUID | None = None,
    revision: int | None = None,
    follows: UUID | None = None,
    lock: str | None = None,
    **input: Any,
) -> dict[str, UUID]:
    """Store the operation and enqueue its job, both in the request's transaction."""
    db.require(project, needs)
    id = uuid4()
    job = task.using(conn=db.conn, tenant=db.tenant, lock=lock).enqueue(id)
    values = id, project, task.kind, db.user, needs, branch, revision, follows, Jsonb(to_jsonable_python(input)), job.id
    db.run(
        """
        insert into operations (id, project, kind, actor, needs, branch, revision, follows, input, job, request_id)
        values (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)
        """,
        *values,
        request_id.get(),
    )
    return {"id": id}


def request_on(db: Session, task: OperationTask, branch: Row, needs: Role, **input: Any) -> dict[str, UUID]:
    """Request an operation on a branch, at the revision that it has now."""
    return request(db, task, branch.project, needs, branch=branch.id, revision=branch.revision, **input)


def carry_out(
    db: Session, task: OperationTask, preview: Row, needs: Role, lock: str | None = None, **input: Any
) -> dict[str, UUID]:
    """Request what a preview showed, at the revision that it saw. A repeated request gets the first one's id."""
    db.require(preview.project, needs)
    db.run("select from operations where id = %s for update", preview.id)
    if first := sequel_of(db, preview.id):
        if any(first.input[name] != choice for name, choice in input.items()):
            raise Refusal("preview_used")
        return {"id": first.id}
    input |= {"preview": output_of(preview), "branch": preview.branch, "revision": preview.revision}
    return request(db, task, preview.project, needs, follows=preview.id, lock=lock, **input)


def sequel_of(db: Session, preview: UUID) -> Row | None:
    """The operation that carries out this preview, or has done."""
    return db.find("select id, input from operations where follows = %s and state in ('pending', 'succeeded')", preview)


def find(db: Session, id: UUID) -> Row:
    return db.permitted(db.find("select *, now() - ended_at as age from operations where id = %s", id))


def find_preview(db: Session, id: UUID, task: OperationTask) -> Row:
    preview = find(db, id)
    if (preview.kind, preview.state) != (task.kind, "succeeded"):
        raise Refusal("no_preview")
    return preview


def output_of(operation: Row) -> File:
    if not operation.output:
        raise Refusal("not_found")
    if operation.age > stores.DAY:  # whether or not a sweep has come by
        raise Refusal("expired")
    return File(**operation.output)


class Operation:
    """A pending operation, as its job sees it."""

    def __init__(self, ctx: Context, db: Db, row: Row) -> None:
        self.ctx = ctx
        self.db = Session(db.conn, db.tenant, row.actor)
        self.id, self.project, self.branch, self.input = row.id, row.project, row.branch, row.input
        self.row = row

    @classmethod
    def of(cls, ctx: Context, db: Db, id: UUID) -> Self | None:
        """None for any job but the one that the operation names."""
        row = db.find("select * from operations where id = %s and job = %s and state = 'pending'", id, ctx.id)
        return cls(ctx, db, row) if row else None

    def log_start(self) -> None:
        """Ties the job to its request, and says which texts it works on."""
        fields = {"request": self.row.request_id, "operation": self.id, "job": self.ctx.id, "project": self.project}
        fields |= {"branch": self.branch, "revision": self.row.revision}
        if "source_revision" in self.input:
            fields |= {name: self.input[name] for name in ("source", "source_revision")}
        log.info(
            "%s %s", self.ctx.kind, " ".join(f"{name}={each}" for name, each in fields.items() if each is not None)
        )

    def check_access(self, *, hold: bool = False) -> None:
        if hold:
            self.db.run("select from members where project = %s and member = %s for share", self.project, self.db.user)
        try:
            self.db.require(self.project, self.row.needs)
        except Refusal:
            raise Refusal("access_lost") from None

    def check_revision(self, branch: UUID | None = None, revision: int | None = None, *, hold: bool = False) -> None:
        """Writers `hold` the branch until they commit. Readers check after reading, and so block nobody."""
        if not branch:
            branch, revision = self.branch, self.row.revision
        if hold:
            self.db.run("select from branches where id = %s for no key update", branch)
        if branch and not self.db.find("select id from branches where id = %s and revision = %s", branch, revision):
            raise Refusal("stale_preview" if self.row.follows else "stale_revision")

    def show(self, groups: Groups, **summary: object) -> None:
        """Succeed with a preview as the output, and the size of each group in the summary."""
        output = self.ctx.files.put(json.dumps(groups, ensure_ascii=False).encode(), "preview.json", stores.DAY)
        self.succeed(output, **{group: len(members) for group, members in groups.items()}, **summary)

    def preview(self) -> Any:
        """The groups of the preview that this operation carries out."""
        with stores.unless_expired(), self.ctx.files.open(File(**self.input["preview"])) as stream:
            return json.load(stream)

    def record(self, kind: str, **details: str | int) -> None:
        history.record(self.db, self.project, kind, self.id, **details)

    def hand_on(self, task: OperationTask) -> None:
        job = task.using(conn=self.db.conn, tenant=self.db.tenant).enqueue(self.id)
        self.db.run("update operations set job = %s where id = %s", job.id, self.id)

    def succeed(self, output: File | None = None, **summary: object) -> None:
        self.db.run(
            "update operations set state = 'succeeded', summary = %s, output = %s, ended_at = now() where id = %s",
            Jsonb(to_jsonable_python(summary)),
            output and Jsonb(asdict(output)),
            self.id,
        )

    def refuse(self, refusal: Refusal) -> None:
        """A refusal is an answer rather than a fault, so the job succeeds and stays out of the dead-letter queue."""
        self.db.run(
            "update operations set state = 'refused', code = %s, message = %s, ended_at = now() where id = %s",
            refusal.code,
            refusal.message,
            self.id,
        )


def operation(kind: str, *, queue: str) -> Callable[[Callable[[Operation], None]], OperationTask]:
    """Declare a task whose work and outcome commit together, once, if the actor still may and nothing has changed."""

    def declare(perform: Callable[[Operation], None]) -> OperationTask:
        @app.task(
            kind,
            queue=queue,
            guarantee="transactional",
            retry=surefoot.Retry(attempts=5),
            timeout=timedelta(minutes=10),
            on_failure=record_failure,
        )
        def run(ctx: Context, operation_id: UUID) -> None:
            if not (op := Operation.of(ctx, Db(ctx.conn, ctx.tenant), operation_id)):
                return
            op.log_start()
            try:
                if ctx.restored:  # the restore may have been made to undo this very operation
                    raise Refusal("restored")
                with ctx.conn.transaction():
                    op.check_access()
                    op.check_revision()
                    perform(op)
                    op.check_access(hold=True)  # only now, so that a long job does not hold up a revocation
            except Refusal as refusal:
                op.refuse(refusal)
            else:
                if ctx.attempt == 1:
                    return
            stores.request_collection(op.db)  # this run, or an earlier one, may have stored a file and rolled back

        return run

    return declare


@app.task("operation.failed", queue="housekeeping", guarantee="transactional")
def record_failure(ctx: Context, job_id: UUID) -> None:
    db, job = Db(ctx.conn, ctx.tenant), app.get(job_id, tenant=ctx.tenant).info()
    if job.state in ("failed", "cancelled", "uncertain") and db.run(
        "update operations set state = %s, code = %s, ended_at = now() where job = %s and state = 'pending'",
        "uncertain" if job.state == "uncertain" else "failed",
        job.error_code or "cancelled",
        job_id,
    ):
        stores.request_collection(db)


@app.task("operation.forget", queue="housekeeping", guarantee="transactional")
def forget(ctx: Context, batch: int = 1000) -> None:
    """Operations go after 30 days, as surefoot's own jobs do by default."""
    if Db(ctx.conn, None).one("select forget_operations(%s) as count", batch).count == batch:
        forget.using(conn=ctx.conn).enqueue(batch)


app.cron("operation.forget", "@hourly", forget.job())
