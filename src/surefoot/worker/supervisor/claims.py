"""Jobs that this worker has claimed, until their ends are stored."""

from dataclasses import dataclass

from surefoot.db.runs import Claimed
from surefoot.worker.supervisor.lanes import Lane


@dataclass(slots=True, eq=False)
class Bundle:
    """What the jobs of one part of a claim have in common."""

    lane: Lane
    token: int
    attempt: int
    waited: float
    start_by: float
    plain: bool
    row_size: int  # how many jobs share its row of `running`
    exclusive: bool


class Claim:
    returned = False  # handed back already, though its runner has yet to give up the seat
    stop: str | None = None  # why it must stop: "timeout", "cancel", "shutdown" or "lost"
    kill_at = 0.0

    def __init__(self, bundle: Bundle, job_id: str) -> None:
        self.bundle = bundle
        self.id = job_id

    @property
    def lane(self) -> Lane:
        return self.bundle.lane

    @property
    def token(self) -> int:
        return self.bundle.token

    @property
    def exclusive(self) -> bool:
        """Whether it holds a lock or a share of a concurrency limit."""
        return self.bundle.exclusive

    @property
    def guarded(self) -> bool:
        """Whether all of its run must be over before the lease can be."""
        return self.exclusive or self.lane.task["guarantee"] == "at_most_once"


def claims_of(lanes: list[Lane], claimed: list[Claimed], start_by: float) -> list[Claim]:
    claims = []
    for row in claimed:
        size = len(row.ids) if row.bundled else 1
        bundle = Bundle(lanes[row.pick], row.token, row.attempt, row.waited, start_by, row.plain, size, row.exclusive)
        claims += [Claim(bundle, job_id) for job_id in row.ids]
    return claims
