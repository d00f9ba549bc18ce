"""The way of a worker's log lines to standard error, unless that is a file, which never waits for a reader.

Runners write theirs into a pipe that the supervisor empties. So they wait for no reader either, and a runner that is
killed takes no line with it.
"""

import os
import select
import threading
from functools import partial

from surefoot._common import logs
from surefoot._worker.spool import Spool

_STANDARD_ERROR = 2
_READ_SIZE = 1 << 16
_LINGER = 0.002  # for more lines to gather, which spares the supervisor a switch of threads for each
_TIME_FOR_LAST_LINES = 0.5  # a process that a task has left behind may keep the pipe open


class Relay:
    def __init__(self) -> None:
        self._spool: Spool[bytes] | None = None
        if os.path.isfile(_STANDARD_ERROR):
            self.inlet = os.dup(_STANDARD_ERROR)  # where runners write, whatever a task makes of its standard error
        else:
            spool = self._spool = Spool(partial(logs.write_all, _STANDARD_ERROR))
            logs.write_with(partial(_put, spool))
            outlet, self.inlet = os.pipe()
            os.set_blocking(self.inlet, False)
            self._passing = threading.Thread(target=_pass_on, args=[outlet, spool], name="surefoot-relay", daemon=True)
            self._passing.start()

    @property
    def dropped(self) -> int:
        return self._spool.dropped if self._spool else 0

    def close(self) -> None:
        """Once the runners are gone: write what is left, for as long as somebody reads it."""
        os.close(self.inlet)
        if self._spool:
            self._spool.await_room()
            self._passing.join(_TIME_FOR_LAST_LINES)
            self._spool.flush()


def _pass_on(outlet: int, spool: Spool[bytes]) -> None:
    linger = threading.Event().wait  # time.sleep fails under libfaketime
    unfinished = b""
    while data := os.read(outlet, _READ_SIZE):
        lines, newline, unfinished = (unfinished + data).rpartition(b"\n")
        _put(spool, lines + newline)
        spool.await_room()
        if len(data) < _READ_SIZE // 2:
            linger(_LINGER)


def _put(spool: Spool[bytes], lines: bytes) -> None:
    """In pieces that a pipe takes whole, since tasks and other programs may write to it too."""
    start = 0
    while start < len(lines):
        end = lines.rfind(b"\n", start, start + select.PIPE_BUF) + 1 or lines.index(b"\n", start) + 1
        spool.put(lines[start:end], end - start, lines.count(b"\n", start, end))
        start = end
