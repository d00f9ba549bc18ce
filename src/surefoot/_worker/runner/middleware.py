"""Middleware as context managers, whose generators get the task's result from their `yield`."""

import contextlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any


class _Resumed:
    """A generator that is sent the result where `contextlib` would send it None."""

    def __init__(self, hook: Callable[..., Any], context: object, result: list[Any]) -> None:
        self._generator = hook(context)
        self._result = result

    def __next__(self) -> Any:
        return self._generator.send(self._result[0])

    def __anext__(self) -> Any:
        return self._generator.asend(self._result[0])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)


def as_manager(hook: Callable[..., Any]) -> Callable[[object, list[Any]], Any]:
    """To be called with the context, and a list whose only item is None until it is the result."""
    wrap: Any = contextlib.asynccontextmanager if inspect.isasyncgenfunction(hook) else contextlib.contextmanager
    return wrap(partial(_Resumed, hook))  # type: ignore[no-any-return]
