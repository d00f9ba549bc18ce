"""Seeing what runs set going on the host's event loop, whose task factory is the host's.

Instead of replacing that, this puts a wrapper on three methods of the loop. Each passes the call on as it is, and if a
job made it, notes the result among that run's offspring.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from surefoot._worker.runner.exits import contained
from surefoot._worker.runner.offspring import noted

_watchers: Counter[asyncio.AbstractEventLoop] = Counter()
_unwrap: dict[asyncio.AbstractEventLoop, contextlib.ExitStack] = {}


@contextlib.contextmanager
def watching(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Several workers may share a loop, and leave in any order."""
    if not _watchers[loop]:
        stack = _unwrap[loop] = contextlib.ExitStack()
        for name, wrapper in _WRAPPERS.items():
            stack.enter_context(_wrapped(loop, name, wrapper))
    _watchers[loop] += 1
    try:
        yield
    finally:
        _watchers[loop] -= 1
        if not _watchers[loop]:
            del _watchers[loop]
            _unwrap.pop(loop).close()


@contextlib.contextmanager
def _wrapped(loop: asyncio.AbstractEventLoop, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    own = vars(loop)
    before = own.get(name)
    ours = own[name] = partial(wrapper, getattr(loop, name))
    try:
        yield
    finally:
        if own.get(name) is ours:  # otherwise somebody has wrapped it in turn
            del own[name]
            own.update({name: before} if before else {})


def _create_task(create: Callable[..., Any], /, coro: Any, **options: Any) -> Any:
    return noted(create(contained(coro), **options))


async def _subprocess(start: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    transport, protocol = await start(*args, **kwargs)
    noted(_Subprocess(transport))
    return transport, protocol


class _Subprocess:
    """As much of a future as `noted` needs."""

    def __init__(self, transport: asyncio.SubprocessTransport) -> None:
        self._transport = transport

    def done(self) -> bool:
        return self._transport.get_returncode() is not None or self._transport.is_closing()  # closing kills it

    def add_done_callback(self, callback: object) -> None:
        pass


_WRAPPERS: dict[str, Callable[..., Any]] = {
    "create_task": _create_task,
    "subprocess_exec": _subprocess,
    "subprocess_shell": _subprocess,
}
