"""`email.send`: one message through SUREFOOT_SMTP_URL, at most once."""

import os
from collections.abc import Sequence
from typing import Annotated
from uuid import UUID, uuid4

from pydantic import Field

from surefoot import App, Context, Fail, File, Files, Snooze
from surefoot.files import FileError
from surefoot.kinds.email import smtp
from surefoot.kinds.email.message import Attachment, Mail
from surefoot.kinds.email.server import Server
from surefoot.kinds.faults import blaming

__all__ = ["register", "send"]

_MOST_ATTACHED = 25 * 2**20
_PAUSES = (*(2**n for n in range(1, 11)), *[1800] * 47)  # seconds, which add up to just over 24 hours


def send(
    files: Files,
    sender: str,
    to: str | Sequence[str],
    subject: str,
    text: str | None = None,
    html: str | None = None,
    attachments: Sequence[File | str] = (),
    *,
    cc: str | Sequence[str] = (),
    bcc: str | Sequence[str] = (),
    reply_to: str | Sequence[str] = (),
    id: UUID | None = None,
    attempt: int | None = None,
) -> str:
    """Send to every recipient or to none, and return the Message-ID, which starts with `id`.

    After `Fail` or `Snooze` nothing was sent; after `Uncertain` it may have been. With `attempt=ctx.attempt`, trouble
    that may pass is `Snooze` for 24 hours. Without it, that is `Fail` at once.
    """
    mail = Mail(id or uuid4(), sender, subject, to=to, cc=cc, bcc=bcc, reply_to=reply_to)
    server = Server.from_environment()
    try:
        smtp.deliver(server, mail, mail.render(text, html, _read(files, attachments)))
    except smtp.NotNow as error:
        raise _later(error, attempt) from error
    return mail.id


def _read(files: Files, attachments: Sequence[File | str]) -> list[Attachment]:
    room, found = _MOST_ATTACHED, []
    for number, file in enumerate(attachments):
        field = f"attachments.{number}"
        try:
            with blaming(field), files.open(file) as stream:
                content = stream.read(room + 1)
        except FileError as error:
            raise smtp.NotNow("store_unavailable", f"{field}: {error}") from None
        if (room := room - len(content)) < 0:
            raise Fail("too_large", f"{field}: the attachments pass 25 MiB in all; send a link instead")
        found.append(Attachment(os.path.basename(file if isinstance(file, str) else file.path), content))
    return found


def _later(trouble: smtp.NotNow, attempt: int | None) -> Snooze | Fail:
    if attempt is None:
        return Fail(trouble.code, trouble.message)
    # `attempt` never falls, so a job that a person retries after it gave up starts the pauses again.
    turn = (attempt - 1) % (len(_PAUSES) + 1)
    if turn == len(_PAUSES):
        return Fail(trouble.code, f"gave up after 24 hours: {trouble.message}")
    return Snooze(_PAUSES[turn])


def register(app: App) -> None:
    """Declare `email.send` on this app."""

    @app.task("email.send", queue="mail", guarantee="at_most_once")
    def task(
        ctx: Context,
        sender: Annotated[str, Field(alias="from")],
        to: str | list[str],
        subject: str,
        text: str | None = None,
        html: str | None = None,
        attachments: list[File] | None = None,
        cc: str | list[str] | None = None,
        bcc: str | list[str] | None = None,
        reply_to: str | list[str] | None = None,
    ) -> str:
        """Send an email, and return its Message-ID."""
        try:
            return send(
                ctx.files,
                sender,
                to,
                subject,
                text,
                html,
                attachments or (),
                cc=cc or (),
                bcc=bcc or (),
                reply_to=reply_to or (),
                id=ctx.id,
                attempt=ctx.attempt,
            )
        except Snooze as snooze:
            ctx.progress(0, 1, str(snooze.__cause__))  # a snooze stores no reason of its own
            raise
