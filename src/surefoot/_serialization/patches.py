"""Changes to pydantic's core schemas, where its own ways would lose or alter data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pydantic
from pydantic_core import PydanticCustomError, SchemaSerializer, SchemaValidator, core_schema

from surefoot._serialization.schemas import CHILDREN, CONFIG, Node

FROM_JSON = object()  # the context for converting a value that has been JSON, where bytes are base64

_RECORDS = ("model", "dataclass")
_VALIDATORS = ("function-before", "function-after", "function-wrap")


class Compiled(NamedTuple):
    schema: Node
    validator: Any
    serializer: Any


def compiled(adapter: pydantic.TypeAdapter[Any]) -> Compiled:
    """The schema that values are stored by."""
    schema = _rewritten(adapter.core_schema, _losing_nothing)
    if schema == adapter.core_schema:
        return Compiled(schema, adapter.validator, adapter.serializer)
    config: Any = CONFIG
    return Compiled(schema, SchemaValidator(schema, config), SchemaSerializer(schema, config))


def for_sender(schema: Any, validator: Any, config: Any = None) -> Any:
    """A validator that leaves alone what already has an annotated type. That is `validator`, if it does so."""
    sparing = _rewritten(schema, _sparing)
    if (config or {}).get("val_json_bytes") == "base64":
        sparing = _rewritten(sparing, _without_text_for_bytes)
    return validator if sparing == schema else SchemaValidator(sparing, config)


def for_revalidation(stored: Compiled) -> Compiled:
    """Writes even the keys that a `TypedDict` forbids, so that reading objects to them."""
    config: Any = CONFIG
    schema = _rewritten(stored.schema, _with_any_keys)
    return stored if schema == stored.schema else stored._replace(serializer=SchemaSerializer(schema, config))


def _with_any_keys(node: Node) -> Node:
    return node | {"extra_behavior": "allow"} if node["type"] == "typed-dict" else node


def _rewritten(node: Any, change: Callable[[Node], Node]) -> Any:
    if isinstance(node, list | tuple):
        return type(node)(_rewritten(child, change) for child in node)
    if not isinstance(node, dict):
        return node
    if not isinstance(node.get("type"), str):
        return {name: _rewritten(child, change) for name, child in node.items()}
    if node["type"] != "model":  # whose own validator is reused as it is
        node = node | {key: _rewritten(node[key], change) for key in CHILDREN if key in node}
    return change(node)


def _losing_nothing(node: Node) -> Node:
    extra = node.get("config", {}).get("extra_fields_behavior")
    match node["type"]:
        case "generator":  # which could be read only once
            return node | {"type": "list"}
        case "typed-dict" if not extra and node.get("extra_behavior") != "forbid":
            return node | {"extra_behavior": "allow"}
        case "dataclass" if extra == "forbid":
            return node | {"schema": _rewritten(node["schema"], _unwritten_if_unread)}
    return node


def _unwritten_if_unread(node: Node) -> Node:
    is_unread = node["type"] == "dataclass-field" and node.get("init") is False
    return node | {"serialization_exclude": True} if is_unread else node


def _sparing(node: Node) -> Node:
    if node["type"] == "union" and node.get("mode") != "left_to_right":
        return _keeping_dicts(node)
    if (kind := _revalidated_class(node)) is None:
        return node
    inner: Any = {key: value for key, value in node.items() if key != "ref"}
    spare = core_schema.no_info_wrap_validator_function(
        lambda value, validate: value if isinstance(value, kind) else validate(value), inner, ref=node.get("ref")
    )
    return dict(spare)


def _without_text_for_bytes(node: Node) -> Node:
    """pydantic would read it as base64, and so make other bytes of any word."""
    if node["type"] != "bytes":
        return node
    inner: Any = {key: value for key, value in node.items() if key != "ref"}
    return dict(core_schema.with_info_before_validator_function(_refuse_text, inner, ref=node.get("ref")))


def _refuse_text(value: object, info: core_schema.ValidationInfo) -> object:
    if isinstance(value, str) and info.context is not FROM_JSON:
        raise PydanticCustomError("bytes_type", "Input should be bytes, not text: encode it")
    return value


def _keeping_dicts(union: Node) -> Node:
    """pydantic would rather make a model of a dict."""
    choices = [choice[0] if isinstance(choice, tuple) else choice for choice in union["choices"]]
    dicts = [choice for choice in choices if choice["type"] in ("dict", "typed-dict")]
    if not dicts or not any(choice["type"] in (*_RECORDS, *_VALIDATORS, "definition-ref") for choice in choices):
        return union
    first = {"type": "union", "choices": dicts}
    return union | {"mode": "left_to_right", "choices": [first, {"type": "union", "choices": union["choices"]}]}


def _revalidated_class(node: Node) -> Any:
    """The model or dataclass whose own validators this node would run again on an instance."""
    if node["type"] in _RECORDS:
        return node["cls"] if node.get("config", {}).get("revalidate_instances", "never") != "never" else None
    inner = node
    while inner["type"] in _VALIDATORS:
        inner = inner["schema"]
    own = getattr(getattr(inner.get("cls"), "__pydantic_decorators__", None), "model_validators", {}).values()
    is_own = inner is not node and any(node["function"]["function"] == validator.func for validator in own)
    return inner["cls"] if is_own else None
