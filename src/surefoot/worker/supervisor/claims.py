"""A job that this worker has claimed, until its end is stored."""

from surefoot.worker.supervisor.lanes import Lane


class Claim:
    __slots__ = ("attempt", "id", "kill_at", "lane", "returned", "start_by", "stop", "token", "waited")

    def __init__(self, lane: Lane, job_id: str, token: int, attempt: int, waited: float, start_by: float) -> None:
        self.lane = lane
        self.id = job_id
        self.token = token
        self.attempt = attempt
        self.waited = waited
        self.start_by = start_by
        self.returned = False  # handed back already, though its runner has yet to give up the seat
        self.stop: str | None = None  # why it must stop: "timeout", "cancel", "shutdown" or "lost"
        self.kill_at = 0.0
