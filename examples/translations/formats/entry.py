"""What every format is read into, and how a file is refused."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

MAX_DEPTH = 32

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Entry(NamedTuple):
    key: str
    locale: str
    text: str


@dataclass(frozen=True)
class Options:
    """What a user says about a file that does not say it itself."""

    locale: str | None = None
    encoding: str | None = None
    columns: tuple[str, ...] | None = None  # of a table: `key`, a locale, `text`, `locale`, or `#` to leave one out
    header: bool | None = None  # whether a table whose columns are named has a header row


class Refused(Exception):
    """A file that cannot be read, or entries that cannot be written.

    The message gives the cause and the remedy. It points by position and never quotes, so it is safe to log.
    Not even a key is quoted: in PO and TMX that is the source text.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


# An entry with its place in the file, such as "line 12". Its text is empty if it is untranslated.
Found = tuple[str, Entry]

# The texts to put in a file, by key and locale. An empty one takes the translation out.
Changes = Mapping[tuple[str, str], str]


def other_locales() -> Refused:
    return Refused(
        "other_locales",
        "The imported file cannot hold exactly these locales. Export one at a time, or ask for a plain file.",
    )


def too_deep() -> Refused:
    return Refused("too_deep", f"The file is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep()


def check_no_controls(entries: Iterable[Entry]) -> None:
    for number, entry in enumerate(entries, 1):
        if _CONTROL.search(entry.key + entry.text):
            raise Refused("unwritable", f"Entry {number} has a control character. Remove it, or export as JSON.")


def entries_of(changes: Changes) -> list[Entry]:
    return [Entry(key, locale, text) for (key, locale), text in changes.items() if text]


def by_locale(entries: list[Entry]) -> dict[str, dict[str, str]]:
    texts: dict[str, dict[str, str]] = {}
    for key, locale, text in entries:
        texts.setdefault(locale, {})[key] = text
    return texts
