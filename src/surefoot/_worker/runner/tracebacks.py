"""A job's traceback as `traceback.format_exception` writes it, with each stack formatted only once.

Formatting a stack reads and parses the source of every frame, which takes far longer than the rest of a quick job.
"""

import sys
import traceback
from types import CodeType, TracebackType

_OURS = ("surefoot._worker", "surefoot._run.steps", "surefoot._common.interruptible")
_REMEMBERED = 1024
_LONGEST_RECURSION = 50
_CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
_CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"
# Python says more of these than their message: the faulty line, or a name that may have been meant.
_ELABORATE = (SyntaxError, NameError, AttributeError, ImportError)

_stacks: dict[tuple[int | None, ...], tuple[str, list[CodeType]]] = {}  # with the codes, so that their ids stay theirs


def traceback_of(error: BaseException) -> str:
    """Without the worker's own frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_OURS):
        frames = frames.tb_next
    try:
        return _chain(error, frames, set()).rstrip()
    except BaseException:  # no exception is so odd that it may go unreported
        return type(error).__qualname__


def _chain(error: BaseException, frames: TracebackType | None, seen: set[int]) -> str:
    if isinstance(error, BaseExceptionGroup) or len(seen) > _LONGEST_RECURSION:
        return "".join(traceback.format_exception(type(error), error, frames))
    seen.add(id(error))
    text = _stack(frames) + _summary(error, frames)
    if (cause := error.__cause__) is not None and id(cause) not in seen:
        return _chain(cause, cause.__traceback__, seen) + _CAUSE + text
    if (context := error.__context__) is not None and not error.__suppress_context__ and id(context) not in seen:
        return _chain(context, context.__traceback__, seen) + _CONTEXT + text
    return text


def _summary(error: BaseException, frames: TracebackType | None) -> str:
    kind = type(error)
    if not (isinstance(error, _ELABORATE) or hasattr(error, "__notes__")):
        try:
            name = kind.__qualname__
            name = name if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{name}"
            return f"{name}: {message}\n" if (message := str(error)) else f"{name}\n"
        except Exception:  # Python has words for that too
            pass
    return "".join(traceback.TracebackException(kind, error, frames, limit=0, compact=True).format_exception_only())


def _stack(frames: TracebackType | None) -> str:
    places, frame = [getattr(sys, "tracebacklimit", None)], frames
    while frame:
        places += id(frame.tb_frame.f_code), frame.tb_lasti
        frame = frame.tb_next
    stack = _stacks.get(key := tuple(places))
    if stack is None:
        if len(_stacks) >= _REMEMBERED:
            _stacks.clear()
        lines = traceback.format_tb(frames)
        text = "".join(["Traceback (most recent call last):\n", *lines]) if lines else ""
        stack = _stacks[key] = text, [frame.f_code for frame, _ in traceback.walk_tb(frames)]
    return stack[0]
