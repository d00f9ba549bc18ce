"""What the supervisor and a runner say to each other.

A runner has a socket to the supervisor, for messages of plain data, and a board in shared memory.

To the runner:    (SETUP, {...})  (JOBS, worker_id, start_by, slots, seats, groups)
                  (STOP, seat)  (RECALL,)  (LIMIT, slots)  (RECORDS, [record, ...])  (EXIT,)
From the runner:  (READY, {...})  (BROKEN, message)  (REPORTS, [(seat, ending, detail, seconds), ...])

Each of the `groups` is a `runs.Claimed`, as a plain tuple.
"""

import marshal
from typing import Any, BinaryIO

from surefoot._common.channel import HEADER, frame

SETUP, JOBS, STOP, RECALL, LIMIT, RECORDS, EXIT, READY, BROKEN, REPORTS = range(10)

# A report's ending is one of these, or a value of the SQL type `ending` with a `runs.Report` as its detail.
SUCCEEDED = "succeeded"  # the detail is the result, as JSON text
COMMITTED = "committed"  # a transactional run, which has stored its own result
MOVED = "moved"  # the run goes on in an isolated runner, and the detail is a worker_id and a group for that
BATCH = "batch"  # the detail has the endings of single members by id, and then the ending that the others share
PROGRESS = "progress"  # no ending: the job keeps its seat
MARKER = "marker"  # nor is this: the marker of a `once` call was set, or is about to be cleared
LOGGED = "logged"  # nor this: a line that the run has logged, for `capture_logs`
STUCK = "stuck"  # nor this: a step has not stopped at its timeout, so the run must be stopped

Report = tuple[int, str, Any, float]  # a seat, an ending, its detail and seconds: plain, since there is one per job

# Of the supervisor's log: a logger, a level, a file with its line and function, a time, a message and its fields.
Record = tuple[str, int, tuple[str, int, str], float, str, dict[str, Any] | None]


def pack(*message: Any) -> bytes:
    return frame(marshal.dumps(message, 2))  # later versions look for shared objects, which doubles the time


def unpack(body: bytes | bytearray | memoryview) -> tuple[Any, ...]:
    return marshal.loads(body)  # type: ignore[no-any-return]


def read(stream: BinaryIO) -> tuple[Any, ...]:
    """Raises `EOFError` or `OSError` once the other side is gone."""
    header = stream.read(HEADER.size)
    if len(header) < HEADER.size:
        raise EOFError
    return unpack(stream.read(HEADER.unpack(header)[0]))
