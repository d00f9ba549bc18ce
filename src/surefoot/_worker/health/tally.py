"""Counting this worker's runs. prometheus-client's own instruments take one value at a time, under a lock."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable

from surefoot._app.manifest import TaskSpec
from surefoot._worker.claiming.claims import Claim

BOUNDS = 0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0, float("inf")
OTHER_QUEUES = "(other)"
_MOST_UNDECLARED_QUEUES = 32
_OUTCOMES = "succeeded", "retry", "failed", "uncertain", "cancelled", "snoozed", "waiting", "stale"


class QueueLabels:
    """Any producer can make up queues without end. Those that code declares keep their names, and a few others do."""

    def __init__(self) -> None:
        self.named: set[str] = set()
        self._spare = _MOST_UNDECLARED_QUEUES

    def declare(self, queues: Iterable[str]) -> None:
        self.named.update(queues)

    def label(self, queue: str) -> str:
        if queue not in self.named:
            if not self._spare:
                return OTHER_QUEUES
            self._spare -= 1
            self.named.add(queue)
        return queue


class Histogram:
    def __init__(self) -> None:
        self.counts = [0] * len(BOUNDS)  # not cumulative
        self.sum = 0.0

    def add_all(self, values: list[float]) -> None:
        """One step for each bucket that they fall in, and not for each of them."""
        values.sort()
        self.sum += sum(values)
        done = 0
        while done < len(values):
            bucket = bisect_left(BOUNDS, values[done])
            end = bisect_right(values, BOUNDS[bucket], done)
            self.counts[bucket] += end - done
            done = end


class Tally:
    """Kinds need no bound: a worker runs only those of its own code."""

    def __init__(self, tasks: Iterable[TaskSpec], served: Iterable[str]) -> None:
        self.queues = QueueLabels()
        self.runs: Counter[tuple[str, str, str]] = Counter()  # by kind, queue and outcome
        self.waits: defaultdict[str, Histogram] = defaultdict(Histogram)  # by queue
        self.durations: defaultdict[str, Histogram] = defaultdict(Histogram)  # by kind
        self.queues.declare(served)
        for task in tasks:  # `increase` misses the first of anything whose series did not start at 0
            kind, queue = task["kind"], task["queue"]
            self.queues.declare([queue])
            self.runs.update({(kind, queue, outcome): 0 for outcome in _OUTCOMES})
            self.waits[queue], self.durations[kind] = Histogram(), Histogram()

    def add(self, claims: list[Claim], outcome: str, seconds: list[float]) -> None:
        """Runs that were claimed together and ended alike, by how long each took."""
        kind, queue = claims[0].route.task["kind"], self.queues.label(claims[0].route.queue)
        self.runs[kind, queue, outcome] += len(seconds)
        self.waits[queue].add_all([max(claim.waited, 0) for claim in claims])
        self.durations[kind].add_all(seconds)
