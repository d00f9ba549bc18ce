"""Contexts for calling a task's function with no database. The rules of durable calls are the real ones."""

import asyncio
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any
from uuid import UUID, uuid4

from surefoot._app.app import App
from surefoot._client import streams
from surefoot._client.meta import encode as encode_meta
from surefoot._client.options import Job
from surefoot._common import validation
from surefoot._db.jobs import load_json
from surefoot._db.pool import AsyncPool, BlockingPool, Pool
from surefoot._db.steps import NOWHERE, Demand, Failure, History, Key, Place, Step
from surefoot._run.context import AsyncContext, Context
from surefoot._run.run import Run
from surefoot._run.steps import Journal
from surefoot._serialization.annotated import split
from surefoot._serialization.codec import untyped
from surefoot._worker.inline.progress import Report, noting
from surefoot.files import Files


class _Steps(dict[str, Any]):
    """Values as plain JSON, which remembers their notes for the stand-in that replays them."""

    def __init__(self, steps: Mapping[str, Any]) -> None:
        super().__init__(steps)
        self._stored: dict[str, str] = dict(steps._stored) if isinstance(steps, _Steps) else {}

    def store(self, name: str, text: str) -> None:
        self[name], self._stored[name] = load_json(split(text)[1]), text

    def text_of(self, name: str) -> str:
        text = self._stored.get(name)
        return text if text and load_json(split(text)[1]) == self[name] else _as_json(self[name])


class _BaseStandIn:
    """What a stand-in is told beforehand, and what it has seen."""

    _run: Run

    def __init__(
        self,
        *,
        steps: Mapping[str, Any] | None = None,
        signals: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        tenant: str | None = None,
        attempt: int = 1,
        failures: int = 0,
        is_last_attempt: bool = False,
        meta: Mapping[str, Any] | None = None,
        arguments: Mapping[str, Any] | None = None,
        id: UUID | None = None,
        kind: str = "test",
        conn: Any = None,
        files: Files | None = None,
    ) -> None:
        """`steps` answers `step`, `once` and `gather` calls by name, as if an earlier run had finished them.

        `signals` answers `wait_for`: a dict, or pairs of name and value if a name comes more than once.
        """
        self.steps = _Steps(steps or {})  # gains each value that is recorded, as plain JSON
        self.signals = list(signals.items() if isinstance(signals, Mapping) else signals)  # those not taken yet
        self.sleeps: dict[str, float] = {}
        self.acquired: dict[str, tuple[str, float]] = {}  # the limit's name and the cost, by the call's name
        self.children: dict[str, list[Job[Any]]] = {}
        self.streams: dict[str, list[Any]] = {}  # the values emitted under each name
        self.progress_reports: list[Report] = []

        task = App().task(kind)(_async_task if isinstance(self, AsyncContext) else _sync_task)
        run = self._run = _Run(
            task,
            str(id or uuid4()),
            0,
            validation.integer("attempt", attempt, 1),
            tenant,
            noting(self.progress_reports),
        )
        run.conn, run.store = conn, files
        failures = validation.integer("failures", failures, 0)
        run.extras = {"failures": failures, "attempts": failures + (1 if is_last_attempt else 2)}
        run.meta = encode_meta(meta) if meta else None
        self._arguments: Mapping[str, Any] = arguments or {}
        run.journal = Journal(run, _Storage(self))
        run.trunk = None if task.is_async else threading.get_ident()
        run.bystanders = {each for each in _tasks_on_this_loop() if each is not asyncio.current_task()}

    def _emit(self, name: str, value: object) -> None:
        codec = streams.codec()
        self.streams.setdefault(streams.checked_name(name), []).append(codec.decode(codec.encode(value)))

    @property
    def _conn(self) -> Any:
        if self._run.conn is None:
            raise AssertionError("the task uses ctx.conn: give the stand-in a connection or a mock, as conn=")
        return self._run.conn


class StandIn(_BaseStandIn, Context):
    """A context for calling a sync task in a test. Steps run, sleeps end at once, and files go to a temporary store.

    See docs/how-to/testing.md.
    """


class AsyncStandIn(_BaseStandIn, AsyncContext):
    """A `StandIn` for an async task."""


def _sync_task(ctx: Context) -> None: ...


async def _async_task(ctx: AsyncContext) -> None: ...


class _Run(Run):
    store: Files | None
    bystanders: set[asyncio.Task[Any]]  # the test's own

    @property
    def branches(self) -> set[Any]:  # type: ignore[override]
        return _tasks_on_this_loop() - self.bystanders

    @property
    def pool(self) -> Pool:
        return AsyncPool("") if self.task.is_async else BlockingPool("")  # only ever to sleep

    @cached_property
    def files(self) -> Files:
        if self.store is None:
            folder = tempfile.mkdtemp(prefix="surefoot-files-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self.store = Files(folder)
        return self.store.for_tenant(self.tenant)


class _Storage:
    """No time passes here: signals come in the order given, and after them sleeps and timeouts, the shortest first."""

    pace = 0.0

    def __init__(self, stand_in: _BaseStandIn) -> None:
        self._stand_in = stand_in
        self._places: dict[str, Place] = {}
        self._timeouts: dict[Key, float | None] = {}

    async def load(self, *, again: bool = False) -> History:
        self._places = {name: Place(position) for position, name in enumerate(self._stand_in.steps, 1)}
        steps = {(name, 0): Step("step", "done", None, place) for name, place in self._places.items()}
        return History(steps, has_spent=False)

    def recall(self, key: Key, call: str) -> Step | None:
        if call in ("step", "once") and key[0] in self._stand_in.steps:
            return Step(call, "done", None, self._places.get(key[0], NOWHERE))
        return None

    async def read(self, name: str, step: Step) -> str:
        if step.value is not None:
            return step.value
        self._given(name)
        return self._stand_in.steps.text_of(name)

    async def set_marker(self, name: str) -> None:
        pass

    def running(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    async def close(self, name: str, end: str | Failure, seconds: float, place: Place) -> None:
        if isinstance(end, str):
            self._stand_in.steps.store(name, end)

    async def mark_passed(self, names: set[str], *, passed: bool) -> None:
        pass

    async def limit_wait(self, key: Key, timeouts: list[float]) -> None:
        pass

    async def wait(self, key: Key, call: str, seconds: float | None, place: Place) -> Step:
        self._timeouts[key] = seconds
        if call == "sleep":
            self._stand_in.sleeps[key[0]] = seconds or 0.0
        if place is NOWHERE:
            return Step(call, "open", None)
        if call in ("sleep", "step"):
            return Step(call, "done", None)
        if (index := self._next_signal(key[0])) is not None:
            return Step(call, "done", _as_json(self._stand_in.signals.pop(index)[1]))
        return Step(call, "open" if seconds is None else "failed", None)

    async def gather(self, name: str, children: list[Job[Any]], place: Place, *, tolerant: bool) -> Step:
        self._stand_in.children.setdefault(name, children)
        self._timeouts[name, 0] = 0.0
        return Step("gather", "open" if place is NOWHERE else "done", None)

    async def acquire(self, name: str, demand: Demand, place: Place) -> Step:
        if demand.cost > demand.rate:
            return Step("acquire", "refused", str(demand.rate))
        self._stand_in.acquired[name] = demand.limit, demand.cost
        self._timeouts[name, 0] = 0.0
        return Step("acquire", "open" if place is NOWHERE else "done", None)

    async def results(self, name: str, failures: Mapping[int, Exception]) -> list[Any]:
        count = len(self._stand_in.children[name])
        results = self._given(name) if name in self._stand_in.steps else []
        if not isinstance(results, list) or len(results) != count:
            raise AssertionError(
                f"a stand-in runs no children: give it their {count} result(s), as steps={{{name!r}: [...]}}"
            )
        return results

    async def due(self, waits: list[Key]) -> dict[Key, float]:
        sent = {key: index for key in waits if (index := self._next_signal(key[0])) is not None}
        timed = {key: seconds for key in waits if (seconds := self._timeouts[key]) is not None}
        first = sent or timed
        return {min(first, key=first.__getitem__): 0.0} if first else {}

    async def suspend(self, waits: list[Key]) -> None:
        raise AssertionError(f"the task would wait for ever: give the stand-in signals={{{waits[0][0]!r}: ...}}")

    async def blame(self, names: set[str]) -> None:
        pass

    async def restore_attempts(self, guessed_at: Key | None) -> None:
        pass

    def _given(self, name: str) -> Any:
        if isinstance(value := self._stand_in.steps[name], BaseException):
            raise value
        return value

    def _next_signal(self, name: str) -> int | None:
        return next((index for index, (sent, _) in enumerate(self._stand_in.signals) if sent == name), None)


def _tasks_on_this_loop() -> set[asyncio.Task[Any]]:
    try:
        return asyncio.all_tasks()
    except RuntimeError:  # there is none
        return set()


def _as_json(value: object) -> str:
    return untyped("a stand-in's value").encode(value)
