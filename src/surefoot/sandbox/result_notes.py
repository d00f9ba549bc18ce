"""Notes for a result that validating its data would not give back, such as the second member of a union.

A child that has been taken over may write any note, so all that one builds is validated.
"""

import contextlib
import functools
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter, ValidationError

from surefoot._serialization import fast_path, notes, patches, schemas
from surefoot._serialization.annotated import Note
from surefoot._serialization.classes import Classes, UnknownClass
from surefoot._serialization.faults import Unfit, path_of
from surefoot._serialization.parts import is_record
from surefoot._serialization.places import Place

_HARMLESS = {"unset", "zone", "fold", "pairs"}


def validate(adapter: TypeAdapter[Any], data: object) -> Any:
    return adapter.validate_python(data, strict=False, by_alias=False, by_name=True)


def dump(adapter: TypeAdapter[Any], value: object) -> Any:
    return adapter.dump_python(value, by_alias=False, round_trip=True, warnings=False)


class _Writer(notes.Writer):
    groups = False  # a note for every part could multiply a small result

    def _any(self, sent: Any, read: Any) -> Note:
        return {}


class _Validating(Classes):
    def find(self, name: str) -> type:
        if (kind := super().find(name)) is Decimal:  # one has a tag of its own, which bounds it
            raise UnknownClass(name)
        return kind

    def assemble(self, kind: type, parts: Any, like: Any) -> Any:
        if not is_record(kind):
            return super().assemble(kind, parts, like)
        public = {name: part for name, part in parts.items() if not name.startswith("_")}
        is_root = getattr(kind, "__pydantic_root_model__", False)
        return validate(schemas.class_adapter(kind), public["root"] if is_root else public)


class ResultNotes:
    def __init__(self, annotation: Any, adapter: TypeAdapter[Any]) -> None:
        self._adapter = adapter
        self._annotation = annotation
        self._schema: Any = adapter.core_schema

    @functools.cached_property
    def _classes(self) -> _Validating:
        return _Validating(schemas.classes_in(self._annotation, self._schema))

    def write(self, value: object, carried: Callable[[], object]) -> Note:
        """`carried` returns the data as the caller will have it. Raises `Unfit` if the value would arrive changed."""
        if schemas.is_plain(self._schema) or any(
            node.get("type") == "generator" for node in schemas.walk(self._schema)
        ):
            return {}
        try:
            sent = validate(patches.for_sender(self._schema, self._adapter), value)
            if fast_path.check_for(self._schema)(sent):
                return {}
            read = validate(self._adapter, carried())
        except ValidationError:
            return {}  # the caller finds that too
        place, writer = Place.of(self._schema), _Writer(self._classes)
        left = note = writer.note(sent, read, place)
        if note:
            with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError):
                left = writer.note(sent, self.apply(json.loads(json.dumps(note)), read), place)
        if left:
            raise Unfit(
                "validating it again would change it: return plain data, and build it in the caller", *path_of(left)
            )
        return note

    def apply(self, note: Note, read: Any) -> Any:
        members = set(notes.members(note))
        if members <= _HARMLESS:
            return notes.apply(note, read, Classes())
        if "each" in members:
            raise ValueError("it has a note for every part")
        built = validate(self._adapter, notes.apply(note, read, self._classes))
        validate(self._adapter, dump(self._adapter, built))  # a generic class alone does not know its fields' types
        return built
