"""For an application's tests: a queue that runs jobs in the test's process, and contexts that need no database."""

from contextlib import AbstractContextManager

from surefoot._app.app import App
from surefoot._worker.inline.crashes import crash
from surefoot._worker.inline.worker import JobRun
from surefoot.testing.batch_stand_in import AsyncBatchStandIn, BatchStandIn
from surefoot.testing.queue import Queue
from surefoot.testing.stand_in import AsyncStandIn, StandIn

__all__ = ["AsyncBatchStandIn", "AsyncStandIn", "BatchStandIn", "JobRun", "Queue", "StandIn", "crash", "django_queue"]


def django_queue(app: App | None = None, *, eager: bool | None = None) -> AbstractContextManager[Queue]:
    """A queue in Django's test database, for `self.enterContext()` in `setUp()`. The default app is the project's."""
    from surefoot.testing.on_django import queue_in_test_database

    return queue_in_test_database(app, eager=eager)
