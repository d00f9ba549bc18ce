"""What a Python adapter and the driver tell each other. protocol.mjs is the same for Node."""

import asyncio
import fcntl
import json
import mmap
import os
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

URL = os.environ["BENCH_URL"]
SHAPE = SimpleNamespace(**json.loads(os.environ["BENCH_SHAPE"]))  # see harness/shape.py
SCRATCH = Path(os.environ["BENCH_SCRATCH"])


def settings(**defaults):
    """The adapter's defaults, as the command line changed them."""
    overrides = json.loads(os.environ["BENCH_SET"])
    return {name: overrides.get(name, default) for name, default in defaults.items()}


def draws():
    """The kind and the tenant of each job of a mix."""
    return json.loads(Path(SHAPE.draws).read_text())


def compute():
    """What a job that computes does."""
    return sum(number * number for number in range(SHAPE.size))


async def tokens():
    """What a job that streams is sent by its model."""
    for number in range(SHAPE.size):
        if SHAPE.pause:
            await asyncio.sleep(SHAPE.pause)
        yield f"token {number} "


def say(**message):
    sys.stdout.write(f"@@{json.dumps(message)}\n")  # one write, since processes share the pipe
    sys.stdout.flush()


def hear():
    return sys.stdin.readline().strip()


def wait_at_gate():
    """Say `ready` and wait for `go`, in a process without our stdin. One that starts after `go` walks through."""
    say(ready=True)
    with open(SCRATCH / "gate") as gate:
        fcntl.flock(gate, fcntl.LOCK_SH)


def microseconds():
    return time.monotonic_ns() // 1000  # one clock for all processes


class Tally:
    """This process's count of handler calls, in a mapped file that the driver reads."""

    def __init__(self):
        self.start()
        os.register_at_fork(after_in_child=self.start)

    def start(self):
        self.lock = threading.Lock()
        with open(SCRATCH / "tallies" / str(os.getpid()), "w+b") as file:
            file.truncate(8)
            self.calls = memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")

    def record(self, i, t):
        """Every handler calls this. `t`, unless 0, is when the job's enqueue began."""
        if t:
            say(waited=[i, microseconds() - t])
        with self.lock:
            self.calls[0] += 1


record = Tally().record
