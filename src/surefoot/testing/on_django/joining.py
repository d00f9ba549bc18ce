"""Bringing an app into the Django test that is running."""

import functools
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections

from surefoot._app.app import App
from surefoot.contrib.django.hosting import DjangoApp
from surefoot.contrib.django.loading import load_tasks
from surefoot.contrib.django.matching import leads_to
from surefoot.testing.on_django.transaction import TestCaseTransaction, is_held_by_test
from surefoot.testing.sharing import SharedDatabase

_load_once = functools.cache(load_tasks)


async def prepare(app: App, *, awaited: bool) -> None:
    if awaited:
        await sync_to_async(join_test)(app)  # in an async test, this goes to the thread that has the transaction
    else:
        join_test(app)


def join_test(app: App, of_test: list[Any] | None = None) -> None:
    """Give it the project's tasks, and the test's transaction if that is in its database."""
    if isinstance(app, DjangoApp):
        _load_once(app)
    client = app.client
    if client.is_apart or isinstance(client.database, SharedDatabase):
        return
    of_test = of_test or list(connections.all())
    for connection in of_test:
        if is_held_by_test(connection) and leads_to(connection, client.database):
            client.use(SharedDatabase(client.database.address, TestCaseTransaction(connection, of_test)))
            return
