"""Giving each log record the job that it was logged in."""

import logging
from functools import cache, wraps
from typing import Any

from surefoot._client import boundaries
from surefoot._common.logs import JOB_FIELDS
from surefoot._run.run import Run

_outside_jobs: set[str] = set()  # the attributes that are None there


@cache
def stamp_records() -> None:
    """Not by a record factory: the app may replace that, and `extra` may not name what a factory has set."""
    make_record = logging.Logger.makeRecord

    @wraps(make_record)
    def make_stamped(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        attributes = record.__dict__
        if run := logging_run():
            attributes.setdefault("job_id", run.id)
            attributes.setdefault("kind", run.task.kind)
            attributes.setdefault("tenant", run.tenant)
            attributes.setdefault("attempt", run.attempt)
        else:
            for name in _outside_jobs:
                attributes.setdefault(name, None)
        return record

    logging.Logger.makeRecord = make_stamped  # type: ignore[method-assign]


def stamp_all_records() -> None:
    """In a process of the worker's own, so that a format which names a job's fields suits every record."""
    _outside_jobs.update(JOB_FIELDS)
    stamp_records()


def logging_run() -> Run | None:
    """The run that the caller works for. A thread that has outlived its run may be working for another."""
    run = boundaries.enclosing()
    return None if run is None or boundaries.may_serve_others(run) else run  # type: ignore[return-value]
