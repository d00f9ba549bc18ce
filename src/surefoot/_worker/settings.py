"""A worker's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from surefoot._common import validation
from surefoot._common.logs import LogSettings
from surefoot.errors import InvalidInput


@dataclass(frozen=True)
class Settings:
    app_path: str
    queues: Mapping[str, int | None] = field(default_factory=dict)  # each with its cap; empty means every queue
    concurrency: int = 16
    processes: int | None = None  # shared runners; None is as many as the jobs need
    lease: float = 15
    grace: float = 25
    burst: bool = False
    logs: LogSettings = field(default_factory=LogSettings)
    health: tuple[str, int] | None = None  # the host and port at which to serve it
    preload: bool = True  # import the app once for all runners, where that is safe
    max_memory: int | None = None  # of a runner, in bytes
    max_jobs: int | None = None  # likewise

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= 100_000:
            validation.refuse("--concurrency", "from 1 to 100000", self.concurrency)
        if (
            self.processes is not None
            and validation.integer("--processes", self.processes, lowest=1) > self.concurrency
        ):
            raise InvalidInput("the processes share --concurrency, so it must be at least as large as --processes")
        if self.max_jobs is not None:
            validation.integer("--max-jobs", self.max_jobs, lowest=1)
        if not 1 <= self.lease <= 86400:
            validation.refuse("--lease", "from 1 to 86400 seconds", self.lease)
        validation.seconds("--grace", self.grace)
        for queue, cap in self.queues.items():
            validation.name("--queue", queue)
            if cap is not None:
                validation.integer(f"the cap of queue {queue}", cap, lowest=1)
