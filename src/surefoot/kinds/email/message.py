"""From a payload to an envelope and the bytes of a message."""

import mimetypes
from collections.abc import Sequence
from datetime import UTC, datetime
from email import policy
from email.message import MIMEPart
from email.utils import format_datetime
from pathlib import PurePosixPath
from typing import NamedTuple
from uuid import UUID

from surefoot import Fail
from surefoot.kinds.email import headers
from surefoot.kinds.email.headers import Mailbox

_MOST_RECIPIENTS = 100  # what every server must accept
_POLICY = policy.SMTP.clone(refold_source="none", cte_type="7bit")


class Attachment(NamedTuple):
    name: str
    content: bytes


class Mail:
    """A message's envelope and headers, checked."""

    def __init__(self, id: UUID, sender: str, subject: str, **addresses: str | Sequence[str]) -> None:
        lists = {field: _mailboxes(field, given) for field, given in addresses.items()}
        self.sender = Mailbox.parse("from", sender)
        self.recipients = list({box.address: box for box in lists["to"] + lists["cc"] + lists["bcc"]}.values())
        if not 1 <= len(self.recipients) <= _MOST_RECIPIENTS:
            raise Fail(
                "bad_address",
                f"to: a message has 1 to {_MOST_RECIPIENTS} recipients with cc and bcc, not {len(self.recipients)}",
            )
        self.id = f"<{id}@{self.sender.address.rpartition('@')[2]}>"
        shown = {"From": [self.sender], "To": lists["to"], "Cc": lists["cc"], "Reply-To": lists["reply_to"]}
        self._headers = {
            **{name: ",\n ".join(map(str, boxes)) for name, boxes in shown.items() if boxes},
            "Subject": headers.subject(subject),
            "Date": format_datetime(datetime.now(UTC)),
            "Message-ID": self.id,
            "MIME-Version": "1.0",
        }

    def render(self, text: str | None, html: str | None, attachments: Sequence[Attachment]) -> bytes:
        bodies = [(body, subtype) for body, subtype in ((text, "plain"), (html, "html")) if body] or [("", "plain")]
        message = MIMEPart(_POLICY)
        for add, (body, subtype) in zip((message.set_content, message.add_alternative), bodies, strict=False):
            add(body, subtype, cte="quoted-printable")
        if attachments:
            message.make_mixed()
        for attachment in attachments:
            message.attach(_part(attachment))
        for name, value in self._headers.items():
            message.set_raw(name, value)
        return message.as_bytes()


def _mailboxes(field: str, given: str | Sequence[str]) -> list[Mailbox]:
    if isinstance(given, str):
        return [Mailbox.parse(field, given)]
    if len(given) > _MOST_RECIPIENTS:
        raise Fail("bad_address", f"{field}: it has {len(given):,} addresses, and the limit is {_MOST_RECIPIENTS}")
    return [Mailbox.parse(f"{field}.{number}", text) for number, text in enumerate(given)]


def _part(attachment: Attachment) -> MIMEPart:
    guess, compression = mimetypes.guess_type(f"file{PurePosixPath(attachment.name).suffix}")
    if not guess or compression or guess.startswith(("message/", "multipart/")):  # these two may not be in base64
        guess = "application/octet-stream"
    part = MIMEPart(_POLICY)
    part.set_content(attachment.content, *guess.split("/"))
    part.set_raw("Content-Disposition", headers.disposition(attachment.name))
    return part
