"""Sending what a run logs to the supervisor, line by line, so that a crash loses none of it."""

import contextlib
import logging
import os
from contextvars import ContextVar
from functools import cache, wraps
from time import monotonic

from surefoot._common import logs
from surefoot._db.log_lines import LONGEST_LINE, MOST_LINES
from surefoot._worker.joblog.stamping import logging_run
from surefoot._worker.protocol import LOGGED
from surefoot._worker.runner.assignment import Assignment
from surefoot._worker.runner.execution import storable

_AT_ONCE_EVERY = 0.01  # the other lines of a run that logs a flood go in batches

_formatter = logs.TextFormatter(names_job=False)
_is_capturing = ContextVar("is_capturing", default=False)  # a `__repr__` or `__del__` may log too


@cache
def capture_records(*, of_every_task: bool) -> None:
    """After the app's filters and handlers have had them, and whether or not their logger propagates."""
    call_handlers = logging.Logger.callHandlers
    pid = os.getpid()

    @wraps(call_handlers)
    def call_and_capture(logger: logging.Logger, record: logging.LogRecord) -> None:
        call_handlers(logger, record)
        run = None if record.name == "surefoot" or _is_capturing.get() else logging_run()
        if isinstance(run, Assignment) and (of_every_task or run.task.capture_logs) and os.getpid() == pid:
            outer = _is_capturing.set(True)
            try:
                with contextlib.suppress(Exception):  # a handler has complained of a message that cannot be formatted
                    _send(run, record)
            finally:
                _is_capturing.reset(outer)

    logs.own_wrappers[call_and_capture] = call_handlers
    logging.Logger.callHandlers = call_and_capture  # type: ignore[method-assign, assignment]


def _send(run: Assignment, record: logging.LogRecord) -> None:
    is_being_opened = run.sealer is None and (run.task.encrypted or run.envelope)
    if run.report and not is_being_opened:
        line = run.sealed(storable(_formatter.format(record), LONGEST_LINE))
        run.lines_logged += 1
        if at_once := run.lines_logged <= MOST_LINES or monotonic() > run.line_sent_at + _AT_ONCE_EVERY:
            run.line_sent_at = monotonic()
        run.report((run.seat, LOGGED, (run.id, line), 0.0), at_once)
