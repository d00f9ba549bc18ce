"""Handling the supervisor's log records in a runner, as if they had been logged there."""

import logging
from collections.abc import Callable
from queue import SimpleQueue

from surefoot._common import logs
from surefoot._worker import protocol
from surefoot._worker.board import Board
from surefoot._worker.joblog import sentry

log = logging.getLogger("surefoot")


class Receiver:
    """On a thread of its own, since the app's handlers may block."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._batches: SimpleQueue[list[protocol.Record] | None] = SimpleQueue()

    def review(self) -> None:
        """The app may set up its logging at any time: at its import, in a lifespan or in a task."""
        logs.reattach()
        if not self._board.wants_records and (logs.is_observed() or sentry.is_on()):
            self._board.ask_for_records()

    def put(self, records: list[protocol.Record]) -> None:
        self._batches.put(records)

    def close(self) -> None:
        self._batches.put(None)

    def run(self, on_closed: Callable[[], object]) -> None:
        while records := self._batches.get():
            for record in records:
                is_news = self._board.mark_written(self._board.records_handled + 1)
                try:
                    _handle(record, is_written=not is_news)
                except BaseException as error:  # from a filter, factory or handler of the app's
                    logs.complain(f"the app's logging raised {logs.origin(error)}")
                self._board.count_record()
        on_closed()


def _handle(plain: protocol.Record, *, is_written: bool) -> None:
    name, level, (path, line, function), created, message, fields = plain
    if name == log.name and not log.isEnabledFor(level):
        return
    record = log.makeRecord(name, level, path, line, message, (fields,) if fields else (), None, function)
    record.created, record.msecs = created, created % 1 * 1000 // 1
    logs.adopt(record, is_written=is_written)
    sentry.handle(record)
