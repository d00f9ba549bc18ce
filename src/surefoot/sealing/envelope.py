"""The stored form of sealed content. Whatever a release has written, every later one must read.

The object has one member, so that it still starts with `SEALED_PREFIX` after `jsonb` has sorted its keys.
"""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from surefoot._db.files import references_in
from surefoot._serialization.annotated import NOTES_PREFIX
from surefoot.errors import InvalidInput, Sealed

SEALED_PREFIX = '{"$sealed":'
VERSION = 1
KEY_ID = re.compile(r"[0-9a-f]{8}")
VAULT_PATH = re.compile(r"\w[\w.-]{0,99}(?:/\w[\w.-]{0,99}){1,9}", re.ASCII)
WRAPPED_KEY = re.compile(r"vault:v[0-9]{1,9}:[A-Za-z0-9+/=]{1,2000}")


def is_sealed(text: str) -> bool:
    return text.startswith(SEALED_PREFIX)


def damaged(fault: str) -> InvalidInput:
    return InvalidInput(f"the sealed content is damaged ({fault}): pass the envelope exactly as it was made")


class Sealer:
    """Seals for one key, without I/O. Ask `sealing.sealer` for one at each use, since keys change."""

    def __init__(self, encrypt: Callable[[bytes], bytes], **names: str) -> None:
        self._encrypt = encrypt
        self._head = SEALED_PREFIX + json.dumps({"v": VERSION, **names}, separators=(",", ":")).removesuffix("}")

    def seal(self, text: str, *, plain: bool = False) -> str:
        """`plain` text is a user's, who may have it from a stranger. Nothing in it will be read as notes."""
        notes = ',"notes":true' if text.startswith(NOTES_PREFIX) and not plain else ""
        # In the open, so that the database can keep these files for as long as the job needs them.
        files = f',"files":"{":".join(named)}"' if (named := references_in(text)) else ""
        return self._envelope(notes + files, text.encode(errors="surrogatepass"))

    def seal_bytes(self, data: bytes) -> str:
        return self._envelope(',"bytes":true', data)

    def _envelope(self, flags: str, data: bytes) -> str:
        return f'{self._head}{flags},"data":"{base64.b64encode(self._encrypt(data)).decode()}"}}}}'


@dataclass(frozen=True, slots=True)
class Envelope:
    key: str  # a key pair's id or, with `wrapped`, a key's path in Vault
    wrapped: str | None
    data: bytes
    is_bytes: bool
    has_notes: bool


def parse(text: str | bytes) -> Envelope:
    try:
        fields = json.loads(text)["$sealed"]
        version = fields["v"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise damaged("it is not an envelope") from None
    if type(version) is not int or version < 1:
        raise damaged("it has no version")
    if version > VERSION:
        raise Sealed("a later release of surefoot sealed this content: upgrade to open it")
    try:
        data = base64.b64decode(fields["data"], validate=True)
    except (ValueError, TypeError, KeyError):
        raise damaged("`data` is not base64") from None
    flags = fields.get("bytes") is True, fields.get("notes") is True
    if "vault" in fields:
        return Envelope(_field(fields, "vault", VAULT_PATH), _field(fields, "wrapped", WRAPPED_KEY), data, *flags)
    return Envelope(_field(fields, "key", KEY_ID), None, data, *flags)


def _field(fields: dict[str, object], name: str, form: re.Pattern[str]) -> str:
    value = fields.get(name)
    if not isinstance(value, str) or not form.fullmatch(value):
        raise damaged(f"`{name}` is missing or malformed")
    return value
