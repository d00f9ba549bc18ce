"""Leaving a shared process before a `once`, where a kill that is meant for another job could cut that call short."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from surefoot._run.run import Run

_TIME_FOR_STEPS = 30.0  # one of them may be waiting for the very branch that is held
_LOOK_EVERY = 0.005


class Departure:
    """Lets the steps of other branches finish first, so that none is done twice."""

    def __init__(self, run: Run) -> None:
        self.has_begun = False  # from then on, no step starts here
        self._run = run
        self._steps: dict[str, tuple[str | None, Any]] = {}  # under way: the step that each is inside, and its branch

    def latest_step(self) -> str | None:
        return next(reversed(list(self._steps)), None)

    @contextmanager
    def performing(self, name: str, inside: str | None, branch: Any) -> Iterator[None]:
        self._steps[name] = inside, branch
        try:
            yield
        finally:
            self._steps.pop(name, None)

    async def hold(self, name: str) -> None:
        """Hold a step that has not started until the run can leave."""
        self.has_begun = True
        held: str | None = name
        while held is not None:  # the steps around it cannot finish either
            held, _ = self._steps.pop(held, (None, None))
        deadline = monotonic() + _TIME_FOR_STEPS
        while self._steps and not self._run.stopped and monotonic() < deadline:
            await self._run.pool.sleep(_LOOK_EVERY)
        for _, branch in list(self._steps.values()):
            if isinstance(branch, asyncio.Task):
                branch.cancel()
