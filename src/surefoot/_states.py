"""The states of a job."""

from enum import StrEnum


class State(StrEnum):
    """The state of a job, as a `StrEnum`, such as `State.SUCCEEDED`. See docs/guarantees.md."""

    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    CANCELLED = "cancelled"
    FAILED = "failed"
    UNCERTAIN = "uncertain"

    @property
    def ended(self) -> bool:
        """Whether nothing more happens to the job unless a person acts."""
        return self not in (State.QUEUED, State.RUNNING, State.WAITING)
