"""The limits on stored JSON."""

import re

from surefoot.errors import InvalidInput

LARGEST = 1024 * 1024
DEEPEST = 100

MOST_DIGITS = 4300  # of a number that Python reads
_FILLING = bytes(set(range(256)) - set(b'[]{}"'))
_STRING = re.compile(rb'"[^"]*"')
_SQUARE = bytes.maketrans(b"{}", b"[]")


def too_deep(what: str) -> InvalidInput:
    return InvalidInput(f"{what} is nested more than {DEEPEST} levels deep: flatten it, or store it as a file")


def check(what: str, data: bytes) -> None:
    if len(data) > LARGEST:
        raise InvalidInput(
            f"{what} is {len(data)} bytes of JSON, and the limit is 1 MiB: store large content as a file"
        )
    if data.count(b"[") + data.count(b"{") > DEEPEST:
        skeleton = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_SQUARE, _FILLING)
        brackets = _STRING.sub(b"", skeleton.replace(b'""', b""))  # most strings are empty by now
        for _ in range(DEEPEST):
            brackets = brackets.replace(b"[]", b"")
        if brackets:
            raise too_deep(what)


def may_hold_huge_number(data: bytes) -> bool:
    """Such a number fills a whole block."""
    block = MOST_DIGITS // 2
    return any(data[start : start + block].isdigit() for start in range(0, len(data) - block + 1, block))
