"""What the order of durable calls needs to know of the code that makes them, be it asyncio tasks or threads."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Protocol

Future = asyncio.Future[Any] | concurrent.futures.Future[Any]


class Branches(Protocol):
    """The parts of a flow that run side by side. One is *parked* while a durable call holds it on a future."""

    def current(self) -> Any:
        """The caller's branch."""

    def is_alone(self) -> bool:
        """Whether the caller is the only branch."""

    def may_hurry(self) -> bool:
        """A quick check: whether the caller may take a result that is next in order without letting others run."""

    def are_idle(self, parked: Mapping[Future, Any]) -> bool:
        """Whether nothing can happen but through these futures: each branch is parked, or waits only for others."""

    async def settle(self, woken: Any) -> None:
        """Let the branch that was last woken go on, and those that wait for it."""

    def new_future(self) -> Future: ...

    async def wait(self, future: Future) -> Any: ...

    def start(self, conduct: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run this beside the branches."""

    async def pause(self, seconds: float) -> None:
        """For what was started: wait this long, or until `nudge`."""

    def nudge(self) -> None: ...

    def dismiss(self, future: Future) -> None:
        """End a parked branch that its run has left behind."""

    def unwind(self, parked: Mapping[Future, Any], error: BaseException) -> None:
        """The parked branches have been given this error. Keep the others from taking that for a result."""
