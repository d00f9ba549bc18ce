"""Lenient reading, and exact writing, of PDF's basic objects. Real forms hold wrong types in many places."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from pikepdf import Array, Dictionary, Name, Object, Stream, String

_DEEPEST = 100


def dictionary(value: object) -> Any:
    return value if isinstance(value, Dictionary) else Dictionary()


def items(value: object) -> list[Any]:
    return list(value.as_list()) if isinstance(value, Array) else []


def is_true(value: object) -> bool:
    return value is True


def number(value: object, default: float = 0) -> float:
    return float(value) if isinstance(value, int | float | Decimal) else default


def text(value: object) -> str:
    if isinstance(value, Name):
        spelling = bytes(value)[1:]
        try:
            return spelling.decode()
        except UnicodeDecodeError:
            return spelling.decode("latin-1")
    if isinstance(value, Stream):
        return str(String(value.read_bytes()))
    return str(value) if isinstance(value, String | int | Decimal) else ""


def key_as_name(key: str) -> Object:
    """`Name(key)` refuses a key that is not UTF-8, which older forms have wherever a state has an accent."""
    return Object.parse(b"/" + b"".join(b"#%02x" % byte for byte in key[1:].encode(errors="surrogateescape")))


def lineage(node: Any) -> Iterator[Any]:
    """The node and its ancestors, nearest first."""
    for _ in range(_DEEPEST):
        yield node
        node = node.get("/Parent")
        if not isinstance(node, Dictionary):
            return
    raise ValueError("a field is its own ancestor")


def inherited(node: Any, key: str, default: Any = None) -> Any:
    return next((ancestor[key] for ancestor in lineage(node) if key in ancestor), default)


def discard(node: Any, *keys: str) -> None:
    for key in keys:
        if key in node:
            del node[key]


def operands(*numbers: float) -> str:
    """Numbers as a content stream takes them: with no exponent."""
    return " ".join(f"{value:.3f}".rstrip("0").rstrip(".") for value in numbers)
