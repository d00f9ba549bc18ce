"""Change parts of a document, and leave every other character as it was."""

import re
from collections.abc import Iterable
from typing import AnyStr

Splice = tuple[int, int, str]  # a start, an end, and what replaces all that is between them

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def spliced(document: AnyStr, splices: Iterable[tuple[int, int, AnyStr]]) -> AnyStr:
    pieces, position = [], 0
    for start, end, replacement in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [document[position:start], replacement]
        position = max(position, end)
    return document[:0].join([*pieces, document[position:]])


def lines_of(document: str) -> list[str]:
    """With their ends. `splitlines` would also split at characters that a text may hold."""
    return _LINE.findall(document)


def newline_of(document: str) -> str:
    match = re.search(r"\r\n|\r|\n", document)
    return match[0] if match else "\n"
