"""Contexts for calling a task's function with no database. The rules of durable calls are the real ones."""

import shutil
import tempfile
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property
from typing import Any
from uuid import UUID, uuid4

from surefoot import checks
from surefoot.app import App
from surefoot.content import untyped
from surefoot.context import AsyncContext, Context
from surefoot.db import steps as calls
from surefoot.db.jobs import load_json
from surefoot.db.pool import AsyncPool, BlockingPool, Pool
from surefoot.db.steps import Step
from surefoot.files import Files
from surefoot.journal import Journal
from surefoot.options import Job
from surefoot.run import Run
from surefoot.serialization.annotated import split
from surefoot.testing.progress import Report, noting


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


class _Record:
    """What a stand-in is told beforehand, and what it has seen."""

    _run: Run

    def __init__(
        self,
        *,
        steps: Mapping[str, Any] | None = None,
        signals: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        tenant: str | None = None,
        attempt: int = 1,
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
        self.children: dict[str, list[Job[Any]]] = {}
        self.progress_reports: list[Report] = []

        task = App().task(kind)(_async_task if isinstance(self, AsyncContext) else _sync_task)
        run = self._run = _Run(
            task, str(id or uuid4()), 0, checks.integer("attempt", attempt, 1), tenant, noting(self.progress_reports)
        )
        run.conn, run.store = conn, files
        run.journal = _Journal(run, self)

    @property
    def _conn(self) -> Any:
        if self._run.conn is None:
            raise AssertionError("the task uses ctx.conn: give the stand-in a connection or a mock, as conn=")
        return self._run.conn


class StandIn(_Record, Context):
    """For a sync task. Steps run, sleeps end at once, and files go to a temporary store."""


class AsyncStandIn(_Record, AsyncContext):
    """For an async task."""


def _sync_task(ctx: Context) -> None: ...


async def _async_task(ctx: AsyncContext) -> None: ...


class _Run(Run):
    store: Files | None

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


class _Journal(Journal):
    def __init__(self, run: Run, record: _Record) -> None:
        super().__init__(run)
        self._record = record

    async def gather(self, name: str, jobs: Iterable[Job[Any]]) -> list[Any]:
        with self._call("gather", name), self._failing("error", name):
            children = self._record.children[name] = list(self._adopt(jobs))
        results = self._record.steps.get(name, None if children else [])
        if isinstance(results, BaseException):
            raise results
        if not isinstance(results, list) or len(results) != len(children):
            raise AssertionError(
                f"a stand-in runs no children: give it their {len(children)} result(s), as steps={{{name!r}: [...]}}"
            )
        return results

    async def _recall(self, key: tuple[str, int]) -> Step | None:
        name, call = key[0], self._calls[key[0]]
        if call not in ("step", "once") or name not in self._record.steps:
            return None
        if isinstance(value := self._record.steps[name], BaseException):
            raise value
        return Step(call, "done", self._record.steps.text_of(name))

    async def _ask(self, call: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        if call is calls.wait:
            return self._answer(*arguments)
        if call is calls.close and arguments[1] is not None:
            self._record.steps.store(arguments[0], arguments[1])
        return True

    def _answer(self, name: str, turn: int, call: str, seconds: float | None) -> Step:
        if call == "sleep":
            self._record.sleeps[name] = seconds or 0.0
            return Step(call, "done", None)
        for position, (sent, value) in enumerate(self._record.signals):
            if sent == name:
                del self._record.signals[position]
                return Step(call, "done", _as_json(value))
        if seconds is None:
            raise AssertionError(f"the task would wait for ever: give the stand-in signals={{{name!r}: ...}}")
        return Step(call, "failed", None)


def _as_json(value: object) -> str:
    return untyped("a stand-in's value").encode(value)
