"""JSON, flat or nested."""

import json
import re
from collections.abc import Iterator
from typing import Any

from . import tree, tree_editing
from .entry import Changes, Entry, Found, Options, Refused, check_depth, too_deep
from .tree import Member, Node

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^\s,:\[\]{}]+')


def read(document: str, options: Options) -> Iterator[Found]:
    return tree.read(_parse(document), options.locale)


def edit(document: str, options: Options, changes: Changes) -> str:
    return tree_editing.edit(document, [_parse(document)], options.locale, changes, _dump)


def retarget(document: str, options: Options, locale: str) -> str:
    return tree_editing.retarget(document, [_parse(document)], options.locale, locale, _dump)


def write(entries: list[Entry]) -> bytes:
    return _dump(tree.build(entries), "  ").encode() + b"\n"


def _dump(value: Any, indent: str | None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _parse(document: str) -> Node:
    """The library judges the syntax. It gives no positions, so they come from a walk over the tokens."""
    try:
        json.loads(document, parse_int=str)
    except json.JSONDecodeError as error:
        raise Refused(
            "malformed", f"The JSON is invalid at line {error.lineno}, column {error.colno}: {error.msg}. Correct it."
        ) from None
    except RecursionError:
        raise too_deep() from None
    tokens = _TOKEN.finditer(document)
    return _node(next(tokens), tokens, depth=1)


def _node(first: re.Match[str], tokens: Iterator[re.Match[str]], depth: int) -> Node:
    check_depth(depth)
    if first[0] not in "{[":
        return Node(*first.span(), text=None if first[0] == "null" else _text(first[0]))
    node = Node(*first.span(), kind=dict if first[0] == "{" else list)
    while (token := next(tokens))[0] not in "]}":
        name, value = (_text(token[0]), next(tokens)) if node.kind is dict else (str(len(node.members)), token)
        node.members.append(Member(name, token.start(), _node(value, tokens, depth + 1)))
    node.end = token.end()
    return node


def _text(token: str) -> str:
    return str(json.loads(token)) if "\\" in token else token.strip('"')
