"""Remembering what the database has told this worker, which shows whether a failover or a restore lost anything."""

import asyncio
import secrets
from collections.abc import Iterable
from time import monotonic
from typing import Any

from surefoot._db import witnesses
from surefoot._db.session import Session
from surefoot._db.witnesses import Receipt
from surefoot._worker.claiming.claims import Claim
from surefoot._worker.pool.runner_pool import RunnerPool

_BEAT = 1.0


class Witness:
    """Keeps what has happened since its last beat. If the database has that beat, it has all that came before."""

    def __init__(self, runner_pool: RunnerPool) -> None:
        self.was_forgotten = False  # the database has gone back to before this worker started
        self._runner_pool = runner_pool
        self._id = secrets.randbits(63)
        self._receipt, self._received_at = Receipt(0, 0), monotonic()
        self._ended: list[Claim] = []
        self._markers: dict[tuple[str, str], float] = {}  # when each was set, by job and name
        self._turn = asyncio.Lock()

    def saw_ends(self, claims: list[Claim]) -> None:
        """Of runs whose code has started."""
        self._ended += claims

    def saw_marker(self, job_id: str, name: str, is_set: bool) -> None:
        if is_set:
            self._markers[job_id, name] = monotonic()
        else:
            self._markers.pop((job_id, name), None)

    async def beat(self, session: Session, worker_id: int, unstored: Iterable[Claim]) -> None:
        await self.testify(session, worker_id, unstored)
        await asyncio.sleep(_BEAT)

    async def testify(self, session: Session, worker_id: int, unstored: Iterable[Claim]) -> None:
        """`unstored` yields the runs whose ends have yet to be stored, whenever it is read."""
        async with self._turn:
            asked_at, covered, pending = monotonic(), len(self._ended), set(unstored)
            call = session, self._id, worker_id, self._receipt, asked_at - self._received_at
            if receipt := await witnesses.testify(*call, None) or await witnesses.testify(
                *call, self._memory(unstored)
            ):
                self._receipt, self._received_at = receipt, monotonic()
                self.was_forgotten |= receipt.forgotten
                self._ended[:covered] = pending.intersection(self._ended[:covered])
                self._markers = {marker: at for marker, at in self._markers.items() if at >= asked_at}

    def _memory(self, unstored: Iterable[Claim]) -> dict[str, Any]:
        started = [
            job
            for runner in self._runner_pool.runners
            for seat, claim in runner.seated.items()
            if runner.starts[seat] and not claim.returned
            for job in claim.jobs
        ]
        pending = {*started, *unstored}
        return {
            "runs": [_run(claim, stored=claim not in pending) for claim in self._ended + started],
            "markers": [{"id": job_id, "name": name} for job_id, name in self._markers],
        }


def _run(claim: Claim, *, stored: bool) -> dict[str, Any]:
    kind = claim.route.task["kind"]
    return {"id": claim.id, "kind": kind, "token": claim.token, "attempt": claim.group.attempt, "stored": stored}
