"""How many jobs to claim ahead: as many as will start within a tenth of a second, at the speed last seen."""

from collections import deque
from time import monotonic

MOST_AHEAD = 12_000
BYTES_AHEAD = 4 * 1024 * 1024
WINDOW = 0.1
QUICK = WINDOW / 2  # slower jobs say nothing of when the next slot will be free
_BOLDEST_GUESS = 3


class Prefetch:
    def __init__(self) -> None:
        self._finished: deque[tuple[float, int]] = deque()
        self._total = 0
        self._quick_until = 0.0
        self._payload_size = 1.0
        self._result_size = 0.0

    def saw_payloads(self, count: int, size: int) -> None:
        self._payload_size = size / count

    def saw_quick_jobs(self, count: int, result_size: int, *, isolated: bool) -> None:
        self._quick_until = monotonic() + WINDOW
        if isolated:
            return
        self._finished.append((monotonic(), count))
        self._total += count
        self._result_size = max(result_size / count, self._result_size * 0.9)

    def is_quick(self) -> bool:
        return monotonic() < self._quick_until

    def ahead(self) -> int:
        horizon = monotonic() - WINDOW
        while self._finished and self._finished[0][0] < horizon:
            self._total -= self._finished.popleft()[1]
        if not self._finished:
            return 0
        # After a pause there is less than a full window to go by.
        expected = self._total * min(_BOLDEST_GUESS, WINDOW / (horizon + WINDOW - self._finished[0][0] + 1e-6))
        return min(int(expected), MOST_AHEAD, int(BYTES_AHEAD / (self._payload_size + self._result_size)))
