"""What even plain annotations would lose: the last digits of an integer, and one of two keys that are written alike."""

from typing import Any

from pydantic_core import to_jsonable_python

from surefoot._serialization.faults import Unfit
from surefoot._serialization.parts import is_record, parts_of
from surefoot._serialization.places import Place

# Digits become zeros, and what may come before a number a space.
_SHAPES = bytes.maketrans(b"123456789:,[-", b"000000000    ")
_LONG = b" " + b"0" * 16  # 2**53 has as many digits


def has_large_number(text: str) -> bool:
    """A quick look, which may say yes in vain."""
    shapes = _shapes(text)
    return _LONG in shapes or b"0e00" in shapes


def has_long_integer(text: str) -> bool:
    return len(text) >= 16 and _LONG in _shapes(text)


def _shapes(text: str) -> bytes:
    return f" {text}".encode().translate(_SHAPES, b"+")


def check_unrounded(given: Any, converted: Any, *path: object) -> None:
    if isinstance(given, int) and isinstance(converted, float) and given != converted:
        raise Unfit("a float would round this integer: annotate it as `int | float`, or send float(...) of it", *path)
    ours, theirs = parts_of(given), parts_of(converted)
    if ours is None or theirs is None:
        return
    kind: type = type(converted)
    if isinstance(ours, dict) and isinstance(theirs, dict) and is_record(kind):
        pairs = [(key, ours[key], theirs[key]) for key in ours if key in theirs]
    elif isinstance(converted, set | frozenset):
        pairs = [(0, part, float(part)) for part in ours if isinstance(part, int) and part not in converted]
        pairs = [pair for pair in pairs if pair[2] in converted]
    elif isinstance(ours, dict) and isinstance(theirs, dict):
        by_order = dict(zip(ours, theirs.values(), strict=False))  # keys may have been converted too
        pairs = [(key, part, theirs.get(key, by_order.get(key))) for key, part in ours.items()]
    else:
        pairs = list(zip(range(len(ours)), ours, theirs, strict=False))
    for key, part, made in pairs:
        check_unrounded(part, made, *path, key)


def check_keys(value: Any, place: Place, *path: object) -> None:
    """Keys that the annotation does not describe are read back as text."""
    if (parts := parts_of(value)) is None:
        return
    if isinstance(value, dict) and not {str}.issuperset(map(type, value)):
        are_text = place.is_any or place.pairs.part(None).part(0).is_any
        if are_text and len(to_jsonable_python(dict.fromkeys(value), bytes_mode="base64")) < len(value):
            raise Unfit("it has two keys that are the same text in JSON: use keys of one type", *path)
    kind: type = type(value)
    if is_record(kind) and not place.is_any:
        place = place.record(kind)
    for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
        if not isinstance(part, str | int | float | None):
            check_keys(part, place if place.is_any else place.part(key), *path, key)
