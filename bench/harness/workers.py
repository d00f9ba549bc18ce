"""A peer's worker processes, watched from outside."""

import time
from dataclasses import dataclass, field

from harness.meters import pss_mb, tree_sum

POLL_SECONDS = 0.005


@dataclass
class Progress:
    """How far the handlers had come at each look, and the most memory that the workers were seen to take."""

    looks: list[tuple[float, int]] = field(default_factory=list)
    peak_pss_mb: float = 0

    def last_look_below(self, calls):
        """The time and the count of the last look that found fewer calls than this."""
        return max(look for look in self.looks if look[1] < calls)


class Workers:
    def __init__(self, children):
        self.children = children

    def go(self):
        for child in self.children:
            child.go()

    def calls(self):
        return sum(child.calls() for child in self.children)

    def total(self, measure):
        self.require_alive()
        return sum(tree_sum(child.process.pid, measure) for child in self.children)

    def waits_ms(self):
        """From enqueue to start, of the jobs that carried the time of their enqueue."""
        return [microseconds / 1000 for child in self.children for _, microseconds in child.heard("waited")]

    def log_bytes(self):
        return sum(child.log.stat().st_size for child in self.children)

    def require_alive(self):
        for child in self.children:
            child.require_alive()

    def watch(self, calls, deadline, memory_every):
        """Wait for this many handler calls. It asks the database nothing, and so slows nobody."""
        progress = Progress([(time.monotonic(), 0)])
        memory_due = time.monotonic() + memory_every
        while True:
            now, seen = time.monotonic(), self.calls()
            progress.looks.append((now, seen))
            if seen >= calls or now > deadline:
                return progress
            if now >= memory_due:
                progress.peak_pss_mb = max(progress.peak_pss_mb, self.total(pss_mb))
                memory_due = now + memory_every
            time.sleep(POLL_SECONDS)
