"""A call's outcome on its way out: a line of JSON, then the content of its `bytes` values.

The child that writes it may have been taken over, so the reader trusts nothing in it.
"""

import contextlib
import io
import json
import os
import re
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import pydantic

from surefoot._serialization.faults import Unfit
from surefoot.errors import Fail
from surefoot.sandbox import result_notes
from surefoot.sandbox.arguments import faults, signature_of
from surefoot.sandbox.declaration import Declaration
from surefoot.sandbox.errors import MIRRORED, SandboxError, breach
from surefoot.sandbox.packing import Unpacker, pack

_LONGEST_TEXT = 8000
_UNREADABLE = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError, OSError)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def write_value(stream: BinaryIO, fn: Callable[..., Any], value: object, limit: int) -> None:
    blobs: list[bytes] = []
    signature = signature_of(fn)
    data = pack(result_notes.dump(signature.result, value), blobs)
    try:
        note = signature.notes.write(value, lambda: _unpacked(data, blobs))
    except Unfit as unfit:
        stream.write(_line("unfit", str(Unfit(unfit.reason, "result", *unfit.path))[:_LONGEST_TEXT]))
        return
    line = _line("noted", [data, json.dumps(note)]) if note else _line("value", data)
    if len(line) + sum(map(len, blobs)) > limit:
        line, blobs = _line("too_large", None), []
    stream.writelines([line, *blobs])


def _unpacked(data: object, blobs: list[bytes]) -> object:
    content = b"".join(blobs)
    return json.loads(_line("value", data), object_hook=Unpacker(io.BytesIO(content), len(content), None, {}))[1]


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


def read(stream: BinaryIO, declaration: Declaration, folder: Path, originals: dict[Path, Path]) -> Any:
    """The validated result, or else the error that the outcome stands for."""
    name = declaration.name
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if size > max(declaration.max_result, 2**17):  # an error may be longer than a small result
        raise _too_large(declaration)
    try:
        outcome = json.loads(stream.readline(), object_hook=Unpacker(stream, size, folder, originals))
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
                return signature_of(declaration.fn).notes.apply(json.loads(note), value)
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
        return result_notes.validate(signature_of(declaration.fn).result, data)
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
