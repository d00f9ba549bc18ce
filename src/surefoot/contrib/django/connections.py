"""Django's connections: where they lead, and keeping them fresh between jobs as Django does between requests."""

import contextlib
import logging
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from typing import Any

from asgiref.sync import AsyncToSync, SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg.conninfo import make_conninfo

from surefoot._common import thread_locals
from surefoot._db.roles import role_option
from surefoot._db.urls import LIBPQ_OPTIONS
from surefoot.contrib.django.sessions import end_session_if_changed, on_lent_thread, watch_sessions
from surefoot.errors import ConfigurationError

log = logging.getLogger("surefoot")

thread_locals.spared.append(lambda: connections.all(initialized_only=True))


def conninfo_of(database: str) -> str:
    """The connection string for an entry of DATABASES, as it is now: a test run changes its name."""
    connection = connections[database]
    if connection.vendor != "postgresql":
        raise ConfigurationError(
            f"DATABASES[{database!r}] is {connection.display_name}, and surefoot needs PostgreSQL: "
            'name a PostgreSQL database in the task backend\'s OPTIONS, as in {"DATABASE": "jobs"}'
        )
    given = {name: value for name, value in connection.get_connection_params().items() if name in LIBPQ_OPTIONS}
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        given["options"] = f"{given.get('options', '')} {role_option(role)}".lstrip()
    return make_conninfo(**given)


def credentials_of(database: str) -> dict[str, str]:
    """As the backend gives them now: one for IAM or Vault makes new ones."""
    given = connections[database].get_connection_params()
    return {name: str(given[name]) for name in ("user", "password") if given.get(name)}


def makes_credentials(database: str) -> bool:
    """Whether any code but Django's own has a say in them."""
    connection = connections[database]
    settings = connection.settings_dict
    passwords = settings["PASSWORD"], settings["OPTIONS"].get("password")
    return not (
        getattr(connection.get_connection_params, "__globals__", {}).get("__name__", "").startswith("django.")
        and type(settings) is dict
        and all(password is None or type(password) is str for password in passwords)
    )


@contextlib.contextmanager
def fresh_connections() -> Iterator[None]:
    """Leaves alone those that are in a transaction already: a test's."""
    _prepare()
    busy = [connection for connection in connections.all(initialized_only=True) if connection.in_atomic_block]
    _close_stale(busy)
    try:
        yield
    finally:
        _close_stale(busy)


@contextlib.asynccontextmanager
async def own_thread() -> AsyncIterator[None]:
    """Gives an async task a thread for its ORM calls, as an async view has. Otherwise all jobs would share one."""
    _prepare()
    async with ThreadSensitiveContext() as context:  # type: ignore[no-untyped-call, unused-ignore]
        try:
            yield
        finally:
            if context in SyncToAsync.context_to_thread_executor:  # the thread is made at its first use
                await sync_to_async(_close_all)()


@contextlib.contextmanager
def lending_thread() -> Iterator[None]:
    """Closes only what the jobs have opened: the caller may be halfway through a cursor. Needs a context of its own."""
    kept = [each for each in connections.all(initialized_only=True) if each.connection is not None]
    on_lent_thread.set(True)
    AsyncToSync.executors.current = None  # it may be this very thread, which waits for the job
    try:
        yield
    finally:
        _close_all(kept)


def _prepare() -> None:
    watch_sessions()
    if not on_lent_thread.get():
        check_health(connections.settings)


def check_health(databases: Mapping[str, dict[str, Any]]) -> None:
    """Or a connection that broke while it was idle would fail a job."""
    for database in databases.values():
        if database:
            database["CONN_HEALTH_CHECKS"] = True


def _close_stale(busy: list[BaseDatabaseWrapper]) -> None:
    for connection in connections.all(initialized_only=True):
        if connection in busy:
            continue
        if connection.in_atomic_block:  # or the next job's writes would join it, and never commit
            log.error("a job left an atomic() block open, so its writes in that block are rolled back")
            connection.close()
            del connections[connection.alias]
        elif not on_lent_thread.get():
            connection.health_check_enabled = True  # it may have connected before any job
            connection.queries_log.clear()
            end_session_if_changed(connection)
            connection.close_if_unusable_or_obsolete()


def _close_all(kept: Collection[BaseDatabaseWrapper] = ()) -> None:
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block and connection not in kept:
            end_session_if_changed(connection)
            connection.close()
