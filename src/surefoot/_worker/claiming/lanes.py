"""Whose turn it is. Queues take turns; within one, higher priority goes first, then tenants in turn, then due time.

This is a worker's memory of the last scan, kept up by its own claims. It is only ever a hint: the claim decides.
"""

import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

from surefoot._app.manifest import TaskSpec
from surefoot._db.runs import Scanned, Turns, Yield

_REMEMBERED = 1024  # drained lanes whose cursors are kept
_RETRIED = 32  # the latest of those, which are tried on the off chance
_FRUITLESS_LAPS = 2  # times past the end of the ring, so that one lap was whole
head = attrgetter("due", "id")


@dataclass(slots=True, eq=False)
class Route:
    """All that decides where and how a job may run."""

    name: str
    task: TaskSpec
    queue: str
    priority: int
    limited: bool
    has_concurrency_limit: bool
    isolated: bool
    needs_slot: bool  # its jobs may not be claimed ahead
    suspicion: int  # 1 for suspects, and 2 for prime suspects
    batch_size: int | None  # with one, its lanes and picks count batches in place of jobs
    batch_wait: float | None

    @property
    def is_bounded(self) -> bool:
        return self.limited or self.needs_slot


@dataclass(slots=True, eq=False)
class Lane:
    """One tenant's jobs on one route."""

    route: Route
    tenant: str  # a digest
    due: float  # with `id`, the cursor: reading from here skips the dead rows at the head
    id: str
    jobs: float  # how many it can yield


@dataclass
class Tier:
    """The lanes of one queue and priority."""

    tenants: dict[str, list[Lane]] = field(default_factory=dict)  # next in turn first
    horizon: str | None = None  # the last of them, if those after it have not been scanned
    served: bool = False  # whether any has yielded a job since the scan


class Lanes:
    def __init__(self, tasks: Mapping[str, TaskSpec], capped: Iterable[str]) -> None:
        self.opens_in: float | None = None  # when a rate lets the next throttled job start
        self.queues: dict[str, dict[int, Tier]] = {}  # next in turn first, and the highest priority first
        self.route_count = 0
        self.is_untouched = False  # no claim has yielded a job since the scan, or what stood in for one
        self.isolated_kinds = [kind for kind, task in tasks.items() if task["isolated"]]
        self._tasks = tasks
        self._capped = set(capped)
        self._drained: dict[str, Lane] = {}  # by `lane_digest`
        self._turns: Turns = {}
        self._fruitless_laps: Counter[tuple[str, int]] = Counter()  # by queue and priority

    def __bool__(self) -> bool:
        return bool(self.queues)

    @property
    def turns(self) -> Turns:
        """Where a scan should start."""
        return {queue: dict(turns) for queue, turns in self._turns.items()}

    @property
    def needs_next_page(self) -> bool:
        return any(not tier.tenants for tier in self._tiers())

    @property
    def needs_scan(self) -> bool:
        """There may be lanes behind those last seen, which have been served or parked."""
        return self.needs_next_page or self.opens_in == 0

    def update(self, scan: list[Scanned], asked: Turns) -> None:
        """Take the answer to a scan that started at the turns `asked`. Claims may have moved on since."""
        self.opens_in = min((row.opens_in for row in scan if row.opens_in is not None), default=None)
        self.route_count, self.is_untouched = len(scan), True
        found: dict[tuple[str, int], list[Scanned]] = {}
        for row in scan:
            found.setdefault((row.queue, row.priority), []).append(row)
        turns, self._turns, self.queues = self._turns, {}, {}
        # A queue keeps its place while it is throttled, and a new one joins at the back.
        places = {queue: place for place, queue in enumerate(turns)}
        for queue, priority in sorted(found, key=lambda key: (places.get(key[0], math.inf), _oldest(found[key]))):
            rows, start = found[queue, priority], asked.get(queue, {}).get(priority, "")
            lanes = [lane for row in rows for lane in self._lanes_of(row)]
            # Jobs that may have to wait for a process must not keep the others' next page from being read.
            paced = [row for row in rows if row.tenants and not self._is_isolated(row)] or rows
            horizon = min((row.horizon for row in paced if row.horizon), key=lambda t: (t < start, t), default=None)
            turn = turns.get(queue, {}).get(priority)
            if turn is None:
                turn = min(lanes, key=head).tenant if lanes and horizon is None else start
            if horizon is not None:
                first, last = (turn < start, turn), (horizon < start, horizon)
                lanes = [lane for lane in lanes if first <= (lane.tenant < start, lane.tenant) <= last]
            self._turns.setdefault(queue, {})[priority] = turn
            if lanes or horizon is not None:
                self._add(queue, priority, lanes).horizon = horizon

    def assume_refilled(self) -> None:
        """Try the lanes that ran dry again, from their cursors. This stands in for a scan while scans are slow."""
        self.is_untouched = True
        latest = itertools.islice(reversed(self._drained.values()), _RETRIED)
        # Jobs that have come back lie before the cursor, so a batch that started there would leave them out.
        self._refill(lane for lane in latest if lane.route.batch_size is None)

    def revive(self, digests: set[str]) -> bool:
        """Stand in for a scan, if these are the `lane_digest`s of lanes that ran dry and have no bounds to look up."""
        lanes = [self._drained[digest] for digest in digests if digest in self._drained]
        if not digests or len(lanes) < len(digests) or any(lane.route.is_bounded for lane in lanes):
            return False
        self._refill(lanes)
        return True

    def advance(self, picked: list[Lane], yields: dict[int, Yield]) -> None:
        """Move the cursors past a claim, and send those who were served to the back."""
        served: dict[tuple[str, int], Counter[str]] = {}
        dry = []
        for index, lane in enumerate(picked):
            taken, due, last, has_more = yields.get(index) or (0, 0.0, "", False)
            if taken:
                lane.due, lane.id, lane.jobs = due, last, lane.jobs - taken
                key = lane.route.queue, lane.route.priority
                (served.get(key) or served.setdefault(key, Counter()))[lane.tenant] += taken
            if lane.jobs <= 0 or not has_more:
                dry.append(lane)
        # A limit may be full: who got its last room must not go first again.
        if any(lane.route.limited for lane in dry):
            dry = [lane for lane in dry if not lane.route.limited] + [lane for lane in picked if lane.route.limited]
        for (queue, priority), counts in served.items():
            self._pass_turn(queue, priority, counts)
        for lane in dry:
            self._drop(lane)

    def _tiers(self) -> Iterator[Tier]:
        return (tier for tiers in self.queues.values() for tier in tiers.values())

    def _is_isolated(self, row: Scanned) -> bool:
        return bool(row.suspicion) or self._tasks[row.kind]["isolated"]

    def _lanes_of(self, row: Scanned) -> list[Lane]:
        task = self._tasks[row.kind]
        isolated = self._is_isolated(row)
        needs_slot = isolated or row.has_rate or row.queue in self._capped or task["guarantee"] == "at_most_once"
        needs_slot = needs_slot or row.batch_size is not None  # the longer it is left, the fuller it gets
        limited = row.has_concurrency_limit or row.has_rate
        route = Route(
            row.route,
            task,
            row.queue,
            row.priority,
            limited,
            row.has_concurrency_limit,
            isolated,
            needs_slot,
            row.suspicion,
            row.batch_size,
            row.batch_wait,
        )
        heads = zip(row.tenants or (), row.dues or (), row.ids or (), row.jobs or (), strict=True)
        return [Lane(route, tenant, due, first, jobs or math.inf) for tenant, due, first, jobs in heads]

    def _add(self, queue: str, priority: int, lanes: list[Lane]) -> Tier:
        tiers = self.queues.setdefault(queue, {})
        tier = tiers.setdefault(priority, Tier())
        self.queues[queue] = dict(sorted(tiers.items(), reverse=True))
        for lane in lanes:
            tier.tenants.setdefault(lane.tenant, []).append(lane)
        self._rotate(tier, self._turns.setdefault(queue, {}).setdefault(priority, ""))
        return tier

    def _refill(self, lanes: Iterable[Lane]) -> None:
        for lane in lanes:
            route = lane.route
            tier = self.queues.get(route.queue, {}).get(route.priority) or Tier()
            if tier.horizon is None and all(route.name != x.route.name for x in tier.tenants.get(lane.tenant, ())):
                lane.jobs = 1 if route.is_bounded else math.inf
                self._add(route.queue, route.priority, [lane])

    def _pass_turn(self, queue: str, priority: int, served: Counter[str]) -> None:
        self._turns[queue] = self._turns.pop(queue)
        self.queues[queue] = self.queues.pop(queue)
        tier, last = self.queues[queue][priority], next(reversed(served))
        tier.served, self.is_untouched = True, False
        del self._fruitless_laps[queue, priority]
        if tier.horizon is None and len(served) == len(tier.tenants):
            # Shares differ by one when a claim does not divide evenly. Who got less goes first next time.
            last = max(reversed(served), key=served.__getitem__)
        self._turns[queue][priority] = _after(last)
        if tier.horizon is None:
            self._rotate(tier, _after(last))
        else:
            tier.tenants = dict(itertools.islice(tier.tenants.items(), list(tier.tenants).index(last) + 1, None))

    @staticmethod
    def _rotate(tier: Tier, turn: str) -> None:
        if len(tier.tenants) > 1:
            ring = sorted(tier.tenants, key=lambda tenant: (tenant < turn, tenant))
            tier.tenants = {tenant: tier.tenants[tenant] for tenant in ring}

    def _drop(self, lane: Lane) -> None:
        queue, priority = lane.route.queue, lane.route.priority
        tiers = self.queues[queue]
        tier = tiers[priority]
        if lanes := tier.tenants.get(lane.tenant):
            lanes.remove(lane)
            if not lanes:
                del tier.tenants[lane.tenant]
        if tier.horizon is not None:
            if tier.tenants or (tier.served and lane.route.limited):  # who found a limit full has not had their turn
                return
            turn, self._turns[queue][priority] = self._turns[queue][priority], _after(tier.horizon)
            self._fruitless_laps[queue, priority] += not tier.served and tier.horizon < turn
            if self._fruitless_laps[queue, priority] < _FRUITLESS_LAPS:
                return
            del self._fruitless_laps[queue, priority]  # no page yields anything, so lower priorities get their turn
        if not tier.tenants:
            del tiers[priority]
        if not tiers:
            del self.queues[queue]
        digest = hashlib.sha256((lane.route.name + lane.tenant).encode()).hexdigest()[:16]
        self._drained.pop(digest, None)
        self._drained[digest] = lane
        if len(self._drained) > _REMEMBERED:
            del self._drained[next(iter(self._drained))]


def _after(tenant: str) -> str:
    """The place in the ring between this digest and the next."""
    return tenant + "!"


def _oldest(rows: list[Scanned]) -> float:
    return min((min(row.dues) for row in rows if row.dues), default=math.inf)
