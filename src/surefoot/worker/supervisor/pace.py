"""How many jobs to claim ahead: as many as were seen to finish quickly in the last tenth of a second."""

from collections import deque
from time import monotonic

MOST_AHEAD = 6000
BYTES_AHEAD = 16 * 1024 * 1024
WINDOW = 0.1


class Pace:
    def __init__(self) -> None:
        self._finished: deque[tuple[float, int]] = deque()
        self._total = 0
        self._payload_size = 1.0
        self._result_size = 0.0

    def saw_payloads(self, count: int, size: int) -> None:
        self._payload_size = size / count

    def saw_quick_jobs(self, count: int, result_size: int) -> None:
        self._finished.append((monotonic(), count))
        self._total += count
        self._result_size = max(result_size / count, self._result_size * 0.9)

    def ahead(self) -> int:
        horizon = monotonic() - WINDOW
        while self._finished and self._finished[0][0] < horizon:
            self._total -= self._finished.popleft()[1]
        return min(self._total, MOST_AHEAD, int(BYTES_AHEAD / (self._payload_size + self._result_size)))
