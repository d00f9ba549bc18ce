"""A call's outcome on its way out: a line of JSON, then the content of its `bytes` values.

The child that writes it may have been taken over, so the reader builds only the plain types that are listed here.
"""

import contextlib
import io
import json
import os
import re
import traceback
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

from surefoot._serialization.faults import Unfit
from surefoot.errors import Fail
from surefoot.sandbox import fidelity
from surefoot.sandbox.arguments import faults, signature_of
from surefoot.sandbox.declaration import Declaration
from surefoot.sandbox.errors import MIRRORED, SandboxError, breach

_TAG = "\0"  # the only key of an object that stands for something that JSON lacks
_SCALARS = frozenset({str, int, float, bool, type(None)})
_LONGEST_TEXT = 8000
_UNREADABLE = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError, OSError)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def write_value(stream: BinaryIO, fn: Callable[..., Any], value: object, limit: int) -> None:
    blobs: list[bytes] = []
    signature = signature_of(fn)
    data = _pack(fidelity.dump(signature.result, value), blobs)
    try:
        note = signature.fidelity.note(value, lambda: _unpacked(data, blobs))
    except Unfit as unfit:
        stream.write(_line("unfit", str(Unfit(unfit.reason, "result", *unfit.path))[:_LONGEST_TEXT]))
        return
    line = _line("noted", [data, json.dumps(note)]) if note else _line("value", data)
    if len(line) + sum(map(len, blobs)) > limit:
        line, blobs = _line("too_large", None), []
    stream.writelines([line, *blobs])


def _unpacked(data: object, blobs: list[bytes]) -> object:
    content = b"".join(blobs)
    return json.loads(_line("value", data), object_hook=_Unpacker(io.BytesIO(content), len(content), None, {}))[1]


def write_error(stream: BinaryIO, error: BaseException) -> None:
    if isinstance(error, Fail):
        stream.write(_line("fail", [error.code[:200], error.message[:_LONGEST_TEXT]]))
        return
    mirrors = next((kind.__name__ for kind in type(error).__mro__ if kind in MIRRORED.values()), "")
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")[:_LONGEST_TEXT]
    trace = "".join(traceback.format_exception(error, limit=-20))[-_LONGEST_TEXT:]
    stream.write(_line("error", [mirrors, summary, trace, error.errno if isinstance(error, OSError) else None]))


def _line(kind: str, content: object) -> bytes:
    text = json.dumps([kind, content], ensure_ascii=False, separators=(",", ":"), check_circular=False)
    return text.encode(errors="surrogatepass") + b"\n"


def _pack(value: Any, blobs: list[bytes]) -> object:
    if type(value) in _SCALARS:
        return value
    match value:
        case dict() if _TAG not in value and all(type(key) is str for key in value):
            return {key: item if type(item) in _SCALARS else _pack(item, blobs) for key, item in value.items()}
        case dict():
            return {_TAG: ["dict", [[_pack(key, blobs), _pack(item, blobs)] for key, item in value.items()]]}
        case list() | deque() | Iterator():
            return [_pack(item, blobs) for item in value]
        case tuple() | set() | frozenset():
            kind = next(kind for kind in (tuple, set, frozenset) if isinstance(value, kind))
            return {_TAG: [kind.__name__, [_pack(item, blobs) for item in value]]}
        case bytes() | bytearray() | memoryview():
            blobs.append(bytes(value))
            return {_TAG: ["bytes", len(blobs[-1])]}
        case Enum():
            return _pack(value.value, blobs)
        case pydantic.Secret() | pydantic.SecretStr() | pydantic.SecretBytes():
            return _pack(value.get_secret_value(), blobs)
        case datetime() | time() if (zone := getattr(value.tzinfo, "key", None)) or value.fold:
            bare = value.replace(tzinfo=None if zone else value.tzinfo, fold=0)
            return {_TAG: ["zoned", [_pack(bare, blobs), zone, value.fold]]}
        case timedelta():
            return {_TAG: ["timedelta", [value.days, value.seconds, value.microseconds]]}
    for textual in (datetime, date, time, Decimal, UUID, PurePath):
        if isinstance(value, textual):
            return {_TAG: [textual.__name__, str(value)]}
    return to_jsonable_python(value)


def read(stream: BinaryIO, declaration: Declaration, folder: Path, originals: dict[Path, Path]) -> Any:
    """The validated result, or else the error that the outcome stands for."""
    name = declaration.name
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if size > max(declaration.max_result, 2**17):  # an error may be longer than a small result
        raise _too_large(declaration)
    try:
        outcome = json.loads(stream.readline(), object_hook=_Unpacker(stream, size, folder, originals))
    except _UNREADABLE as error:
        raise breach("crashed", f"{name} gave no readable result: {printable(str(error))}") from None
    match outcome:
        case ["value" | "noted", _] if size > declaration.max_result:
            raise _too_large(declaration)
        case ["too_large", _]:
            raise _too_large(declaration)
        case ["value", data]:
            return _validated(declaration, data)
        case ["noted", [data, str(note)]]:
            value = _validated(declaration, data)
            with contextlib.suppress(*_UNREADABLE, pydantic.PydanticUserError):
                return signature_of(declaration.fn).fidelity.apply(json.loads(note), value)
        case ["unfit", str(reason)]:
            raise breach("crashed", f"{name} returned what would arrive as something else: {printable(reason)}")
        case ["fail", [str(code), str(message)]]:
            raise Fail(" ".join(printable(code[:200]).split()), printable(message))
        case ["error", ["MemoryError", *_]]:
            raise out_of_memory(declaration)
        case ["error", [str(mirrors), str(summary), str(trace), int() | None as number]]:
            raised = breach("crashed", f"{name} raised {printable(summary)}", mirrors)
            raised.add_note(f"In the sandbox:\n{printable(trace)}")
            if isinstance(raised, OSError):
                raised.errno = number
            raise raised
    raise breach("crashed", f"{name} gave no readable result")


def _validated(declaration: Declaration, data: object) -> Any:
    try:
        return fidelity.validate(signature_of(declaration.fn).result, data)
    except pydantic.ValidationError as error:
        reason = printable(faults(error, "result"))
        raise breach("crashed", f"{declaration.name} returned what its annotation does not allow: {reason}") from None


def printable(text: str) -> str:
    """The child's text, made fit for a terminal and for PostgreSQL."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text[:_LONGEST_TEXT])


def out_of_memory(declaration: Declaration) -> SandboxError:
    limit = f"{declaration.memory / 2**20:g} MiB"
    return breach("memory", f"{declaration.name} needed more than {limit}: if the input is sound, raise `memory`")


def _too_large(declaration: Declaration) -> SandboxError:
    limit = f"{declaration.max_result / 2**20:g} MiB"
    return breach("crashed", f"{declaration.name} returned more than {limit}: return less, or raise `max_result`")


class _Unpacker:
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
