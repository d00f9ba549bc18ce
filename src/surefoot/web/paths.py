"""Finding a file that its sender may not read, among a million other values.

A value is searched a whole level at a time, by built-ins: a call of our own for each part would take seconds.
"""

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from pathlib import PurePath
from typing import Any

import pydantic

from surefoot.files import File
from surefoot.web.access import Access, is_some_tenants

_SEQUENCES = list, tuple, set, frozenset
_TENANTS = re.compile("\0tenant", re.IGNORECASE)


def foreign_file(value: object, access: Access) -> str | None:
    """Where in the value one is, such as `.pages.2`. A task may take any text for a path."""
    levels: list[Sequence[object]] = []
    level: Sequence[object] = [value]
    while level:
        classes, below = set(map(type, level)), list[object]()
        for cls in classes:
            if issubclass(cls, int | float | None):
                continue
            alike = level if len(classes) == 1 else [*compress(level, map({cls}.__contains__, map(type, level)))]
            if not issubclass(cls, str | PurePath | File):
                below += chain.from_iterable(_contents(cls, alike))
            elif (found := _first_foreign(cls, alike, access)) is not None:
                return _place(found, levels)
        levels.append(level)
        level = below
    return None


def _first_foreign(cls: type, alike: Sequence[Any], access: Access) -> object:
    if issubclass(cls, File):
        return next((file for file in alike if not access.has_file(file.path)), None)
    texts = [path.as_posix() for path in alike] if issubclass(cls, PurePath) else alike
    if _TENANTS.search("\0" + "\0".join(texts)):
        for found, text in zip(alike, texts, strict=True):
            if is_some_tenants(text) and text.count("/") > 1 and not access.has_file(text):
                return found
    return None


def _contents(cls: type, alike: Sequence[Any]) -> Iterable[Iterable[object]]:
    """The parts of each of these, with a dict's keys."""
    if issubclass(cls, _SEQUENCES):
        return alike
    if issubclass(cls, dict):
        return chain(alike, map(dict.values, alike))
    if named := _fields_reader(cls):
        return map(dict.values, map(named, alike))
    return ()


def _fields_reader(cls: type) -> Callable[[Any], dict[Any, object]] | None:
    if issubclass(cls, pydantic.BaseModel):
        return lambda model: vars(model) | (model.model_extra or {})
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
        return lambda record: {name: getattr(record, name, None) for name in names}
    return None


def _place(part: object, levels: list[Sequence[object]]) -> str:
    place = ""
    for level in reversed(levels):
        part, name = next(
            (whole, name) for whole in level for name, inner in _named_parts(whole) if part is inner or part is name
        )
        place = f".{name}{place}"
    return place


def _named_parts(value: object) -> Iterable[tuple[object, object]]:
    if isinstance(value, _SEQUENCES):
        return enumerate(value)
    if isinstance(value, dict):
        return value.items()
    named = _fields_reader(type(value))
    return named(value).items() if named else ()
