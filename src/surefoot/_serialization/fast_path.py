"""A quick look that spares ordinary datetimes, dataclasses and models the round trip. In doubt, it says no."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from pydantic_core import SchemaValidator, TzInfo

from surefoot._serialization import schemas
from surefoot._serialization.schemas import ANY, Node

_CLASSES = bool, int, float, str, bytes, Decimal, UUID, date, timedelta, datetime
_SCALARS: dict[str, type] = {"none": type(None), **{kind.__name__.lower(): kind for kind in _CLASSES}}
_UNCONSTRAINED = {"type", "ref", "metadata", "strict", "microseconds_precision", "cls", "members", "sub_type"}
_MINUTE = timedelta(minutes=1)


def _never(value: object) -> bool:
    return False


class _Check(NamedTuple):
    """A value passes if it is of one of these very classes, or else by the test."""

    classes: frozenset[type] = frozenset()
    test: Callable[[Any], bool] = _never


_ALWAYS = _Check(test=lambda value: True)


def check_for(schema: Node) -> Callable[[Any], bool]:
    """Tells of a validated value whether it is sure to be read back from its JSON as it is."""
    classes, test = _check(schema, schemas.definitions(schema), validated=True)
    return (lambda value: type(value) in classes or test(value)) if classes else test


def _check(node: Node, definitions: dict[str, Node], *, validated: bool) -> _Check:
    """The fields of an instance are not `validated`: they hold whatever they were given."""

    def inner(child: Node) -> _Check:
        return _check(child, definitions, validated=validated)

    kind = node.get("type", "")
    if kind == "definition-ref":
        others = dict(definitions)  # without it, so that recursion ends
        target = others.pop(node["schema_ref"], None)
        return _check(target, others, validated=validated) if target and "serialization" not in node else _Check()
    if not schemas.is_written_plainly(node):
        return _Check()
    refers = any(part.get("type") == "definition-ref" for part in schemas.walk(node))
    if kind == "any" or (validated and not refers and schemas.is_plain(node)):
        return _ALWAYS
    match kind:
        case "definitions" | "default":
            return inner(node["schema"])
        case "nullable":
            classes, test = inner(node["schema"])
            return _Check(classes | {type(None)}, test)
        case "list" if validated or node.keys() <= {*_UNCONSTRAINED, "items_schema"}:
            return _items(list, inner(node.get("items_schema", ANY)), iter)
        case "dict" if node.get("keys_schema") == {"type": "str"} and not node.keys() & {"min_length", "max_length"}:
            _, has_values = _items(dict, inner(node.get("values_schema", ANY)), dict.values)
            return _Check(test=lambda value: has_values(value) and set(map(type, value)) <= {str})
        case "typed-dict" if validated:
            return _typed_dict(_fields(node["fields"], inner))
        case "model" | "dataclass":
            return _record(node, lambda child: _check(child, definitions, validated=False))
    return _scalar(node)


def _scalar(node: Node) -> _Check:
    kind = node.get("type", "")
    if kind != "datetime" and not schemas.is_plain(node):
        return _Check()
    if kind == "literal":
        allowed = node["expected"]
        return _Check(test=lambda value: type(value) in (str, int) and value in allowed)
    if (exact := node["cls"] if kind == "enum" else _SCALARS.get(kind)) is None:
        return _Check()
    if node.keys() <= _UNCONSTRAINED and kind != "decimal":
        return _Check(test=_has_only_an_offset) if exact is datetime else _Check(frozenset({exact}))
    fits = SchemaValidator(node).isinstance_python
    if exact is datetime:
        return _Check(test=lambda value: _has_only_an_offset(value) and fits(value))
    if node.get("strip_whitespace"):
        return _Check()
    return _Check(test=lambda value: type(value) is exact and fits(value))


def _has_only_an_offset(moment: Any) -> bool:
    if type(moment) is not datetime or moment.fold:
        return False
    zone = moment.tzinfo
    return zone is None or zone is UTC or (isinstance(zone, timezone | TzInfo) and not zone.utcoffset(None) % _MINUTE)  # type: ignore[operator]


def _items(container: type, check: _Check, items: Callable[[Any], Any]) -> _Check:
    classes, test = check
    passes = (lambda item: type(item) in classes or test(item)) if classes else test
    return _Check(test=lambda value: type(value) is container and all(map(passes, items(value))))


def _fields(fields: dict[str, Node], inner: Callable[[Node], _Check]) -> list[tuple[str, frozenset[type], Any]]:
    return [
        (name, *(inner(field["schema"]) if schemas.is_plain_field(field) else _Check()))
        for name, field in fields.items()
    ]


def _typed_dict(fields: list[tuple[str, frozenset[type], Any]]) -> _Check:
    names = {name for name, *_ in fields}
    doubtful = [field for field in fields if field[2] is not _ALWAYS.test]

    def passes(value: dict[str, Any]) -> bool:
        for name, classes, test in doubtful:
            if name in value and not (type(value[name]) in classes or test(value[name])):
                return False
        return names.issuperset(value)

    return _Check(test=passes)


def _record(node: Node, inner: Callable[[Node], _Check]) -> _Check:
    kind, body, is_model = node["cls"], node["schema"], node["type"] == "model"
    if node.get("post_init") or node.get("custom_init") or body["type"] not in ("model-fields", "dataclass-args"):
        return _Check()
    fields = _fields(body["fields"] if is_model else {field["name"]: field for field in body["fields"]}, inner)
    count = len(fields)

    def passes(value: Any) -> bool:
        if type(value) is not kind or len(getattr(value, "__dict__", fields)) != count:
            return False
        if is_model and (len(value.__pydantic_fields_set__) != count or value.__pydantic_extra__):
            return False
        for name, classes, test in fields:
            part = getattr(value, name, _never)
            if type(part) not in classes and not test(part):
                return False
        return True

    return _Check(test=passes)
