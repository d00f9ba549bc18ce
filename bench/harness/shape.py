"""What kind of jobs a workload asks for. Adapters receive this as SHAPE."""

from dataclasses import dataclass

FEATURES = ("locks", "tenants", "crowd", "kinds", "drawn_tenants", "raises", "fleet")


@dataclass(frozen=True)
class Shape:
    task: str = "noop"  # or the name of another task in adapters/surefoot_tasks.py
    size: int = 0  # the seconds, rounds, steps, children, chunks, progress calls or cost of one job
    pause: float = 0  # seconds before each chunk
    quick: int = 0  # this many `sleep` jobs come first and return at once
    locks: int = 0  # job i takes lock i % locks
    tenants: int = 0  # job i belongs to tenant i % tenants
    crowd: str = ""  # why the other jobs in the database do not run
    kinds: tuple[str, ...] = ()  # in place of `noop`; those whose names begin with "sync" are plain functions
    draws: str = ""  # a JSON file whose item i is the kind and the tenant of job i
    drawn_tenants: int = 0  # how many tenants those were drawn from
    raises: str = ""  # the kinds raise, and their jobs have then "failed", or wait for a "retry"
    import_mb: int = 0  # the memory that importing the application takes in a worker
    fleet: int = 0  # this many workers in one process

    def needs(self):
        """The features that an adapter must list in its META."""
        return ({name for name in FEATURES if getattr(self, name)} | {self.task}) - {"noop"}
