"""Keeping surefoot's schema in step with `manage.py migrate` and with test databases."""

import sys
from typing import Any

from django.apps import AppConfig
from django.core import mail
from django.core.management import CommandError
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import NO_DB_ALIAS
from django.db.backends.base.creation import TEST_DATABASE_PREFIX
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate

from surefoot._app.app import App
from surefoot.contrib.django.addresses import conninfo_of
from surefoot.contrib.django.configuration import backends
from surefoot.contrib.django.hosting import APP_NAME, close_apps
from surefoot.errors import SurefootError


class SurefootConfig(AppConfig):
    name = APP_NAME
    label = "surefoot"

    def ready(self) -> None:
        # The schema has versions of its own. It comes first, so that a data migration can enqueue.
        pre_migrate.connect(_migrate, sender=self)
        post_migrate.connect(_empty_test_database, sender=self)
        connection_created.connect(_release_locks)


def _holds_jobs(database: str) -> bool:
    if named := [backend.database for backend in backends()]:
        return database in named
    return database == DEFAULT_DB_ALIAS and connections[database].vendor == "postgresql"


def _migrate(using: str, verbosity: int = 0, stdout: Any = None, **_: Any) -> None:
    if not _holds_jobs(using):
        return
    try:
        before, after = install_schema(using)
    except SurefootError as error:
        raise CommandError(error) from None
    if verbosity and before != after:
        (stdout or sys.stdout).write(f"surefoot's schema is now at version {after}.\n")


def install_schema(using: str) -> tuple[int, int]:
    return App(conninfo_of(using)).client.database.migrate()


def _empty_test_database(using: str, **details: Any) -> None:
    """`TransactionTestCase` flushes the tables that Django knows, and then sends this signal with no plan."""
    if "plan" not in details and is_for_tests(connections[using].settings_dict) and _holds_jobs(using):
        empty_schema(using)


def empty_schema(using: str) -> None:
    if connections[using].in_atomic_block:
        return
    with connections[using].cursor() as cursor:
        cursor.execute("select exists (select from surefoot.jobs)")
        if cursor.fetchone()[0]:
            close_apps()
            cursor.execute("drop schema surefoot cascade")
            install_schema(using)


def is_for_tests(database: dict[str, Any]) -> bool:
    name = database["TEST"]["NAME"] or TEST_DATABASE_PREFIX
    return hasattr(mail, "outbox") and str(database["NAME"]).startswith(name)  # Django's test set-up adds the outbox


def _release_locks(connection: Any, **_: Any) -> None:
    """Django opens this connection to create, copy or drop a test database, which an open session would prevent."""
    if connection.alias == NO_DB_ALIAS:
        close_apps()
