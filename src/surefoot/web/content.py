"""Checks on the content that a client gives a job."""

import dataclasses
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import pydantic

from surefoot.content import codec_for
from surefoot.errors import InvalidInput
from surefoot.files import File
from surefoot.task import Task
from surefoot.web import bodies, problems
from surefoot.web.access import Access, is_some_tenants


def checked(text: str, access: Access, field: str) -> str:
    """A signal's value or a result, as it was written: writing it anew would round its numbers."""
    text = bodies.checked_size(text.strip(" \t\r\n") or "null", field)
    value = bodies.parse(text, field)
    with problems.blaming(field):
        codec_for(Any, field).encode(value)  # bounds the nesting, before anything walks through it
    check_value(value, access, field)
    return text


def check_value(value: object, access: Access, field: str) -> None:
    for name in "$sealed", "$notes":  # or a worker might open another's envelope, or skip a validator
        if isinstance(value, dict) and name in value:
            raise problems.invalid(f"{field}.{name}", "this name is reserved")
    _check_files(value, access, field)


def check_arguments(task: Task[..., object], payload: str, access: Access) -> None:
    """As the task will get them, when any text may have become a file."""
    _check_files(_read_arguments(task, payload), access, "payload")


def _read_arguments(task: Task[..., object], payload: str) -> object:
    arguments = task.arguments
    try:
        return arguments.decode(payload)
    except InvalidInput as error:
        if isinstance(cause := error.__context__, pydantic.ValidationError):
            faults = cause.errors(include_url=False, include_input=False)
            raise problems.invalid_fields(faults, under=["payload"]) from None
        raise


def _check_files(value: object, access: Access, field: str) -> None:
    """Refuse content that names a file which its sender may not read. A task may take any text for a path."""
    if not access.spans_tenants and (place := _foreign_file(value, access)) is not None:
        raise problems.invalid(f"{field}{place}"[:200], "names a file outside this tenant's: use a path from /v1/files")


def _foreign_file(value: object, access: Access) -> str | None:
    """Where in the value one is, such as `.pages.2`."""
    match value:
        case None | int() | float():
            return None
        case str():
            return "" if is_some_tenants(value) and value.count("/") > 1 and not access.has_file(value) else None
        case PurePath():
            return _foreign_file(value.as_posix(), access)
        case File():
            return None if access.has_file(value.path) else ""
    for name, part in _parts(value).items():
        for candidate in name, part:
            if (place := _foreign_file(candidate, access)) is not None:
                return f".{name}{place}"
    return None


def _parts(value: object) -> Mapping[object, object]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        return dict(enumerate(value))
    if isinstance(value, pydantic.BaseModel):
        return dict(iter(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {}
