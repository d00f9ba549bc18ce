"""What every app gets in a process where Django is set up, a plain `App` included."""

import contextlib
import warnings
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from django.db import connections

from surefoot._db.database import Database
from surefoot.contrib.django.connections import fresh_connections, lending_thread, own_thread
from surefoot.contrib.django.inline import commits
from surefoot.contrib.django.matching import connection_to, leads_to
from surefoot.contrib.django.sessions import as_job_connection
from surefoot.contrib.django.transactions import job_transaction, open_blocks
from surefoot.contrib.django.writes import refusing_writes

T = TypeVar("T")


class Django:
    """A `Framework`."""

    def connection_to_join(self, database: Database) -> object:
        busy = [each for each in connections.all(initialized_only=True) if _is_in_transaction(each)]
        joined = next((each for each in busy if leads_to(each, database)), None)
        if joined is None and any(map(open_blocks, busy)):
            warnings.warn(
                "this job is enqueued inside atomic(), but its app has another database, so a rollback will not undo "
                "it: give the app Django's database, enqueue in transaction.on_commit(), or pass conn=False",
                RuntimeWarning,
                stacklevel=1,
            )
        return joined

    async def run_job(self, job: Callable[[], Awaitable[T]], *, is_async: bool) -> T:
        if is_async:
            async with own_thread():
                return await job()
        with fresh_connections():
            return await job()

    @contextlib.contextmanager
    def transaction(
        self, database: Database, first_statement: str, *, is_async: bool, has_own_role: bool
    ) -> Iterator[object]:
        if is_async:
            remedy = "Django's transactions are sync, so declare the task with `def`"
        elif has_own_role:
            remedy = "ctx.conn is a connection of its own, so write on that, or take task_url away from the app"
        elif (connection := connection_to(database)) is None:
            remedy = "give the app the database of an entry in DATABASES that has AUTOCOMMIT, under the same name"
        else:
            with job_transaction(connection.alias, first_statement), as_job_connection(connection) as conn:
                yield conn
            return
        with refusing_writes(remedy):
            yield None

    def load_tasks(self, app: object) -> None:
        from surefoot.contrib.django.loading import load_tasks_once  # a project with only a plain app never needs it

        load_tasks_once(app)

    async def join_test(self, app: Any, *, awaited: bool) -> None:
        from surefoot.contrib.django.inline.joining import prepare  # it imports `unittest.mock`, which is slow

        await prepare(app, awaited=awaited)

    lending_thread = staticmethod(lending_thread)
    put_off = staticmethod(commits.put_off)
    watch_commits = staticmethod(commits.watch_atomic_blocks)


def _is_in_transaction(connection: Any) -> bool:
    return connection.in_atomic_block or (connection.connection is not None and not connection.autocommit)
