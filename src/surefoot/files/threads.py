"""Drive the blocking store from async code, so that its logic exists once."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from types import TracebackType
from typing import BinaryIO, Self, TypeVar

from surefoot.files.backend import CHUNK_BYTES

T = TypeVar("T")


class Thread:
    """Runs calls in order on a thread of its own, so that cleaning up never overtakes a call that was cancelled."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "surefoot-files")
        self._context = contextvars.copy_context()
        self._entered = ExitStack()

    async def call(self, function: Callable[..., T], *args: object) -> T:
        return await asyncio.wrap_future(self._executor.submit(lambda: self._context.run(function, *args)))

    async def enter(self, manager: AbstractContextManager[T]) -> T:
        """Enter a context manager on the thread, until the `async with` block ends."""
        return await self.call(lambda: self._entered.enter_context(manager))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        cleanup = self._executor.submit(self._entered.__exit__, kind, error, traceback)
        self._executor.shutdown(wait=False)
        if kind is None or issubclass(kind, Exception):  # a cancelled task does not wait for a call that may be stuck
            await asyncio.shield(asyncio.wrap_future(cleanup))


class AsyncReader:
    """An open file with an awaited `read`, `seek` and `aclose`. `async for` yields it in chunks."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    async def read(self, size: int = -1, /) -> bytes:
        """Return up to `size` bytes, or by default all the rest."""
        return await asyncio.to_thread(self._stream.read, size)

    async def seek(self, offset: int, whence: int = 0, /) -> int:
        """Move to an offset, and return the new position."""
        return await asyncio.to_thread(self._stream.seek, offset, whence)

    async def aclose(self) -> None:
        """Close the file."""
        await asyncio.to_thread(self._stream.close)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self.read(CHUNK_BYTES):
            yield chunk

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
