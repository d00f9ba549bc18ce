"""Taking containers, models and dataclasses apart, and putting them together with none of their validators."""

import copy
import dataclasses
import functools
from collections import deque
from collections.abc import KeysView
from typing import Any

from pydantic import BaseModel

from surefoot._serialization.annotated import Outdated

Parts = dict[Any, Any] | list[Any]


@functools.lru_cache(maxsize=1024)
def is_record(kind: type) -> bool:
    """A dataclass that says itself how it is stored, as `File` does, is one whole."""
    is_whole = hasattr(kind, "__get_pydantic_core_schema__")
    return issubclass(kind, BaseModel) or (dataclasses.is_dataclass(kind) and not is_whole)


@functools.lru_cache(maxsize=1024)
def field_names(kind: Any) -> KeysView[str]:
    fields = kind.model_fields if issubclass(kind, BaseModel) else (field.name for field in dataclasses.fields(kind))
    return dict.fromkeys(fields).keys()


def parts_of(value: Any) -> Parts | None:
    """A new dict or list, or None for a value that has no parts."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    kind: type = type(value)
    if not is_record(kind):
        return None
    names = field_names(kind)
    if hasattr(kind, "__pydantic_fields_set__"):
        fields = {name: part for name, part in vars(value).items() if name in names}
        return fields | (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    attributes = getattr(value, "__dict__", {})
    if attributes.keys() == names:
        return dict(attributes)
    others = [name for name in attributes if _is_own_attribute(kind, name)]
    return {name: getattr(value, name) for name in (*names, *others) if hasattr(value, name)}


def _is_own_attribute(kind: type, name: str) -> bool:
    """Not a cache, nor anything else that hides a member of the class."""
    return not (name.startswith("__") or hasattr(kind, name))


def assemble(kind: Any, parts: Any, like: Any) -> Any:
    """`like` is the value that was read, whose other state is kept if it has this type."""
    if is_record(kind):
        if issubclass(kind, BaseModel):
            return _model(kind, parts, like)
        return _dataclass(kind, parts)
    if issubclass(kind, dict):
        mapping = copy.copy(like) if type(like) is kind else kind()
        mapping.clear()
        mapping.update(dict(parts))
        return mapping
    return kind._make(parts) if hasattr(kind, "_make") else kind(parts)


def _model(kind: Any, parts: dict[str, Any], like: Any) -> Any:
    names = field_names(kind)
    fields = {name: parts[name] for name in names if name in parts}
    for name, field in kind.model_fields.items():
        if name not in fields:  # added since the value was stored
            if field.is_required():
                raise Outdated(f"{kind.__name__}.{name} is required, and was not stored")
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    private = {name: part for name, part in parts.items() if name in kind.__private_attributes__}
    extra = {name: part for name, part in parts.items() if name not in names and name not in private}
    model = kind.__new__(kind)
    object.__setattr__(model, "__dict__", fields)
    object.__setattr__(model, "__pydantic_fields_set__", set(like.model_fields_set if type(like) is kind else parts))
    if not kind.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_extra__", extra if kind.model_config.get("extra") == "allow" else None)
    if not kind.__pydantic_root_model__ or private:
        object.__setattr__(model, "__pydantic_private__", private if kind.__private_attributes__ else None)
    return model


def _dataclass(kind: Any, parts: dict[str, Any]) -> Any:
    made = kind.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name in parts:
            continue
        if field.default_factory is not dataclasses.MISSING:
            parts[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            parts[field.name] = field.default
        elif field.init:
            raise Outdated(f"{kind.__name__}.{field.name} is required, and was not stored")
    for name, part in parts.items():
        if name not in field_names(kind) and not _is_own_attribute(kind, name):
            raise Outdated(f"{kind.__name__}.{name} is not a field")
        object.__setattr__(made, name, part)
    return made
