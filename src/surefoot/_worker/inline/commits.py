"""Hearing of the commit on a connection of the caller's. Drivers have no hook for it, so this wraps what they call."""

import warnings
from collections.abc import Callable, Coroutine
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from surefoot._db.session import blocking

Callback = Callable[..., Coroutine[Any, Any, None]]  # takes `awaited`


async def call_again_after_commit(conn: Any, callback: Callback) -> None:
    """Once, however often it is asked for. A rollback may call it too. Django's connections are seen to elsewhere."""
    libraries = {base.__module__.partition(".")[0] for base in type(conn).__mro__}
    if isinstance(conn, psycopg.Connection | psycopg.AsyncConnection):
        if _is_in_transaction(conn):
            conn.lock = _WatchedLock.of(conn, callback)  # type: ignore[assignment]
    elif "sqlalchemy" in libraries:
        if hasattr(conn, "run_sync"):
            await conn.run_sync(_wrap_commit, callback, awaited=True)
        else:
            _wrap_commit(conn, callback, awaited=False)
    elif ("psycopg2" in libraries and conn.get_transaction_status()) or (
        "asyncpg" in libraries and conn.is_in_transaction()
    ):
        warnings.warn(
            "eager mode cannot see this driver's commit, so the job runs at the next enqueue or drain() after that",
            RuntimeWarning,
            stacklevel=1,
        )


def _is_in_transaction(conn: Any) -> bool:
    return conn.pgconn.transaction_status not in (TransactionStatus.IDLE, TransactionStatus.UNKNOWN)


class _WatchedLock:
    """psycopg holds a connection's lock through every command, whichever way the transaction ends."""

    def __init__(self, conn: Any) -> None:
        self._conn, self._lock = conn, conn.lock
        self._callbacks: dict[Callback, None] = {}

    @classmethod
    def of(cls, conn: Any, callback: Callback) -> "_WatchedLock":
        lock = conn.lock if isinstance(conn.lock, cls) else cls(conn)
        lock._callbacks[callback] = None
        return lock

    def __enter__(self) -> None:
        self._lock.acquire()

    async def __aenter__(self) -> None:
        await self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        blocking(self._release(awaited=False))

    async def __aexit__(self, *_: object) -> None:
        await self._release(awaited=True)

    async def _release(self, *, awaited: bool) -> None:
        self._lock.release()
        if self._conn.lock is self and not _is_in_transaction(self._conn):
            self._conn.lock = self._lock
            for callback in self._callbacks:
                await callback(awaited=awaited)


def _wrap_commit(conn: Any, callback: Callback, *, awaited: bool) -> None:
    """SQLAlchemy's own event for a connection comes before the commit."""
    from sqlalchemy.orm import Session
    from sqlalchemy.util import await_only

    connection = conn.connection() if isinstance(conn, Session) else conn
    own = vars(connection)
    own.setdefault("_surefoot_callbacks", {})[callback] = None

    def commit() -> None:
        del own["_commit_impl"]
        callbacks = own.pop("_surefoot_callbacks")
        connection._commit_impl()
        for each in callbacks:
            (await_only if awaited else blocking)(each(awaited=awaited))

    own["_commit_impl"] = commit
