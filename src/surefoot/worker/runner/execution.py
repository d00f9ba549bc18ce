"""Running one job, and saying how it ended. Written once: for a sync task, nothing here suspends."""

import asyncio
import contextlib
import inspect
import traceback
from collections.abc import Callable, Coroutine
from typing import Any

from surefoot import checks, logs
from surefoot.app import App
from surefoot.context import AsyncContext, Context
from surefoot.errors import Fail, InvalidInput, Snooze, Uncertain
from surefoot.journal import Journal
from surefoot.run import Stop, Suspend
from surefoot.worker.protocol import COMMITTED, SUCCEEDED
from surefoot.worker.runner.assignment import Assignment
from surefoot.worker.runner.transaction import NotBegun, Transactions

Ending = tuple[str, Any]  # a report's ending and detail

_LONGEST_ERROR = 32_000
_LONGEST_CODE = 200


class Executor:
    loop: asyncio.AbstractEventLoop

    def __init__(self, app: App) -> None:
        self.transactions = Transactions(app)
        self._middlewares = [
            contextlib.asynccontextmanager(hook)
            if inspect.isasyncgenfunction(hook)
            else contextlib.contextmanager(hook)
            for hook in app.middlewares
        ]

    async def execute(self, run: Assignment) -> Ending:
        """Never raises."""
        try:
            arguments = run.task.arguments.decode(run.payload)
        except BaseException as error:  # a validator of the user's may raise anything
            text = str(error) if isinstance(error, InvalidInput) else _traceback(error)
            return "failed", {"code": "bad_payload", "error": _storable(text, _LONGEST_ERROR)}
        try:
            if run.task.guarantee == "transactional":
                await self.transactions.run(run, lambda: self._call(run, arguments))
                ending: Ending = COMMITTED, None
            else:
                ending = SUCCEEDED, await self._call(run, arguments)
        except BaseException as error:
            ending = _judge(run, error)
        return ending if run.journal is None else await _conclude(run, run.journal, ending)

    async def _call(self, run: Assignment, arguments: dict[str, Any]) -> str:
        """The task's result, as JSON."""
        task = run.task
        context = AsyncContext(run) if task.is_async else Context(run)
        if self._middlewares:
            value = await self._call_wrapped(run, context, arguments)
        else:
            value = await task.fn(context, **arguments) if task.is_async else task.fn(context, **arguments)
        try:
            return task.result.encode(value)
        except Exception as error:
            # An at-most-once effect has happened by now, and `failed` would invite a plain retry.
            verdict = Uncertain if task.guarantee == "at_most_once" else Fail
            raise verdict("bad_result", str(error)) from None

    async def _call_wrapped(self, run: Assignment, context: Context | AsyncContext, arguments: dict[str, Any]) -> Any:
        swallowed: BaseException = RuntimeError("a middleware swallowed the error of one inside it")
        async with contextlib.AsyncExitStack() as stack:
            for middleware in self._middlewares:
                manager: Any = middleware(context)
                if isinstance(manager, contextlib.AbstractContextManager):
                    stack.enter_context(manager)
                elif run.task.is_async:
                    await stack.enter_async_context(manager)
                else:
                    self._on_loop(manager.__aenter__)
                    stack.push(lambda *error, manager=manager: self._on_loop(manager.__aexit__, *error))
            try:
                value = run.task.fn(context, **arguments)
                return await value if run.task.is_async else value
            except BaseException as error:
                swallowed = error
                raise
        raise swallowed  # catching an error does not make a result

    def _on_loop(self, call: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(call(*arguments), self.loop).result()


async def _conclude(run: Assignment, journal: Journal, ending: Ending) -> Ending:
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await journal.close()
            return ending if journal.verdict is None else _judge(run, journal.verdict)


def _judge(run: Assignment, error: BaseException) -> Ending:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1 and _is_verdict(error):
        error = error.exceptions[0]  # raised inside a TaskGroup
    match error:
        case Suspend() if run.journal:
            return "suspended", {"steps": run.journal.waits}
        case NotBegun():
            return "unstarted", {"origin": str(error)}
        case Fail():
            return "failed", _describe(error, error.code)
        case Snooze():
            try:
                return "snoozed", {"delay": checks.seconds("Snooze's delay", error.seconds)}
            except InvalidInput as invalid:
                return "error", _describe(invalid, "error")
        case _ if run.stopped or isinstance(error, Stop):
            return "interrupted", {"code": "interrupted"}
        case Uncertain():
            return "uncertain", _describe(error, error.code)
    return "error", _describe(error, "memory" if isinstance(error, MemoryError) else "error")


def _is_verdict(group: BaseExceptionGroup[BaseException]) -> bool:
    return group.subgroup((Fail, Snooze, Uncertain, Suspend, Stop)) is not None


def _describe(error: BaseException, code: str) -> dict[str, str]:
    return {
        "code": _storable(code, _LONGEST_CODE),
        "error": _storable(_traceback(error), _LONGEST_ERROR),
        "origin": logs.origin(error.__cause__ or error if error.__traceback__ is None else error),
    }


def _traceback(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("surefoot.worker"):
        frames = frames.tb_next
    try:
        return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    except BaseException:  # no exception is so odd that it may go unreported
        return type(error).__qualname__


def _storable(text: str, longest: int) -> str:
    """Short enough, and without what PostgreSQL's text cannot hold. Both ends of a traceback matter."""
    if len(text) > longest:
        text = f"{text[: longest // 2 - 3]} ... {text[-longest // 2 + 2 :]}"
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
