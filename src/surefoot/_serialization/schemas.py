"""What pydantic's core schema says about an annotation."""

import dataclasses
import enum
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import pydantic
import typing_extensions

Node = dict[str, Any]

CONFIG: pydantic.ConfigDict = {"ser_json_bytes": "base64", "val_json_bytes": "base64"}

ANY: Node = {"type": "any"}
_HARMLESS_CONFIG = {*CONFIG, "title", "extra_fields_behavior", "validate_by_name", "from_attributes", "strict"}
_JSON_SCALARS = {"none", "bool", "int", "float", "str"}
_SCALARS = _JSON_SCALARS | {"bytes", "date", "timedelta", "decimal", "uuid", "literal", "enum"}
_STRUCTURE = {"any", "list", "tuple", "nullable", "typed-dict", "definitions", "definition-ref", "custom-error"}
MAPPINGS = {"dict", "ordered-dict", "counter", "frozendict"}
BRANCHES = ("schema", "lax_schema", "json_schema", "choices", "steps")
CHILDREN = (
    *BRANCHES,
    *("definitions", "fields", "items_schema", "keys_schema", "values_schema", "extras_schema", "arguments_schema"),
)


def adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    alias: Any = typing_extensions.TypeAliasType  # pydantic takes no config for a bare dataclass or TypedDict
    made: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(alias("Content", annotation), config=CONFIG)
    if not made.pydantic_complete:
        made.rebuild()
    return made


class_adapter = functools.lru_cache(maxsize=1024)(adapter)


def children(node: Node, keys: Iterable[str]) -> Iterator[Node]:
    for key in keys:
        held = node.get(key, [])
        if isinstance(held, dict):
            held = [held] if isinstance(held.get("type"), str) else held.values()
        for child in held:
            if isinstance(child := child[0] if isinstance(child, tuple) else child, dict):  # a choice may have a label
                yield child


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node, CHILDREN):
        yield from walk(child)


def definitions(schema: Node) -> dict[str, Node]:
    return {node["ref"]: node for node in walk(schema) if "ref" in node}


def has_validators(schema: Node) -> bool:
    return any(node.get("type", "").startswith("function-") for node in walk(schema))


def may_lose(schema: Node) -> bool:
    """Whether it admits what is written as null or asterisks, with no round trip to find that."""
    return any(node.get("type") in ("any", "float") or _is_open(node) for node in walk(schema))


def has_floats(schema: Node) -> bool:
    return any(node.get("type") == "float" for node in walk(schema))


def has_free_keys(schema: Node) -> bool:
    """Whether it admits a dict with keys of any type."""
    return any(
        node.get("type") == "any" or (node.get("type") in MAPPINGS and "keys_schema" not in node)
        for node in walk(schema)
    )


def _is_open(node: Node) -> bool:
    """Whether it holds, or writes, values that it does not describe."""
    extra = node.get("extra_behavior") or node.get("config", {}).get("extra_fields_behavior")
    return extra == "allow" or "serialization" in node or node.get("type", "").startswith("function-")


def is_plain(schema: Node) -> bool:
    """Whether every value that it validates is sure to be read back from its JSON as it was."""
    if schema.get("type") == "json-or-python":
        return bool(schema["json_schema"]["type"] == "any")  # JsonValue
    return _is_plain(schema) and all(map(is_plain, children(schema, CHILDREN)))


def is_written_plainly(node: Node) -> bool:
    """Whether it has no serializer of its own, nor a config that changes values."""
    config = node.get("config", {})
    reads_its_bytes = config.get("ser_json_bytes") == config.get("val_json_bytes")
    return "serialization" not in node and config.keys() <= _HARMLESS_CONFIG and reads_its_bytes


def is_plain_field(field: Node) -> bool:
    """Whether it is always written, and read by the same name."""
    is_left_out = field.get("serialization_exclude") or field.get("serialization_exclude_if")
    is_read = field.get("init", True) and not field.get("init_only")
    return field.get("validation_alias") == field.get("serialization_alias") and is_read and not is_left_out


def _is_plain(node: Node) -> bool:
    if not is_written_plainly(node):
        return False
    match node.get("type"):
        case "str":
            return not (node.get("to_lower") or node.get("to_upper"))  # what comes out may not fit the pattern
        case "decimal":
            return not node.get("allow_inf_nan")
        case "literal":
            return {type(value) for value in node["expected"]} <= {str, int, type(None)}
        case "enum":
            values = {type(member.value) for member in node["members"]}
            return values <= {str, int} and not issubclass(node["cls"], enum.Flag) and "missing" not in node
        case "union":
            return all(choice["type"] in _JSON_SCALARS for choice in children(node, ["choices"]))
        case "set" | "frozenset":
            return node.get("items_schema", ANY)["type"] in _SCALARS
        case "dict":
            keys = node.get("keys_schema", ANY)
            return keys["type"] in ("any", "str") or keys in ({"type": "int"}, {"type": "uuid"}, {"type": "date"})
        case "typed-dict-field":
            return is_plain_field(node)
        case kind:
            return kind in _SCALARS or kind in _STRUCTURE


def classes_in(annotation: Any, schema: Node) -> set[type]:
    """The schema lacks those that validate themselves by a function, and the annotation those of nested fields."""
    found: set[type] = set()
    pending = [annotation, *(node.get("cls") for node in walk(schema))]
    while pending:
        hint = pending.pop()
        pending += [typing_extensions.get_origin(hint), *typing_extensions.get_args(hint)] if hint is not None else []
        hint = type(hint) if isinstance(hint, enum.Enum) else hint  # in a Literal
        if isinstance(hint, type) and hint not in found:
            found.add(hint)
            if issubclass(hint, pydantic.BaseModel):
                pending += [field.annotation for field in hint.model_fields.values()]
            elif dataclasses.is_dataclass(hint) or typing_extensions.is_typeddict(hint) or issubclass(hint, tuple):
                pending += _hints(hint)
    return found


def _hints(kind: type) -> list[Any]:
    try:
        return list(typing_extensions.get_type_hints(kind).values())
    except NameError:
        return []
