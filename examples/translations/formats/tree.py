"""Nested keys, as JSON and YAML have them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import locales
from .entry import MAX_DEPTH, Entry, Found, Refused, by_locale, check_depth

_PATH = re.compile(r"[\w-]+(?:\.[\w-]+|\[[1-9]?[0-9]\])*")
_STEP = re.compile(r"([\w-]+)|\[(\d+)\]")
# Browser extensions, FormatJS and Transifex make each key a record: its text, and remarks for the translator.
_TEXT_FIELDS = ("message", "defaultMessage", "string")
_REMARK_FIELDS = {"description", "placeholders", "example", "meaning", "context", "comment", "developer_comment"}
_REMARK_FIELDS |= {"character_limit"}


@dataclass(slots=True)
class Node:
    """A value, and where it is in the document."""

    start: int
    end: int
    kind: type[str] | type[list[Any]] | type[dict[str, Any]] = str
    text: str | None = None  # None for null, and for a collection
    members: list["Member"] = field(default_factory=list)  # a dict would drop a repeated key
    bracketed: bool = True  # false for a collection in YAML's block style

    def get(self, name: str) -> "Node | None":
        return next((member.value for member in self.members if member.name == name), None)


class Member(NamedTuple):
    name: str  # in a list, the index
    start: int
    value: Node


class Section(NamedTuple):
    """The keys of one locale."""

    locale: str
    node: Node
    text_field: str | None = None  # if each key is a record
    is_root: bool = False

    def is_metadata(self, member: Member) -> bool:
        """Such as `$schema`, ARB's `@@locale` and `@key`, and MediaWiki's `@metadata`."""
        name, _, value = member
        is_about_key = name[:1] == "@" and value.kind is dict and not value.get("message")
        return self.is_root and (name == "$schema" or name[:2] == "@@" or is_about_key)


def read(root: Node, locale: str | None) -> Iterator[Found]:
    count = 0
    for section in sections(root, locale):
        for member in section.node.members:
            if not section.is_metadata(member):
                value = (section.text_field and member.value.get(section.text_field)) or member.value
                for key, text in _leaves(member.name, value, depth=2):
                    count += 1
                    yield f"value {count}", Entry(key, section.locale, text)


def sections(root: Node, locale: str | None) -> list[Section]:
    if root.kind is not dict:
        raise Refused("malformed", "The file's top level is not a mapping. Make it one of keys to texts.")
    if _is_by_locale(root, locale):
        return [Section(locales.require(name), value) for name, _, value in root.members]
    stated = root.get("@@locale")
    section = Section(locales.require(stated and stated.text, locale), root, is_root=True)
    values = [member.value for member in root.members if not section.is_metadata(member)]
    text_field = next((name for name in _TEXT_FIELDS if all(_is_record(value, name) for value in values)), None)
    return [section._replace(text_field=text_field if values else None)]


def _is_record(node: Node, text_field: str) -> bool:
    text = node.get(text_field)
    return bool(text and text.kind is str) and {name for name, _, _ in node.members} - {text_field} <= _REMARK_FIELDS


def _is_by_locale(root: Node, locale: str | None) -> bool:
    codes = {locales.canonical_locale(name) for name, _, _ in root.members}
    if None in codes or any(value.kind is list or value.text is not None for _, _, value in root.members):
        return False
    if locale and locale not in codes and all(_is_record(value, "message") for _, _, value in root.members):
        return False
    if locale and codes and codes <= locales.WORDS and locale.partition("-")[0] not in codes:
        raise Refused(
            "ambiguous_locale",
            f"The top level could be keys or a locale other than {locale}. Put everything under the file's locale.",
        )
    return True


def key_of(parent_key: str, parent: Node, name: str) -> str:
    return f"{parent_key}[{name}]" if parent.kind is list else f"{parent_key}.{name}"


def _leaves(key: str, node: Node, depth: int) -> Iterator[tuple[str, str]]:
    check_depth(depth)
    if node.kind is str:
        yield key, node.text or ""
    for name, _, child in node.members:
        yield from _leaves(key_of(key, node, name), child, depth + 1)


def build(entries: list[Entry]) -> dict[str, Any]:
    """A mapping for each locale: nested if its keys allow that, otherwise flat."""
    return {locale: nested(texts) or texts for locale, texts in by_locale(entries).items()}


def nested(texts: dict[str, str]) -> Any:
    """None if a key is no path, or is both a text and the parent of one."""
    root: dict[str | int, Any] = {}
    for key, text in texts.items():
        steps = [name or int(index) for name, index in _STEP.findall(key)] if _PATH.fullmatch(key) else []
        if not 0 < len(steps) < MAX_DEPTH - 1:
            return None
        node: Any = root
        for position, step in enumerate(steps, 1):
            if isinstance(node, str) or type(next(iter(node), step)) is not type(step):
                return None
            node = node.setdefault(step, text if position == len(steps) else {})
        if node is not text:
            return None
    return _with_lists(root)


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if isinstance(next(iter(node)), int):
        return [_with_lists(node.get(index)) for index in range(max(node) + 1)]
    return {name: _with_lists(child) for name, child in node.items()}
