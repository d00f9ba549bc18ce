"""Checking what a note has built. Any producer can write one, so it must not get a value past its annotation.

A validator's output cannot be told from any other value. So the test is that validating the value raises no error.
"""

import contextlib
import copy
import functools
import itertools
import json
from collections.abc import Iterator
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, ValidationError

from surefoot._serialization import notes, patches, schemas
from surefoot._serialization.faults import Unfit, check_lossless
from surefoot._serialization.parts import field_names, is_record, parts_of

_INVALID = "it is not valid for its annotation: send a value that passes its validators"
_MISTYPED = "its type is not that of its annotation: convert it, or change the annotation"


def revalidate(built: Any, read: Any, compiled: patches.Compiled) -> None:
    """Raises `Unfit`. `read` is what validation gave, before the note was applied."""
    check_lossless(built)
    _read_back(built, compiled)
    # The annotation may read a record as its base or as another member of a union, and sees no excluded field.
    validated = set(map(id, _records(read)))
    for record in _records(built):
        kind: type = type(record)
        if id(record) not in validated and (own := _compiled_for(kind)):
            _check_left_out(record, _read_back(record, own), own)


def _read_back(value: Any, compiled: patches.Compiled) -> Any:
    _, validator, serializer = compiled
    write = functools.partial(serializer.to_json, value, round_trip=True)
    for exclude_defaults, by_alias in itertools.product((False, True), (True, False)):
        with contextlib.suppress(Exception):
            text = write(by_alias=by_alias, exclude_defaults=exclude_defaults, warnings=False)
            read = validator.validate_json(text, **({} if by_alias else {"by_alias": False, "by_name": True}))
            break
    else:
        raise Unfit(_INVALID)
    if not notes.is_equal(value, read):
        try:
            write(exclude_unset=True, warnings="error")
        except ValueError:
            raise Unfit(_MISTYPED) from None
    return read


def _check_left_out(record: Any, read: Any, compiled: patches.Compiled) -> None:
    """The fields that its JSON lacks, unless they hold their defaults."""
    kind: type = type(record)
    changed = {
        name: part
        for name in field_names(kind)
        if not notes.is_equal(part := getattr(record, name, None), getattr(read, name, None))
    }
    if not changed or getattr(kind, "__pydantic_root_model__", False):
        return
    _, validator, serializer = compiled
    written = json.loads(serializer.to_json(record, by_alias=False, round_trip=True, warnings=False))
    if isinstance(written, dict) and (left_out := {name: changed[name] for name in changed.keys() - written.keys()}):
        try:
            validator.validate_python(written | copy.deepcopy(left_out), strict=False, by_alias=False, by_name=True)
        except ValidationError as error:
            if any(not fault["loc"] or fault["loc"][0] in left_out for fault in error.errors()):
                raise Unfit(_INVALID) from None
        except Exception:
            raise Unfit(_INVALID) from None


def _records(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        value = pending.pop()
        kind: type = type(value)
        if kind not in notes.JSON_SCALARS and (parts := parts_of(value)) is not None:
            pending += [*parts, *parts.values()] if isinstance(parts, dict) else parts
            if is_record(kind):
                yield value


@functools.lru_cache(maxsize=1024)
def _compiled_for(kind: type) -> patches.Compiled | None:
    try:
        return patches.for_revalidation(patches.compiled(schemas.class_adapter(kind)))
    except (PydanticUserError, PydanticUndefinedAnnotation):  # only the annotation that holds it can read it
        return None
