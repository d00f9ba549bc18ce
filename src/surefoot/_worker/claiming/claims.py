"""Jobs that this worker has claimed, until their ends are stored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

from surefoot._db.runs import Claimed, Extras
from surefoot._worker.claiming.lanes import Lane, Route

# A larger claim is over so soon that its order matters less than its cost.
_MOST_SORTED, _MOST_SORTED_IF_RACING = 256, 32


@dataclass(slots=True, eq=False)
class ClaimGroup:
    """What jobs that were claimed together have in common."""

    route: Route
    token: int
    attempt: int
    start_by: float
    frees_others: bool  # their end may let other jobs start
    guarded: bool  # their runs must be over before the lease can be
    extras: dict[str, Extras] | None


class Claim:
    returned = False  # handed back already, though its runner has yet to give up the seat
    stop: str | None = None  # why it must stop: "timeout", "cancel", "shutdown", "lost" or "step"
    stop_spends = False  # an attempt, if it is stopped for a step
    kill_at = 0.0
    lines_logged = 0  # that were captured
    has_run = False  # in a shared runner, from which it has moved
    members: Sequence["Claim"] = ()  # if it is the head of a batch
    batch_limit: int | None = None  # if it was in a batch that broke: the size of the next

    def __init__(self, group: ClaimGroup, job_id: str, waited: float) -> None:
        self.group = group
        self.id = job_id
        self.waited = waited

    @property
    def route(self) -> Route:
        return self.group.route

    @property
    def token(self) -> int:
        return self.group.token

    @property
    def timeout(self) -> float | None:
        if self.members:
            return self.shortest_timeout
        of_task, extras = self.group.route.task["timeout"], self.group.extras
        return extras[self.id].get("timeout", of_task) if extras and self.id in extras else of_task

    @cached_property
    def shortest_timeout(self) -> float | None:
        return min(filter(None, (member.timeout for member in self.members)), default=None)

    @property
    def jobs(self) -> Sequence["Claim"]:
        """Those that the database knows it as."""
        return self.members or (self,)


def claims_of(lanes: list[Lane], claimed: list[Claimed], start_by: float) -> list[Claim]:
    claims: list[Claim] = []
    for row in claimed:
        route = lanes[row.pick].route
        guarded = row.locked or route.has_concurrency_limit or route.task["guarantee"] == "at_most_once"
        group = ClaimGroup(route, row.token, row.attempt, start_by, route.limited or not row.plain, guarded, row.extras)
        claims += map(Claim, repeat(group), row.ids, row.waits)
        if route.batch_size and (members := (row.extras or {}).get(row.ids[0], {}).get("members")):
            claims[-1].members = claims_of(lanes, [*map(Claimed._make, members)], start_by)
    return claims


def one_by_one(rows: list[Claimed]) -> list[Claimed]:
    return [row.only(*job) for row in rows for job in row.jobs()]


def in_turn(lanes: list[Lane], rows: list[Claimed], *, racing: bool = False) -> list[Claimed]:
    """The jobs of a claim, in the order in which they should start. Quick jobs in several slots are `racing`."""
    count = sum([len(row.ids) for row in rows])
    if count == 1:
        return rows
    if count > (_MOST_SORTED_IF_RACING if racing else _MOST_SORTED):
        # Sync and async jobs stay apart, since a slot that passes from one sort to the other changes threads.
        route = {row.pick: lanes[row.pick].route for row in rows}
        return sorted(rows, key=lambda row: (-route[row.pick].priority, route[row.pick].task["is_async"], row.pick))
    if len(rows) == 1 and len(set(rows[0].tenants)) == 1 and rows[0].waits == sorted(rows[0].waits, reverse=True):
        return rows
    jobs = sorted(one_by_one(rows), key=lambda job: (-job.waits[0], job.ids[0]))
    routes = [lanes[job.pick].route for job in jobs]
    tenant_turns = _turns(
        [(route.queue, route.priority, job.tenants[0]) for route, job in zip(routes, jobs, strict=True)]
    )
    within_queues = sorted(range(len(jobs)), key=lambda i: (-routes[i].priority, tenant_turns[i]))
    queue_turns = _turns([routes[i].queue for i in within_queues])
    return [jobs[within_queues[i]] for i in sorted(range(len(jobs)), key=queue_turns.__getitem__)]


def _turns(takers: list[object]) -> list[int]:
    """For each, how often it has come before."""
    seen: Counter[object] = Counter()
    turns = []
    for taker in takers:
        turns.append(seen[taker])
        seen[taker] += 1
    return turns
