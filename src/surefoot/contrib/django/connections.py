"""Keeping Django's connections fresh between jobs, as Django does between requests."""

import contextlib
import logging
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from typing import Any

from asgiref.sync import AsyncToSync, SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from surefoot._common import thread_locals
from surefoot.contrib.django.sessions import end_session_if_changed, on_lent_thread, watch_sessions

log = logging.getLogger("surefoot")

thread_locals.spared.append(lambda: connections.all(initialized_only=True))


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
