"""Checks on the content that a client gives a job.

It is stored as it was written, since writing it anew would round its numbers, and is made into objects only once.
"""

import re
from typing import Any

import pydantic

from surefoot._serialization import bounds
from surefoot._serialization.codec import Codec, codec_for
from surefoot._serialization.faults import first_faults
from surefoot.errors import InvalidInput
from surefoot.web import bodies, problems
from surefoot.web.access import Access
from surefoot.web.paths import foreign_file

_RESERVED = "$sealed", "$notes"  # or a worker might open another's envelope, or skip a validator
_ESCAPED_LETTER = re.compile(rb"\\u00[4-7]")
_NUMBERS = bytes.maketrans(b"123456789E", b"000000000e")


def checked(text: str, access: Access, field: str, reader: Codec | None = None) -> str:
    """A payload, a signal's value or a result. `reader` is how its task will read it, if that is known."""
    text = text.strip(" \t\r\n") or "null"
    if len(data := text.encode()) > bounds.LARGEST:
        raise bodies.too_large(f"the {field}", bounds.LARGEST)
    with problems.blaming(field):
        bounds.check(field, data)
    if text.startswith("{"):
        names = bodies.members(data, field)
        if reserved := [name for name in _RESERVED if name in names]:
            raise problems.invalid(f"{field}.{reserved[0]}", "this name is reserved")
    else:
        bodies.check_syntax(data, field)
    plain, names_tenants = codec_for(Any, field), _may_name_tenants(data)
    if reader:
        value = _read(reader, text, field)
        if names_tenants or reader.has_validators:  # by which any text may have become a file
            _check_files(value, access, field)
    if _may_overflow(data):
        with problems.blaming(field):
            plain.encode(_read(plain, text, field))
    if names_tenants:
        _check_files(_read(plain, text, field), access, field)
    return text


def _may_overflow(data: bytes) -> bool:
    """Whether some number may be too large for a float, or even for an int."""
    shapes = data.translate(_NUMBERS, b"+")
    return b"0e000" in shapes or b"0" * 200 in shapes


def _may_name_tenants(data: bytes) -> bool:
    return b"tenant" in data.lower() or _ESCAPED_LETTER.search(data) is not None


def _read(reader: Codec, text: str, field: str) -> object:
    try:
        return reader.decode(text)
    except InvalidInput as error:
        if isinstance(cause := error.__context__, pydantic.ValidationError):
            raise problems.invalid_fields(first_faults(cause, problems.FAULTS_SHOWN), under=[field]) from None
        raise


def _check_files(value: object, access: Access, field: str) -> None:
    if not access.spans_tenants and (place := foreign_file(value, access)) is not None:
        raise problems.invalid(f"{field}{place}"[:200], "names a file outside this tenant's: use a path from /v1/files")
