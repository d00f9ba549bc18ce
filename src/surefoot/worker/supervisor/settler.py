"""Storing how runs ended, in batches, and logging what the database made of it."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from time import monotonic
from typing import Any

from surefoot import logs
from surefoot.db import runs
from surefoot.db.session import RECORD_SEPARATOR, Session
from surefoot.worker.protocol import COMMITTED, SUCCEEDED
from surefoot.worker.supervisor.claims import Bundle, Claim
from surefoot.worker.supervisor.loops import Bell
from surefoot.worker.supervisor.refusals import narrow, refusal_of, substitutes

log = logging.getLogger("surefoot")

End = tuple[Claim, str, Any, float]  # with a report's ending, detail and seconds
Success = tuple[str, str, float]  # a job's id, its result, and the seconds it took
Successes = dict[Bundle, list[Success]]
Progress = tuple[tuple[str, int], str]  # by a job's id and its run's token

_BYTES_PER_CALL = 8 * 1024 * 1024
_REPORTS_PER_CALL = 1000
_WORTH_A_COMMIT = 64
_LINGER = 0.001
_TRY_AGAIN_AFTER = 1.0
_STUCK_AFTER = 3.0
_LEVELS = {"retry": logging.WARNING, "stale": logging.WARNING, "failed": logging.ERROR, "uncertain": logging.ERROR}
_ENDED = (
    "job %(job_id)s ended outcome=%(outcome)s kind=%(kind)s attempt=%(attempt)d "
    "wait=%(wait).3fs duration=%(duration).3fs"
)


class Settler:
    """Keeps each end until it is stored, through any outage. The token makes a repeated call count once."""

    more_soon: Callable[[], bool] = staticmethod(lambda: False)  # whether more reports are just about to come
    count: Callable[[Bundle, str, list[float]], None] | None = None  # told of runs: their outcome, and each's seconds

    def __init__(self, session: Session, on_settled: Callable[[bool], None], *, log_content: bool) -> None:
        self._session = session
        self._on_settled = on_settled  # told whether that may have freed other jobs
        self._details = ("code", "origin", "result", "error") if log_content else ("code", "origin")
        self._bell = Bell()
        self._progress: dict[tuple[str, int], str] = {}
        self._successes: Successes = {}
        self._success_count = 0
        self._passed_over: set[Bundle] = set()
        self._others: list[End] = []
        self._set_aside: list[End] = []  # refused, and so stored one by one
        self._try_again_at = 0.0
        self._trying_since = math.inf

    def __len__(self) -> int:
        return self._success_count + len(self._others) + len(self._set_aside)

    def __iter__(self) -> Iterator[Claim]:
        yield from (end[0] for end in chain(self._others, self._set_aside))
        for bundle, successes in self._successes.items():
            yield from (Claim(bundle, success[0]) for success in successes)

    def add_successes(self, successes: Successes) -> int:
        """Gives the size of their results."""
        for bundle, more in successes.items():
            self._successes.setdefault(bundle, []).extend(more)
        self._success_count += sum(map(len, successes.values()))
        self._bell.ring()
        return _size(chain.from_iterable(successes.values()))

    def add(self, claim: Claim, ending: str, detail: Any, seconds: float = 0.0) -> None:
        if ending == COMMITTED:
            self._tell(claim, SUCCEEDED, seconds, {})
            self._on_settled(not claim.bundle.plain)
        else:
            self._others.append((claim, ending, detail, seconds))
            self._bell.ring()

    def add_progress(self, claim: Claim, progress: str) -> None:
        self._progress[claim.id, claim.token] = progress
        self._bell.ring()

    @property
    def is_stuck(self) -> bool:
        """Whether some end has been waiting to be stored for longer than a healthy database takes."""
        return bool(self._set_aside) or monotonic() - self._trying_since > _STUCK_AFTER

    async def settle(self) -> None:
        if not (self._progress or self._successes or self._others):
            await self._bell.wait(_TRY_AGAIN_AFTER if self._set_aside else None)
        while len(self) < _WORTH_A_COMMIT and self.more_soon():
            await self._bell.wait(_LINGER)
        self._trying_since = min(self._trying_since, monotonic())
        successes = [(bundle, success) for bundle, ended in self._next_successes().items() for success in ended]
        others = self._others[:_REPORTS_PER_CALL]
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

    async def _settle_successes(self, oldest: list[tuple[Bundle, Success]]) -> None:
        successes: Successes = {}
        for bundle, success in oldest:
            successes.setdefault(bundle, []).append(success)
        await self._store_successes(successes)
        self._forget(successes)
        self._on_settled(not all(bundle.plain for bundle in successes))

    async def _settle_others(self, oldest: list[End]) -> None:
        await self._store_others(oldest)
        del self._others[: len(oldest)]
        self._on_settled(True)

    def _on_success_refused(self, oldest: tuple[Bundle, Success], _: Exception) -> None:
        bundle, (job_id, result, seconds) = oldest
        self._forget({bundle: [oldest[1]]})
        self._put_aside((Claim(bundle, job_id), SUCCEEDED, result, seconds))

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
            refusal = await refusal_of(self._store_successes({claim.bundle: [(claim.id, detail, seconds)]}))
        else:
            refusal = await refusal_of(self._store_others([(claim, ending, detail, seconds)]))
        if refusal is None:
            return True
        for substitute in substitutes(ending, claim.lane.task["guarantee"], refusal):
            if await refusal_of(self._store_others([(claim, *substitute, seconds)])) is None:
                return True
        return False

    def _next_successes(self) -> Successes:
        """A bundle is stored much faster whole, so while there are whole ones, a partial one may sit out one turn."""
        partial = {bundle for bundle, successes in self._successes.items() if len(successes) < bundle.row_size}
        self._passed_over = partial - self._passed_over if len(partial) < len(self._successes) else set()
        chosen = [(bundle, ended[:]) for bundle, ended in self._successes.items() if bundle not in self._passed_over]
        while len(chosen) > 1 and _size(chain.from_iterable(map(_second, chosen))) > _BYTES_PER_CALL:
            del chosen[len(chosen) // 2 :]
        return dict(chosen)

    async def _store_successes(self, successes: Successes) -> None:
        whole = {bundle: sorted(ended) for bundle, ended in successes.items() if len(ended) == bundle.row_size > 1}
        if whole:
            rows = [(ended[0][0], bundle.token, _joined(ended)) for bundle, ended in whole.items()]
            missed = await runs.succeed_bundles(self._session, rows)
            whole = {bundle: ended for bundle, ended in whole.items() if ended[0][0] not in missed}
        singly = [
            (job_id, bundle.token, result)
            for bundle, ended in successes.items()
            if bundle not in whole
            for job_id, result, _ in ended
        ]
        stale = set(await runs.succeed(self._session, singly)) if singly else set()
        self._count_successes(successes, stale)
        if stale or log.isEnabledFor(logging.INFO):
            with logs.together():
                for bundle, ended in successes.items():
                    for job_id, result, seconds in ended:
                        outcome = "stale" if job_id in stale else SUCCEEDED
                        self._log(bundle, job_id, outcome, seconds, {"result": result})

    def _forget(self, stored: Successes) -> None:
        for bundle, ended in stored.items():
            self._success_count -= len(ended)
            del self._successes[bundle][: len(ended)]  # more may have come meanwhile
            if not self._successes[bundle]:
                del self._successes[bundle]

    async def _store_others(self, ends: list[End]) -> None:
        in_transaction = [
            (claim.id, claim.token)
            for claim, ending, _, _ in ends
            if claim.lane.task["guarantee"] == "transactional" and ending != "unstarted"
        ]
        if in_transaction:
            await runs.abort_runs(self._session, in_transaction)
        reports = [
            {"id": claim.id, "token": claim.token, "ending": ending, **detail, "origin": None}  # that is for the log
            for claim, ending, detail, _ in ends
        ]
        states = await runs.settle(self._session, reports)
        for claim, ending, detail, seconds in ends:
            if ending == "unstarted" and not detail:
                continue
            state, code = states.get(claim.id, ("stale", None))
            outcome = (
                state if state != "queued" else {"snoozed": "snoozed", "suspended": "waiting"}.get(ending, "retry")
            )
            self._tell(claim, outcome, seconds, detail | {"code": code}, started=ending != "unstarted")

    def _tell(self, claim: Claim, outcome: str, seconds: float, detail: dict[str, Any], started: bool = True) -> None:
        if self.count and started:
            self.count(claim.bundle, outcome, [seconds])
        self._log(claim.bundle, claim.id, outcome, seconds, detail)

    def _count_successes(self, successes: Successes, stale: set[str]) -> None:
        """A bundle at a time, which is what keeps metrics cheap."""
        if not self.count:
            return
        for bundle, ended in successes.items():
            if stale:
                self.count(bundle, "stale", [seconds for job_id, _, seconds in ended if job_id in stale])
                ended = [success for success in ended if success[0] not in stale]
            self.count(bundle, SUCCEEDED, list(map(_third, ended)))

    def _log(self, bundle: Bundle, job_id: str, outcome: str, seconds: float, detail: dict[str, Any]) -> None:
        level = _LEVELS.get(outcome, logging.INFO)
        if not log.isEnabledFor(level):
            return
        message = _ENDED
        fields = {
            "job_id": job_id,
            "outcome": outcome,
            "kind": bundle.lane.task["kind"],
            "attempt": bundle.attempt,
            "wait": bundle.waited,
            "duration": seconds,
        }
        for name in self._details:
            if detail.get(name):
                message += "\n%(error)s" if name == "error" else f" {name}=%({name})s"
                fields[name] = logs.word(detail[name]) if name == "code" else detail[name]
        log.log(level, message, fields)


_second, _third = itemgetter(1), itemgetter(2)


def _size(successes: Iterable[Success]) -> int:
    return sum(map(len, map(_second, successes)))


def _joined(successes: list[Success]) -> str:
    return RECORD_SEPARATOR.join(map(_second, successes))
