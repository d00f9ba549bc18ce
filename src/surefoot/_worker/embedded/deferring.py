"""Keeping the supervisor's thread out of the host's log handlers, which may block."""

import contextlib
import logging
import threading
from collections.abc import Iterator

from surefoot._common import logs
from surefoot._worker.joblog import failures, sentry
from surefoot._worker.spool import Spool

log = logging.getLogger("surefoot")

_RECORD_SIZE = 1000  # in memory, roughly


@contextlib.contextmanager
def deferred_logging() -> Iterator[None]:
    """Have another thread handle the records that this one logs."""
    spool = Spool(sentry.handle)
    thread = threading.get_ident()

    def defer(record: logging.LogRecord) -> bool:
        if threading.get_ident() != thread:
            return True
        logs.adopt(record)
        spool.put(record, _RECORD_SIZE, 1)
        return False

    log.disabled = False  # as `dictConfig` leaves each logger that it does not name
    for logger in log, failures.unseen:
        logger.filters = [defer, *logger.filters]  # first, so that the host's filters see each record once
    try:
        yield
    finally:
        for logger in log, failures.unseen:
            logger.filters = [other for other in logger.filters if other is not defer]
        spool.flush()
        spool.close()
