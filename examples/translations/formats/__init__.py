"""Read, fill in and write translation files. README.md beside this file gives the rules."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from . import csv, json, po, xliff, xlsx, yaml
from .documents import Document, format_of
from .entry import Entry, Found, Options, Refused, other_locales
from .locales import canonical_locale

__all__ = [
    "FORMATS",
    "Contents",
    "Entry",
    "Options",
    "Refused",
    "canonical_locale",
    "fill",
    "format_of",
    "inspect",
    "join_yaml",
    "read",
    "write",
]

_WRITERS = {
    "json": json.write,
    "yaml": yaml.write,
    "po": po.write,
    "xliff": xliff.write,
    "csv": csv.write,
    "xlsx": xlsx.write,
}
FORMATS: tuple[str, ...] = tuple(_WRITERS)

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@dataclass
class Contents:
    entries: list[Entry]
    keys: list[str]  # also those that have no text yet
    locales: list[str]
    encoding: str | None


def inspect(data: bytes, name: str, options: Options) -> Contents:
    document = Document.open(data, name, options)
    found = list(document.read())
    keys = [key for key in dict.fromkeys(entry.key for _, entry in found) if key and not _UNSTORABLE.search(key)]
    return Contents(_distinct(_translated(found)), keys, sorted({e.locale for _, e in found}), document.encoding)


def read(data: bytes, name: str, locale: str | None = None) -> list[Entry]:
    """A file's entries, each key and locale once. `locale` serves where the file does not say its own."""
    return inspect(data, name, Options(locale)).entries


def fill(data: bytes, name: str, options: Options, entries: Iterable[Entry], locales: Collection[str] = ()) -> bytes:
    """The file with these entries in place of its own, and everything else as it was.

    `locales` are those that the result is to hold, by default the file's. A file of one locale can serve for another.
    """
    original = document = Document.open(data, name, options)
    held = _texts(document)
    own = {locale for _, locale in held}
    sources = document.source_locales() if locales and own != set(locales) else set()
    wanted, targets = set(locales or own) - sources, own - sources
    if len(wanted) == 1 and len(targets) <= 1 and wanted != targets:
        document = document.retargeted(*wanted)
        held = {place: held.get(place, text) for place, text in _texts(document).items()}
        targets = {locale for _, locale in held} - sources
    if not targets <= wanted:
        raise other_locales()
    texts = {(key, locale): text for key, locale, text in entries if locale in wanted or locale in sources}
    changes = {place: text for place in held | texts if (text := texts.get(place, "")) != held.get(place, "")}
    document = document.edited(changes)
    return data if document == original else bytes(document)


def join_yaml(files: dict[str, bytes]) -> bytes:
    """One file from a file for each locale."""
    return yaml.join({locale: Document.open(data, "part.yml", Options()).content for locale, data in files.items()})


def _texts(document: Document) -> dict[tuple[str, str], str]:
    texts: dict[tuple[str, str], str] = {}
    for _, (key, locale, text) in document.read():
        texts[key, locale] = text or texts.get((key, locale), "")
    return texts


def write(entries: Iterable[Entry], format: str) -> bytes:
    """A new file, from which `read` gives the same entries."""
    if format not in _WRITERS:
        raise Refused("unknown_format", f"No new file can be made in that format. Choose one of: {', '.join(FORMATS)}.")
    distinct = _distinct((f"entry {number}", Entry(*entry)) for number, entry in enumerate(entries, 1))
    for number, entry in enumerate(distinct, 1):
        if canonical_locale(entry.locale) != entry.locale:
            raise Refused("unknown_locale", f"The locale of entry {number} is not a known code. Spell it like pt-BR.")
        if not entry.text:
            raise Refused("unwritable", f"Entry {number} is empty, so it would come back untranslated. Leave it out.")
    return _WRITERS[format](distinct)


def _translated(found: Iterable[Found]) -> Iterable[Found]:
    return ((place, entry) for place, entry in found if entry.text)


def _distinct(found: Iterable[Found]) -> list[Entry]:
    first: dict[tuple[str, str], Found] = {}
    for place, entry in found:
        if not entry.key:
            raise Refused("missing_key", f"The text at {place} has no key. Give it one, or remove it.")
        if _UNSTORABLE.search(entry.key + entry.text):
            raise Refused("bad_character", f"There is a NUL or half a surrogate pair at {place}. Remove it.")
        earlier_place, earlier = first.setdefault((entry.key, entry.locale), (place, entry))
        if earlier.text != entry.text:
            raise Refused(
                "duplicate_key",
                f"One key has two different texts in {entry.locale}, at {earlier_place} and {place}. Keep one of them.",
            )
    return [entry for _, entry in first.values()]
