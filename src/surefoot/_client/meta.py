"""A job's metadata: a small JSON object beside its payload, which the jobs that it enqueues inherit."""

import json
from collections.abc import Iterable, Mapping
from math import isfinite
from typing import Any

from surefoot._db.jobs import load_json
from surefoot._serialization import bounds
from surefoot.errors import InvalidInput

LARGEST = 64 * 1024
EMPTY = "{}"

_to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def encode(meta: object) -> str:
    """Refuses what would be read back as something else. Errors name no value, since meta is content."""
    if not isinstance(meta, Mapping):
        raise InvalidInput(f'meta must be a dict, such as {{"user": 7}}, not {type(meta).__name__}')
    if "$sealed" in meta:
        raise InvalidInput('meta cannot have the name "$sealed": use another')
    _check(meta := dict(meta), 1)
    try:
        size = len((text := _to_json(meta)).encode())
    except ValueError:
        raise InvalidInput("meta holds a lone surrogate, or a number of over 4,300 digits: encode it first") from None
    if size > LARGEST:
        raise InvalidInput(
            f"meta is {size} bytes of JSON, and the limit is 64 KiB: put large content in the payload or a file"
        )
    return text


def decode(text: str | None) -> dict[str, Any]:
    return load_json(text) or {}


def merge(under: str | None, over: str | None) -> str:
    return encode(decode(under) | decode(over)) if under and over else over or under or EMPTY


def in_common(texts: Iterable[str | None]) -> str | None:
    first, *others = map(decode, set(texts))
    common = {key: value for key, value in first.items() if all(key in m and m[key] == value for m in others)}
    return encode(common) if common else None


def _check(value: Any, depth: int) -> None:
    kind = type(value)
    if kind is str:
        if "\0" in value:
            raise InvalidInput("meta holds NUL, which PostgreSQL cannot store: encode it first")
    elif kind is dict or kind is list:
        if depth > bounds.DEEPEST:
            raise bounds.too_deep("meta")
        if len(value) > LARGEST:
            raise InvalidInput("meta is over the limit of 64 KiB: put large content in the payload or a file")
        if kind is dict and not all(type(name) is str for name in value):
            raise InvalidInput("the keys in meta must be text: pass str(...) of each")
        for part in [*value, *value.values()] if kind is dict else value:
            _check(part, depth + 1)
    elif kind is float and not isfinite(value):
        raise InvalidInput("meta holds NaN or an infinity, which JSON has not: use None or text")
    elif not (value is None or kind is int or kind is bool or kind is float):
        raise InvalidInput(
            f"meta is plain JSON, so its {kind.__name__} would not arrive as one: convert it, as with str() or list()"
        )
