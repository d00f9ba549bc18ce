"""An app's lifespans. The sync ones come first, and are entered where no event loop runs."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Iterator

from surefoot._app.registry import Registry


@contextlib.contextmanager
def sync_lifespans(app: Registry) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for hook in app.lifespans:
            if not inspect.isasyncgenfunction(hook):
                stack.enter_context(contextlib.contextmanager(hook)())
        yield


@contextlib.asynccontextmanager
async def async_lifespans(app: Registry) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as stack:
        for hook in app.lifespans:
            if inspect.isasyncgenfunction(hook):
                await stack.enter_async_context(contextlib.asynccontextmanager(hook)())
        yield
