"""Following an annotation's schema down into a value, part by part."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import pydantic

from surefoot._serialization.schemas import ANY, BRANCHES, MAPPINGS, Node, children, class_adapter, definitions

_COLLECTIONS = {"list", "set", "frozenset", "deque", "generator"}


class Place:
    """A position in a value, with all that the annotation allows there. With no nodes, nothing is known of it."""

    def __init__(self, nodes: Iterable[Node] = (), definitions: dict[str, Node] | None = None) -> None:
        self._definitions = definitions or {}
        self._nodes = [found for node in nodes for found in self._alternatives(node)]
        self.is_any = any(node.get("type") == "any" for node in self._nodes)
        self.is_ambiguous = sum(node.get("type") in ("model", "dataclass") for node in self._nodes) > 1
        self._named = {name for node in self._nodes for name in _members(node)}
        self._inner: dict[object, Place] = {}

    @classmethod
    def of(cls, schema: Any) -> "Place":
        return cls([schema], definitions(schema))

    def part(self, key: object) -> "Place":
        """Of an item of a collection, a value of a mapping, or a field."""
        key = key if key in self._named else None
        if key not in self._inner:
            self._inner[key] = Place(_parts(self._nodes, key), self._definitions)
        return self._inner[key]

    @functools.cached_property
    def pairs(self) -> "Place":
        """Of a mapping, as a list of keys and values."""
        pairs = [
            {"type": "tuple", "items_schema": [node.get("keys_schema", ANY), node.get("values_schema", ANY)]}
            for node in self._nodes
            if node.get("type") in MAPPINGS
        ]
        return Place([{"type": "list", "items_schema": pair} for pair in pairs], self._definitions)

    def record(self, kind: type) -> "Place":
        """Of the fields of a model or dataclass."""
        if kind not in self._inner:
            self._inner[kind] = self._fields(kind) or _own_place(kind)._fields(kind) or Place()
        return self._inner[kind]

    def _fields(self, kind: type) -> "Place | None":
        bodies = [
            {"type": "model-fields", "fields": {"root": node["schema"]}} if node.get("root_model") else node["schema"]
            for node in self._nodes
            if node.get("cls") is kind and node["type"] in ("model", "dataclass")
        ]
        return Place(bodies, self._definitions) if bodies else None

    def _alternatives(self, node: Node) -> Iterator[Node]:
        if node.get("type") == "definition-ref":
            yield from self._alternatives(self._definitions[node["schema_ref"]])
        elif node.get("type") == "call":  # a named tuple
            yield from self._alternatives(node["arguments_schema"])
        elif node.get("type") in ("model", "dataclass") or not (branches := list(children(node, BRANCHES))):
            yield node
        else:
            for branch in branches:
                yield from self._alternatives(branch)


def _own_place(kind: type) -> Place:
    if getattr(kind, "__parameters__", ()):  # what its type variables stand for is unknown, which `Any` is not
        return Place()
    try:
        return Place.of(class_adapter(kind).core_schema)
    except pydantic.PydanticUserError:
        return Place()


def _members(node: Node) -> dict[object, Node]:
    match node.get("type"):
        case "typed-dict" | "model-fields":
            return dict(node["fields"])
        case "dataclass-args":
            return {field["name"]: field for field in node["fields"]}
        case "tuple" | "arguments" | "named-tuple":
            return dict(enumerate(children(node, ["items_schema", "arguments_schema", "fields"])))
    return {}


def _parts(nodes: list[Node], key: object) -> Iterator[Node]:
    for node in nodes:
        kind = node.get("type")
        if key in (members := _members(node)):
            yield members[key]
        elif kind in _COLLECTIONS:
            yield node.get("items_schema", ANY)
        elif kind in MAPPINGS:
            yield node.get("values_schema", ANY)
        elif "variadic_item_index" in node:
            yield members[node["variadic_item_index"]]
        elif kind == "typed-dict" or "extras_schema" in node:
            yield node.get("extras_schema", ANY)
