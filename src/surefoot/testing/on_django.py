"""Django's test database as the place for a test's jobs."""

import contextlib
import os
from collections.abc import Iterator
from unittest import mock

from django.db import connections
from django.utils.asyncio import async_unsafe

from surefoot._app.app import App
from surefoot.contrib.django.addresses import conninfo_of
from surefoot.contrib.django.apps import empty_schema, install_schema, is_for_tests
from surefoot.contrib.django.configuration import database_of
from surefoot.contrib.django.hosting import DjangoApp, app_for
from surefoot.contrib.django.inline.joining import join_test
from surefoot.contrib.django.inline.transaction import is_held_by_test
from surefoot.errors import ConfigurationError
from surefoot.testing.environment import Environment, SetVariable
from surefoot.testing.queue import Queue

_installed: set[str] = set()


def has_test_database(alias: str | None = None) -> bool:
    connection = connections[alias or database_of(None)]
    return connection.vendor == "postgresql" and is_for_tests(connection.settings_dict)


class DjangoEnvironment(Environment):
    def __init__(self, set_variable: SetVariable) -> None:
        super().__init__(set_variable)
        self._connections = {each.alias: each for each in connections.all()}  # an async test would be given others

    def _url_for(self, app: App) -> str:
        alias = app.alias if isinstance(app, DjangoApp) else database_of(None)
        url = conninfo_of(alias)
        if not has_test_database(alias):
            raise ConfigurationError(
                f"DATABASES[{alias!r}] is no test database: use this in a TestCase or a TransactionTestCase"
            )
        if url not in _installed:  # a project with only a plain app has had no `migrate` do it
            install_schema(alias)
            _installed.add(url)
        if not is_held_by_test(self._connections[alias]):
            self.callback(empty_schema, alias)
        return url

    def _attach(self, app: App) -> None:
        join_test(app, list(self._connections.values()))


@async_unsafe("django_queue() belongs in setUp(), which has the test's transaction also if the test is async")
@contextlib.contextmanager
def queue_in_test_database(app: App | None, *, eager: bool | None) -> Iterator[Queue]:
    with mock.patch.dict(os.environ), DjangoEnvironment(_set_variable) as environment:
        yield environment.queue_of(app or app_for(database_of(None)), eager=eager)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
