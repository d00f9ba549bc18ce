"""The durable calls, and their rules."""

import asyncio
import inspect
import itertools
import json
import math
import secrets
import shlex
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeVar
from uuid import UUID

from surefoot._client import boundaries
from surefoot._client.options import Job, as_jobs
from surefoot._client.policy import Retry
from surefoot._common import interruptible, validation
from surefoot._common.validation import Duration
from surefoot._db.jobs import load_json
from surefoot._db.session import blocking
from surefoot._db.steps import NOWHERE, Failure, History, Key, Place, Step
from surefoot._run.run import Flow, Keyless, Move, Run, Stop, Suspend
from surefoot._run.steps import raised, timeouts
from surefoot._run.steps.async_branches import AsyncBranches
from surefoot._run.steps.attempts import Errors, Headway
from surefoot._run.steps.moving import Departure
from surefoot._run.steps.order import Order, Wait
from surefoot._run.steps.storage import DatabaseStorage, Storage
from surefoot._run.steps.thread_branches import ThreadBranches
from surefoot._run.steps.tries import StepTimeout, Tries, await_within, call_within, code_of
from surefoot._serialization.codec import Codec, codec_for, step_codec
from surefoot._states import State
from surefoot.errors import Fail, InvalidInput, JobFailed, Retryable, Snooze, Uncertain, WaitTimeout

T = TypeVar("T")

_GRAVITY = (Suspend, Move, Keyless, Stop, Fail, Uncertain)
_LONGEST_PAUSE = 1.0  # a longer backoff suspends the job
_TIME_TO_BE_CANCELLED = 5.0  # beyond twice what it took before


class OpenMarker(Uncertain):
    """A `once` call has ended without an answer. The database knows this too."""


class _StepFlow(Flow):
    is_over = False  # whether its try has failed, so that what it left running may make no more calls

    def __init__(self, run: Run, name: str) -> None:
        self.run = run
        self.name = name
        self.trunk = asyncio.current_task() if run.task.is_async else threading.get_ident()


_enclosing_step: ContextVar[_StepFlow | None] = ContextVar("enclosing_step", default=None)


def current_flow(run: Run) -> Flow:
    step = _enclosing_step.get()
    return step if step and step.run is run else run


class _Call(NamedTuple):
    kind: str
    name: str
    key: Key
    inside: str | None
    order: Order


class _Work(NamedTuple):
    fn: Callable[..., Any]
    args: Any
    kwargs: Any
    codec: Codec
    tries: Tries


class _Backoff(NamedTuple):
    seconds: float


class _Outcome(NamedTuple):
    value: Any = None
    error: Exception | None = None
    timeout: int | None = None  # the index of the one that is to fire, among those around the call


class Journal:
    """Written once as coroutines: a sync task's pool blocks, so there they never suspend."""

    def __init__(self, run: Run, storage: Storage | None = None) -> None:
        self.verdict: BaseException | None = None  # how the run must end, whatever the task catches
        self.waits: list[str] = []
        self._run = run
        self._pool = run.pool
        self._storage = storage or DatabaseStorage(run)
        self._started = self._loaded_at = time.monotonic()
        self._lock = threading.Lock()  # for steps in threads
        self._calls: dict[str, str] = {}
        self._inner: dict[str, list[str]] = {}  # the names of the calls inside each step
        self._turns: Counter[str] = Counter()
        self._in_flight: set[Key] = set()
        self._orders: dict[str | None, Order] = {}  # by the step that their calls are inside
        self._places: dict[str | None, list[Place]] | None = None  # on record, likewise; None until they are loaded
        self._positions = itertools.count(1)
        self._headway = Headway(History({}, has_spent=False))
        self._errors = Errors()
        self._departure = Departure(run)
        self._recurring: dict[int, tuple[BaseException, str]] = {}  # by id: each error that is on record, and its code
        self._culprits: set[str] = set()  # the steps that the task's error came from
        self._to_call_again: set[str] = set()
        self._loading = False
        self._closed = False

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

    async def sleep(self, name: str, seconds: Duration) -> None:
        async def nothing(step: Step) -> None:
            return None

        with self._call("sleep", name) as call:
            with self._failing("error", name):
                length = validation.seconds("the time to sleep", seconds)
            await self._wait(call, lambda place: self._storage.wait(call.key, "sleep", length, place), nothing)

    async def wait_for(self, name: str, annotation: Any, timeout: Duration | None) -> Any:
        async def signal(step: Step) -> Any:
            if step.state == "failed":
                self._raise_recorded(WaitTimeout(f"no signal {name!r} came in time"), "wait_timeout")
            try:
                return codec.decode(await self._store(self._storage.read(name, step)))
            except InvalidInput as error:  # the task may catch this, and wait again
                raise Fail("bad_payload", f"signal {name!r}: {error}") from None

        with self._call("wait_for", name) as call:
            with self._failing("error", name):
                seconds = None if timeout is None else validation.seconds("timeout", timeout)
                codec = codec_for(annotation, "the signal's value")
            return await self._wait(
                call, lambda place: self._storage.wait(call.key, "wait_for", seconds, place), signal
            )

    async def gather(self, name: str, jobs: Iterable[Job[Any]], return_exceptions: bool) -> list[Any]:
        async def ask(place: Place) -> Step:
            nonlocal jobs
            with self._failing("error", name):
                new, jobs = [] if self._storage.recall(call.key, "gather") else list(self._adopt(jobs)), []
                return await self._storage.gather(name, new, place, tolerant=return_exceptions)

        async def results(step: Step) -> list[Any]:
            children = [load_json(step.value)] if step.state == "failed" else load_json(step.value) or []
            failures = {
                child.get("index"): JobFailed(UUID(child["id"]), State(child["state"]), child["code"])
                for child in children
            }
            if step.state != "failed" and (return_exceptions or not failures):
                with self._reading(call):
                    values = await self._store(self._storage.results(name, failures))
            else:
                values = list(failures.values())
            for failure in (value for value in values if isinstance(value, JobFailed)):
                self._note_recurring(failure, "child_failed")
                if step.state == "failed" or not return_exceptions:
                    raise failure
            return values

        with self._call("gather", name) as call:
            jobs = list(jobs)  # outside the guard: an error in the task's own generator is an ordinary one
            return await self._wait(call, ask, results)  # type: ignore[no-any-return]

    async def close(self) -> None:
        """Let the steps in flight finish, so that none is cut off by another's end, and refuse new calls."""
        self._closed = True
        for order in list(self._orders.values()):
            order.close()
        pause = 0.001
        while self._in_flight:
            await self._pool.sleep(pause := min(pause * 2, 0.05))

    def dispose(self) -> None:
        """Once the run's end is known. These errors and their frames hold each other, and the task's variables."""
        for error in self.verdict, *(error for error, _ in self._recurring.values()):
            if error is not None:
                error.__traceback__ = error.__context__ = error.__cause__ = None
        self._errors = Errors()
        self._recurring.clear()
        self._orders.clear()

    def code_if_recorded(self, error: BaseException) -> str | None:
        """The error code for an error of a wait, which every replay raises again."""
        return self._recurring[id(error)][1] if id(error) in self._recurring else None

    def note_failure(self, error: BaseException) -> None:
        """The task has raised this."""
        self._culprits = self._errors.cut_short() if self._run.stopped else self._errors.culprits(error)
        self._to_call_again = self._errors.take_back(error, None)

    async def conclude(self, ending: str) -> None:
        """Record what the next run must know of how this one has ended."""
        if self._places is None:
            return
        if ending == "suspended":
            await self._pass_errors()
        elif self._to_call_again:
            await self._storage.mark_passed(self._to_call_again, passed=False)
        if ending in ("error", "interrupted", "failed") and self._culprits != self._headway.blamed:
            await self._storage.blame(self._culprits)

    @contextmanager
    def _call(self, call: str, name: str) -> Iterator[_Call]:
        """Check a call against the rules of replay, and count it as in flight."""
        if self.verdict is not None:
            raise self.verdict
        if self._closed or self._run.stopped:
            raise Stop
        task, flow = self._run.task, current_flow(self._run)
        outer = flow.name if isinstance(flow, _StepFlow) else None
        if isinstance(flow, _StepFlow) and flow.is_over:
            raise Stop
        with self._failing("error", name), self._lock:
            name = validation.name("its name", name)
            if task.guarantee != "at_least_once":
                raise InvalidInput(
                    f"a resumed task replays from the top, so ctx.{call} needs guarantee='at_least_once', and "
                    f"{task.kind} is {task.guarantee}: change that, and put what must not repeat in ctx.once"
                )
            if name in self._calls and not call == self._calls[name] == "wait_for":
                raise InvalidInput(f"this name is already used in this run: make it unique, as in f'{name}-{{i}}'")
            if call not in ("step", "once") and outer is not None:
                raise InvalidInput(f"ctx.{call} suspends the job, so it cannot be inside step {outer!r}: move it out")
            self._calls[name] = call
            if outer is not None:
                self._inner.setdefault(outer, []).append(name)
            key = name, self._turns[name]
            self._turns[name] += 1
            order = self._orders.get(outer) or self._new_order(flow, outer)
            self._in_flight.add(key)
        try:
            with order.calling(waits=call not in ("step", "once")):
                yield _Call(call, name, key, outer, order)
        finally:
            self._in_flight.discard(key)

    def _new_order(self, flow: Flow, inside: str | None) -> Order:
        branches = AsyncBranches(flow) if self._run.task.is_async else ThreadBranches(flow)
        order = self._orders[inside] = Order(self._run, self._storage, branches, self._suspend)
        if self._places is not None:
            order.replay(self._places[inside], self._positions)
        return order

    @contextmanager
    def _failing(self, code: str, name: str, verdict: type[Fail | Uncertain] = Fail) -> Iterator[None]:
        """Bad input to a durable call would be just as bad on a retry, so it ends the job."""
        try:
            yield
        except InvalidInput as error:
            self._end(verdict(code, f"step {name!r}: {error}"))

    def _decide(self, verdict: BaseException) -> None:
        def gravity(verdict: BaseException | None) -> int:
            return max((rank for rank, kind in enumerate(_GRAVITY) if isinstance(verdict, kind)), default=-1)

        if gravity(verdict) > gravity(self.verdict):
            self.verdict = verdict
            for order in list(self._orders.values()):
                order.abort(verdict)

    def _end(self, verdict: BaseException) -> NoReturn:
        self._decide(verdict)
        raise verdict from None

    def _suspend(self, waits: list[Key]) -> None:
        self.waits = list(dict.fromkeys(name for name, _ in waits))
        self._decide(Suspend())

    def _note_recurring(self, error: BaseException, code: str) -> None:
        self._recurring[id(error)] = error, code

    def _raise_recorded(self, error: Exception, code: str) -> NoReturn:
        self._note_recurring(error, code)
        raise error

    async def _store(self, request: Awaitable[T]) -> T:
        """What the storage says of the run holds, whatever the task catches."""
        try:
            return await request
        except (Stop, Keyless, Fail, Uncertain) as verdict:
            self._end(verdict)

    def _codec_of(self, fn: Callable[..., Any], args: Any, kwargs: Any) -> Codec:
        if not callable(fn):
            raise InvalidInput("pass the function and its arguments, as in ctx.step(name, fn, arg), not its result")
        if inspect.iscoroutinefunction(fn) and not self._run.task.is_async:
            raise InvalidInput("a sync task cannot await an async function: make the task async")
        return step_codec(fn, args, kwargs)

    async def _try(self, call: _Call, work: _Work, raised_at: Place) -> Any:
        """Gives the value, or a `_Backoff`. `raised_at` is where an earlier run got an error that it did not pass."""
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

    async def _perform(self, call: _Call, work: _Work, raised_at: Place) -> Any:
        name, order, once = call.name, call.order, call.kind == "once"
        if once:
            await self._run.await_lease()
            await self._store(self._storage.set_marker(name))
        started, flow = time.monotonic(), _StepFlow(self._run, name)
        try:
            if once:
                async with self._run.guarded():
                    value = await self._evaluate_in_time(flow, work)
            else:
                with self._storage.running(name):
                    value = await self._evaluate_in_time(flow, work)
            with self._failing("bad_result", name, Uncertain if once else Fail):
                text = work.codec.encode(value)
                value = work.codec.decode(text)  # as every run will see it
        except BaseException as error:
            flow.is_over = isinstance(error, StepTimeout) or work.tries.covers(error)
            if backoff := await self._end_in_error(call, work.tries, error, started, raised_at):
                return backoff
            raise
        order.withdraw(raised_at.position)
        await self._end_step(call, text, started)
        return value

    async def _evaluate_in_time(self, flow: _StepFlow, work: _Work) -> Any:
        if (seconds := work.tries.timeout) is None:
            return await self._evaluate(flow, work)
        if self._run.task.is_async:
            return await await_within(seconds, flow.name, partial(self._evaluate, flow, work))

        def evaluate() -> Any:
            flow.trunk = threading.get_ident()
            return blocking(self._evaluate(flow, work))

        return call_within(seconds, flow.name, evaluate, self._run)

    async def _evaluate(self, flow: _StepFlow, work: _Work) -> Any:
        outer = _enclosing_step.set(flow)
        try:
            value = interruptible.call(work.fn, work.args, work.kwargs)
            return await value if self._run.task.is_async and inspect.isawaitable(value) else value
        finally:
            _enclosing_step.reset(outer)

    async def _end_in_error(
        self, call: _Call, tries: Tries, error: BaseException, started: float, raised_at: Place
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

    async def _back_off(self, call: _Call, seconds: float) -> None:
        async def end(position: int) -> bool | None:
            step = await self._store(self._storage.wait(call.key, "step", seconds, Place(position)))
            return None if step.state == "open" else True

        if self.verdict or self._closed or self._run.stopped:
            raise self.verdict or Stop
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
            for inside, places in _places_by_flow(history).items():
                if self._places is not None and inside in names:
                    self._places[inside] = places

    async def _despite_cancels(self, work: Coroutine[Any, Any, None]) -> None:
        """anyio cancels again at every await."""
        task = asyncio.Task(work)  # not through the loop, which would count it as a branch
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
            if self._run.stopped:
                task.cancel()
        task.result()

    def _describe_cancel(self, call: _Call, started: float) -> dict[str, Any]:
        index = next((index for index, timeout in enumerate(timeouts.around()) if timeout.has_expired), None)
        if index is not None:
            self._blame_for_timeout(call, timeouts.around()[index])
        return {"cancelled_after": time.monotonic() - started, "timeout": index}

    def _blame_for_timeout(self, call: _Call, timeout: timeouts.Timeout) -> None:
        timeout.on_error.append(lambda error: self._errors.note(error, call.name, call.inside))

    async def _raise_again(self, call: _Call, step: Step) -> None:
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

    async def _pause(self, seconds: float) -> None:
        """Within the run, unless that ends meanwhile."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            await self._pool.sleep(min(left, 0.05))
            if self.verdict or self._closed or self._run.stopped:
                raise self.verdict or Stop

    async def _pass_errors(self) -> None:
        """What the task does from here on may depend on the errors that it has caught."""
        if names := set(self._errors.fresh):
            self._errors.passed |= names
            await self._storage.mark_passed(names, passed=True)
            self._errors.fresh -= names

    async def _take_back_inside(self, step: str, error: BaseException) -> None:
        if names := self._errors.take_back(error, step):
            await self._storage.mark_passed(names, passed=False)

    async def _end_step(self, call: _Call, end: str | Failure, started: float) -> None:
        position = call.order.reserve()
        place = self._place(call, position)
        try:
            await self._record(call, end, started, place if isinstance(end, str) else place._replace(depth=None))
            if isinstance(end, str):
                await self._get_past(call, place.depth)
            await call.order.turn(position)
        finally:
            call.order.withdraw(position)

    async def _record(self, call: _Call, end: str | Failure, started: float, place: Place) -> None:
        try:
            await self._store(self._storage.close(call.name, end, time.monotonic() - started, place))
        except BaseException:
            if call.kind == "once":
                self._decide(OpenMarker("interrupted", f"once({call.name!r}) ran, but its end was not recorded"))
            raise

    def _place(self, call: _Call, position: int) -> Place:
        depth = self._headway.depth + 1 if call.inside is None else None
        return Place(position, call.inside, depth, time.monotonic() - self._started)

    async def _get_past(self, call: _Call, new_depth: int | None) -> None:
        self._headway.depth += call.inside is None
        if self._headway.get_past(call.name, new_depth):
            await self._storage.restore_attempts(call.key if self._headway.is_guessing else None)

    @contextmanager
    def _reading(self, call: _Call) -> Iterator[None]:
        """A stored value fitted its annotation once, so the code has changed."""
        with self._failing("bad_result", call.name):
            try:
                yield
            except InvalidInput as error:
                retry, force = f"surefoot retry {self._run.id}", " --force" * (call.kind == "once")
                raise InvalidInput(
                    f"what was stored no longer fits the code ({error}). Give a new field a default and run `{retry}`, "
                    f"or forget this call and all later ones with `{retry} --from-step {shlex.quote(call.name)}{force}`"
                    f", which is handle.retry(from_step={call.name!r})"
                ) from None

    async def _value_of(self, call: _Call, step: Step, codec: Codec) -> Any:
        with self._reading(call):
            return codec.decode(await self._store(self._storage.read(call.name, step)))

    async def _recall(self, call: _Call) -> Step | None:
        if self._places is None:
            await self._load()
        if self._errors.fresh:
            await self._pass_errors()
        recorded = self._storage.recall(call.key, call.kind)
        if recorded and recorded.call != call.kind and {recorded.call, call.kind} != {"step", "once"}:
            message = f"was a {recorded.call} in an earlier run: give this {call.kind} a new name"
            self._end(Fail("error", f"step {call.name!r} {message}"))
        return recorded

    async def _load(self) -> None:
        while True:  # concurrent branches share one load
            with self._lock:
                if self._places is not None:
                    return
                if not self._loading:
                    self._loading = True
                    break
            await self._pool.sleep(0.005)
        try:
            history = await self._store(self._storage.load())
            places, self._loaded_at = _places_by_flow(history), time.monotonic()
            last = max((step.place.position or 0 for step in history.steps.values()), default=0)
            self._positions, self._headway = itertools.count(last + 1), Headway(history)
            self._orders[None].replay(places[None], self._positions)  # no step has been entered yet
            self._places = places
        finally:
            self._loading = False

    async def _replay(self, call: _Call, step: Step, read: Callable[[Step], Awaitable[Any]]) -> Any:
        position = step.place.position
        try:
            outcome = await self._outcome_of(call, step, read, None)
            if position is not None:
                await call.order.turn(position)
        finally:
            call.order.withdraw(position)
        return await self._unwrap(outcome)

    async def _unwrap(self, outcome: _Outcome) -> Any:
        if outcome.timeout is not None:
            for timeout in timeouts.around()[outcome.timeout :]:
                timeout.on_error.append(lambda error: self._note_recurring(error, "wait_timeout"))
                await timeout.fire()
            self._raise_recorded(WaitTimeout("a timeout that was around this wait has run out"), "wait_timeout")
        if outcome.error:
            raise outcome.error
        return outcome.value

    async def _outcome_of(
        self, call: _Call, step: Step, read: Callable[[Step], Awaitable[Any]], new_depth: int | None
    ) -> _Outcome:
        """Reading may take any time, so it is done before the call's turn."""
        await self._get_past(call, new_depth)
        if step.state == "cut":
            return _Outcome(timeout=load_json(step.value))
        try:
            return _Outcome(await read(step))
        except Exception as error:
            return _Outcome(error=error)

    async def _wait(
        self, call: _Call, ask: Callable[[Place], Awaitable[Step]], read: Callable[[Step], Awaitable[Any]]
    ) -> Any:
        async def end(position: int) -> _Outcome | None:
            place = self._place(call, position)
            step = await self._store(ask(place))
            return None if step.state == "open" else await self._outcome_of(call, step, read, place.depth)

        recorded, around = await self._recall(call), timeouts.around()
        if recorded and recorded.timeouts:
            for timeout, left in zip(around, recorded.timeouts, strict=False):
                timeout.began_earlier(left - (time.monotonic() - self._loaded_at))
        if recorded and recorded.state != "open":
            return await self._replay(call, recorded, read)
        limits = [timeout.seconds_left() for timeout in around]
        with timeouts.held([timeout for timeout, left in zip(around, limits, strict=True) if left < math.inf]):
            await call.order.catch_up()
            is_limited = min(limits, default=math.inf) < math.inf and not (recorded and recorded.timeouts)
            if recorded is None and (is_limited or not call.order.branches.is_alone()):
                await self._store(ask(NOWHERE))
            if is_limited:
                await self._storage.limit_wait(call.key, limits)
            outcome = await self._await_end(call, end)
        return await self._unwrap(outcome)

    async def _await_end(self, call: _Call, end: Callable[[int], Awaitable[Any]]) -> Any:
        """Suspends the job unless `end` gives something first."""
        if not call.order.branches.is_alone():
            return await call.order.wait(Wait(call.key, end))
        if outcome := await end(next(self._positions)):
            return outcome
        await self._store(self._storage.suspend([call.key]))
        self._suspend([call.key])
        raise self.verdict or Suspend

    def _adopt(self, jobs: Iterable[Job[Any]]) -> Iterator[Job[Any]]:
        for job in boundaries.inherit(self._run, as_jobs(jobs, "gather()")):
            if "key" in job.options or "coalesce_on" in job.options:
                raise InvalidInput("each child is made exactly once for its parent, so it cannot have key or coalesce")
            if job.options.get("tenant") != self._run.tenant:
                raise InvalidInput("children are in their parent's tenant: leave out `tenant`")
            yield job


def _places_by_flow(history: History) -> dict[str | None, list[Place]]:
    places: dict[str | None, list[Place]] = defaultdict(list)
    for step in history.steps.values():
        places[step.place.inside].append(step.place)
    return places
