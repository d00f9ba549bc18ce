"""Sharing slots and claimed jobs out between the shared runners."""

import heapq

from surefoot._db.runs import Claimed
from surefoot._worker.claiming.claims import one_by_one
from surefoot._worker.pool.spawner import Runner

_MOST_SPLIT = 256  # jobs that come in larger claims are so quick that whole rows even out


def share_slots(slots: int, runners: list[Runner]) -> None:
    """Evenly, except that a runner gets a slot only once the job that had it in another has ended."""
    each, spare = divmod(slots, len(runners))
    shares = [each + (index < spare) for index in range(len(runners))]
    owed = 0
    for runner, share in zip(runners, shares, strict=True):
        if runner.most_running > share:
            just_cut = runner.share > share  # so it may have started more than the board shows yet
            running = sum([just_cut or runner.starts[seat] > 0 for seat in runner.seated])
            runner.most_running = max(share, min(runner.most_running, running))
            owed += runner.most_running - share
    for runner, share in zip(runners, shares, strict=True):
        withheld = min(owed, max(0, share - runner.most_running))
        owed -= withheld
        runner.share = share - withheld
        runner.most_running = max(runner.most_running, runner.share)


def deal(rows: list[Claimed], runners: list[Runner]) -> tuple[list[list[Claimed]], list[Claimed]]:
    """Give each job to the runner that would start it soonest. Also gives those that none may take."""
    count, left = sum([len(row.ids) for row in rows]), [runner.jobs_left for runner in runners]
    if len(runners) == 1 and count <= left[0]:
        return [rows], []
    if count <= _MOST_SPLIT or count > min(left):
        rows = one_by_one(rows)
    parts: list[list[Claimed]] = [[] for _ in runners]
    # Below its share, it matters how many jobs a runner has, since they take turns at one core.
    loads = sorted(
        (len(each.seated) >= each.share, len(each.seated), i) for i, each in enumerate(runners) if each.share
    )
    loads = loads or [(True, 0, 0)]
    for dealt, row in enumerate(rows):
        if not loads:
            return parts, rows[dealt:]
        _, jobs, index = heapq.heappop(loads)
        parts[index].append(row)
        jobs += len(row.ids)
        left[index] -= len(row.ids)
        if left[index] > 0:
            heapq.heappush(loads, (jobs >= runners[index].share, jobs, index))
    return parts, []
