"""Noticing that Django is set up in this process. It has connections of its own, which every app must reckon with."""

import functools
import importlib
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from surefoot._db.database import Database

T = TypeVar("T")

_OLDEST_DJANGO = (4, 2)  # the first on psycopg 3


class Framework(Protocol):
    def connection_to_join(self, database: Database) -> object:
        """The caller's connection to this database, if it has a transaction open there."""

    async def run_job(self, job: Callable[[], Awaitable[T]], *, is_async: bool) -> T:
        """With the care for connections that a request gets."""

    def transaction(
        self, database: Database, first_statement: str, *, is_async: bool, has_own_role: bool
    ) -> AbstractContextManager[object]:
        """Around a transactional job. Yields `ctx.conn`, or None if the job must open a transaction of its own."""

    def load_tasks(self, app: object) -> None:
        """If this is the project's own app, give it all the project's tasks, once."""

    def lending_thread(self) -> AbstractContextManager[None]:
        """Around jobs that run on the thread of a test or a producer, which still needs its connections."""

    async def join_test(self, app: Any, *, awaited: bool) -> None:
        """Bring an eager app into the transaction of the test that is running, if one is."""

    def put_off(self, callback: Callable[[], None]) -> bool:
        """Until the caller's transaction has committed. False if there is none."""


def in_use() -> Framework | None:
    """Asked at each use, since a lifespan or a task may be what sets Django up."""
    if "django.apps" not in sys.modules:
        return None
    registry = getattr(sys.modules["django.apps"], "apps", None)  # another thread may be importing it
    return _django() if registry and registry.ready else None


def watch_commits() -> None:
    """For `put_off`. Django need not be set up yet."""
    if "django.db" in sys.modules and (django := _django()):
        django.watch_commits()


@functools.cache
def _django() -> Any:
    if sys.modules["django"].VERSION < _OLDEST_DJANGO:
        return None
    return importlib.import_module("surefoot.contrib.django.any_app").Django()
