"""Storing how runs ended, in batches, and logging what the database made of it."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from time import monotonic
from typing import Any, NamedTuple

from surefoot._common import logs
from surefoot._db import runs
from surefoot._db.session import Session
from surefoot._worker.claiming import batches
from surefoot._worker.claiming.claims import Claim
from surefoot._worker.joblog import failures
from surefoot._worker.joblog.tails import Tails
from surefoot._worker.loops import Bell, Bells
from surefoot._worker.protocol import COMMITTED, SUCCEEDED
from surefoot._worker.supervisor.refusals import narrow, refusal_of, substitutes

log = logging.getLogger("surefoot")

Success = tuple[int, str, str, float, Claim]  # its token and id, to sort by, then its result and seconds
Progress = tuple[tuple[str, int], str]  # by a job's id and its run's token
Count = Callable[[list[Claim], str, list[float]], None]  # told of like runs, their outcome and seconds

_BYTES_PER_CALL = 8 * 1024 * 1024
_REPORTS_PER_CALL = 1000
_WORTH_A_COMMIT = 64
_LINGER = 0.001
_TRY_AGAIN_AFTER = 1.0
_STUCK_AFTER = 3.0
_QUEUED_AS = {"snoozed": "snoozed", "suspended": "waiting"}
_LEVELS = {"retry": logging.WARNING, "stale": logging.WARNING, "failed": logging.ERROR, "uncertain": logging.ERROR}
_ENDED = (
    "job %(job_id)s ended outcome=%(outcome)s kind=%(kind)s attempt=%(attempt)d "
    "wait=%(wait).3fs duration=%(duration).3fs"
)


class End(NamedTuple):
    claim: Claim
    ending: str
    detail: Any  # a `runs.Report`, or the result of a success
    seconds: float


class Completer:
    """Keeps each end until it is stored, through any outage. The token makes a repeated call count once."""

    def __init__(
        self,
        session: Session,
        bells: Bells,
        *,
        log_content: bool,
        more_soon: Callable[[], bool] = lambda: False,  # whether more reports are just about to come
        saw_ends: Callable[[list[Claim]], None] = lambda _: None,  # told of runs whose code has started
        count: Count | None = None,
    ) -> None:
        self._session = session
        self._bells = bells
        self._more_soon = more_soon
        self._saw_ends = saw_ends
        self._count = count
        self._details = ("code", "origin", "result", "error") if log_content else ("code", "origin")
        self._bell = Bell()
        self._progress: dict[tuple[str, int], str] = {}
        self.tails = Tails(session)
        self._successes: list[Success] = []
        self._others: list[End] = []
        self._set_aside: list[End] = []  # refused, and so stored one by one
        self._try_again_at = 0.0
        self._trying_since = math.inf

    def __len__(self) -> int:
        return len(self._successes) + len(self._others) + len(self._set_aside)

    def __iter__(self) -> Iterator[Claim]:
        yield from (end.claim for end in chain(self._others, self._set_aside))
        yield from (success[-1] for success in self._successes)

    def add_successes(self, successes: list[Success]) -> int:
        """Gives the size of their results."""
        self._successes += successes
        self._saw_ends([success[-1] for success in successes])
        self._bell.ring()
        return _size(successes)

    def add(self, claim: Claim, ending: str, detail: Any, seconds: float = 0.0) -> None:
        if claim.members:
            self._add_batch(claim, ending, detail, seconds)
            return
        if ending == "unstarted" and claim.has_run:
            ending = "snoozed"  # which spends nothing either, but counts the run
        if ending not in ("unstarted", "held"):
            self._saw_ends([claim])
        if claim.lines_logged:
            self.tails.hurry()
            self._bell.ring()
        if ending == COMMITTED:
            self._tell(claim, SUCCEEDED, seconds, {})
            self._on_settled(claim.group.frees_others)
        else:
            self._others.append(End(claim, ending, detail, seconds))
            self._bell.ring()

    def _add_batch(self, head: Claim, ending: str, detail: Any, seconds: float) -> None:
        successes: list[Success] = []
        with logs.together():
            for member, its_ending, its_detail in batches.unfold(head, ending, detail):
                if its_ending == SUCCEEDED:
                    successes.append((member.token, member.id, its_detail, seconds, member))
                else:
                    self.add(member, its_ending, its_detail, seconds)
        self.add_successes(successes)

    def add_progress(self, claim: Claim, progress: str) -> None:
        for job in claim.jobs:
            self._progress[job.id, job.token] = progress
        self._bell.ring()

    def add_line(self, claim: Claim, line: str) -> None:
        if not self.tails:
            self._bell.ring()
        self.tails.add(claim, line)

    @property
    def is_stuck(self) -> bool:
        """Whether some end has been waiting to be stored for longer than a healthy database takes."""
        return bool(self._set_aside) or monotonic() - self._trying_since > _STUCK_AFTER

    async def settle(self) -> None:
        if not (self._progress or self._successes or self._others):
            patience = _TRY_AGAIN_AFTER if self._set_aside else None
            await self._bell.wait(self.tails.due_in() if self.tails else patience)
        while len(self) < _WORTH_A_COMMIT and self._more_soon():
            await self._bell.wait(_LINGER)
        self._trying_since = min(self._trying_since, monotonic())
        successes, others = self._next_successes(), self._others[:_REPORTS_PER_CALL]
        if self.tails and (successes or others or not self.tails.due_in()):
            await self.tails.store()  # so that whoever sees a run's end finds its lines
        # Progress goes first, since only a running job takes it.
        await narrow(list(self._progress.items()), self._settle_progress, self._drop_progress)
        await narrow(successes, self._settle_successes, self._on_success_refused)
        await narrow(others, self._settle_others, self._on_other_refused)
        if self._set_aside and monotonic() >= self._try_again_at:
            await self._settle_set_aside()
        self._trying_since = math.inf

    async def _settle_progress(self, progress: list[Progress]) -> None:
        await runs.save_progress(self._session, [(*run, value) for run, value in progress])
        self._forget_progress(progress)

    def _drop_progress(self, progress: Progress, error: Exception) -> None:
        log.warning("the progress of job %s was refused: %s", progress[0][0], logs.trouble(error))
        self._forget_progress([progress])

    def _forget_progress(self, progress: list[Progress]) -> None:
        for run, value in progress:
            if self._progress[run] is value:  # newer may have come meanwhile
                del self._progress[run]

    async def _settle_successes(self, oldest: list[Success]) -> None:
        freed_jobs = await self._store_successes(oldest)
        del self._successes[: len(oldest)]
        self._on_settled(freed_jobs)

    async def _settle_others(self, oldest: list[End]) -> None:
        await self._store_others(oldest)
        del self._others[: len(oldest)]
        self._on_settled(True)

    def _on_settled(self, freed_jobs: bool) -> None:
        self._bells.on_capacity()
        if freed_jobs:
            self._bells.wake_all()

    def _on_success_refused(self, oldest: Success, _: Exception) -> None:
        result, seconds, claim = self._successes.pop(0)[2:]
        self._put_aside(End(claim, SUCCEEDED, result, seconds))

    def _on_other_refused(self, oldest: End, _: Exception) -> None:
        del self._others[0]
        self._put_aside(oldest)

    def _put_aside(self, end: End) -> None:
        self._set_aside.append(end)
        self._try_again_at = 0.0

    async def _settle_set_aside(self) -> None:
        for end in self._set_aside[:]:
            if await self._store_somehow(*end):
                self._set_aside.remove(end)
                self._on_settled(True)
        if self._set_aside and not self._try_again_at:
            log.error("the database refuses any end of job %s: trying on", self._set_aside[-1][0].id)
        self._try_again_at = monotonic() + _TRY_AGAIN_AFTER

    async def _store_somehow(self, claim: Claim, ending: str, detail: Any, seconds: float) -> bool:
        """Store an end as it is, or else a substitute. If neither is taken, the fault may not be the job's."""
        if ending == SUCCEEDED:
            refusal = await refusal_of(self._store_successes([(claim.token, claim.id, detail, seconds, claim)]))
        else:
            refusal = await refusal_of(self._store_others([End(claim, ending, detail, seconds)]))
        if refusal is None:
            return True
        for substitute in substitutes(ending, claim.route.task["guarantee"], refusal):
            if await refusal_of(self._store_others([End(claim, *substitute, seconds)])) is None:
                return True
        return False

    def _next_successes(self) -> list[Success]:
        chosen = self._successes[:]
        while len(chosen) > 1 and _size(chosen) > _BYTES_PER_CALL:
            del chosen[len(chosen) // 2 :]
        return chosen

    async def _store_successes(self, successes: list[Success]) -> bool:
        """Gives whether that may have freed other jobs."""
        groups: list[Any] = [[*zip(*group, strict=True)] for _, group in groupby(sorted(successes), _token)]
        stale = set(
            await runs.succeed(self._session, [(tokens[0], ids, results) for tokens, ids, results, *_ in groups])
        )
        if stale:
            for _, job_id, result, seconds, claim in successes:
                self._tell(claim, "stale" if job_id in stale else SUCCEEDED, seconds, {"result": result})
            return True
        if self._count:
            for *_, seconds, claims in groups:  # a group at a time, which is what keeps metrics cheap
                self._count(claims, SUCCEEDED, [*seconds])
        if log.isEnabledFor(logging.INFO):
            with logs.together():
                for _, _, result, seconds, claim in successes:
                    self._log(claim, SUCCEEDED, seconds, {"result": result})
        return any(claims[0].group.frees_others for *_, claims in groups)

    async def _store_others(self, ends: list[End]) -> None:
        in_transaction = [
            (end.claim.id, end.claim.token)
            for end in ends
            if end.claim.route.task["guarantee"] == "transactional" and end.ending != "unstarted"
        ]
        if in_transaction:
            await runs.abort_runs(self._session, in_transaction)
        if limits := [(claim.id, claim.token, claim.batch_limit) for claim, *_ in ends if claim.batch_limit]:
            await runs.limit_batches(self._session, limits)
        reports = [runs.Report(id=end.claim.id, token=end.claim.token, ending=end.ending) | end.detail for end in ends]
        states = await runs.settle(self._session, reports)
        with logs.together():
            for claim, ending, detail, seconds in ends:
                if ending != "unstarted" or detail:
                    state, code = states.get(claim.id, ("stale", None))
                    outcome = _QUEUED_AS.get(ending, "retry") if state == "queued" else state
                    self._tell(claim, outcome, seconds, detail | {"code": code}, started=ending != "unstarted")
                    if _is_unseen_failure(ending, outcome, detail):
                        failures.announce(claim.id, claim.route.task["kind"], claim.group.attempt, code)

    def _tell(self, claim: Claim, outcome: str, seconds: float, detail: dict[str, Any], started: bool = True) -> None:
        if self._count and started:
            self._count([claim], outcome, [seconds])
        self._log(claim, outcome, seconds, detail)

    def _log(self, claim: Claim, outcome: str, seconds: float, detail: dict[str, Any]) -> None:
        level = _LEVELS.get(outcome, logging.INFO)
        if not log.isEnabledFor(level):
            return
        message = _ENDED
        fields = {
            "job_id": claim.id,
            "outcome": outcome,
            "kind": claim.group.route.task["kind"],
            "attempt": claim.group.attempt,
            "wait": claim.waited,
            "duration": seconds,
        }
        for name in self._details:
            if detail.get(name):
                message += "\n%(error)s" if name == "error" else f" {name}=%({name})s"
                fields[name] = logs.word(detail[name]) if name == "code" else detail[name]
        logs.log_often(level, message, fields)


def _is_unseen_failure(ending: str, outcome: str, detail: dict[str, Any]) -> bool:
    """A run that was only interrupted, or was in a process with the one that crashed, has not failed."""
    has_failed = outcome in ("failed", "uncertain") or (outcome == "retry" and ending in ("error", "killer"))
    return has_failed and "origin" not in detail


_token, _result = itemgetter(0), itemgetter(2)


def _size(successes: Iterable[Success]) -> int:
    return sum(map(len, map(_result, successes)))
