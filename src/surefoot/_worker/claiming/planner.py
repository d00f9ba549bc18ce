"""Sharing one claim out between the lanes whose turn it is."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from surefoot._worker.claiming.lanes import Lane, Lanes, Route, Tier, head

_JOBS_PER_ROW = 256  # of `running`: the more, the less a job costs to claim, and the more to find
_TENANTS_AHEAD = 128  # per claim; the next one goes on with the rest
_SPARE_LANES = 16  # that are merged by due time, beyond one for each job
_SPARE_ROWS = 512  # that a claim may read and leave, to get the order exact


@dataclass
class Capacity:
    """What a worker can take now."""

    jobs: int
    slots: int  # how many of them would start at once
    isolated: int  # idle isolated runners
    queues: dict[str, int]  # free slots of the capped ones
    expects_isolated: bool = True  # whether more isolated runners would come soon
    suspects: dict[int, int] = field(default_factory=dict)  # how many more may run, by their suspicion


@dataclass
class Plan:
    lanes: list[Lane] = field(default_factory=list)
    picks: list[dict[str, Any]] = field(default_factory=list)  # for `claim`, one per lane
    runners_wanted: int = 0  # isolated jobs whose turn has come, but which have no process yet
    needs_slots: bool = False


def plan_claim(lanes: Lanes, capacity: Capacity) -> Plan:
    plan = _Planner(capacity).share_out(lanes, capacity.jobs)
    if plan.needs_slots and capacity.jobs > capacity.slots:
        # Claiming others ahead would keep the slots from being free.
        return _Planner(capacity).share_out(lanes, capacity.slots)
    return plan


class _Planner:
    """Each `take` gives how much of its share it used."""

    def __init__(self, capacity: Capacity) -> None:
        self._plan = Plan()
        self._capacity = capacity
        self._idle_runners = capacity.isolated
        self._suspects = dict(capacity.suspects)
        self._leaders: dict[Route, int] = {}

    def share_out(self, lanes: Lanes, wanted: int) -> Plan:
        caps = self._capacity.queues
        servable = ((queue, self._servable(tiers.values())) for queue, tiers in lanes.queues.items())
        open_queues = ((queue, tiers) for queue, tiers in servable if tiers and caps.get(queue, 1) > 0)
        queues = list(itertools.islice(open_queues, max(wanted, 0)))
        for served, (queue, tiers) in enumerate(queues):
            share = min(_fair_share(wanted, len(queues) - served), caps.get(queue, wanted))
            wanted -= self._take_from_queue(tiers, share, _SPARE_ROWS // len(queues))
        return self._plan

    def _servable(self, tiers: Iterable[Tier]) -> list[Tier]:
        """Without the lanes that cannot have a process now, which would use up the turns of those behind them."""
        has_runners = self._capacity.isolated > 0 or self._capacity.expects_isolated
        if has_runners and all(self._capacity.suspects.values()):
            return list(tiers)

        def can_start(route: Route) -> bool:
            if self._capacity.suspects.get(route.suspicion, 1) <= 0:
                return False
            if route.isolated and not has_runners:
                self._plan.runners_wanted = 1
            return has_runners or not route.isolated

        kept = []
        for tier in tiers:
            tenants = {name: [lane for lane in lanes if can_start(lane.route)] for name, lanes in tier.tenants.items()}
            if any(tenants.values()) or not tenants:
                kept.append(Tier({name: lanes for name, lanes in tenants.items() if lanes}, tier.horizon))
        return kept

    def _take_from_queue(self, tiers: Iterable[Tier], share: int, spare: int) -> int:
        left = share
        for tier in tiers:
            tenants = list(
                itertools.islice(tier.tenants.values(), min(left, max(self._capacity.slots, _TENANTS_AHEAD)))
            )
            exhausted = tier.horizon is None and len(tenants) == len(tier.tenants)
            for served, lanes in enumerate(tenants):
                available = sum([lane.jobs for lane in lanes])
                own_share = int(min(available, _fair_share(left, len(tenants) - served)))
                taken = self._take_from_tenant(lanes, own_share, spare // len(tenants))
                left -= taken
                exhausted = exhausted and taken == available
            if not (left and exhausted):
                break
        return share - left

    def _take_from_tenant(self, lanes: list[Lane], share: int, spare: int) -> int:
        oldest = sorted(lanes, key=head)[: share + _SPARE_LANES]
        if any(lane.route.needs_slot for lane in oldest):
            return self._take_separately(oldest[:share], share)
        # A small claim reads all that it could want from each lane, and takes the oldest. For a large one that would
        # cost too much, so each lane, the oldest first, offers half of what is still wanted.
        least = min(share, spare // len(oldest)) if share <= spare else 0
        merge, left = len(self._plan.picks), share
        for lane in oldest:
            depth = int(min(lane.jobs, left if lane is oldest[-1] else _fair_share(left, 2)))
            left -= depth
            self._pick(lane, max(depth, int(min(least, lane.jobs)) if lane.route.limited else least), merge, share)
        return share

    def _take_separately(self, lanes: list[Lane], share: int) -> int:
        """Each of these has bounds of its own, so they cannot be merged."""
        left = share
        for served, lane in enumerate(lanes):
            depth = int(min(lane.jobs, _fair_share(left, len(lanes) - served)))
            if lane.route.suspicion in self._suspects:
                depth = min(depth, self._suspects[lane.route.suspicion])
                self._suspects[lane.route.suspicion] -= depth
            left -= depth
            self._plan.needs_slots |= lane.route.needs_slot
            if lane.route.isolated:
                self._plan.runners_wanted += max(0, depth - self._idle_runners)
                depth = min(depth, self._idle_runners)
                self._idle_runners -= depth
            self._pick(lane, depth, len(self._plan.picks), depth)
        return share - left

    def _pick(self, lane: Lane, depth: int, merge: int, share: int) -> None:
        if not depth:
            return
        route, position = lane.route, len(self._plan.picks) + 1
        # Each tenant may count against limits of its own, and has batches of its own.
        leader = position if route.limited or route.batch_size else self._leaders.setdefault(route, position)
        pick = {
            "route": route.name,
            "tenant": lane.tenant,
            "due": lane.due,
            "id": lane.id,
            "depth": depth,
            "merge": merge,
            "share": share,
            "leader": leader,
            "queue": route.queue,
            "limited": route.limited,
        }
        if route.batch_size:
            pick |= {"batch_size": route.batch_size, "batch_wait": route.batch_wait, "per_row": _JOBS_PER_ROW}
        elif leader == position:
            # A transactional run ends its row in its own transaction, which must hold up no other run.
            pick["per_row"] = 1 if route.task["guarantee"] == "transactional" else _JOBS_PER_ROW
        self._plan.lanes.append(lane)
        self._plan.picks.append(pick)


def _fair_share(amount: int, takers: int) -> int:
    return -(-amount // takers)
