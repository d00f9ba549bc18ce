"""When to look at all the lanes again."""

import asyncio
from collections.abc import Callable
from time import monotonic

from surefoot._db import runs
from surefoot._db.runs import Claimed, Scanned, Turns
from surefoot._db.session import Session
from surefoot._worker.claiming.lanes import Lanes
from surefoot._worker.database.lease import Lease
from surefoot._worker.loops import Bell

# For slow jobs and for quick ones: how long a claim waits for a scan, and the share of the time that scans get.
_PATIENCE = {False: 0.25, True: 0.02}
_SHARE = {False: 0.15, True: 0.04}
_LONGEST_REST = 0.5
_FEWEST_TURNS, _LONGEST_TURN, _REST_IN_LINE = 8, 0.04, 0.2  # what counts as a quick line, and the rest along one
_LANES_PER_SCAN = {False: 512, True: 4096}  # if every route has that many
_SMALLEST_PAGE, _LARGEST_PAGE = 16, 256


class Scanner:
    """A scan starts at the head of each lane, so it pays for many lanes and for dead rows. Claims do not, so they
    carry on beside a scan that is slow."""

    def __init__(self, session: Session, lease: Lease, lanes: Lanes, on_late_answer: Callable[[], None]) -> None:
        self._session = session
        self._lease = lease
        self._lanes = lanes
        self._on_late_answer = on_late_answer
        self._running: asyncio.Task[tuple[list[Scanned], Turns]] | None = None
        self._cost = 0.0
        self._ended = 0.0
        self._turns_in_line = 0  # claims in a row that had only jobs with locks, each later than the one before
        self._last_turn = 0.0
        self._last_id = ""

    async def refresh(self, *, urgent: bool, quick: bool, idle_for: float) -> None:
        """`urgent` says that what is known yields nothing, and `quick` that jobs take no longer than a scan."""
        fresh = self._take_answer()
        rested = monotonic() >= self._ended + min(self._cost / _SHARE[quick], max(_LONGEST_REST, self._cost))
        is_cheap = self._cost < _PATIENCE[True]
        if self._turns_in_line >= _FEWEST_TURNS and monotonic() < self._last_turn + _LONGEST_TURN:
            rested, is_cheap = rested and monotonic() >= self._ended + _REST_IN_LINE, False
        if self._running is None and (rested or (urgent and is_cheap and not fresh) or self._lanes.needs_scan):
            page = _LANES_PER_SCAN[quick] // max(self._lanes.route_count, 1)
            self._running = asyncio.create_task(self._scan(min(max(page, _SMALLEST_PAGE), _LARGEST_PAGE), idle_for))
            done = Bell()
            self._running.add_done_callback(lambda _: done.ring())
            if not await done.wait(_PATIENCE[quick] if self._cost < _PATIENCE[quick] else 0):
                self._running.add_done_callback(lambda _: self._on_late_answer())
            fresh = self._take_answer() or fresh
        if urgent and not fresh:
            self._lanes.assume_refilled()

    def saw(self, rows: list[Claimed]) -> None:
        """Along a lock's line, the next job turns up at the cursor of a lane that has run dry, and needs no scan."""
        if all(row.locked for row in rows):
            ids = [job_id for row in rows for job_id in row.ids]
            follows = min(ids) > self._last_id and monotonic() < self._last_turn + _REST_IN_LINE
            self._turns_in_line = self._turns_in_line + 1 if follows else 0
            self._last_id, self._last_turn = max(ids), monotonic()
        else:
            self._turns_in_line = 0

    def close(self) -> None:
        if self._running:
            self._running.add_done_callback(lambda scan: scan.cancelled() or scan.exception())

    def _take_answer(self) -> bool:
        if self._running is None or not self._running.done():
            return False
        scan, self._running = self._running, None
        self._lanes.update(*scan.result())
        return True

    async def _scan(self, page: int, idle_for: float) -> tuple[list[Scanned], Turns]:
        started, turns = monotonic(), self._lanes.turns
        rows = await runs.scan(self._session, self._lease.worker_id, turns, page, self._lanes.isolated_kinds, idle_for)
        self._ended = monotonic()
        self._cost = self._ended - started
        return rows, turns
