"""What kind of jobs a workload asks for. Adapters receive this as SHAPE."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    task: str = "noop"  # or transactional, at_most_once, sleep, steps, children, progress
    size: int = 0  # the seconds, steps, children or progress calls of one job
    quick: int = 0  # this many `sleep` jobs come first and return at once
    locks: int = 0  # job i takes lock i % locks
    tenants: int = 0  # job i belongs to tenant i % tenants
    crowd: str = ""  # why the other jobs in the database do not run

    def needs(self):
        """The features that an adapter must list in its META."""
        used = {name for name in ("locks", "tenants", "crowd") if getattr(self, name)}
        return (used | {self.task}) - {"noop"}
