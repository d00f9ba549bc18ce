"""Plain data as JSON, with tags for the types that JSON lacks. The content of `bytes` values travels beside it.

The child that writes it may have been taken over, so the reader builds only the types that are listed here.
"""

from collections import deque
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, BinaryIO
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from pydantic_core import to_jsonable_python

_TAG = "\0"  # the only key of an object that stands for something that JSON lacks
_SCALARS = frozenset({str, int, float, bool, type(None)})


def pack(value: Any, blobs: list[bytes]) -> object:
    if type(value) in _SCALARS:
        return value
    match value:
        case dict() if _TAG not in value and all(type(key) is str for key in value):
            return {key: item if type(item) in _SCALARS else pack(item, blobs) for key, item in value.items()}
        case dict():
            return {_TAG: ["dict", [[pack(key, blobs), pack(item, blobs)] for key, item in value.items()]]}
        case list() | deque() | Iterator():
            return [pack(item, blobs) for item in value]
        case tuple() | set() | frozenset():
            kind = next(kind for kind in (tuple, set, frozenset) if isinstance(value, kind))
            return {_TAG: [kind.__name__, [pack(item, blobs) for item in value]]}
        case bytes() | bytearray() | memoryview():
            blobs.append(bytes(value))
            return {_TAG: ["bytes", len(blobs[-1])]}
        case Enum():
            return pack(value.value, blobs)
        case pydantic.Secret() | pydantic.SecretStr() | pydantic.SecretBytes():
            return pack(value.get_secret_value(), blobs)
        case datetime() | time() if (zone := getattr(value.tzinfo, "key", None)) or value.fold:
            bare = value.replace(tzinfo=None if zone else value.tzinfo, fold=0)
            return {_TAG: ["zoned", [pack(bare, blobs), zone, value.fold]]}
        case timedelta():
            return {_TAG: ["timedelta", [value.days, value.seconds, value.microseconds]]}
    for textual in (datetime, date, time, Decimal, UUID, PurePath):
        if isinstance(value, textual):
            return {_TAG: [textual.__name__, str(value)]}
    return to_jsonable_python(value)


class Unpacker:
    def __init__(self, blobs: BinaryIO, size: int, folder: Path | None, originals: dict[Path, Path]) -> None:
        self._blobs = blobs
        self._size = size
        self._folder = folder
        self._originals = originals
        self._builders: dict[str, Callable[[Any], object]] = {
            **{kind.__name__: kind for kind in (dict, tuple, set, frozenset, UUID)},
            **{kind.__name__: kind.fromisoformat for kind in (datetime, date, time)},
            "timedelta": lambda parts: timedelta(*parts),
            "zoned": lambda parts: _zoned(*parts),
            "Decimal": _decimal,
            "bytes": self._bytes,
            "PurePath": self._path,
        }

    def __call__(self, found: dict[str, Any]) -> object:
        if _TAG not in found:
            return found
        kind, content = found[_TAG]
        return self._builders[kind](content)

    def _bytes(self, length: int) -> bytes:
        if not 0 <= length <= self._size - self._blobs.tell():
            raise ValueError("it is cut short")
        return self._blobs.read(length)

    def _path(self, text: str) -> Path:
        path = Path(text)
        if self._folder is None or not path.is_relative_to(self._folder):
            return path
        for copy in (path, *path.parents[-64:]):
            if copy in self._originals:
                return self._originals[copy] / path.relative_to(copy)
        raise ValueError("it names a file in the call's own folder, which ends with the call; return the file's bytes")


def _zoned(moment: datetime | time, zone: str | None, fold: int) -> datetime | time:
    return moment.replace(tzinfo=ZoneInfo(zone) if zone else moment.tzinfo, fold=fold)


def _decimal(text: str) -> Decimal:
    number = Decimal(text)
    if abs(number.adjusted()) > 4300:  # Python's own limit on digits: an int of more takes too long to build
        raise ValueError("it holds a number of more than 4,300 digits")
    return number
