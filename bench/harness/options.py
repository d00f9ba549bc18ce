"""What the command line decides for every workload."""

import contextlib
import fcntl
import os
from dataclasses import dataclass

from harness.home import CPU_LOCK
from harness.mix import Mix


@dataclass(frozen=True)
class Options:
    n: int | None
    cap: float
    steady_seconds: float
    scale: float
    lock: bool
    mix: Mix

    def scaled(self, size):
        return max(1, round(size * self.scale))

    def jobs(self, usual):
        return self.n or self.scaled(usual)

    @contextlib.contextmanager
    def quiet_machine(self):
        """Hold the same lock as `flock $CPU_LOCK`, for one timed phase."""
        with open(os.open(CPU_LOCK, os.O_RDONLY | os.O_CREAT, 0o666)) as file:
            if self.lock:
                fcntl.flock(file, fcntl.LOCK_EX)
            yield
