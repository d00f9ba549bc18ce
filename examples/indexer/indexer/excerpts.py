"""The stretch of a chunk that a search result shows. PostgreSQL's ts_headline would drop whatever looks like a tag."""

import re

WORD = re.compile(  # as schema.sql parts them
    r"([^\s!-/:-@[-`{-~\xa1-\xbf\u060c\u061b\u061f\u06d4\u0964\u0965\u2010-\u205e\u20a0-\u20cf\u2190-\u2bff"
    r"\u3001-\u3003\u3008-\u3011\ufe0f\U0001f300-\U0001faff]+)"
)
BEFORE, LENGTH = 8, 35  # in words


def words(body: str) -> list[str]:
    return WORD.findall(body)


def around(body: str, matches: set[str]) -> list[tuple[str, bool]]:
    """Pieces of the text where it has the most different matches, each with whether it is one."""
    pieces = WORD.split(body)  # a word at each odd position
    starts = [max(0, position - 1 - 2 * BEFORE) for position, piece in enumerate(pieces) if piece in matches]
    start = max(starts, key=lambda start: len(matches.intersection(pieces[start : start + 2 * LENGTH])), default=0)
    end = start + 2 * LENGTH + 1
    shown = ["…" * (start > 0), *pieces[start:end], "…" * (end < len(pieces))]
    return [(piece, piece in matches) for piece in shown]
