"""The decorator. The machinery behind it loads at the first call."""

import functools
import inspect
import os
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Generic, Literal, ParamSpec, Protocol, TypeVar, overload

from surefoot._common import validation
from surefoot._common.validation import Duration
from surefoot.errors import ConfigurationError, InvalidInput
from surefoot.sandbox.declaration import Declaration

P = ParamSpec("P")
R = TypeVar("R")


declared: dict[tuple[str, str], Declaration] = {}
role: Literal["caller", "template", "child"] = "caller"


class Sandboxed(Generic[P, R]):
    """A function each call of which runs in a fresh, confined process."""

    __name__: str
    __qualname__: str

    def __init__(self, declaration: Declaration) -> None:
        functools.update_wrapper(self, declaration.fn)
        self._declaration = declaration

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        from surefoot.sandbox.call import Call

        call = self._declaration.fn if _already_confined() else Call(self._declaration).run
        result: R = call(*args, **kwargs)
        return result

    async def acall(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call it without blocking the event loop. Cancelling kills the process."""
        from surefoot.sandbox.call import Call

        call = self._declaration.fn if _already_confined() else Call(self._declaration).arun
        outcome: Any = call(*args, **kwargs)
        if inspect.isawaitable(outcome):
            outcome = await outcome
        result: R = outcome
        return result

    def __reduce__(self) -> str:
        return self.__qualname__


class Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, fn: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __call__(self, fn: Callable[P, R], /) -> Sandboxed[P, R]: ...


@overload
def sandboxed(  # type: ignore[overload-overlap]
    fn: Callable[P, Coroutine[Any, Any, R]], /
) -> Callable[P, Coroutine[Any, Any, R]]: ...
@overload
def sandboxed(fn: Callable[P, R], /) -> Sandboxed[P, R]: ...
@overload
def sandboxed(
    *,
    timeout: Duration = 30,
    memory: int | str = "512MiB",
    max_result: int | str = "64MiB",
    reads: Iterable[str | os.PathLike[str]] = (),
) -> Decorator: ...
def sandboxed(
    fn: Callable[..., Any] | None = None,
    /,
    *,
    timeout: Duration = 30,
    memory: int | str = "512MiB",
    max_result: int | str = "64MiB",
    reads: Iterable[str | os.PathLike[str]] = (),
) -> Any:
    """Run each call in a fresh process with no secrets, no network and no files but its code and its arguments.

    `reads` names files and folders that every call may read as well, such as fonts.
    """
    if isinstance(reads, str | os.PathLike):
        validation.refuse("reads", "a list of paths", reads)
    options = (
        validation.seconds("timeout", timeout, positive=True),
        validation.size("memory", memory, least="1MiB"),
        validation.size("max_result", max_result, least="1KiB"),
        tuple(sorted(os.path.abspath(path) for path in reads)),
    )

    def declare(fn: Callable[..., Any]) -> Callable[..., Any]:
        _check_importable(fn)
        declaration = declared[fn.__module__, fn.__qualname__] = Declaration(fn, *options)
        function: Sandboxed[..., Any] = Sandboxed(declaration)
        if not inspect.iscoroutinefunction(fn):
            return function

        @functools.wraps(fn)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await function.acall(*args, **kwargs)

        return awaited

    return declare if fn is None else declare(fn)


def check_modules() -> None:
    """Raise `ConfigurationError` unless the module of every function declared so far imports under the guards."""
    if declared:
        from surefoot.sandbox.server import try_each

        try_each(list(declared.values()))


def _already_confined() -> bool:
    if role == "template":
        raise ConfigurationError(
            'a sandboxed function is called during the import: put the call under `if __name__ == "__main__":`'
        )
    return role == "child"


def _check_importable(fn: object) -> None:
    if not inspect.isfunction(fn):
        validation.refuse("what @sandboxed decorates", "a function (options go by name, as in timeout=30)", fn)
    if "<" in fn.__qualname__:
        raise InvalidInput(f"the sandbox imports {fn.__qualname__} by name: define it at the top level of a module")
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise InvalidInput(f"{fn.__qualname__} is a generator, and a sandboxed call has one result: return a list")
