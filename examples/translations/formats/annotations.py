"""Annotations such as <mrk> are not shown to translators, so they follow the words that they stood around."""

from bisect import bisect_left
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple


class Mark(NamedTuple):
    """One tag of an annotation."""

    offset: int  # in the old text
    source: str
    opens: bool
    is_segment: bool  # which takes in the words that are added at its edge, where a term does not


def carried_over(marks: list[Mark], old: list[str], new: list[str], pieces: list[str]) -> str:
    """Join the pieces, which are the `new` tokens as XML, with each mark where its place among the `old` has gone."""
    edits = SequenceMatcher(None, old, new).get_opcodes() if marks else []
    starts = [0, *accumulate(map(len, old))]
    result, done = [], 0
    for mark in marks:
        index, places = bisect_left(starts, mark.offset), [] if edits else [0]
        for kind, old_start, old_end, start, end in edits:
            if old_start == index == old_end:
                places += [start, end]
            elif old_start <= index <= old_end:
                places.append(end if index == old_end and kind != "equal" else min(start + index - old_start, end))
        place = max(done, min(places) if mark.opens == mark.is_segment else max(places))
        result += [*pieces[done:place], mark.source]
        done = place
    return "".join(result + pieces[done:])
