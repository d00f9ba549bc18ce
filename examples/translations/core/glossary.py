"""What a project's knowledge says about a text: its terms, or the translation of the whole of it."""

import re
from uuid import UUID

from .db import Db, Row

_SPACED_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\ud7ff]"  # of a script that puts spaces between its words


def terms_in(db: Db, project: UUID, texts: list[str], source: str, target: str) -> list[list[Row]]:
    """For each text, the entries that begin one of its words, longest first. Without a source, the key serves."""
    found = db.all(
        """
        select distinct coalesce(original.text, known.key) as source, known.text as target
        from branches join entries known on known.branch = branches.id and known.locale = %s
        left join entries original
          on (original.branch, original.key_hash, original.locale) = (known.branch, known.key_hash, %s)
        where project = %s and kind = 'knowledge' and strpos(lower(%s), lower(coalesce(original.text, known.key))) > 0
        """,
        target,
        source,
        project,
        "\n".join(variant for text in texts for variant in (text, text.lower(), text.title())),  # if lower() is ASCII's
    )
    found.sort(key=lambda term: (-len(term.source), term.source, term.target))
    patterns = [re.compile(f"(?<!{_SPACED_LETTER}){re.escape(term.source)}", re.IGNORECASE) for term in found]
    return [[term for term, pattern in zip(found, patterns, strict=True) if pattern.search(text)] for text in texts]


def translation_of(db: Db, project: UUID, text: str, source: str, target: str) -> str | None:
    """Only if the knowledge has exactly this text, and one translation of it."""
    exact = [term.target for term in terms_in(db, project, [text], source, target)[0] if term.source == text]
    return exact[0] if len(exact) == 1 else None
