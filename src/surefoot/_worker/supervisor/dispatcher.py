"""Handing claimed jobs to runners, and taking their reports."""

from collections import Counter
from collections.abc import Iterator
from time import monotonic

from surefoot._db.runs import Claimed
from surefoot._worker.claiming.claims import Claim, claims_of, in_turn, one_by_one
from surefoot._worker.claiming.lanes import Lane
from surefoot._worker.claiming.planner import Capacity
from surefoot._worker.claiming.prefetch import QUICK, Prefetch
from surefoot._worker.loops import Bells
from surefoot._worker.pool.runner_pool import RunnerPool
from surefoot._worker.pool.spawner import Runner
from surefoot._worker.pool.spreading import deal, share_slots
from surefoot._worker.protocol import COMMITTED, LOGGED, MARKER, MOVED, PROGRESS, STUCK, SUCCEEDED, Report
from surefoot._worker.settings import Settings
from surefoot._worker.supervisor.completer import Completer, Success
from surefoot._worker.supervisor.mover import Mover
from surefoot._worker.supervisor.watchdog import ending_after_stop, stop_run
from surefoot._worker.supervisor.witness import Witness

_START_WITHIN_IF_AHEAD = 0.18  # with the watchdog's tick, a job is back within 250 ms
_START_WITHIN = 1.0  # a job with a free slot is taken back only from a runner that is stuck
_TOGETHER = 0.004  # how long after a dispatch the first reports wait for the rest
# At a time, by their suspicion. Each takes a process, and only a prime suspect that runs without another can be blamed.
_MOST_SUSPECTS = {1: 8, 2: 1}


class Dispatcher:
    def __init__(
        self,
        settings: Settings,
        runner_pool: RunnerPool,
        completer: Completer,
        mover: Mover,
        witness: Witness,
        bells: Bells,
    ) -> None:
        self.prefetch = Prefetch()
        self._mover = mover
        self._concurrency = settings.concurrency
        self._caps = {queue: cap for queue, cap in settings.queues.items() if cap is not None}
        self._runner_pool = runner_pool
        self._completer = completer
        self._witness = witness
        self._bells = bells

    def claims(self) -> Iterator[Claim]:
        """Every job that the database counts as running here."""
        for runner in self._runner_pool.runners:
            yield from (claim for claim in runner.seated.values() if not claim.returned)
        yield from self._mover
        yield from self._completer

    def load(self) -> float:
        """The share of the slots that is taken, and 1 if any job might have to wait."""
        capacity = self.capacity()
        return 1 - capacity.slots / self._concurrency if min([capacity.slots, *capacity.queues.values()]) > 0 else 1.0

    def capacity(self) -> Capacity:
        """A slot is free again once its job's end is stored, so the database never shows more than was asked for."""
        shared = self._runner_pool.shared()
        slots = self._concurrency - self._runner_pool.job_count() - len(self._completer) - len(self._mover)
        ahead = self.prefetch.ahead() if self._shared_slots(shared) > 0 and not self._mover else 0
        jobs = min(slots + ahead, sum([runner.jobs_left for runner in shared]))
        if slots <= 0 and jobs < ahead // 4:
            jobs = 0  # the runners are well supplied: wait for a batch that is worth its round trip
        used = Counter(claim.route.queue for claim in self.claims()) if self._caps else Counter[str]()
        caps = {queue: cap - used[queue] for queue, cap in self._caps.items()}
        idle = len(self._runner_pool.idle_isolated())
        return Capacity(
            jobs, min(slots, jobs), idle, caps, self._runner_pool.expects_isolated(), self._capacity_for_suspects()
        )

    def dispatch(self, worker_id: int, lanes: list[Lane], rows: list[Claimed], *, ahead: bool) -> None:
        start_by = monotonic() + (_START_WITHIN_IF_AHEAD if ahead else _START_WITHIN)
        self._runner_pool.reports_due_by = 0 if ahead else monotonic() + _TOGETHER
        rows = in_turn(lanes, rows, racing=ahead and self._concurrency > 1)
        if any(lanes[row.pick].route.isolated for row in rows):
            alone = one_by_one([row for row in rows if lanes[row.pick].route.isolated])
            rows = [row for row in rows if not lanes[row.pick].route.isolated]
            idle = self._runner_pool.idle_isolated()
            for runner, row in zip(idle, alone, strict=False):
                self._send(runner, worker_id, start_by, lanes, [row])
            self.hand_back(lanes, alone[len(idle) :])

        shared = self._runner_pool.shared()
        if not shared:  # they died during the claim
            self.hand_back(lanes, rows)
            return
        share_slots(self._shared_slots(shared), shared)
        parts, surplus = deal(rows, shared)
        self.hand_back(lanes, surplus)
        for runner, part in zip(shared, parts, strict=True):
            if part:
                self._send(runner, worker_id, start_by, lanes, part)
            elif runner.seated:
                runner.tell_limit()

    def hand_back(self, lanes: list[Lane], rows: list[Claimed]) -> None:
        for claim in claims_of(lanes, rows, 0):
            self._completer.add(claim, "unstarted", {})

    def take_reports(self, runner: Runner, reports: list[Report]) -> None:
        seated, starts, free_seats = runner.seated, runner.starts, runner.free_seats
        successes: list[Success] = []
        quick, busy = 0, 0.0
        for seat, ending, detail, seconds in reports:
            if ending in (PROGRESS, LOGGED):
                if seat in seated and seated[seat].id == detail[0]:  # a stray thread may outlive its run
                    add = self._completer.add_progress if ending == PROGRESS else self._completer.add_line
                    add(seated[seat], detail[1])
                continue
            if ending == MARKER:
                self._witness.saw_marker(*detail)
                continue
            if ending == STUCK:
                if seat in seated and seated[seat].id == detail[0]:
                    seated[seat].stop_spends = detail[1]
                    stop_run(runner, seat, seated[seat], "step")
                continue
            claim = seated.pop(seat)
            starts[seat] = 0.0
            free_seats.append(seat)
            if claim.returned:
                continue
            if claim.stop is not None and ending != COMMITTED:
                ending, detail = ending_after_stop(claim, ending, detail)
            if ending == SUCCEEDED:
                successes.append((claim.group.token, claim.id, detail, seconds, claim))
            elif ending == MOVED:
                self._mover.add(claim, *detail, has_run=seconds > 0)
                continue
            else:
                self._completer.add(claim, ending, detail, seconds)
            if 0.0 < seconds < QUICK:
                quick += 1
                busy += seconds
        size = self._completer.add_successes(successes)
        if quick:
            self.prefetch.saw_quick_jobs(quick, busy, size, isolated=runner.isolated)
        runner.idle_since = monotonic()
        self._mover.place()
        self._bells.on_capacity()

    def _capacity_for_suspects(self) -> dict[int, int]:
        capacity = dict(_MOST_SUSPECTS)
        for runner in self._runner_pool.runners:
            for claim in runner.seated.values() if runner.isolated else ():
                if claim.route.suspicion:
                    capacity[claim.route.suspicion] -= 1
        return capacity

    def _shared_slots(self, shared: list[Runner]) -> int:
        elsewhere = sum([len(runner.seated) for runner in self._runner_pool.runners if runner not in shared])
        return max(0, self._concurrency - elsewhere - len(self._mover))

    def _send(self, runner: Runner, worker_id: int, start_by: float, lanes: list[Lane], rows: list[Claimed]) -> None:
        start_by = min(start_by, monotonic() + runner.board.time_to_stop())
        claims, routes = claims_of(lanes, rows, start_by), (lanes[row.pick].route for row in rows)
        self._runner_pool.send_jobs(runner, worker_id, start_by, claims, routes, [*map(tuple, rows)])
