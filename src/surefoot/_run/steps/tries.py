"""The policy of one step: how often its function is tried, and how long each try may take."""

import asyncio
import contextvars
import math
import random
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from surefoot._client.policy import Retry, wait_asked_by
from surefoot._common import validation
from surefoot._common.validation import Duration
from surefoot._run.steps import try_threads
from surefoot.errors import Fail, InvalidInput, Retryable, Snooze, Uncertain


class StepTimeout(TimeoutError):
    """A try has taken longer than its step's timeout."""


class Tries:
    def __init__(self, retry: Retry | None, timeout: Duration | None, *, once: bool) -> None:
        if retry is not None and not isinstance(retry, Retry):
            validation.refuse("retry", "a surefoot.Retry", retry)
        if retry is not None and once:
            raise InvalidInput("ctx.once is never entered twice, so it takes no retry: leave that out, or use ctx.step")
        self.spent = 0
        self.timeout = None if timeout is None else validation.seconds("timeout", timeout)
        if self.timeout == 0:
            validation.refuse("timeout", "more than 0", timeout)
        self._retry = retry

    def covers(self, error: BaseException) -> bool:
        """Whether this error spends a try. Any other is the job's to deal with."""
        return bool(self._retry) and isinstance(error, Exception) and not isinstance(error, Fail | Snooze | Uncertain)

    def spend(self, error: BaseException) -> float | None:
        """Returns the seconds until the next try, if there is to be one. They follow the SQL function `backoff`."""
        self.spent += 1
        if self._retry is None or self.spent >= self._retry.attempts:
            return None
        if not (isinstance(error, StepTimeout) or self._retry.covers(error)):
            return None
        if (asked := wait_asked_by(error)) is not None:
            return asked
        policy = self._retry.describe()
        if not (policy["delay"] and policy["max_delay"]):
            return 0.0
        grown = math.log(policy["delay"]) + (self.spent - 1) * math.log(policy["factor"])
        return math.exp(min(grown, math.log(policy["max_delay"]))) * (1 - random.random() / 4)


def code_of(error: BaseException) -> str:
    """For a job that does not catch the last error of a step's tries."""
    return error.code if isinstance(error, Retryable) else "timeout" if isinstance(error, StepTimeout) else "error"


async def await_within(seconds: float, name: str, call: Callable[[], Awaitable[Any]]) -> Any:
    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            return await call()
    except TimeoutError as error:
        if limit.expired():
            raise _timed_out(seconds, name) from error
        raise


def call_within(seconds: float, name: str, call: Callable[[], Any]) -> Any:
    """On a thread of its own, since one that is blocked in C cannot be interrupted."""
    outcome: Future[Any] = Future()
    call = try_threads.enlisted(call)

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], name=f"step {name}", daemon=True)
    thread.start()
    thread.join(min(seconds, threading.TIMEOUT_MAX))
    if outcome.done():
        return outcome.result()
    raise _timed_out(seconds, name)


def _timed_out(seconds: float, name: str) -> StepTimeout:
    return StepTimeout(f"step {name!r} ran past its timeout of {seconds:g} s")
