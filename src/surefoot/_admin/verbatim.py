"""Passing JSON on without changing it."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NoReturn


class Verbatim(str):
    """JSON as it is stored. Parsing and writing it again would round its numbers."""

    @classmethod
    def of(cls, text: str | None) -> "Verbatim | None":
        return None if text is None else cls(re.sub(r"[\t\r\n]\s*", " ", text.strip(), flags=re.ASCII))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


strict_decoder = json.JSONDecoder(parse_constant=_refuse_constant)  # for text that is to be stored as it was written


def to_json(value: Any) -> str:
    """One line of ASCII."""
    if isinstance(value, Verbatim):
        # Escape it all, and take back the escapes of what was ASCII already.
        return json.dumps(value)[1:-1].replace("\\\\", "\0").replace('\\"', '"').replace("\0", "\\")
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(name)}: {to_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, datetime):
        return f'"{value.astimezone(UTC).isoformat(timespec="microseconds")}"'
    return json.dumps(value) if isinstance(value, str | int | float | None) else json.dumps(str(value))


def columns(record: Any) -> dict[str, Any]:
    """The fields of a dataclass or named tuple."""
    return {name: getattr(record, name) for name in record.__match_args__}
