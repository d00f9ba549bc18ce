"""A notification is a row. Its mail is a job that runs at most once, and that changes only the row's `mail`."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Body

from surefoot import Context, Fail, Limit, Snooze
from surefoot.kinds import email

from ..core.access import Caller
from ..core.app import app
from ..core.db import Db, transaction
from ..core.refusals import Refusal
from ..core.settings import setting
from ..core.web import Page

router = APIRouter(tags=["notifications"])

NEWS = {
    "entries.edited": "Texts were edited",
    "import.applied": "An import was applied",
    "knowledge.applied": "A knowledge file was applied",
    "branch.merged": "A branch was merged",
    "release.live": "A release is live",
}


@router.get("/notifications")
def list_notifications(caller: Caller, page: Page = 0) -> Any:
    with caller.session() as db:
        return db.page(
            """
            select id, project, kind, is_read, created_at,
                   case mail when 'uncertain' then 'delivery is uncertain' else mail end as mail
            from notifications where recipient = %s order by created_at desc, id
            """,
            caller.id,
            page=page,
        )


@router.post("/notifications/{id}/read", status_code=204)
def mark_read(caller: Caller, id: UUID) -> None:
    with caller.session() as db:
        if not db.run("update notifications set is_read = true where id = %s and recipient = %s", id, caller.id):
            raise Refusal("not_found")


@router.put("/mail", status_code=204)
def choose_mail(caller: Caller, wanted: Annotated[bool, Body(embed=True)]) -> None:
    with caller.session() as db:
        db.run("update users set wants_mail = %s where id = %s", wanted, caller.id)


def notify(db: Db, project: UUID, kind: str, event: object) -> None:
    """Tell the project's members, unless they have been told of this event."""
    for new in db.all(
        """
        insert into notifications (recipient, project, kind, event, mail)
        select member, project, %s, %s, case when wants_mail then 'pending' end
        from members join users on id = member where project = %s order by member
        on conflict do nothing returning id, mail
        """,
        kind,
        str(event),
        project,
    ):
        if new.mail:
            job = mail.using(conn=db.conn, tenant=db.tenant).enqueue(new.id)
            db.run("update notifications set mail_job = %s where id = %s", job.id, new.id)


@app.task("notification.unsent", queue="housekeeping", guarantee="transactional")
def record_unsent(ctx: Context, job_id: UUID) -> None:
    db, job = Db(ctx.conn, ctx.tenant), app.get(job_id, tenant=ctx.tenant).info()
    if job.state in ("failed", "cancelled", "uncertain"):
        restored = job.error_code == "restored"
        _move(db, job_id, "pending", "skipped" if restored else "failed")
        _move(db, job_id, "sending", "unknown" if restored else "uncertain")


@app.task(
    "notification.mail",
    queue="notifications",
    guarantee="at_most_once",
    limits=[Limit("mail", concurrency=1)],
    on_failure=record_unsent,
)
def mail(ctx: Context, notification_id: UUID) -> None:
    sender = setting("TRANSLATIONS_SENDER")
    with transaction(ctx.tenant) as db:
        wanted = db.find(
            """
            select email, kind, projects.name from notifications
            join users on users.id = recipient and wants_mail
            join members on (members.project, member) = (notifications.project, recipient)
            join projects on projects.id = notifications.project
            where notifications.id = %s
            """,
            notification_id,
        )
        if not _move(db, ctx.id, "pending", "sending" if wanted else "skipped") or not wanted:
            return

    news = f"{NEWS[wanted.kind]} in {wanted.name}"
    try:
        email.send(ctx.files, sender, wanted.email, news, f"{news}.", id=ctx.id, attempt=ctx.attempt)
    except (Fail, Snooze):  # nothing was sent
        with transaction(ctx.tenant) as db:
            _move(db, ctx.id, "sending", "pending")
        raise
    with transaction(ctx.tenant) as db:
        _move(db, ctx.id, "sending", "sent")


def _move(db: Db, job: UUID, old: str, new: str) -> bool:
    return db.run("update notifications set mail = %s where mail_job = %s and mail = %s", new, job, old) > 0
