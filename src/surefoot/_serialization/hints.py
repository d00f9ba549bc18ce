"""Reading a function's annotations."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import sys
import types
import typing
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, Self, TypeVar

import typing_extensions

from surefoot.errors import InvalidInput


def signature(fn: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        return inspect.signature(fn, annotation_format=typing_extensions.Format.FORWARDREF)
    else:  # noqa: RET505
        return inspect.signature(fn)


def task_parameters(fn: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters after the context."""
    return list(signature(fn).parameters.values())[1:]


def resolve(fn: Callable[..., Any], annotations: dict[str, Any]) -> dict[str, Any]:
    """Evaluate these annotations only: the context's may name something that exists just for type checkers."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    fn = inspect.unwrap(fn)
    module = sys.modules.get(getattr(fn, "__module__", None) or "")
    scope = getattr(fn, "__globals__", None) or getattr(module, "__dict__", {})
    given = {name: Any if hint is inspect.Parameter.empty else hint for name, hint in annotations.items()}
    holder = types.SimpleNamespace(__annotations__=given)
    try:
        return typing.get_type_hints(holder, scope, _type_parameters(fn, scope), include_extras=True)
    except NameError as error:
        raise InvalidInput(
            f"an annotation of {getattr(fn, '__qualname__', fn)} cannot be read ({error}): "
            "import that name in its module, outside `if TYPE_CHECKING`"
        ) from None


def _type_parameters(fn: Callable[..., Any], scope: Mapping[str, Any]) -> dict[str, Any]:
    """By name, the `T` of `def first[T]`, and for a method that of `class Shelf[T]`. The module has neither."""
    owners = []
    for name in getattr(fn, "__qualname__", "").split(".")[:-1]:
        owners.append(scope.get(name))
        scope = getattr(owners[-1], "__dict__", {})
    return {each.__name__: each for owner in (*owners, fn) for each in getattr(owner, "__type_params__", ())}


def return_annotation(fn: Callable[..., Any]) -> Any:
    """What a call of `fn` returns, once awaited."""
    if isinstance(typing.get_origin(fn) or fn, type):
        return fn
    try:
        annotation = signature(fn).return_annotation
    except ValueError:  # some built-ins have no signature
        return Any
    hint = _awaited(resolve(fn, {"return": annotation})["return"])
    if hint is Self and (owner := getattr(fn, "__self__", None)) is not None:
        return owner if isinstance(owner, type) else type(owner)
    return hint


def _awaited(hint: Any) -> Any:
    is_awaitable = typing.get_origin(hint) in (Awaitable, Coroutine, asyncio.Future, asyncio.Task)
    return typing.get_args(hint)[-1] if is_awaitable else hint


def call_annotation(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What this call returns. Of one that only runs another function, as `asyncio.to_thread` does, that one's value."""
    if isinstance(fn, functools.partial):
        return call_annotation(fn.func, (*fn.args, *args), {**fn.keywords, **kwargs})
    if (position := _runs_argument(fn)) is not None and len(args) > position and callable(args[position]):
        return call_annotation(args[position], args[position + 1 :], kwargs)
    hint = return_annotation(fn)
    if isinstance(hint, TypeVar):
        with contextlib.suppress(InvalidInput, TypeError):  # wrong arguments are for the call itself to report
            for name, given in signature(fn).bind(*args, **kwargs).arguments.items():
                if callable(given) and _returns(fn, name, hint):
                    after = next((i + 1 for i, arg in enumerate(args) if arg is given), len(args))
                    return call_annotation(given, args[after:], {})
    return hint


def has_fixed_result(fn: Callable[..., Any]) -> bool:
    """Whether `call_annotation` is the same for all its calls."""
    hint = return_annotation(fn)
    return _runs_argument(fn) is None and hint is not Self and not isinstance(hint, TypeVar)


def _runs_argument(fn: Callable[..., Any]) -> int | None:
    """The standard library has no annotations to say so."""
    name = getattr(fn, "__name__", None)
    if fn is asyncio.to_thread or (name == "run" and isinstance(getattr(fn, "__self__", None), contextvars.Context)):
        return 0
    return 1 if name == "run_in_executor" else None


def _returns(fn: Callable[..., Any], parameter: str, result: TypeVar) -> bool:
    hint = resolve(fn, {parameter: signature(fn).parameters[parameter].annotation})[parameter]
    return typing.get_origin(hint) is Callable and result in map(_awaited, typing.get_args(hint)[-1:])
