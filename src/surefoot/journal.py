"""Durable calls: what a run has recorded, and what it replays."""

import inspect
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar
from uuid import UUID

from surefoot import boundaries, checks, privacy, sealing, tracing
from surefoot.checks import Duration
from surefoot.content import Codec, codec_for, step_codec
from surefoot.db import steps
from surefoot.db.jobs import Batches, load_json
from surefoot.db.steps import Step
from surefoot.errors import (
    ConfigurationError,
    DatabaseUnavailable,
    Fail,
    InvalidInput,
    JobFailed,
    KeysUnavailable,
    Retryable,
    Sealed,
    Snooze,
    Uncertain,
    WaitTimeout,
)
from surefoot.options import Job, as_jobs
from surefoot.run import Keyless, Run, Stop, Suspend
from surefoot.states import State

T = TypeVar("T")

_GRAVITY = (Suspend, Keyless, Stop, Fail, Uncertain)
_enclosing_step: ContextVar[str | None] = ContextVar("enclosing_step", default=None)


class OpenMarker(Uncertain):
    """A `once` call has ended without an answer. The database knows this too."""


class Journal:
    """Written once as coroutines: a sync task's pool blocks, so there they never suspend."""

    def __init__(self, run: Run) -> None:
        self.verdict: BaseException | None = None  # how the run must end, whatever the task catches
        self.waits: list[str] = []
        self._run = run
        self._pool = run.pool
        self._recorded: dict[tuple[str, int], Step] | None = {} if run.attempt == 1 else None
        self._calls: dict[str, str] = {}
        self._turns: Counter[str] = Counter()
        self._in_flight: set[tuple[str, int]] = set()
        self._loading = False
        self._closed = False

    async def step(self, name: str, fn: Callable[..., Any], args: Any, kwargs: Any, *, once: bool) -> Any:
        with self._call("once" if once else "step", name) as key:
            with self._failing("bad_result", name):
                codec = self._codec_of(fn, args, kwargs)
            recorded = await self._recall(key)
            if recorded and recorded.state == "done":
                with self._failing("bad_result", name):
                    return codec.decode(await self._value_of(recorded))

            if once:
                await self._set_marker(name)
            started = time.monotonic()
            try:
                async with self._run.guarded() if once else nullcontext():
                    text, value = await self._evaluate(name, fn, args, kwargs, codec, Uncertain if once else Fail)
            except (Fail, Retryable, Snooze):
                if once:
                    await self._close(name, None, started)
                raise
            except BaseException as error:
                if once:
                    doubt = OpenMarker("error", f"once({name!r}) was interrupted, so its effect is unknown")
                    doubt.__cause__ = error
                    self._decide(error if isinstance(error, Uncertain) else doubt)
                raise
            await self._close(name, self._run.sealed(text), started)
            return value

    async def sleep(self, name: str, seconds: Duration) -> None:
        with self._call("sleep", name) as key:
            with self._failing("error", name):
                seconds = checks.seconds("the time to sleep", seconds)
            step = await self._wait(key, steps.wait, 0, "sleep", seconds)
        await self._suspend_if_open(key[0], step)

    async def wait_for(self, name: str, annotation: Any, timeout: Duration | None) -> Any:
        with self._call("wait_for", name) as key:
            with self._failing("error", name):
                seconds = None if timeout is None else checks.seconds("timeout", timeout)
                codec = codec_for(annotation, "the signal's value")
            step = await self._wait(key, steps.wait, key[1], "wait_for", seconds)
        await self._suspend_if_open(key[0], step)
        if step.state == "failed":
            raise WaitTimeout(f"no signal {name!r} came in time")
        try:
            return codec.decode(await self._value_of(step))
        except InvalidInput as error:
            raise Fail("bad_payload", f"signal {name!r}: {error}") from None  # the task may catch it and wait again

    async def gather(self, name: str, jobs: Iterable[Job[Any]]) -> list[Any]:
        with self._call("gather", name) as key:
            jobs = list(jobs)  # outside the guard: an error in the task's own generator is an ordinary one
            with self._failing("error", name):
                new = [] if await self._recall(key) else list(self._adopt(jobs))
                step = await self._wait(key, steps.gather, await self._persist(lambda: self._batches_of(new)))
        await self._suspend_if_open(key[0], step)
        if step.state == "failed":
            child = load_json(step.value)
            raise JobFailed(UUID(child["id"]), State(child["state"]), child["code"])
        results = await self._persist(lambda: steps.child_results(self._pool, self._run.id, name))
        if any(erased for *_, erased in results):
            self._end(Fail("expired", f"step {name!r}: the result of a child has been erased"))
        read, awaited = self._run.task.client.read_result, self._pool.awaited

        async def read_all() -> list[Any]:
            return [await read(kind, result, sealed, awaited=awaited) for kind, result, sealed, _ in results]

        with self._failing("bad_result", name):
            return await self._persist(read_all)

    async def close(self) -> None:
        """Let the calls in flight finish, so that none is cut off by another's end, and refuse new ones."""
        self._closed = True
        await self._quiet()

    @contextmanager
    def _call(self, call: str, name: str) -> Iterator[tuple[str, int]]:
        """Check a call against the rules of replay, and count it as in flight. Gives its name and turn."""
        if self.verdict is not None:
            raise self.verdict
        if self._closed or self._run.stopped:
            raise Stop
        task = self._run.task
        with self._failing("error", name):
            name = checks.name("its name", name)
            if task.guarantee != "at_least_once":
                raise InvalidInput(
                    f"a resumed task replays from the top, so ctx.{call} needs guarantee='at_least_once', and "
                    f"{task.kind} is {task.guarantee}: change that, and put what must not repeat in ctx.once"
                )
            if name in self._calls and not call == self._calls[name] == "wait_for":
                raise InvalidInput(f"this name is already used in this run: make it unique, as in f'{name}-{{i}}'")
            if call not in ("step", "once") and (outer := _enclosing_step.get()) is not None:
                raise InvalidInput(f"ctx.{call} suspends the job, so it cannot be inside step {outer!r}: move it out")
        self._calls[name] = call
        key = name, self._turns[name]
        self._turns[name] += 1
        self._in_flight.add(key)
        try:
            yield key
        finally:
            self._in_flight.discard(key)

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

    def _end(self, verdict: BaseException) -> NoReturn:
        self._decide(verdict)
        raise verdict from None

    def _codec_of(self, fn: Callable[..., Any], args: Any, kwargs: Any) -> Codec:
        if not callable(fn):
            raise InvalidInput("pass the function and its arguments, as in ctx.step(name, fn, arg), not its result")
        if inspect.iscoroutinefunction(fn) and not self._run.task.is_async:
            raise InvalidInput("a sync task cannot await an async function: make the task async")
        return step_codec(fn, args, kwargs)

    async def _evaluate(
        self, name: str, fn: Callable[..., Any], args: Any, kwargs: Any, codec: Codec, verdict: type[Fail | Uncertain]
    ) -> tuple[str, Any]:
        """The value as it is stored, and as every run will see it."""
        outer = _enclosing_step.set(name)
        try:
            value = fn(*args, **kwargs)
            if self._run.task.is_async and inspect.isawaitable(value):
                value = await value
        finally:
            _enclosing_step.reset(outer)
        with self._failing("bad_result", name, verdict):
            text = codec.encode(value)
            return text, codec.decode(text)

    async def _set_marker(self, name: str) -> None:
        await self._run.await_lease()
        may_call = await self._ask(steps.set_marker, name)
        if may_call is None:
            self._end(Stop())
        if not may_call:
            self._end(Uncertain("restored", f"once({name!r}) may have been called before the database was restored"))

    async def _value_of(self, step: Step) -> str:
        text = step.value or "null"
        if self._run.sealer and sealing.is_sealed(text):
            return await self._persist(lambda: sealing.open(text, awaited=self._pool.awaited))
        return text

    async def _batches_of(self, children: list[Job[Any]]) -> Batches:
        with tracing.enqueueing([job.options["kind"] for job in children]) if children else nullcontext() as trace:
            try:
                return Batches.of(await privacy.seal_jobs(children, awaited=self._pool.awaited), trace=trace)
            except ConfigurationError as error:
                self._end(Keyless(error))

    async def _close(self, name: str, text: str | None, started: float) -> None:
        try:
            current = await self._ask(steps.close, name, text, time.monotonic() - started)
        except BaseException:
            if self._calls[name] == "once":
                self._decide(OpenMarker("interrupted", f"once({name!r}) ran, but its end was not recorded"))
            raise
        if not current:
            self._end(Stop())

    async def _recall(self, key: tuple[str, int]) -> Step | None:
        while self._loading:  # concurrent branches share one load
            await self._pool.sleep(0.005)
        if self._recorded is None:
            self._loading = True
            try:
                self._recorded = await self._persist(lambda: steps.load(self._pool, self._run.id))
            finally:
                self._loading = False
        recorded, call = self._recorded.get(key), self._calls[key[0]]
        if recorded and recorded.call != call and {recorded.call, call} != {"step", "once"}:
            self._end(
                Fail("error", f"step {key[0]!r} was a {recorded.call} in an earlier run: give this {call} a new name")
            )
        return recorded

    async def _wait(self, key: tuple[str, int], ask: Callable[..., Awaitable[Step]], *details: Any) -> Step:
        step = await self._recall(key)
        if step is None or step.state == "open":
            step = await self._ask(ask, key[0], *details)
        if step.state is None:
            self._end(Stop())
        return step

    async def _suspend_if_open(self, name: str, step: Step) -> None:
        if step.state != "open":
            return
        self.waits.append(name)
        # Concurrent branches get as far as they can first: what this one waits for may depend on them.
        while self._run.task.is_async:
            await self._quiet()
            await self._pool.sleep(0.002)
            if not self._in_flight:
                break
        self._end(Suspend())

    async def _quiet(self) -> None:
        pause = 0.001
        while self._in_flight:
            await self._pool.sleep(pause := min(pause * 2, 0.05))

    def _adopt(self, jobs: Iterable[Job[Any]]) -> Iterator[Job[Any]]:
        for job in boundaries.inherit(self._run, as_jobs(jobs, "gather()")):
            if "key" in job.options or "coalesce_on" in job.options:
                raise InvalidInput("each child is made exactly once for its parent, so it cannot have key or coalesce")
            if job.options.get("tenant") != self._run.tenant:
                raise InvalidInput("children are in their parent's tenant: leave out `tenant`")
            yield job

    async def _ask(self, call: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        return await self._persist(lambda: call(self._pool, self._run.id, self._run.token, *arguments))

    async def _persist(self, call: Callable[[], Awaitable[T]]) -> T:
        """Sit out an outage: a value that was paid for must not be dropped, and every call here may be repeated."""
        while True:
            try:
                return await call()
            except (DatabaseUnavailable, KeysUnavailable):
                await self._pool.sleep(0.25)
            except Sealed as error:
                self._end(Keyless(error))
