"""Simulated crashes: a run is cut off from the database and unwound, and then reported as a dead runner's would be."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from surefoot._client.options import Job
from surefoot._db.session import blocking
from surefoot._db.steps import Demand, Failure, Key, Place, Step
from surefoot._run.run import Run
from surefoot._run.steps import DatabaseStorage, Journal
from surefoot.errors import WrongState


class Crash(BaseException):
    """No `Exception`, so that the task's own handlers let it pass."""


@dataclass(frozen=True)
class Plan:
    """Where a task's next run that gets so far will crash. With no step named, as its function returns."""

    kind: str
    during: str | None
    after: str | None

    def __str__(self) -> str:
        if self.during or self.after:
            return f"{self.kind} {'during' if self.during else 'after'} step {self.during or self.after!r}"
        return f"{self.kind} as it returns"


class Fuse:
    """Can crash one run. It takes each plan that it carries out from the list."""

    def __init__(self, run: Run, plans: list[Plan]) -> None:
        self.blown = False
        self._run = run
        self._plans = plans
        if any(plan.kind == run.task.kind and (plan.during or plan.after) for plan in plans):
            run.journal = Journal(run, _FusedStorage(run, self))

    def passing(self, *, during: str | None = None, after: str | None = None) -> None:
        if not self.blown and (here := Plan(self._run.task.kind, during, after)) in self._plans:
            self._plans.remove(here)
            self.blow()

    def blow(self) -> NoReturn:
        if self._run.emitter:  # so that every such test sees the same chunks
            blocking(self._run.emitter.flush(block=True))
        self.blown = self._run.stopped = True
        self._run.token = -1  # so whatever the task's handlers go on to do, the database takes none of it
        if self._run.task.is_async:  # its other branches die with it
            for task in {self._run.trunk, *(self._run.branches or ())} - {None}:
                task.get_loop().call_soon_threadsafe(task.cancel)
        raise Crash


class _FusedStorage(DatabaseStorage):
    def __init__(self, run: Run, fuse: Fuse) -> None:
        super().__init__(run)
        self._fuse = fuse

    async def close(self, name: str, end: str | Failure, seconds: float, place: Place) -> None:
        self._fuse.passing(during=name)
        await super().close(name, end, seconds, place)
        if isinstance(end, str):
            self._fuse.passing(after=name)

    async def wait(self, key: Key, call: str, seconds: float | None, place: Place) -> Step:
        wait = await super().wait(key, call, seconds, place)
        return wait if call == "step" else self._after(key[0], wait)

    async def gather(self, name: str, children: list[Job[Any]], place: Place, *, tolerant: bool) -> Step:
        return self._after(name, await super().gather(name, children, place, tolerant=tolerant))

    async def acquire(self, name: str, demand: Demand, place: Place) -> Step:
        return self._after(name, await super().acquire(name, demand, place))

    def _after(self, name: str, wait: Step) -> Step:
        if wait.state != "open":
            self._fuse.passing(after=name)
        return wait


current_fuse: ContextVar[Fuse] = ContextVar("current_fuse")


def crash(*args: Any, **kwargs: Any) -> None:
    """Crash the job that `drain()` is running, here. It takes any arguments, so it can be a mock's `side_effect`."""
    if (fuse := current_fuse.get(None)) is None:
        raise WrongState("crash() was called outside a job that drain() runs: pass it as a side effect, uncalled")
    fuse.blow()
