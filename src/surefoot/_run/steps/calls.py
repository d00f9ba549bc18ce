"""The rules that all durable calls follow."""

import asyncio
import itertools
import shlex
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, TypeVar

from surefoot._common import validation
from surefoot._db.jobs import load_json
from surefoot._db.steps import History, Key, Place, Step
from surefoot._run.run import Flow, Keyless, Move, Run, Stop, Suspend
from surefoot._run.steps import timeouts
from surefoot._run.steps.async_branches import AsyncBranches
from surefoot._run.steps.attempts import Headway
from surefoot._run.steps.moving import Departure
from surefoot._run.steps.order import Order, Wait
from surefoot._run.steps.origins import ErrorOrigins
from surefoot._run.steps.storage import DatabaseStorage, Storage
from surefoot._run.steps.thread_branches import ThreadBranches
from surefoot.errors import Fail, InvalidInput, Uncertain, WaitTimeout

T = TypeVar("T")


_SEVERITY = (Suspend, Move, Keyless, Stop, Fail, Uncertain)


class StepFlow(Flow):
    is_over = False  # whether its try has failed, so that what it left running may make no more calls

    def __init__(self, run: Run, name: str) -> None:
        self.run = run
        self.name = name
        self.trunk = asyncio.current_task() if run.task.is_async else threading.get_ident()


enclosing_step: ContextVar[StepFlow | None] = ContextVar("enclosing_step", default=None)


def current_flow(run: Run) -> Flow:
    step = enclosing_step.get()
    return step if step and step.run is run else run


class Call(NamedTuple):
    kind: str
    name: str
    key: Key
    inside: str | None
    order: Order


class Outcome(NamedTuple):
    value: Any = None
    error: Exception | None = None
    timeout: int | None = None  # the index of the one that is to fire, among those around the call


class Calls:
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
        self._errors = ErrorOrigins()
        self._departure = Departure(run)
        self._recurring: dict[int, tuple[BaseException, str]] = {}  # by id: each error that is on record, and its code
        self._culprits: set[str] = set()  # the steps that the task's error came from
        self._to_call_again: set[str] = set()
        self._loading = False
        self._closed = False

    @contextmanager
    def _call(self, call: str, name: str) -> Iterator[Call]:
        """Check a call against the rules of replay, and count it as in flight."""
        self._raise_if_over()
        task, flow = self._run.task, current_flow(self._run)
        outer = flow.name if isinstance(flow, StepFlow) else None
        if isinstance(flow, StepFlow) and flow.is_over:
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
                yield Call(call, name, key, outer, order)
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
        def severity(verdict: BaseException | None) -> int:
            return max((rank for rank, kind in enumerate(_SEVERITY) if isinstance(verdict, kind)), default=-1)

        if severity(verdict) > severity(self.verdict):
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

    async def _pass_errors(self) -> None:
        """What the task does from here on may depend on the errors that it has caught."""
        if names := set(self._errors.fresh):
            self._errors.passed |= names
            await self._storage.mark_passed(names, passed=True)
            self._errors.fresh -= names

    def _place(self, call: Call, position: int) -> Place:
        depth = self._headway.depth + 1 if call.inside is None else None
        return Place(position, call.inside, depth, time.monotonic() - self._started)

    async def _get_past(self, call: Call, new_depth: int | None) -> None:
        self._headway.depth += call.inside is None
        if self._headway.get_past(call.name, new_depth):
            await self._storage.restore_attempts(call.key if self._headway.is_guessing else None)

    @contextmanager
    def _reading(self, call: Call) -> Iterator[None]:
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

    async def _recall(self, call: Call) -> Step | None:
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
            places, self._loaded_at = places_by_flow(history), time.monotonic()
            last = max((step.place.position or 0 for step in history.steps.values()), default=0)
            self._positions, self._headway = itertools.count(last + 1), Headway(history)
            self._orders[None].replay(places[None], self._positions)  # no step has been entered yet
            self._places = places
        finally:
            self._loading = False

    async def _replay(self, call: Call, step: Step, read: Callable[[Step], Awaitable[Any]]) -> Any:
        position = step.place.position
        try:
            outcome = await self._outcome_of(call, step, read, None)
            if position is not None:
                await call.order.turn(position)
        finally:
            call.order.withdraw(position)
        return await self._unwrap(outcome)

    async def _unwrap(self, outcome: Outcome) -> Any:
        if outcome.timeout is not None:
            for timeout in timeouts.around()[outcome.timeout :]:
                timeout.on_error.append(lambda error: self._note_recurring(error, "wait_timeout"))
                await timeout.fire()
            self._raise_recorded(WaitTimeout("a timeout that was around this wait has run out"), "wait_timeout")
        if outcome.error:
            raise outcome.error
        return outcome.value

    async def _outcome_of(
        self, call: Call, step: Step, read: Callable[[Step], Awaitable[Any]], new_depth: int | None
    ) -> Outcome:
        """Reading may take any time, so it is done before the call's turn."""
        await self._get_past(call, new_depth)
        if step.state == "cut":
            return Outcome(timeout=load_json(step.value))
        try:
            return Outcome(await read(step))
        except Exception as error:
            return Outcome(error=error)

    async def _await_end(
        self, call: Call, end: Callable[[int], Awaitable[Any]], stay: Callable[[], float] = float
    ) -> Any:
        """Suspends the job unless `end` returns something first. See `Wait`."""
        if not call.order.branches.is_alone():
            return await call.order.wait(Wait(call.key, end, stay))
        while not (outcome := await end(next(self._positions))) and (seconds := stay()):
            await self._pause(seconds)
        if outcome:
            return outcome
        await self._store(self._storage.suspend([call.key]))
        self._suspend([call.key])
        raise self.verdict or Suspend

    async def _pause(self, seconds: float) -> None:
        """Within the run, unless that ends meanwhile."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            await self._pool.sleep(min(left, 0.05))
            self._raise_if_over()

    def _raise_if_over(self) -> None:
        if self.verdict is not None:
            raise self.verdict
        if self._closed or self._run.stopped:
            raise Stop


def places_by_flow(history: History) -> dict[str | None, list[Place]]:
    places: dict[str | None, list[Place]] = defaultdict(list)
    for step in history.steps.values():
        places[step.place.inside].append(step.place)
    return places
