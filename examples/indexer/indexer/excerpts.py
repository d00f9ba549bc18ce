"""The stretch of a chunk that a search result shows. PostgreSQL's ts_headline would drop whatever looks like a tag."""

import re

WORD = re.compile(r"([^\s!-/:-@[-`{-~\xa1-\xbf\u2010-\u205e\u3001-\u3003\u3008-\u3011]+)")  # as schema.sql parts them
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
