"""Using another thread's event loop from sync code. What runs there sees the caller's context variables."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future
from typing import Any, TypeVar

T = TypeVar("T")


@functools.cache
def shared_loop() -> asyncio.AbstractEventLoop:
    """One for all tests, as a runner has one for all jobs: a module's async client is tied to its first loop."""
    loop = asyncio.SelectorEventLoop()
    threading.Thread(target=loop.run_forever, name="surefoot-loop", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=shared_loop.cache_clear)


class Portal:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.abandoned = False
        self._running: asyncio.Task[Any] | None = None

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        async def noted() -> T:
            self._running = asyncio.current_task()
            if self.abandoned:  # just as this was on its way
                self.abandon()
            return await coroutine

        try:
            return asyncio.run_coroutine_threadsafe(noted(), self.loop).result()
        except BaseException:  # Ctrl-C, or the test's time is up
            self.abandon()
            raise

    def abandon(self) -> None:
        """Cancel the call in progress."""
        self.abandoned = True
        if self._running:
            self.loop.call_soon_threadsafe(self._running.cancel)

    @contextlib.contextmanager
    def inside(self, manager: contextlib.AbstractAsyncContextManager[Any]) -> Iterator[contextvars.Context]:
        """Gives the context variables as the manager has set them. Both its halves run in one asyncio task."""
        entered: Future[Any] = Future()
        leave: Future[None] = Future()

        async def hold() -> None:
            async with manager:
                entered.set_result(contextvars.copy_context())
                await asyncio.wrap_future(leave)

        held = asyncio.run_coroutine_threadsafe(hold(), self.loop)
        try:
            concurrent.futures.wait([entered, held], return_when=FIRST_COMPLETED)
            yield entered.result() if entered.done() else held.result()  # type: ignore[misc]
        finally:
            leave.set_result(None)
            if entered.done():
                held.result()
