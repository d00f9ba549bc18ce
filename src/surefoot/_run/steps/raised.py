"""A step's exception as JSON, and back. Nothing is imported or unpickled, and no user's constructor is called."""

import contextlib
import json
from typing import Any, NoReturn, cast

from surefoot._serialization.annotated import split
from surefoot._serialization.codec import untyped
from surefoot.errors import InvalidInput

_LONGEST = 10_000  # characters of a message, or of one argument or attribute
_LONGEST_SUMMARY = 500
_MOST_PARTS = 20  # arguments, attributes, or errors in a group
_DEEPEST_GROUP = 2


class NotStored(AttributeError):
    """The task has asked a replayed error for something that only the original had."""


class _Remains:
    """Of an object that is no data, such as a response. Only its numbers are kept: its text may hold credentials."""

    def __init__(self, kind: str, numbers: dict[str, Any]) -> None:
        vars(self).update(numbers, _kind=kind)

    def __repr__(self) -> str:
        return f"<{self._kind}>"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NotStored(f"{self._kind}.{name} was not stored with the step's error: read it inside the step")


def message_of(error: BaseException) -> str:
    try:
        return str(error)[:_LONGEST]
    except Exception:
        return ""


def summary(error: BaseException) -> str:
    """For a timeline."""
    return ": ".join(filter(None, [type(error).__name__, message_of(error)]))[:_LONGEST_SUMMARY]


def describe(error: BaseException, depth: int = 0) -> dict[str, Any]:
    kinds = [kind for kind in type(error).__mro__ if issubclass(kind, Exception)]
    record: dict[str, Any] = {"types": list(map(_name, kinds)), "message": message_of(error)}
    if isinstance(error, BaseExceptionGroup):
        inner = error.exceptions[: _MOST_PARTS if depth < _DEEPEST_GROUP else 1]
        return record | {"message": error.message[:_LONGEST], "group": [describe(each, depth + 1) for each in inner]}
    if _name(type(error)) == "pydantic_core._pydantic_core:ValidationError":
        invalid: Any = error
        faults = [[fault["type"], fault["loc"], fault["msg"][:_LONGEST]] for fault in invalid.errors()[:_MOST_PARTS]]
        return record | {"title": invalid.title, "faults": faults}
    arguments = _built_in(type(error)).__reduce__(error)[1]  # unlike `args`, these include an OSError's file name
    attributes = [(name, value) for name, value in vars(error).items() if isinstance(name, str)]
    return record | {
        "arguments": list(map(_store, arguments[:_MOST_PARTS])),
        "attributes": {name: _store(value) for name, value in attributes[:_MOST_PARTS]},
    }


def rebuild(record: dict[str, Any]) -> Exception:
    """As its own class if this process has that and it can be made, or else as the nearest base."""
    known = _exception_classes()
    for kind in filter(None, map(known.get, record["types"])):
        with contextlib.suppress(Exception):
            return cast(Exception, _make(kind, record))
    return Exception(record["message"])


def _make(kind: Any, record: dict[str, Any]) -> Any:
    if "group" in record:
        return BaseExceptionGroup.__new__(kind, record["message"], list(map(rebuild, record["group"])))
    if "faults" in record:
        from pydantic_core import PydanticCustomError

        faults = [
            {"type": PydanticCustomError(fault, message), "loc": tuple(place), "input": None}
            for fault, place, message in record["faults"]
        ]
        return kind.from_exception_data(record["title"], faults)
    base, arguments = _built_in(kind), list(map(_load, record["arguments"]))
    error = base.__new__(kind, *arguments)
    base.__init__(error, *arguments)
    vars(error).update({name: _load(value) for name, value in record["attributes"].items()})
    if record["message"] and not message_of(error):  # its text needs what was not stored
        return _make(type(kind.__name__, (kind,), {"__str__": lambda _: record["message"]}), record)
    return error


def _store(value: object) -> str | list[Any]:
    if isinstance(value, str):
        return json.dumps(value[:_LONGEST])
    with contextlib.suppress(InvalidInput):
        if not hasattr(value, "__next__") and len(text := untyped("an error").encode(value)) <= _LONGEST:
            return text
    attributes = list(getattr(value, "__dict__", {}).items())
    return [type(value).__name__, {name: part for name, part in attributes if type(part) in (int, float, bool)}]


def _load(stored: str | list[Any]) -> Any:
    from surefoot._serialization import classes, notes

    if not isinstance(stored, str):
        return _Remains(*stored)
    note, text = split(stored)
    return notes.apply(note.get("untyped", {}), json.loads(text), classes.Classes(), lenient=True)


def _built_in(kind: type) -> Any:
    return next(base for base in kind.__mro__ if base.__module__ == "builtins")


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _exception_classes() -> dict[str, type]:
    """Of two with one name, as when a function defines one, the newer."""
    found: list[type] = [Exception]
    for kind in found:
        found += type.__subclasses__(kind)
    return {_name(kind): kind for kind in found}
