"""How many jobs to claim ahead: as many as will start within a tenth of a second, at the speed last seen."""

from collections import deque
from time import monotonic

MOST_AHEAD = 12_000
BYTES_AHEAD = 4 * 1024 * 1024
WINDOW = 0.1
QUICK = WINDOW / 2  # slower jobs say nothing of when the next slot will be free
_BOLDEST_GUESS = 3  # times the jobs that have just finished
_BOLDEST_IF_IDLE = 12  # and if those have left the runners with nothing to do


class Prefetch:
    def __init__(self) -> None:
        self._finished: deque[tuple[float, int, float]] = deque()  # when, how many, and their seconds
        self._total = 0
        self._busy = 0.0
        self._quick_until = 0.0
        self._payload_size = 1.0
        self._result_size = 0.0

    def saw_payloads(self, count: int, size: int) -> None:
        self._payload_size = size / count

    def saw_quick_jobs(self, count: int, seconds: float, result_size: int, *, isolated: bool) -> None:
        self._quick_until = monotonic() + WINDOW
        if isolated:
            return
        self._finished.append((monotonic(), count, seconds))
        self._total += count
        self._busy += seconds
        self._result_size = max(result_size / count, self._result_size * 0.9)

    def is_quick(self) -> bool:
        return monotonic() < self._quick_until

    def ahead(self) -> int:
        horizon = monotonic() - WINDOW
        while self._finished and self._finished[0][0] < horizon:
            _, count, seconds = self._finished.popleft()
            self._total, self._busy = self._total - count, self._busy - seconds
        if not self._finished:
            return 0
        # After a pause there is less than a full window to go by.
        by_rate = min(_BOLDEST_GUESS, WINDOW / (horizon + WINDOW - self._finished[0][0] + 1e-6))
        # That rate may only be the one at which they were claimed. Half of a quick job's cost lies outside its run.
        by_duration = min(_BOLDEST_IF_IDLE, WINDOW / 2 / (abs(self._busy) + 1e-6))
        expected = self._total * max(by_rate, by_duration)
        return min(int(expected), MOST_AHEAD, int(BYTES_AHEAD / (self._payload_size + self._result_size)))
