"""Keeping a branch of a job from ending more than itself.

asyncio lets `SystemExit` and `KeyboardInterrupt` end the whole event loop. `GeneratorExit` closes whoever awaits the
branch, with no chance to clean up.
"""

import asyncio
from collections.abc import Coroutine, Generator
from typing import Any

from surefoot._worker.runner.assignment import current_run


class BranchExited(BaseException):
    """Stands in for one of those, which is its cause."""


def contained(coroutine: Any) -> Any:
    """What to make an asyncio task of, in place of this."""
    return _Contained(coroutine) if current_run.get() and asyncio.iscoroutine(coroutine) else coroutine


class _Contained(Coroutine[Any, Any, Any]):
    """Not an `async def`, which would hide the coroutine, and never start it if the task is cancelled at once."""

    __slots__ = ("_coroutine",)

    def __init__(self, coroutine: Any) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        return self._resume(self._coroutine.send, value)

    def throw(self, *error: Any) -> Any:
        return self._resume(self._coroutine.throw, *error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._coroutine.__await__()  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)

    @staticmethod
    def _resume(method: Any, *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except (SystemExit, KeyboardInterrupt, GeneratorExit) as error:
            raise BranchExited(f"an asyncio task of this job raised {type(error).__name__}") from error
        finally:
            del arguments  # an error that was thrown in would hold itself through this frame
