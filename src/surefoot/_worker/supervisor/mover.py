"""Passing runs from a shared runner to isolated ones. The claim stays, so the database sees one run."""

import dataclasses
import logging
from collections import deque
from collections.abc import Collection, Iterator
from time import monotonic
from typing import NamedTuple

from surefoot._db.session import Row
from surefoot._worker.claiming.claims import Claim
from surefoot._worker.loops import Bell, Bells
from surefoot._worker.pool.runner_pool import RunnerPool
from surefoot._worker.pool.spawner import Runner
from surefoot._worker.supervisor.completer import Completer

log = logging.getLogger("surefoot")

_LOOK_EVERY = 0.05
_START_WITHIN = 5.0
_LONGEST_WAIT = 10.0  # where no runner can be started, its slot is wanted for other jobs


class _Move(NamedTuple):
    claim: Claim
    worker_id: int
    group: Row  # of one job, as a runner takes it
    since: float


class Mover:
    def __init__(self, concurrency: int, runner_pool: RunnerPool, completer: Completer, bells: Bells) -> None:
        self._bells = bells
        self._concurrency = concurrency
        self._runner_pool = runner_pool
        self._completer = completer
        self._waiting: deque[_Move] = deque()
        self._bell = Bell()

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[Claim]:
        return (move.claim for move in self._waiting)

    def add(self, claim: Claim, worker_id: int, group: Row, *, has_run: bool) -> None:
        claim.has_run = has_run
        self._waiting.append(_Move(claim, worker_id, group, monotonic()))
        if claim.stop:
            self.give_back({claim.id})
        self._bell.ring()

    def give_back(self, ids: Collection[str] | None = None) -> None:
        """These jobs, or all."""
        waiting, self._waiting = self._waiting, deque()
        for move in waiting:
            if ids is None or move.claim.id in ids:
                self._completer.add(move.claim, "unstarted", {})
            else:
                self._waiting.append(move)

    async def watch(self) -> None:
        await self._bell.wait(_LOOK_EVERY if self._waiting else None)
        self.place()
        if self._waiting and not self._runner_pool.expects_isolated():
            self.give_back({move.claim.id for move in self._waiting if monotonic() > move.since + _LONGEST_WAIT})

    def place(self) -> None:
        if not self._waiting:
            return
        # A job that was claimed ahead may have taken the slot.
        slots = self._concurrency - self._runner_pool.job_count()
        for runner in self._runner_pool.idle_isolated()[: max(0, min(slots, len(self._waiting)))]:
            self._send(runner, self._waiting.popleft())
            slots -= 1
        self._runner_pool.want_isolated(max(0, min(slots, len(self._waiting))))

    def _send(self, runner: Runner, move: _Move) -> None:
        claim = move.claim
        log.info(
            "job %(job_id)s moves to a process of its own kind=%(kind)s",
            {"job_id": claim.id, "kind": claim.route.task["kind"]},
        )
        start_by = monotonic() + min(_START_WITHIN, runner.board.time_to_stop())
        claim.group = dataclasses.replace(claim.group, start_by=start_by)
        self._runner_pool.send_jobs(runner, move.worker_id, start_by, [claim], [claim.route], [move.group])
        self._bells.dispatched.ring()
