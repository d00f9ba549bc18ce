"""`--max-memory` in the runner: by the time that the supervisor retires it, jobs claimed ahead would have started."""

import psutil

from surefoot._worker.runner.assignment import Assignment
from surefoot._worker.runner.slots import Slots


def slots_within(most: int) -> type[Slots]:
    """Slots that start no job but the first while this process has more than so many bytes."""
    process = psutil.Process()

    class BoundedSlots(Slots):
        _has_started = False

        def _record_start(self, run: Assignment) -> float:
            if self._has_started and process.memory_info().rss > most:
                return 0
            self._has_started = True
            return super()._record_start(run)

    return BoundedSlots
