"""One action on all the jobs that match a filter: pick them first, then work through those very jobs."""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from surefoot._admin.matches import Matches, in_batches
from surefoot._admin.words import counted
from surefoot._db import jobs
from surefoot._db.actions import Verb
from surefoot._db.session import Session
from surefoot._states import State

_BATCH = 1000

Call = Callable[[Session, list[str]], Coroutine[Any, Any, list[str]]]  # gives the jobs that it applied to


@dataclass(frozen=True)
class Action:
    verb: str
    past: str
    states: list[State]  # those that it applies to
    warning: str = ""
    refusal: str = "they changed at that very moment"
    scope: dict[str, Any] = field(default_factory=dict)

    def narrow(self, where: Mapping[str, Any]) -> dict[str, Any]:
        """The filter for those jobs among `where` that this applies to."""
        return {"states": self.states, **self.scope, **where}


_ERASED = "a job whose content has been erased cannot run again, so enqueue it anew"
ACTIONS: dict[Verb, Action] = {
    "cancel": Action("cancel", "Cancelled", [state for state in State if not state.ended]),
    "retry": Action("retry", "Retried", [State.FAILED, State.CANCELLED], refusal=_ERASED),
    "force": Action(
        "retry",
        "Retried",
        [State.FAILED, State.CANCELLED, State.UNCERTAIN],
        "An uncertain job may already have had its effect, which would then repeat.",
        _ERASED,
    ),
    "succeeded": Action("resolve", "Resolved", [State.UNCERTAIN], "Each will count as succeeded."),
    "failed": Action("resolve", "Resolved", [State.UNCERTAIN], "Each will count as failed."),
    "delete": Action(
        "delete",
        "Deleted",
        [state for state in State if state.ended],
        "This cannot be undone, and their descendants go with them.",
        "a job can be deleted once it and its descendants have ended",
        {"parent_id": None},  # a child goes only with its parent
    ),
}


@dataclass
class Sweep:
    """An action under way. Each batch is a transaction, so that no worker waits long for one of its jobs."""

    action: Action
    call: Call
    where: Mapping[str, Any]
    batches: list[str] = field(default_factory=list)  # ids with commas: less than half the memory of lists
    total: int = 0
    done: int = 0
    changed: int = 0
    refused: int = 0

    async def pick(self, session: Session) -> None:
        matches = Matches(self.where)
        while ids := await matches.read_on(session):
            self.batches += map(",".join, in_batches(ids, _BATCH))
            self.total += len(ids)
        self.batches.reverse()  # the oldest first, so that retried jobs keep their order

    async def apply(self, session: Session, batch: str) -> None:
        ids = batch.split(",")
        current = await jobs.find(session, {**self.where, "ids": ids}, None, len(ids))
        accepted = await self.call(session, current)
        self.done += len(accepted)
        self.changed += len(ids) - len(current)
        self.refused += len(current) - len(accepted)

    @property
    def report(self) -> str:
        part = "" if self.done == self.total else f"{self.done:,} of "
        report = f"{self.action.past} {part}{counted(self.total, 'job')}."
        return f"{report} {self.changed:,} no longer matched." if self.changed else report
