"""Sending the supervisor's log records to a runner, since only there are the app's handlers and error tracker.

The supervisor never waits for this. It keeps each record until a runner's board counts it as handled, so that one which
dies takes none with it. What has waited too long is written to the worker's own log meanwhile.
"""

import asyncio
import logging
import threading
from collections import deque
from itertools import islice
from time import monotonic
from typing import Any

from surefoot._common import logs
from surefoot._worker import protocol
from surefoot._worker.joblog import failures
from surefoot._worker.pool.runner_pool import RunnerPool
from surefoot._worker.pool.spawner import Runner

log = logging.getLogger("surefoot")

_LOOK_EVERY = 0.01
_OVERDUE_AFTER = 2.0
_TIME_TO_FLUSH = 5.0
_MOST_SENT, _MOST_WAITING = 1000, 50_000
_PLAIN = {str, int, float, type(None)}


class Forwarder:
    def __init__(self, runner_pool: RunnerPool) -> None:
        self._runner_pool = runner_pool
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._is_wanted = False
        self._is_looking = False
        self._runner: Runner | None = None
        self._handled = 0  # the count on its board, when last seen
        self._sent = 0  # how many of the first records it has
        self._written = 0  # how many of the first records are in the worker's own log
        self._records: deque[tuple[float, logging.LogRecord]] = deque()  # each with when it is overdue
        for logger in log, failures.unseen:
            logger.addFilter(self._take)

    async def flush(self) -> None:
        """Before the last runners are dismissed. If none is left, one is started for this."""
        deadline = monotonic() + _TIME_TO_FLUSH
        while self._records and monotonic() < deadline:
            if not any(map(_stays, self._runner_pool.runners)):
                self._runner_pool.want_isolated(1)
            await asyncio.sleep(_LOOK_EVERY)
        self.close()

    def close(self) -> None:
        """From here on, lines go to the worker's own log."""
        for logger in log, failures.unseen:
            logger.removeFilter(self._take)
        self._forget_handled()
        self._write_overdue(monotonic() + _OVERDUE_AFTER)
        self._records.clear()
        self._runner, self._written = None, 0

    def _take(self, record: logging.LogRecord) -> bool:
        if threading.get_ident() != self._thread:
            return True
        for runner in () if self._is_wanted else self._runner_pool.runners:
            self._is_wanted |= runner.board.wants_records
        if not self._is_wanted or len(self._records) >= _MOST_WAITING:
            return True
        self._records.append((monotonic() + _OVERDUE_AFTER, record))
        if not self._is_looking:
            self._is_looking = True
            self._loop.call_soon(self._look)
        return False

    def _look(self) -> None:
        self._forget_handled()
        self._write_overdue(monotonic())
        if not self._sent or self._runner not in self._runner_pool.runners:
            self._choose_runner()
        if runner := self._runner:
            runner.board.mark_written(self._handled + self._written)
            batch = [_as_plain(record) for _, record in islice(self._records, self._sent, _MOST_SENT)]
            if batch and _stays(runner):
                self._sent += len(batch)
                runner.send(protocol.RECORDS, batch)
        self._is_looking = bool(self._records)
        if self._is_looking:
            self._loop.call_later(_LOOK_EVERY, self._look)

    def _choose_runner(self) -> None:
        """A shared one, since those are seldom killed. An isolated one will do when no shared one is to come."""
        pool = self._runner_pool
        fit = [runner for runner in pool.runners if runner.ready and _stays(runner)]
        fit = [runner for runner in fit if not (runner.isolated and pool.spawning)]
        self._runner = min(fit, key=lambda runner: (runner.isolated, runner.retiring), default=None)
        self._sent, self._handled = 0, self._runner.board.records_handled if self._runner else 0

    def _forget_handled(self) -> None:
        if self._runner:
            count = self._runner.board.records_handled - self._handled
            for _ in range(count):
                self._records.popleft()
            self._handled += count
            self._sent -= count
            self._written = max(0, self._written - count, self._runner.board.records_written - self._handled)

    def _write_overdue(self, now: float) -> None:
        with logs.together():
            for overdue_at, record in islice(self._records, self._written, None):
                if overdue_at > now:
                    break
                self._written += 1
                if record.name == log.name:
                    log.callHandlers(record)


def _stays(runner: Runner) -> bool:
    return runner.exit_at is None and not runner.killed


def _as_plain(record: logging.LogRecord) -> protocol.Record:
    fields = record.args
    message, fields = (record.msg, _plain(fields)) if isinstance(fields, dict) else (record.getMessage(), None)
    place = record.pathname, record.lineno, record.funcName
    return record.name, record.levelno, place, record.created, message, fields


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value if type(value) in _PLAIN else str(value) for name, value in fields.items()}
