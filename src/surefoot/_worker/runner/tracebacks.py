"""A job's traceback as `traceback.format_exception` writes it, with each stack formatted only once."""

import sys
import traceback
from traceback import StackSummary, TracebackException
from types import TracebackType
from typing import Any

_OURS = ("surefoot._worker", "surefoot._run.steps", "surefoot._common.interruptible")
_REMEMBERED = 1024


class _FormattedStack(StackSummary):
    """Formatting reads and parses the source of every frame, which takes far longer than the rest of a quick job."""

    def __init__(self, frames: TracebackType | None) -> None:
        self._lines = traceback.format_tb(frames)
        self._codes = [frame.f_code for frame, _ in traceback.walk_tb(frames)]  # so that their ids stay theirs

    def __bool__(self) -> bool:
        return bool(self._lines)

    def format(self, **_: Any) -> list[str]:
        return self._lines


_stacks: dict[tuple[int | None, ...], _FormattedStack] = {}


def traceback_of(error: BaseException) -> str:
    """Without the worker's own frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_OURS):
        frames = frames.tb_next
    try:
        summary = TracebackException(type(error), error, frames, limit=0, compact=True)
        _add_stacks(summary, error, frames)
        return "".join(summary.format()).rstrip()
    except BaseException:  # no exception is so odd that it may go unreported
        return type(error).__qualname__


def _add_stacks(summary: TracebackException, error: BaseException, frames: TracebackType | None) -> None:
    pending: list[tuple[Any, Any, TracebackType | None]] = [(summary, error, frames)]
    for part, raised, its_frames in pending:
        part.stack = _stack(its_frames)
        linked = [(part.__cause__, raised.__cause__), (part.__context__, raised.__context__)]
        if part.exceptions:
            linked += zip(part.exceptions, raised.exceptions, strict=True)
        pending += [(inner, other, other.__traceback__) for inner, other in linked if inner is not None]


def _stack(frames: TracebackType | None) -> _FormattedStack:
    places, frame = [getattr(sys, "tracebacklimit", None)], frames
    while frame:
        places += id(frame.tb_frame.f_code), frame.tb_lasti
        frame = frame.tb_next
    stack = _stacks.get(key := tuple(places))
    if stack is None:
        if len(_stacks) >= _REMEMBERED:
            _stacks.clear()
        stack = _stacks[key] = _FormattedStack(frames)
    return stack
