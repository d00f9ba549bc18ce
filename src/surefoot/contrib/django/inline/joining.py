"""Bringing an app into the Django test that is running."""

from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections

from surefoot._app.registry import Registry
from surefoot._client import frameworks
from surefoot._worker.inline.sharing import SharedDatabase
from surefoot.contrib.django.inline.transaction import TestCaseTransaction, is_held_by_test
from surefoot.contrib.django.matching import leads_to


async def prepare(app: Registry, *, awaited: bool) -> None:
    if awaited:
        await sync_to_async(join_test)(app)  # in an async test, this goes to the thread that has the transaction
    else:
        join_test(app)


def join_test(app: Registry, of_test: list[Any] | None = None) -> None:
    """Give it the project's tasks, and the test's transaction if that is in its database."""
    if django := frameworks.in_use():
        django.load_tasks(app)
    client = app.client
    if client.is_apart or isinstance(client.database, SharedDatabase):
        return
    of_test = of_test or list(connections.all())
    for connection in of_test:
        if is_held_by_test(connection) and leads_to(connection, client.database):
            client.use(SharedDatabase(client.database.address, TestCaseTransaction(connection, of_test)))
            return
