"""The surefoot app on one of Django's databases."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.signals import setting_changed
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.dispatch import receiver
from psycopg.conninfo import conninfo_to_dict

from surefoot._app.app import App
from surefoot._client.client import Client
from surefoot._client.options import Job
from surefoot._client.task import Task
from surefoot._common import validation
from surefoot._db.conninfo import Credentials
from surefoot.contrib.django.addresses import conninfo_of, credentials_of, makes_credentials
from surefoot.contrib.django.transactions import job_transaction, transactions_side_by_side
from surefoot.errors import InvalidInput, SchemaError

APP_NAME = "surefoot.contrib.django"
_EAGER = "SUREFOOT_EAGER"


class DjangoClient(Client):
    def __init__(self, alias: str) -> None:
        self._alias = alias
        super().__init__(None)

    @property
    def url(self) -> str | None:
        return self._elsewhere or conninfo_of(self._alias)

    @url.setter
    def url(self, url: str | None) -> None:
        """The pytest fixture sets another for a test, and then the one that it found."""
        self._elsewhere = None if url is None or _place(url) == _place(conninfo_of(self._alias)) else url

    def credentials(self) -> Credentials | None:
        return None if self._elsewhere else lambda: credentials_of(self._alias)

    def has_own_password(self) -> bool:
        return not self._elsewhere and makes_credentials(self._alias)

    @property
    def connection(self) -> BaseDatabaseWrapper | None:
        """Django's, unless the jobs are elsewhere."""
        return None if self._elsewhere else connections[self._alias]

    def ambient_connection(self, *, awaited: bool) -> object:
        """A blocking enqueue joins the open `atomic()` block, as any query does."""
        return None if awaited else self.connection

    async def enqueue(self, new: Sequence[Job[Any]], conn: object, *, awaited: bool) -> list[str]:
        try:
            return await super().enqueue(new, conn, awaited=awaited)
        except SchemaError as error:
            raise with_djangos_remedy(error) from None


def _place(url: str) -> dict[str, Any]:
    return conninfo_to_dict(url) | {"user": None, "password": None}


def with_djangos_remedy(error: SchemaError) -> SchemaError:
    """`surefoot migrate` would not find the project's database."""
    first = "" if apps.is_installed(APP_NAME) else f"add {APP_NAME!r} to INSTALLED_APPS, and "
    return SchemaError(str(error).replace("run `surefoot migrate`", f"{first}run `manage.py migrate`"))


class DjangoApp(App):
    client: DjangoClient

    def __init__(self, alias: str) -> None:
        super().__init__()
        self.alias = alias
        self.client = DjangoClient(alias)
        self.eager = _is_eager()

    def _add(self, task: Task[..., Any]) -> Task[..., Any]:
        if task.is_async and task.guarantee == "transactional":
            raise InvalidInput(f"task {task.kind} is transactional, and Django's transactions are sync: use `def`")
        return super()._add(task)

    def transaction(self, first_statement: str) -> AbstractContextManager[object]:
        """For the worker, which runs transactional tasks in this."""
        if self.client.connection is None:
            return transactions_side_by_side(self.alias, self.client.database.address.conninfo, first_statement)
        return job_transaction(self.alias, first_statement)


_apps: dict[str, DjangoApp] = {}


def app_for(database: str) -> DjangoApp:
    return _apps.get(database) or _apps.setdefault(database, DjangoApp(database))


def _is_eager() -> bool:
    return validation.flag(_EAGER, getattr(settings, _EAGER, False))


@receiver(setting_changed)
def _follow_setting(setting: str, **_: object) -> None:
    if setting == _EAGER:
        for app in list(_apps.values()):
            app.eager = _is_eager()


def close_apps() -> None:
    for app in list(_apps.values()):
        app.close()
