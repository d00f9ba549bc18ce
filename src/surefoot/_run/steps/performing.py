"""`step` and `once`: calling a function, trying it again, and recording how it ended."""

import asyncio
import inspect
import json
import secrets
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

from surefoot._client.policy import Retry
from surefoot._common import interruptible
from surefoot._common.validation import Duration
from surefoot._db.session import blocking
from surefoot._db.steps import NOWHERE, Failure, Place, Step
from surefoot._run.run import Emitting, Move, Stop
from surefoot._run.steps import raised, timeouts
from surefoot._run.steps.calls import Call, Calls, StepFlow, enclosing_step, places_by_flow
from surefoot._run.steps.tries import StepTimeout, Tries, await_within, call_within, code_of
from surefoot._run.steps.try_threads import TryThreads
from surefoot._serialization.codec import Codec, step_codec
from surefoot.errors import Fail, InvalidInput, Retryable, Snooze, Uncertain

_LONGEST_PAUSE = 1.0  # a longer backoff suspends the job
_TIME_TO_BE_CANCELLED = 5.0  # beyond twice what it took before


class OpenMarker(Uncertain):
    """A `once` call has ended without an answer. The database knows this too."""


class _Work(NamedTuple):
    fn: Callable[..., Any]
    args: Any
    kwargs: Any
    codec: Codec
    tries: Tries


class _Backoff(NamedTuple):
    seconds: float


class StepCalls(Calls):
    async def step(
        self,
        name: str,
        fn: Callable[..., Any],
        args: Any,
        kwargs: Any,
        *,
        once: bool,
        retry: Retry | None = None,
        timeout: Duration | None = None,
    ) -> Any:
        with self._call("once" if once else "step", name) as call:
            with self._failing("bad_result", name):
                codec = self._codec_of(fn, args, kwargs)
            with self._failing("error", name):
                work = _Work(fn, args, kwargs, codec, Tries(retry, timeout, once=once))
            recorded = await self._recall(call)
            if recorded and recorded.state == "done":
                return await self._replay(call, recorded, lambda step: self._value_of(call, step, codec))
            if recorded:
                work.tries.spent = recorded.tries
                if recorded.passed:
                    await self._raise_again(call, recorded)
                elif (recorded.wakes_in or 0) > 0:
                    await call.order.catch_up()
                    await self._back_off(call, (recorded.wakes_in or 0) - (time.monotonic() - self._loaded_at))
            raised_at = recorded.place if recorded else NOWHERE
            while type(value := await self._try(call, work, raised_at)) is _Backoff:
                raised_at = NOWHERE
                await self._back_off(call, value.seconds)
                await self._reopen_inside(call.name)
            return value

    def _codec_of(self, fn: Callable[..., Any], args: Any, kwargs: Any) -> Codec:
        if not callable(fn):
            raise InvalidInput("pass the function and its arguments, as in ctx.step(name, fn, arg), not its result")
        if inspect.iscoroutinefunction(fn) and not self._run.task.is_async:
            raise InvalidInput("a sync task cannot await an async function: make the task async")
        return step_codec(fn, args, kwargs)

    async def _value_of(self, call: Call, step: Step, codec: Codec) -> Any:
        with self._reading(call):
            return codec.decode(await self._store(self._storage.read(call.name, step)))

    async def _try(self, call: Call, work: _Work, raised_at: Place) -> Any:
        """Returns the value, or a `_Backoff`. `raised_at` is where an earlier run got an error that it did not pass."""
        try:
            if raised_at.position is None:
                await call.order.catch_up()
            with self._departure.performing(call.name, call.inside, call.order.branches.current()):
                if self._departure.has_begun or (call.kind == "once" and self._run.is_shared):
                    await self._departure.hold(call.name)
                    self._end(self.verdict or (Stop() if self._run.stopped else Move()))
                return await self._perform(call, work, raised_at)
        finally:
            call.order.withdraw(raised_at.position)

    async def _perform(self, call: Call, work: _Work, raised_at: Place) -> Any:
        name, order, once = call.name, call.order, call.kind == "once"
        if once:
            await self._run.await_lease()
            await self._store(self._storage.set_marker(name))
        started, flow = time.monotonic(), StepFlow(self._run, name)
        threads = None if work.tries.timeout is None else TryThreads()
        try:
            if once:
                async with self._run.guarded():
                    value = await self._evaluate_in_time(flow, work, threads)
            else:
                with self._storage.running(name):
                    value = await self._evaluate_in_time(flow, work, threads)
            with self._failing("bad_result", name, Uncertain if once else Fail):
                text = work.codec.encode(value)
                value = work.codec.decode(text)  # as every run will see it
        except BaseException as error:
            flow.is_over = isinstance(error, StepTimeout) or work.tries.covers(error)
            if self._run.emitter:
                self._run.emitter.cut_short(flow)
            backoff = await self._end_in_error(call, work.tries, error, started, raised_at)
            if threads and threads.is_stopped and not threads.done():
                await self._abandon(threads)
            if backoff:
                return backoff
            raise
        order.withdraw(raised_at.position)
        await self._end_step(call, text, started)
        return value

    async def _evaluate_in_time(self, flow: StepFlow, work: _Work, threads: TryThreads | None) -> Any:
        if threads is None or (seconds := work.tries.timeout) is None:
            return await self._evaluate(flow, work)

        def evaluate() -> Any:
            flow.trunk = threading.get_ident()
            return blocking(self._evaluate(flow, work))

        try:
            with threads.counting():
                if self._run.task.is_async:
                    return await await_within(seconds, flow.name, partial(self._evaluate, flow, work))
                return call_within(seconds, flow.name, evaluate)
        except StepTimeout:
            await threads.stop(self._run)
            raise

    async def _abandon(self, threads: TryThreads) -> None:
        """Nothing may follow a try that is still running. So the run ends, and a replay goes on from its error."""
        is_recorded = self.verdict is None
        await self._pass_errors()
        if self._run.abandon(threads, spends_attempt=not is_recorded):  # or every run might end here
            self._decide(Stop())
            raise self.verdict or Stop

    async def _evaluate(self, flow: StepFlow, work: _Work) -> Any:
        outer = enclosing_step.set(flow)
        try:
            value = interruptible.call(work.fn, work.args, work.kwargs)
            return await value if self._run.task.is_async and inspect.isawaitable(value) else value
        finally:
            enclosing_step.reset(outer)

    async def _end_step(self, call: Call, end: str | Failure, started: float) -> None:
        position = call.order.reserve()
        place = self._place(call, position)
        try:
            await self._record(call, end, started, place if isinstance(end, str) else place._replace(depth=None))
            if isinstance(end, str):
                await self._get_past(call, place.depth)
            await call.order.turn(position)
        finally:
            call.order.withdraw(position)

    async def _record(self, call: Call, end: str | Failure, started: float, place: Place) -> None:
        try:
            if self._run.emitter:
                await self._store(self._store_chunks(self._run.emitter, call))
            await self._store(self._storage.close(call.name, end, time.monotonic() - started, place))
        except BaseException:
            if call.kind == "once":
                self._decide(OpenMarker("interrupted", f"once({call.name!r}) ran, but its end was not recorded"))
            raise

    async def _store_chunks(self, emitter: Emitting, call: Call) -> None:
        with suppress(Stop) if call.kind == "once" else nullcontext():  # its end settles a job that was lost meanwhile
            await emitter.flush()

    async def _end_in_error(
        self, call: Call, tries: Tries, error: BaseException, started: float, raised_at: Place
    ) -> _Backoff | None:
        """The task may catch the error, so a replay needs to know what it was and when it came."""
        name, once = call.name, call.kind == "once"
        is_cancel = isinstance(error, asyncio.CancelledError) and not (self._run.stopped or self._closed)
        is_in_doubt = once and not isinstance(error, Fail | Retryable | Snooze)
        if is_in_doubt:
            code = "timeout" if isinstance(error, StepTimeout) else "error"
            doubt = OpenMarker(code, f"once({name!r}) was interrupted, so its effect is unknown")
            doubt.__cause__ = error
            self._decide(error if isinstance(error, Uncertain) else doubt)
        if is_in_doubt or not (once or (not self.verdict and (isinstance(error, Exception) or is_cancel))):
            if isinstance(error, Exception) or not call.order.branches.is_alone():
                self._errors.note(error, name, call.inside)
            return None

        await self._take_back_inside(name, error)
        record = self._describe_cancel(call, started) if is_cancel else raised.describe(error)
        spends = tries.covers(error) and not self._run.stopped
        pause = tries.spend(error) if spends else None
        if is_last := spends and pause is None:
            record["code"] = code_of(error)
            self._note_recurring(error, record["code"])
        summary = json.dumps(raised.summary(error))
        failure = Failure(secrets.token_hex(4), json.dumps(record), summary, tries.spent, pause, is_last)
        if pause is not None:
            await self._record(call, failure, started, Place(inside=call.inside))
            return _Backoff(pause)

        self._errors.note(error, name, call.inside)
        if is_cancel and record["timeout"] is None:  # whatever cancelled it has its own place in the order
            await self._despite_cancels(self._record(call, failure, started, Place(inside=call.inside)))
        elif raised_at.position is None:
            await self._end_step(call, failure, started)
        else:
            await self._record(call, failure, started, raised_at)
            await call.order.turn(raised_at.position)
        if not is_last:
            self._errors.fresh.add(name)
        return None

    async def _take_back_inside(self, step: str, error: BaseException) -> None:
        if names := self._errors.take_back(error, step):
            await self._storage.mark_passed(names, passed=False)

    async def _despite_cancels(self, work: Coroutine[Any, Any, None]) -> None:
        """anyio cancels again at every await."""
        task = asyncio.Task(work)  # not through the loop, which would count it as a branch
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
            if self._run.stopped:
                task.cancel()
        task.result()

    def _describe_cancel(self, call: Call, started: float) -> dict[str, Any]:
        index = next((index for index, timeout in enumerate(timeouts.around()) if timeout.has_expired), None)
        if index is not None:
            self._blame_for_timeout(call, timeouts.around()[index])
        return {"cancelled_after": time.monotonic() - started, "timeout": index}

    def _blame_for_timeout(self, call: Call, timeout: timeouts.Timeout) -> None:
        timeout.on_error.append(lambda error: self._errors.note(error, call.name, call.inside))

    async def _raise_again(self, call: Call, step: Step) -> None:
        """Returns only for a step that was cancelled before, and is not now."""
        try:
            record = json.loads(await self._store(self._storage.read(call.name, step)))
            if step.place.position is not None:
                await call.order.turn(step.place.position)
        finally:
            call.order.withdraw(step.place.position)
        if "code" not in record:
            self._errors.passed.add(call.name)
        try:
            if "code" in record:
                self._raise_recorded(raised.rebuild(record), record["code"])
            if "cancelled_after" not in record:
                raise raised.rebuild(record)
            for timeout in () if record["timeout"] is None else timeouts.around()[record["timeout"] :]:
                self._blame_for_timeout(call, timeout)
                await timeout.fire()
            await self._pause(2 * record["cancelled_after"] + _TIME_TO_BE_CANCELLED)
        except BaseException as error:
            self._errors.note(error, call.name, call.inside)
            raise
        self._errors.passed.discard(call.name)

    async def _back_off(self, call: Call, seconds: float) -> None:
        async def end(position: int) -> bool | None:
            step = await self._store(self._storage.wait(call.key, "step", seconds, Place(position)))
            return None if step.state == "open" else True

        self._raise_if_over()
        if seconds <= _LONGEST_PAUSE or call.inside is not None or timeouts.around():
            await self._pause(seconds * self._storage.pace)
        else:
            with call.order.waiting():
                await self._store(self._storage.wait(call.key, "step", seconds, NOWHERE))
                await self._await_end(call, end)

    async def _reopen_inside(self, step: str) -> None:
        """The next try makes the calls inside a step again, and replays those that have ended."""
        if step not in self._inner:
            return
        names = [step]
        for name in names:
            while name != step and (name, 0) in self._in_flight:
                await self._pause(0.01)
            names += self._inner.pop(name, ())
        history = await self._store(self._storage.load(again=True))
        with self._lock:
            for name in names:
                self._orders.pop(name, None)
                if name != step:
                    del self._calls[name], self._turns[name]
            for inside, places in places_by_flow(history).items():
                if self._places is not None and inside in names:
                    self._places[inside] = places
