"""Whose turn it is. Queues take turns; within one, higher priority goes first, then tenants in turn, then due time.

This is a worker's memory of the last survey, kept up by its own claims. It is only ever a hint: the claim decides.
"""

import hashlib
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from surefoot.db.runs import Claimed
from surefoot.db.session import Row
from surefoot.manifest import TaskSpec

_REMEMBERED = 1024  # drained lanes whose cursors are kept
_RETRIED = 32  # the latest of those, which are tried on the off chance
_TENANTS_AHEAD = 128  # per claim; each costs about as much as three jobs, and the next claim goes on with the rest
_SPARE_LANES = 16  # that are merged by due time, beyond one for each job
_MERGED_ROWS = 512  # or twice the share: the more a merge reads, the more exact its order, and the more it locks
_head = attrgetter("due", "id")


@dataclass(slots=True, eq=False)
class Lane:
    name: str
    task: TaskSpec
    queue: str
    priority: int
    tenant: str
    due: float  # with `id`, the cursor: reading from here skips the dead rows at the head
    id: str
    jobs: float  # how many it can yield
    per_row: float  # how many jobs its rows hold, as last seen
    limited: bool
    isolated: bool
    needs_slot: bool  # its jobs may not be claimed ahead
    suspicion: int  # 1 for suspects, and 2 for prime suspects

    @property
    def singly(self) -> bool:
        """Whether each of its runs needs a row of `running` to itself."""
        return self.needs_slot or self.task["guarantee"] == "transactional"


@dataclass
class Room:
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


Tier = dict[str, list[Lane]]  # by tenant, next in turn first


class Lanes:
    def __init__(self, tasks: Mapping[str, TaskSpec], capped: Iterable[str]) -> None:
        self.opens_in: float | None = None  # when a rate lets the next throttled job start
        self._tasks = tasks
        self._capped = set(capped)
        self._queues: dict[str, dict[int, Tier]] = {}  # next in turn first, and the highest priority first
        self._drained: dict[str, Lane] = {}  # by `lane_mark`
        self._any_isolated = False
        self._clock = itertools.count()
        self._turns: dict[tuple[str, str | None], int] = {}  # when a queue, or a tenant in it, came or was last served

    def __bool__(self) -> bool:
        return bool(self._queues)

    def update(self, survey: list[Row]) -> None:
        lanes = []
        for name, kind, queue, priority, tenant, suspicion, due, first, jobs, per_row, limited, _ in survey:
            task = self._tasks[kind]
            isolated = bool(suspicion) or task["isolated"]
            needs_slot = isolated or limited or queue in self._capped or task["guarantee"] == "at_most_once"
            jobs = math.inf if jobs is None else jobs
            traits = limited, isolated, needs_slot, suspicion
            lanes.append(Lane(name, task, queue, priority, tenant, due, first, jobs, per_row or 1, *traits))
        self.opens_in = min((row[-1] for row in survey if row[-1] is not None), default=None)
        self._arrange(lanes)

    def assume_refilled(self) -> None:
        """Try the lanes that ran dry again, from their cursors. This stands in for a survey while surveys are slow."""
        known = {lane.name: lane for tiers in self._queues.values() for lane in _lanes_in(tiers)}
        for lane in itertools.islice(reversed(self._drained.values()), _RETRIED):
            if lane.name not in known:
                lane.jobs = 1 if lane.needs_slot else math.inf
                known[lane.name] = lane
        self._arrange(list(known.values()))

    def revive(self, marks: set[str]) -> bool:
        """Stand in for a survey, if these are the `lane_mark`s of lanes that ran dry and have no bounds to look up."""
        lanes = [self._drained[mark] for mark in marks if mark in self._drained]
        if not marks or len(lanes) < len(marks) or any(lane.needs_slot for lane in lanes):
            return False
        for lane in lanes:
            lane.jobs = math.inf
        self._arrange(lanes)
        return True

    def plan(self, room: Room) -> Plan:
        plan = self._plan(room, room.jobs)
        if plan.needs_slots and room.jobs > room.slots:
            return self._plan(room, room.slots)  # claiming others ahead would keep the slots from ever being free
        return plan

    def advance(self, plan: Plan, claimed: list[Claimed], with_more: set[int]) -> None:
        """Move the cursors past a claim, and send those who were served to the back."""
        merge_of = [pick["merge"] for pick in plan.picks]
        rows, jobs, merged = [0] * len(merge_of), [0] * len(merge_of), [0] * len(merge_of)
        for row in claimed:
            rows[row.pick] += row.rows
            jobs[row.pick] += len(row.ids)
            merged[merge_of[row.pick]] += len(row.ids)
        # Shares differ by one when a claim does not divide evenly. Who got more waits longer.
        for row in sorted({row.pick: row for row in claimed}.values(), key=lambda row: merged[merge_of[row.pick]]):
            lane = plan.lanes[row.pick]
            lane.due, lane.id = row.due, row.last_row
            lane.jobs -= jobs[row.pick]
            lane.per_row = jobs[row.pick] / rows[row.pick]
            self._send_back(lane)

        unfinished = {merge_of[index] for index in with_more}
        for index, (lane, pick) in enumerate(zip(plan.lanes, plan.picks, strict=True)):
            wanted_more = merged[pick["merge"]] < pick["share"] and pick["merge"] not in unfinished
            if lane.jobs <= 0 or (wanted_more and rows[index] < pick["depth"]):
                self._drop(lane)
            elif index in with_more and not merged[pick["merge"]]:
                lane.per_row = 1  # its first bundle was taken apart

    def _arrange(self, lanes: list[Lane]) -> None:
        lanes.sort(key=_head)
        before = self._turns
        turns: dict[tuple[str, str | None], int] = {}
        for lane in lanes:  # throttled ones too: they keep their place
            for key in (lane.queue, None), (lane.queue, lane.tenant):
                if key not in turns:
                    turns[key] = before[key] if key in before else next(self._clock)
        self._turns = turns
        self._any_isolated = any(lane.isolated for lane in lanes)
        self._queues = {}
        lanes.sort(key=lambda lane: (turns[lane.queue, None], -lane.priority, turns[lane.queue, lane.tenant]))
        for lane in lanes:
            if lane.jobs > 0:
                tier = self._queues.setdefault(lane.queue, {}).setdefault(lane.priority, {})
                tier.setdefault(lane.tenant, []).append(lane)

    def _plan(self, room: Room, wanted: int) -> Plan:
        planner = _Planner(room)
        servable = planner.servable(self._queues) if self._any_isolated else self._queues
        open_queues = (queue for queue in servable if room.queues.get(queue, 1) > 0)
        queues = list(itertools.islice(open_queues, max(wanted, 0)))
        for served, queue in enumerate(queues):
            share = min(_fair_share(wanted, len(queues) - served), room.queues.get(queue, wanted))
            wanted -= planner.take_from_queue(servable[queue].values(), share)
        return planner.plan

    def _send_back(self, lane: Lane) -> None:
        self._turns[lane.queue, None] = self._turns[lane.queue, lane.tenant] = next(self._clock)
        tiers = self._queues[lane.queue] = self._queues.pop(lane.queue)
        tiers[lane.priority][lane.tenant] = tiers[lane.priority].pop(lane.tenant)

    def _drop(self, lane: Lane) -> None:
        tiers = self._queues[lane.queue]
        tier = tiers[lane.priority]
        tier[lane.tenant].remove(lane)
        if not tier[lane.tenant]:
            del tier[lane.tenant]
        if not tier:
            del tiers[lane.priority]
        if not tiers:
            del self._queues[lane.queue]
        mark = hashlib.sha256(lane.name.encode()).hexdigest()[:16]
        self._drained.pop(mark, None)
        self._drained[mark] = lane
        if len(self._drained) > _REMEMBERED:
            del self._drained[next(iter(self._drained))]


class _Planner:
    """Shares out one claim. Each method gives how much of its share it used."""

    def __init__(self, room: Room) -> None:
        self.plan = Plan()
        self._idle_runners = room.isolated
        self._most_tenants = max(room.slots, _TENANTS_AHEAD)
        self._has_runners = room.isolated > 0 or room.expects_isolated
        self._suspects = dict(room.suspects)

    def servable(self, queues: dict[str, dict[int, Tier]]) -> dict[str, dict[int, Tier]]:
        """Without the lanes that cannot have a process now, which would use up the turns of those behind them."""
        if self._has_runners and all(self._suspects.values()):
            return queues
        kept: dict[str, dict[int, Tier]] = {}
        for lane in (lane for tiers in queues.values() for lane in _lanes_in(tiers)):
            if self._suspects.get(lane.suspicion, 1) <= 0:
                continue
            if lane.isolated and not self._has_runners:
                self.plan.runners_wanted = 1
            else:
                kept.setdefault(lane.queue, {}).setdefault(lane.priority, {}).setdefault(lane.tenant, []).append(lane)
        return kept

    def take_from_queue(self, tiers: Iterable[Tier], share: int) -> int:
        left = share
        for rank, tier in enumerate(tiers):
            tenants = list(itertools.islice(tier.values(), min(left, self._most_tenants)))
            exhausted = len(tenants) == len(tier)
            for served, lanes in enumerate(tenants):
                available = sum([lane.jobs for lane in lanes])
                taken = self._take_from_tenant(
                    lanes, int(min(available, _fair_share(left, len(tenants) - served))), rank
                )
                left -= taken
                exhausted = exhausted and taken == available
            if not (left and exhausted):
                break
        return share - left

    def _take_from_tenant(self, lanes: list[Lane], share: int, rank: int) -> int:
        oldest = sorted(lanes, key=_head)[: share + _SPARE_LANES] if len(lanes) > 1 else lanes
        if not any(lane.needs_slot for lane in oldest):
            merge, depth = len(self.plan.picks), min(share, max(_MERGED_ROWS, 2 * share) // len(oldest))
            for lane in oldest:
                self._pick(lane, depth, rank, merge, share)
            return share

        left = share
        oldest = oldest[:share]
        for served, lane in enumerate(oldest):  # each of these has bounds of its own, so they cannot be merged
            depth = int(min(lane.jobs, _fair_share(left, len(oldest) - served)))
            if lane.suspicion in self._suspects:
                depth = min(depth, self._suspects[lane.suspicion])
                self._suspects[lane.suspicion] -= depth
            left -= depth
            self.plan.needs_slots |= lane.needs_slot
            if lane.isolated:
                self.plan.runners_wanted += max(0, depth - self._idle_runners)
                depth = min(depth, self._idle_runners)
                self._idle_runners -= depth
            self._pick(lane, depth, rank, len(self.plan.picks), depth)
        return share - left

    def _pick(self, lane: Lane, depth: int, rank: int, merge: int, share: int) -> None:
        if depth:
            self.plan.lanes.append(lane)
            self.plan.picks.append(
                {
                    "lane": lane.name,
                    "due": lane.due,
                    "id": lane.id,
                    "depth": math.ceil(depth / lane.per_row),
                    "queue": lane.queue,
                    "tier": rank,
                    "merge": merge,
                    "share": share,
                    "singly": lane.singly,
                    "limited": lane.limited,
                }
            )


def _fair_share(amount: int, takers: int) -> int:
    return -(-amount // takers)


def _lanes_in(tiers: dict[int, Tier]) -> Iterable[Lane]:
    return (lane for tier in tiers.values() for lanes in tier.values() for lane in lanes)
