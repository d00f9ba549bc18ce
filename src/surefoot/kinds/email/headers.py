"""Users' text as header values.

The standard library decodes `=?utf-8?q?...?=` in a value that it is given, which would let text become something else.
So the values are encoded here, and pass through it untouched.
"""

import re
from contextlib import suppress
from email.header import Header
from email.utils import formataddr
from typing import NamedTuple, Self
from urllib.parse import quote

from surefoot import Fail

_LONGEST_TEXT = 900  # a line of a message has room for 998
_LONGEST_MAILBOX = 400
_LONGEST_ADDRESS = 254

_NOT_A_LINE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# An unquoted name has no @, or "a@example.com, B <b@example.com>" would quietly lose a recipient.
_NAMED = re.compile(r'(?:"(?P<quoted>(?:[^"\\]|\\.)*)"\s*|(?P<bare>[^<>@]*))<(?P<address>[^<>]*)>')
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*")


class Mailbox(NamedTuple):
    field: str  # where in the payload it is
    name: str
    address: str

    @classmethod
    def parse(cls, field: str, text: str) -> Self:
        name, address = "", _line(field, text, _LONGEST_MAILBOX).strip()
        if named := _NAMED.fullmatch(address):
            name = re.sub(r"\\(.)", r"\1", named["quoted"]) if named["quoted"] else (named["bare"] or "").strip()
            address = named["address"].strip()
        local, _, domain = address.rpartition("@")
        address = f"{local}@{_in_ascii(domain)}"
        if "=?" in text:  # however it is encoded, since some readers decode a name twice
            raise Fail("bad_address", f"{field}: a name or an address cannot hold '=?'; give the name as plain text")
        if not _ADDRESS.fullmatch(address) or len(address) > _LONGEST_ADDRESS:
            raise Fail(
                "bad_address",
                f"{field}: {text!r} is not one address; write sales@example.com or Sales <sales@example.com>, "
                "with the address in ASCII, and several as a list",
            )
        return cls(field, name, address)

    def __str__(self) -> str:
        if _is_plain(self.name):
            return formataddr((self.name, self.address))
        return f"{_encoded(self.name)}\n <{self.address}>"


def subject(text: str) -> str:
    return text if _is_plain(_line("subject", text, _LONGEST_TEXT)) else _encoded(text)


def disposition(filename: str) -> str:
    if re.fullmatch(r"[\w .()-]+", filename, re.ASCII):
        return f'attachment; filename="{filename}"'
    return f"attachment; filename*=utf-8''{quote(filename, safe='')}"


def _line(field: str, text: str, longest: int) -> str:
    if len(text) > longest:
        raise Fail("bad_header", f"{field}: it has {len(text):,} characters, and the limit is {longest}")
    if _NOT_A_LINE.search(text):
        raise Fail("bad_header", f"{field}: it has a line break or another control character; give one line of text")
    return text


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text and text == text.strip()


def _encoded(text: str) -> str:
    return Header(text, "utf-8", header_name="Reply-To").encode()  # the longest name that precedes such a value


def _in_ascii(domain: str) -> str:
    """Unchanged if Python's IDNA 2003 would make it another domain, as it does by turning ß into ss."""
    with suppress(UnicodeError):
        if not domain.isascii() and (encoded := domain.encode("idna")).decode("idna") == domain.lower():
            return encoded.decode()
    return domain
