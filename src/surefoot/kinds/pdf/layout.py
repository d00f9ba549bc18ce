"""Fitting text into a box: at the form's size if it can, else smaller, and never cut off."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from surefoot import Fail
from surefoot.kinds.pdf.box import Box
from surefoot.kinds.pdf.fonts import Fonts, Line, clusters, is_right_to_left

# In points.
_SMALLEST = 6.0
_LARGEST_AUTOMATIC = 12.0
_PADDING = 2.0
# In ems.
_CAP_HEIGHT = 0.714
_LEADING = 1.15


class Placed(NamedTuple):
    line: Line
    x: float
    y: float


class Layout(NamedTuple):
    size: float
    lines: list[Placed]


def one_line(text: str, box: Box, fonts: Fonts) -> Layout:
    line = fonts.shape(text, right_to_left=is_right_to_left(text))
    return _largest(box, lambda size: _stack([line], box, size, from_top=False))


def paragraphs(text: str, box: Box, fonts: Fonts) -> Layout:
    width_of = functools.cache(lambda word: fonts.shape(word).width)
    for word in re.split("[ \n]", text):  # a missing glyph is the fault to report, even in a text that is too long
        width_of(word)

    def place(size: float) -> list[Placed] | None:
        most = int(box.height / size / _LEADING) + 1
        wrapped = (
            (line, right_to_left)
            for paragraph in text.rstrip().split("\n")
            for right_to_left in [is_right_to_left(paragraph)]
            for line in _wrap(paragraph, _room(box) / size, width_of)
        )
        lines = list(itertools.islice(wrapped, most + 1))
        if len(lines) > most:
            return None
        return _stack([fonts.shape(line, right_to_left=rtl) for line, rtl in lines], box, size, from_top=True)

    return _largest(box, place)


def comb(text: str, box: Box, fonts: Fonts, cells: int) -> Layout:
    """A character in the middle of each cell."""
    marks = [fonts.shape(cluster) for cluster in clusters(text)]
    pitch = box.width / cells
    first = int((cells - len(marks)) * box.alignment)
    whole = Line([], 0, min(mark.bottom for mark in marks), max(mark.top for mark in marks))

    def place(size: float) -> list[Placed] | None:
        row = _stack([whole], box, size, from_top=False)
        if not row or max(mark.width for mark in marks) * size > pitch:
            return None
        return [
            Placed(mark, (cell + 0.5) * pitch - mark.width * size / 2, row[0].y)
            for cell, mark in enumerate(marks, first)
        ]

    return _largest(box, place)


def _largest(box: Box, place: Callable[[float], list[Placed] | None]) -> Layout:
    size = min(box.font_size or _LARGEST_AUTOMATIC, 1.5 * box.height)
    smallest = min(_SMALLEST, size, 0.7 * box.height)
    while (lines := place(size)) is None:
        if size <= smallest:
            raise Fail("text_too_long", f"the text does not fit its box even at {smallest:.3g} pt: shorten it")
        size = max(smallest, size * 0.95)
    return Layout(size, lines)


def _room(box: Box) -> float:
    return box.width - 2 * min(max(_PADDING, box.border + 1), box.width / 10)


def _stack(lines: list[Line], box: Box, size: float, *, from_top: bool) -> list[Placed] | None:
    """The lines below one another, or None if any of their ink would leave the box."""
    gaps = [max(_LEADING, below.top - above.bottom) * size for above, below in itertools.pairwise(lines)]
    edge = min(box.border, box.height / 10)
    lowest = edge + sum(gaps) - lines[-1].bottom * size
    highest = box.height - edge - lines[0].top * size
    room = _room(box)
    if lowest > highest or any(line.width * size > room + 0.01 for line in lines):
        return None
    wanted = box.height - edge - _PADDING - _CAP_HEIGHT * size if from_top else (box.height - _CAP_HEIGHT * size) / 2
    first = min(max(wanted, lowest), highest)
    return [
        Placed(line, (box.width - room) / 2 + (room - line.width * size) * box.alignment, first - drop)
        for line, drop in zip(lines, itertools.accumulate(gaps, initial=0.0), strict=True)
    ]


def _wrap(paragraph: str, room: float, width_of: Callable[[str], float]) -> Iterator[str]:
    """Breaks at spaces, and inside a word only if that is wider than a whole line."""
    line, used = "", 0.0
    for word in re.findall(" |[^ ]+", paragraph):
        for piece in [word] if width_of(word) <= room else clusters(word):
            if piece != " " and line and used + width_of(piece) > room:
                yield line.rstrip(" ")
                line, used = "", 0.0
            line, used = line + piece, used + width_of(piece)
    yield line.rstrip(" ")
