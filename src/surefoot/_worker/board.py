"""The memory that a runner shares with its supervisor and forkserver, which they can read however stuck it is.

Each job that a runner is given has a *seat* until it is reported. The seat's *start* says whether and when the job
started. Its *guard* is set while the run must not outlive the worker's lease: it holds a lock or a concurrency limit,
is at-most-once, or is inside `once`.

The *term* is how long the worker can count on that lease. A run sets its guard first and reads the term second, and
the forkserver does the reverse. So either the run sees that the term is over, or the forkserver sees the guard.
"""

import mmap
import time
from functools import partial
from typing import NamedTuple, Self

# A seat's start is 0 until its job starts, then the monotonic time of that, then this.
FINISHED = -1.0

# Unlike `time.monotonic`, this goes on while the host sleeps, as a lease does.
lease_clock = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))

_STOP_AT, _KILL_AT, _WORKER_ID, _LAPSED, _WANTS_RECORDS, _RECORDS_HANDLED, _RECORDS_WRITTEN, _FIELDS = range(8)
_HEAD = 8 * _FIELDS


class Term(NamedTuple):
    """How long a worker can count on its lease, by `lease_clock`."""

    worker_id: int = 0
    stop_at: float = 0.0  # from here on no guarded run starts, and those under way are asked to stop
    kill_at: float = 0.0


class Board:
    def __init__(self, memory: mmap.mmap | bytearray) -> None:
        view = memoryview(memory)
        guards_from = _HEAD + 8 * ((len(view) - _HEAD) // 9)
        self._times = view[:_HEAD].cast("d")
        self._numbers = view[:_HEAD].cast("q")
        self.starts = view[_HEAD:guards_from].cast("d")
        self.guards = view[guards_from:]

    @staticmethod
    def blank(seats: int) -> bytearray:
        return bytearray(_HEAD + 9 * seats)

    @classmethod
    def of_file(cls, descriptor: int) -> Self:
        return cls(mmap.mmap(descriptor, 0))

    def post(self, term: Term) -> None:
        self._numbers[_WORKER_ID] = term.worker_id  # first, so that no run takes a new lease for its own
        self._times[_KILL_AT], self._times[_STOP_AT] = term.kill_at, term.stop_at

    def time_to_stop(self) -> float:
        return self._times[_STOP_AT] - lease_clock()

    def time_to_kill(self) -> float:
        return self._times[_KILL_AT] - lease_clock()

    def covers(self, worker_id: int) -> bool:
        """Whether a run that was claimed under this id is sure to have its job."""
        return self.time_to_stop() > 0 and self._numbers[_WORKER_ID] == worker_id

    def has_guarded_run(self) -> bool:
        return any(guard and self.starts[seat] > 0 for seat, guard in enumerate(self.guards))

    @property
    def lapsed(self) -> bool:
        """Whether the runner was killed for want of a lease, which is the fault of none of its jobs."""
        return bool(self._numbers[_LAPSED])

    def lapse(self) -> None:
        self._numbers[_LAPSED] = 1

    @property
    def wants_records(self) -> bool:
        """Whether the app has set up logging or an error tracker, which the supervisor's log records must reach."""
        return bool(self._numbers[_WANTS_RECORDS])

    def ask_for_records(self) -> None:
        self._numbers[_WANTS_RECORDS] = 1

    @property
    def records_handled(self) -> int:
        return self._numbers[_RECORDS_HANDLED]

    def count_record(self) -> None:
        self._numbers[_RECORDS_HANDLED] += 1

    @property
    def records_written(self) -> int:
        """How many of the records for this runner are in the worker's own log, where either side may put them."""
        return self._numbers[_RECORDS_WRITTEN]

    def mark_written(self, count: int) -> bool:
        """Whether that is news."""
        if is_news := count > self.records_written:
            self._numbers[_RECORDS_WRITTEN] = count
        return is_news
