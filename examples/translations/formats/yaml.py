"""YAML, read from the parser's events: nothing is constructed, so `no` and `1.10` stay text."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from . import tree, tree_editing
from .entry import Changes, Entry, Found, Options, Refused, check_depth, too_deep
from .tree import Member, Node

_TAG = "tag:yaml.org,2002:"
_NULLS = {"", "~", "null", "Null", "NULL"}
# What every parser takes for a string, wherever it stands. Ruby's would not take `1,000` or `:a` for one.
_PLAIN = re.compile(r"[^\W\d_][\w .-]+")
_BLOCK = re.compile(r"\s[|>]")


class _Dumper(yaml.CSafeDumper):
    pass


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar(_TAG + "str", text, None if _is_plain(text) else '"')
)


def read(document: str, options: Options) -> Iterator[Found]:
    for root in _parse(document):
        yield from tree.read(root, options.locale)


def edit(document: str, options: Options, changes: Changes) -> str:
    before = _parse(document)
    edited = tree_editing.edit(document, before, options.locale, changes, _dump)
    if not _BLOCK.search(document):
        return edited
    # The line breaks at the end of a block depend on what follows it. One that they change for gets quotes instead.
    wanted, after = _texts(before, options.locale) | changes, _parse(edited)
    altered = {
        place: wanted[place] for place, text in _texts(after, options.locale).items() if wanted.get(place, text) != text
    }
    return tree_editing.edit(edited, after, options.locale, altered, _dump) if altered else edited


def _texts(roots: list[tree.Node], locale: str | None) -> Changes:
    entries = (entry for root in roots for _, entry in tree.read(root, locale))
    return {(entry.key, entry.locale): entry.text for entry in entries if entry.text}


def retarget(document: str, options: Options, locale: str) -> str:
    return tree_editing.retarget(document, _parse(document), options.locale, locale, _dump)


def write(entries: list[Entry]) -> bytes:
    return yaml.dump(
        tree.build(entries), Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False, width=-1, encoding="utf-8"
    )


def join(documents: dict[str, str]) -> bytes:
    """Files of one locale each as one file, in which every value has the type that it had."""
    pairs = []
    for locale, document in documents.items():
        is_flat = any(section.is_root for root in _parse(document) for section in tree.sections(root, locale))
        roots = [root for root in yaml.compose_all(document, yaml.CSafeLoader) if isinstance(root, yaml.MappingNode)]
        members = [member for root in roots for member in root.value]
        if not is_flat:
            members = [member for _, root in members if isinstance(root, yaml.MappingNode) for member in root.value]
        pairs.append((yaml.ScalarNode(_TAG + "str", locale), yaml.MappingNode(_TAG + "map", members)))
    joined = yaml.MappingNode(_TAG + "map", pairs)
    return str(yaml.serialize(joined, Dumper=yaml.CSafeDumper, allow_unicode=True, width=-1)).encode()


def _is_plain(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text)) and text.lower() not in ("yes", "no", "on", "off", "true", "false", "null")


def _dump(value: Any, indent: str | None) -> str:
    style = {"default_flow_style": indent is None, "indent": len(indent or ""), "width": -1}
    dumped: str = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, **style)  # type: ignore[call-overload]
    return dumped.removesuffix("...\n").removesuffix("\n")


def _parse(document: str) -> list[Node]:
    try:
        roots, _ = _nodes(document, yaml.parse(document, yaml.CBaseLoader), depth=0)
    except yaml.YAMLError as error:
        if "nesting depth" in str(getattr(error, "problem", "")):  # the scanner looks ahead, and may get there first
            raise too_deep() from None
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise Refused(
            "malformed", f"The YAML is invalid{place}. Check its quotes, and indent with plain spaces."
        ) from None
    return [root for root in roots if root.kind is not str or root.text is not None]


def _nodes(document: str, events: Iterator[Any], depth: int, in_mapping: bool = False) -> tuple[list[Node], int]:
    """The values up to the end of the current collection, and that end. In a mapping, keys and values alternate."""
    check_depth(depth)
    nodes: list[Node] = []
    for event in events:
        line, start, end = event.start_mark.line + 1, event.start_mark.index, event.end_mark.index
        is_key = in_mapping and len(nodes) % 2 == 0
        if isinstance(event, yaml.AliasEvent):
            raise Refused("yaml_alias", f"Line {line} has a YAML alias. Write the value out, or quote it.")
        if getattr(event, "tag", None):
            raise Refused("yaml_tag", f"Line {line} has a YAML tag. Remove it, or quote the value.")
        if isinstance(event, yaml.ScalarEvent):
            if event.style in ("|", ">"):  # the line break that ends it also ends its key's entry
                end -= len(tree_editing.break_before(document, end))
            if is_key and document.endswith("? ", 0, start):  # as a long key is written
                start -= 2
            is_null = event.value in _NULLS and not event.style and not is_key
            nodes.append(Node(start, end, text=None if is_null else event.value))
        elif isinstance(event, yaml.CollectionEndEvent):
            break
        elif isinstance(event, yaml.CollectionStartEvent):
            if is_key:
                raise Refused("malformed", f"A key at line {line} is not text. Quote what starts with a bracket.")
            nodes.append(_collection(document, event, events, depth + 1))
    return nodes, end


def _collection(document: str, event: Any, events: Iterator[Any], depth: int) -> Node:
    is_mapping = isinstance(event, yaml.MappingStartEvent)
    inner, end = _nodes(document, events, depth, is_mapping)
    if is_mapping and event.flow_style and [(node.kind, node.text) for node in inner[1:]] == [(str, None)]:
        line = event.start_mark.line + 1
        raise Refused("malformed", f"Line {line} has a placeholder that YAML takes for a mapping. Quote it.")
    if is_mapping:
        members = [Member(key.text or "", key.start, value) for key, value in zip(inner[::2], inner[1::2], strict=True)]
    else:
        members = [Member(str(index), item.start, item) for index, item in enumerate(inner)]
    bracketed = bool(event.flow_style)
    end = end if bracketed else inner[-1].end
    return Node(event.start_mark.index, end, dict if is_mapping else list, members=members, bracketed=bracketed)
