"""Payloads, results, signals and step values: typed in Python, JSON in the database."""

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NotRequired
from weakref import WeakKeyDictionary

import typing_extensions

from surefoot._common import validation
from surefoot._serialization import bounds
from surefoot._serialization.annotated import NOTES_PREFIX, Note, Outdated, join, split
from surefoot._serialization.bounds import DEEPEST as DEEPEST
from surefoot._serialization.bounds import LARGEST as LARGEST
from surefoot._serialization.hints import call_annotation, has_fixed_result, resolve, task_parameters
from surefoot.errors import InvalidInput

if TYPE_CHECKING:
    import pydantic

_step_codecs: "WeakKeyDictionary[Callable[..., Any], Codec]" = WeakKeyDictionary()


class Codec:
    """Turns values of one annotation into JSON and back. `InvalidInput` names the field, but never its value.

    What `decode` returns is what validating the value once returned, or else `encode` has refused it.
    """

    _own_braces = 0  # at the start of its JSON, which open no dict of the sender's

    def __init__(self, annotation: Any, what: str) -> None:
        import pydantic  # not with surefoot: a supervisor never needs it, and many producers need it late

        from surefoot._serialization import exact, faults, losses, patches, places, schemas

        self._what = what
        self._faults = faults
        self._losses = losses
        self._is_json = exact.is_json
        self._from_json = patches.FROM_JSON
        self._invalid_value = pydantic.ValidationError
        try:
            self._adapter = schemas.adapter(annotation)
        except pydantic.PydanticUserError as error:
            reason = error.message.partition(". Set `arbitrary")[0]
            raise InvalidInput(
                f"{what} cannot be stored as JSON ({reason}): use plain data, dataclasses or pydantic models"
            ) from None
        schema, self._validator, self._serializer = compiled = patches.compiled(self._adapter)
        self._convert = patches.for_sender(schema, self._validator, schemas.CONFIG).validate_python
        self._takes_none = annotation in (Any, None, type(None))
        self._exact = None if schemas.is_plain(schema) else exact.Exact(annotation, compiled)
        self._may_lose = schemas.may_lose(schema)
        self._has_floats = schemas.has_floats(schema)
        self._free_keys = places.Place.of(schema) if schemas.has_free_keys(schema) else None
        self.has_validators = schemas.has_validators(schema)

    def encode(self, value: Any, context: object = None) -> str:
        if value is None and self._takes_none:
            return "null"
        try:
            sent = self._convert(value, by_name=True, context=context)
        except self._invalid_value as error:
            raise self._invalid(error) from None
        try:
            text = self._write(sent)
            if self._has_floats and self._losses.has_large_number(text):
                self._check_unrounded(value, sent)
            if self._free_keys and text.find("{", self._own_braces) >= 0 and not self._is_json(sent):
                self._losses.check_keys(sent, self._free_keys)
            if (self._exact is None or self._exact.needs_no_note(sent)) and not text.startswith(NOTES_PREFIX):
                return text
            return self._joined(*self._with_note(value, sent, text))
        except self._faults.Unfit as unfit:
            raise InvalidInput(f"{self._what}: {unfit}") from None

    def decode(self, text: str) -> Any:
        try:
            if text.startswith(NOTES_PREFIX):
                return self._read_noted(*split(text))
            return self._validator.validate_json(text)
        except self._invalid_value as error:
            raise self._invalid(error) from None

    @functools.cached_property
    def schema_text(self) -> str:
        """Kept, since a test's queue asks for that of every task at each drain."""
        return json.dumps(self.schema())

    def schema(self) -> dict[str, Any]:
        """A JSON Schema, which for a type that has none admits anything."""
        import pydantic

        try:
            return self._adapter.json_schema()
        except pydantic.PydanticUserError:
            return {}

    def _write(self, value: Any, by_alias: bool = True, exclude_unset: bool = False) -> str:
        try:
            data = self._serializer.to_json(
                value, by_alias=by_alias, exclude_unset=exclude_unset, round_trip=True, warnings=False
            )
        except ValueError as error:
            if "depth exceeded" in str(error) or "Circular reference" in str(error):
                raise bounds.too_deep(self._what) from None
            self._faults.check_lossless(value, thorough=True)
            reason = str(error).partition("\n")[0]
            raise InvalidInput(f"{self._what} cannot be stored as JSON ({reason}): use plain data") from None
        if len(data) > 2 * DEEPEST:
            bounds.check(self._what, data)
            if len(data) > bounds.MOST_DIGITS and bounds.may_hold_huge_number(data):
                self._faults.check_lossless(value, thorough=True)
        text: str = data.decode()
        if self._may_lose and ("null" in text or "NaN" in text or "Infinity" in text or "*****" in text):
            with contextlib.suppress(TypeError):  # a set of dataclasses cannot become one of dicts
                value = self._serializer.to_python(value, warnings=False)
            self._faults.check_lossless(value)
        return text

    def _with_note(self, given: Any, sent: Any, text: str) -> tuple[Note, str]:
        """Read the JSON back, and note how that differs from what was sent."""
        if self._exact is None:
            return {}, text
        try:
            spelling, text, read = self._read_back(sent, text)
            note, replaces = self._exact.note(
                sent, None if text == "null" else read, lambda: self._read(spelling, text)
            )
        except (InvalidInput, self._faults.Unfit):
            if (original := self._as_given(given, sent)) is None:
                raise
            return {}, original
        if replaces and (original := self._as_given(given, sent)) is not None:
            return {}, original
        return spelling | note, text

    def _read_back(self, sent: Any, text: str) -> tuple[Note, str, Any]:
        try:
            return {}, text, self._read({}, text)
        except self._invalid_value as error:
            self._faults.check_lossless(sent)
            # A field may be written under another alias than it is read by, or have a default of another type.
            for by_alias, exclude_unset in (False, False), (True, True), (False, True):
                spelling = {} if by_alias else {"by_name": True}
                text = self._write(sent, by_alias=by_alias, exclude_unset=exclude_unset)
                with contextlib.suppress(self._invalid_value):
                    return spelling, text, self._read(spelling, text)
            raise InvalidInput(
                f"{self._invalid(error)}, once it is read back from JSON: "
                "send a value that fits its annotation, with no required field left out of its JSON"
            ) from None
        except Exception as error:  # a validator that cannot take its own output
            raise InvalidInput(
                f"{self._what}: a validator raised {type(error).__name__} on reading it back from JSON: "
                "let it accept a value that it has already validated"
            ) from error

    def _as_given(self, given: Any, sent: Any) -> str | None:
        """The value before its validators changed it, if the reader's will make the same of it."""
        if self.has_validators and self._exact:
            with contextlib.suppress(Exception):
                text = self._write(given)
                if not (text.startswith(NOTES_PREFIX) or self._exact.differs(sent, self._read({}, text))):
                    return text
        return None

    def _joined(self, note: Note, text: str) -> str:
        joined = join(note, text)
        if joined is not text and len(joined) > 2 * DEEPEST:
            bounds.check(f"{self._what}, with the notes that keep its types,", joined.encode())
        return joined

    def _read(self, spelling: Note, text: str) -> Any:
        if "by_name" in spelling:
            return self._validator.validate_json(text, by_alias=False, by_name=True)
        return self._validator.validate_json(text)

    def _read_noted(self, note: Note, text: str) -> Any:
        if "untyped" in note and self._has_floats and self._losses.has_large_number(text):
            with contextlib.suppress(self._invalid_value):
                self._check_unrounded(json.loads(text), self._read({}, text))
        if self._exact is None:
            return self._read(note, text)
        if "untyped" in note:  # as if the sender had known this annotation, if the value fits it
            with contextlib.suppress(Exception):
                sent = self._exact.as_sent(note["untyped"], json.loads(text))
                return self.decode(self.encode(sent, self._from_json))
            return self._read({}, text)
        read = self._read(note, text)
        try:
            return self._exact.apply(note, read)
        except self._faults.Unfit as unfit:
            raise InvalidInput(f"{self._what} cannot be rebuilt as it was sent: {unfit}") from None
        except Exception as error:  # any producer may have written the note
            reason = error.args[0] if isinstance(error, Outdated) else "its annotation has changed"
            raise InvalidInput(f"{self._what} cannot be rebuilt as it was sent: {reason}") from None

    def _check_unrounded(self, given: Any, converted: Any) -> None:
        try:
            self._losses.check_unrounded(given, converted)
        except self._faults.Unfit as unfit:
            raise InvalidInput(f"{self._what}: {unfit}") from None

    def _invalid(self, error: "pydantic.ValidationError") -> InvalidInput:
        faults = self._faults.first_faults(error, 5)
        if faults[0]["type"] == "recursion_loop":
            return bounds.too_deep(self._what)
        described = [
            self._describe(".".join(map(str, fault["loc"])), fault["type"], fault["msg"]) for fault in faults[:5]
        ]
        return InvalidInput(f"{self._what}: {'; '.join(described)}")

    def _describe(self, field: str, fault: str, message: str) -> str:
        return f"{field}: {message}" if field else message


class Untyped(Codec):
    """For a sender that does not know the annotation that will read the value, and so notes all that JSON lacks."""

    def __init__(self, annotation: Any, what: str) -> None:
        from surefoot._serialization.exact import untyped_note

        super().__init__(annotation, what)
        self._note = untyped_note

    def encode(self, value: Any, context: object = None) -> str:
        text = super().encode(value, context)
        try:
            note = self._note(value, text)
        except self._faults.Unfit as unfit:
            raise InvalidInput(f"{self._what}: {unfit}") from None
        if note or self._losses.has_long_integer(text):  # which the reader must not round
            return self._joined({"untyped": note}, split(text)[1])
        return text


class Arguments(Codec):
    """The payload of a task: its arguments by name, without the context."""

    _own_braces = 1

    def __init__(self, fn: Callable[..., Any], kind: str) -> None:
        from surefoot._serialization.schemas import CONFIG

        parameters = task_parameters(fn)
        hints = resolve(fn, {p.name: p.annotation for p in parameters})
        named = [p for p in parameters if p.kind is not p.VAR_KEYWORD]
        rest = [hints[p.name] for p in parameters if p.kind is p.VAR_KEYWORD]
        self._names = [p.name for p in named]
        self._positional = [p.name for p in named if p.kind is p.POSITIONAL_OR_KEYWORD]

        fields = {p.name: hints[p.name] if p.default is p.empty else NotRequired[hints[p.name]] for p in named}
        make: Any = typing_extensions.TypedDict
        payload = make("Payload", fields, extra_items=rest[0]) if rest else make("Payload", fields)
        payload.__pydantic_config__ = CONFIG | {"extra": "allow" if rest else "forbid"}
        super().__init__(payload, f"the payload of {kind}")

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._positional):
            raise InvalidInput(
                f"{self._what}: got {len(args)} positional arguments, and the task takes {len(self._positional)} "
                "(surefoot passes the context)"
            )
        positional = dict(zip(self._positional, args, strict=False))
        if twice := positional.keys() & kwargs.keys():
            raise InvalidInput(f"{self._what}: {min(twice)} is given both by position and by name")
        return positional | kwargs

    def _describe(self, field: str, fault: str, message: str) -> str:
        if fault == "extra_forbidden":
            known = self.schema().get("properties", self._names)
            return f"{field}: unknown argument{validation.suggestion(field, known)}"
        return super()._describe(field, fault, message)


def codec_for(annotation: Any, what: str) -> Codec:
    try:
        hash(annotation)
    except TypeError:
        return Codec(annotation, what)
    return _cached_codec(annotation, what, repr(annotation))  # unions are equal in any order, but not read alike


@functools.lru_cache(maxsize=1024)
def _cached_codec(annotation: Any, what: str, spelling: str) -> Codec:
    return Codec(annotation, what)


@functools.cache
def untyped(what: str, annotation: Any = Any) -> Codec:
    return Untyped(annotation, what)


def step_codec(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Codec:
    function = getattr(fn, "__func__", fn)
    is_function = inspect.isfunction(function)
    if is_function and function in _step_codecs:
        return _step_codecs[function]
    codec = codec_for(call_annotation(fn, args, kwargs), "its value")
    if is_function and has_fixed_result(function):
        _step_codecs[function] = codec
    return codec
