"""Storing how runs ended, in batches, and logging what the database made of it."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

from surefoot import logs
from surefoot.db import runs
from surefoot.db.session import Session
from surefoot.worker.protocol import COMMITTED, SUCCEEDED
from surefoot.worker.supervisor.claims import Claim
from surefoot.worker.supervisor.loops import Bell

log = logging.getLogger("surefoot")

End = tuple[Claim, str, Any, float]  # with a report's ending, detail and seconds

_BYTES_PER_CALL = 16 * 1024 * 1024
_REPORTS_PER_CALL = 1000
_ENDED = (
    "job %(job_id)s ended outcome=%(outcome)s kind=%(kind)s attempt=%(attempt)d "
    "wait=%(wait).3fs duration=%(duration).3fs"
)


class Settler:
    """Keeps each end until it is stored, through any outage. The token makes a repeated call count once."""

    def __init__(self, session: Session, on_settled: Callable[[list[End]], None], *, log_content: bool) -> None:
        self._session = session
        self._on_settled = on_settled
        self._log_content = log_content
        self._bell = Bell()
        self._progress: dict[tuple[str, int], str] = {}
        self._successes: list[End] = []
        self._others: list[End] = []

    def __len__(self) -> int:
        return len(self._successes) + len(self._others)

    def __iter__(self) -> Iterator[Claim]:
        return (end[0] for end in self._successes + self._others)

    def add_successes(self, ends: list[End]) -> None:
        self._successes += ends
        self._bell.ring()

    def add(self, claim: Claim, ending: str, detail: Any, seconds: float = 0.0) -> None:
        if ending == COMMITTED:
            self._log(claim, SUCCEEDED, seconds, {})
            self._on_settled([(claim, ending, detail, seconds)])
            return
        (self._successes if ending == SUCCEEDED else self._others).append((claim, ending, detail, seconds))
        self._bell.ring()

    def add_progress(self, claim: Claim, progress: str) -> None:
        self._progress[claim.id, claim.token] = progress
        self._bell.ring()

    async def settle(self) -> None:
        if not (self._progress or self._successes or self._others):
            await self._bell.wait()
        successes, others = _first_successes(self._successes), self._others[:_REPORTS_PER_CALL]
        if progress := dict(self._progress):  # first, since only a running job takes progress
            await runs.save_progress(self._session, [(*run, value) for run, value in progress.items()])
            self._progress = {run: value for run, value in self._progress.items() if progress.get(run) is not value}
        if successes:
            await self._store_successes(successes)
            del self._successes[: len(successes)]
            self._on_settled(successes)
        if others:
            await self._store_others(others)
            del self._others[: len(others)]
            self._on_settled(others)

    async def _store_successes(self, ends: list[End]) -> None:
        stale = set(
            await runs.succeed(self._session, [(claim.id, claim.token, result) for claim, _, result, _ in ends])
        )
        if stale or log.isEnabledFor(logging.INFO):
            for claim, _, result, seconds in ends:
                self._log(claim, "stale" if claim.id in stale else SUCCEEDED, seconds, {"result": result})

    async def _store_others(self, ends: list[End]) -> None:
        in_transaction = [
            (claim.id, claim.token)
            for claim, ending, _, _ in ends
            if claim.lane.task["guarantee"] == "transactional" and ending != "unstarted"
        ]
        if in_transaction:
            await runs.abort_runs(self._session, in_transaction)
        reports = [
            {"id": claim.id, "token": claim.token, "ending": ending, **detail} for claim, ending, detail, _ in ends
        ]
        states = await runs.settle(self._session, reports)
        for claim, ending, detail, seconds in ends:
            if ending == "unstarted" and not detail:
                continue
            state, code = states.get(claim.id, ("stale", None))
            outcome = (
                state if state != "queued" else {"snoozed": "snoozed", "suspended": "waiting"}.get(ending, "retry")
            )
            self._log(claim, outcome, seconds, detail | {"code": code})

    def _log(self, claim: Claim, outcome: str, seconds: float, detail: dict[str, Any]) -> None:
        level = _LEVELS.get(outcome, logging.INFO)
        if not log.isEnabledFor(level):
            return
        message = _ENDED
        fields = {
            "job_id": claim.id,
            "outcome": outcome,
            "kind": claim.lane.task["kind"],
            "attempt": claim.attempt,
            "wait": claim.waited,
            "duration": seconds,
        }
        for name in ("code", "origin", "result", "error") if self._log_content else ("code", "origin"):
            if detail.get(name):
                message += "\n%(error)s" if name == "error" else f" {name}=%({name})s"
                fields[name] = logs.word(detail[name]) if name == "code" else detail[name]
        logs.emit(log, level, message, fields)


_LEVELS = {"retry": logging.WARNING, "stale": logging.WARNING, "failed": logging.ERROR, "uncertain": logging.ERROR}


def _first_successes(ends: list[End]) -> list[End]:
    count = len(ends)
    while count > 1 and sum([len(end[2]) for end in ends[:count]]) > _BYTES_PER_CALL:
        count //= 2
    return ends[:count]
