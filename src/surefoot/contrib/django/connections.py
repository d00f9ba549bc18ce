"""Django's connections: where they lead, and keeping them fresh between jobs as Django does between requests."""

import contextlib
import functools
import logging
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg.conninfo import make_conninfo

from surefoot.contrib.django.sessions import end_session_if_changed, watch_sessions
from surefoot.db.roles import role_option
from surefoot.db.urls import LIBPQ_OPTIONS
from surefoot.errors import ConfigurationError

log = logging.getLogger("surefoot")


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
    """Leaves alone those that are in a transaction already: a transactional task's, or a test's."""
    watch_sessions()
    busy = [connection for connection in connections.all(initialized_only=True) if connection.in_atomic_block]
    _close_stale(busy)
    try:
        yield
    finally:
        _close_stale(busy)


def with_fresh_connections(_: object) -> Iterator[None]:
    """A middleware."""
    with fresh_connections():
        yield


def _close_stale(busy: list[BaseDatabaseWrapper]) -> None:
    for connection in connections.all(initialized_only=True):
        if connection in busy:
            continue
        if connection.in_atomic_block:  # or the next job's writes would join it, and never commit
            log.error("a job left an atomic() block open, so its writes in that block are rolled back")
            connection.close()
            del connections[connection.alias]
        else:
            connection.queries_log.clear()
            end_session_if_changed(connection)
            connection.close_if_unusable_or_obsolete()


def with_own_thread(fn: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """Gives an async task a thread for its ORM calls, as an async view has. Otherwise all jobs would share one."""

    @functools.wraps(fn)
    async def run(*args: Any, **kwargs: Any) -> Any:
        async with ThreadSensitiveContext():  # type: ignore[no-untyped-call, unused-ignore]
            try:
                return await fn(*args, **kwargs)
            finally:
                await sync_to_async(_close_all)()

    return run


def _close_all() -> None:
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            end_session_if_changed(connection)
            connection.close()
