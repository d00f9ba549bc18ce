"""One adapter process, as the driver sees it. adapters/protocol.py is the other end."""

import contextlib
import fcntl
import json
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from harness.errors import Invalid
from harness.home import HOME
from harness.meters import tree


def environment(**extra):
    """No telemetry, and compiled modules are kept, so that only a first import pays for compiling."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return inherited | {
        "PEERS_HOME": str(HOME),
        "DO_NOT_TRACK": "1",
        "OTEL_SDK_DISABLED": "true",
        "PYTHONPYCACHEPREFIX": str(HOME / "pycache"),
        **extra,
    }


class Child:
    """It says `ready` after its imports and acts on `go`. Leaving the block ends it and its descendants."""

    def __init__(self, argv, env, log):
        self.log = log
        self.scratch = Path(tempfile.mkdtemp(prefix="child", dir=HOME))
        (self.scratch / "tallies").mkdir()
        self.gate = os.open(self.scratch / "gate", os.O_RDONLY | os.O_CREAT)
        fcntl.flock(self.gate, fcntl.LOCK_EX)
        with log.open("w") as stderr:
            self.process = subprocess.Popen(
                [str(word) for word in argv],
                env=environment(**env, BENCH_SCRATCH=str(self.scratch)),
                cwd=self.scratch,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        self.messages = queue.Queue()
        threading.Thread(target=self.collect_messages, daemon=True).start()

    def collect_messages(self):
        for line in self.process.stdout:
            if line.startswith("@@"):
                self.messages.put(json.loads(line[2:]))
        self.messages.put(None)

    def expect(self, subject, timeout=55):
        """What the child says next on this subject."""
        while True:
            try:
                message = self.messages.get(timeout=timeout)
            except queue.Empty:
                raise Invalid(f"no `{subject}` in {timeout} s, {self.last_words()}") from None
            if message is None:
                raise Invalid(f"the adapter exited, {self.last_words()}")
            if subject in message:
                return message[subject]

    def heard(self, subject):
        """All that it has said on this subject, once it has fallen silent."""
        said = []
        with contextlib.suppress(Invalid):
            while True:
                said.append(self.expect(subject, timeout=0.2))
        return said

    def last_words(self):
        return f"see {self.log}: {self.log.read_text()[-600:]}"

    def require_alive(self):
        if self.process.poll() is not None:
            raise Invalid(f"the adapter exited, {self.last_words()}")

    def tell(self, word):
        self.process.stdin.write(word + "\n")
        self.process.stdin.flush()

    def go(self):
        self.tell("go")
        fcntl.flock(self.gate, fcntl.LOCK_UN)

    def calls(self):
        """How many handlers have run, in all its processes."""
        return sum(int.from_bytes(tally.read_bytes(), sys.byteorder) for tally in (self.scratch / "tallies").iterdir())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process.poll() is None:
            psutil.Process(self.process.pid).suspend()  # so that it replaces no child
            for process in tree(self.process.pid):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
        os.close(self.gate)
        shutil.rmtree(self.scratch)
