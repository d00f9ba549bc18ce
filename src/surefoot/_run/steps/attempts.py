"""Telling when a job has got past its last failure, which restores its attempts."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from surefoot._db.steps import History


class Headway:
    """A failure in a step is behind the job when that step returns. One in no step that is known, such as a crash, is
    behind it when a run gets past more calls than any before. Merely recording something new is not enough: a name
    may differ in each run."""

    def __init__(self, history: History) -> None:
        steps = history.steps
        self.depth = 0  # how many calls this run has got past, apart from those inside steps
        self.blamed = {name for (name, _), step in steps.items() if step.blamed}
        self._has_spent = history.has_spent
        self._ahead = {name for name in self.blamed if steps[name, 0].state != "done"}
        self._deepest = max((step.place.depth or 0 for step in steps.values()), default=0)

    def get_past(self, name: str, new_depth: int | None) -> bool:
        """Note a call that has ended, with its depth if it was not replayed. Returns whether to restore attempts."""
        self._ahead.discard(name)
        if self._has_spent and (not self._ahead if self.blamed else (new_depth or 0) > self._deepest):
            self._has_spent = False
            self.blamed = set()
            return True
        return False


class _Raised(NamedTuple):
    error: BaseException  # held, so that its id stays its own
    culprit: str
    inside: str | None


class Errors:
    """Which step each error of a run came from."""

    def __init__(self) -> None:
        self._raised: dict[int, _Raised] = {}

    def note(self, error: BaseException, step: str, inside: str | None) -> None:
        """An error that a step passes on from one inside it is that one's."""
        inner = (origin.culprit for origin in self._origins(error) if origin.inside == step)
        self._raised[id(error)] = _Raised(error, next(inner, step), inside)

    def culprits(self, error: BaseException) -> set[str]:
        return {origin.culprit for origin in self._origins(error)}

    def cut_short(self) -> set[str]:
        return {culprit for error, culprit, _ in self._raised.values() if isinstance(error, asyncio.CancelledError)}

    def _origins(self, error: BaseException) -> Iterator[_Raised]:
        """The nearest errors of steps that led to this one."""
        seen, pending = set(), [error]
        while pending:
            error = pending.pop()
            if id(error) in self._raised:
                yield self._raised[id(error)]
            elif id(error) not in seen:
                seen.add(id(error))
                pending += filter(None, [error.__cause__ or error.__context__])
                pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
