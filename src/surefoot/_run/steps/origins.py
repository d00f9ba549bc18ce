"""Tracing an error back to the steps that raised it. A replay repeats those that the task has got past."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from surefoot._run.steps.raised import NotStored
from surefoot.errors import Fail, Retryable, Snooze

_ASKS_AGAIN = Fail | Retryable | Snooze | NotStored  # raised in a handler, these are about the error that it handles


class _Raised(NamedTuple):
    error: BaseException  # held, so that its id stays its own
    step: str
    inside: str | None
    culprit: str


class ErrorOrigins:
    """Which steps each error of a run came from, and which of them the task has gone past."""

    def __init__(self) -> None:
        self.fresh: set[str] = set()  # the steps that have raised since the task's last durable call
        self.passed: set[str] = set()
        self._raised: dict[int, list[_Raised]] = {}

    def note(self, error: BaseException, step: str, inside: str | None) -> None:
        """An error that a step passes on from one inside it is that one's."""
        inner = (origin.culprit for origin in self._origins(error) if origin.inside == step)
        others = [raised for raised in self._raised.get(id(error), ()) if raised.inside != step]
        self._raised[id(error)] = [*others, _Raised(error, step, inside, next(inner, step))]

    def culprits(self, error: BaseException) -> set[str]:
        return {origin.culprit for origin in self._origins(error)}

    def cut_short(self) -> set[str]:
        noted = [raised for group in self._raised.values() for raised in group]
        cancelled = [raised for raised in noted if isinstance(raised.error, asyncio.CancelledError)]
        return {raised.culprit for raised in cancelled if raised.step not in self.passed}

    def take_back(self, error: BaseException, inside: str | None) -> set[str]:
        """This error has ended a flow, so its steps are to be called again. Returns those on record as passed."""
        self.fresh -= {origin.step for origin in self._origins(error) if origin.inside == inside}
        steps = self.passed & {origin.step for origin in self._origins(error, strict=True) if origin.inside == inside}
        self.passed -= steps
        return steps

    def _origins(self, error: BaseException, *, strict: bool = False) -> Iterator[_Raised]:
        """The nearest errors of steps that led to this one. If `strict`, not one whose handler merely failed."""
        seen, pending = set(), [error]
        while pending:
            error = pending.pop()
            if id(error) in self._raised:
                yield from self._raised[id(error)]
            elif id(error) not in seen:
                seen.add(id(error))
                has_context = not strict or error.__suppress_context__ or isinstance(error, _ASKS_AGAIN)
                pending += filter(None, [error.__cause__ or (error.__context__ if has_context else None)])
                pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
