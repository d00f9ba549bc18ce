"""Finding the field that cannot be stored."""

import json
import math
from collections.abc import Iterator
from typing import Any

import pydantic
from pydantic_core import to_json

from surefoot._serialization.annotated import Note
from surefoot._serialization.parts import parts_of

_HUGE = 10**4299
_SECRETS = (pydantic.Secret, pydantic.SecretStr, pydantic.SecretBytes)


class Unfit(Exception):
    """A part of a value cannot be stored. The reason gives the remedy, and never the value."""

    def __init__(self, reason: str, *path: object) -> None:
        self.reason = reason
        self.path = list(path)

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.reason}" if self.path else self.reason


def first_faults(error: pydantic.ValidationError, most: int) -> list[dict[str, Any]]:
    """A long list may have a fault in each item, and making objects of them all would take a second."""
    text = error.json(include_url=False, include_input=False, include_context=False)
    faults, end = [], 0
    for _ in range(min(error.error_count(), most)):
        fault, end = json.JSONDecoder().raw_decode(text, end + 1)
        faults.append(fault)
    return faults


def path_of(note: Note) -> list[str]:
    """Of its first difference."""
    for key, inner in note.items():
        if key == "each" or key[0] == "/":
            return ["0" if key == "each" else key[1:], *path_of(inner)]
    return []


def check_lossless(value: Any, *, thorough: bool = False) -> None:
    """Refuse what pydantic would quietly write as something else and, if asked, what it cannot write at all."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise Unfit("it is NaN or infinity, which JSON lacks: use None or text")
    elif (parts := value if isinstance(value, dict | list) else parts_of(value)) is not None:
        for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            if thorough and isinstance(key, str):
                _check_writable(key)
            if thorough or not isinstance(part, str | int | None):
                try:
                    check_lossless(part, thorough=thorough)
                except Unfit as unfit:
                    unfit.path.insert(0, key)
                    raise
    elif isinstance(value, _SECRETS):
        raise Unfit("it is a pydantic secret, which would be stored as asterisks: pass a reference to it instead")
    elif isinstance(value, int):
        if abs(value) >= _HUGE:
            raise Unfit("it has more digits than Python reads from JSON: send it as text")
    elif thorough and not isinstance(value, Iterator):
        _check_writable(value)


def _check_writable(value: object) -> None:
    try:
        to_json(value, bytes_mode="base64")
    except ValueError:
        if isinstance(value, str):
            raise Unfit("it has a lone surrogate, so it cannot be stored as JSON: send bytes instead") from None
        raise Unfit(f"a {type(value).__name__} cannot be stored as JSON: use plain data") from None
