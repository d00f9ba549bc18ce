"""Enqueueing on a connection of the caller's, inside whatever transaction it has open.

Each library has a module here, which is imported only when a connection of that library comes.
"""

import importlib
from collections.abc import Hashable
from functools import lru_cache

from surefoot._db import schema
from surefoot._db.borrowed.base import Borrowed
from surefoot._db.session import Session
from surefoot.errors import InvalidInput

# By package and class, so that telling them apart imports no library.
_ADAPTERS = {
    ("psycopg", "Connection"): "Blocking",
    ("psycopg", "AsyncConnection"): "Awaited",
    ("psycopg2", "connection"): "Blocking",
    ("asyncpg", "Connection"): "Awaited",
    ("asyncpg", "PoolConnectionProxy"): "Awaited",
    ("sqlalchemy", "Connection"): "Blocking",
    ("sqlalchemy", "Session"): "Blocking",
    ("sqlalchemy", "scoped_session"): "Blocking",
    ("sqlalchemy", "AsyncConnection"): "Awaited",
    ("sqlalchemy", "AsyncSession"): "Awaited",
    ("sqlalchemy", "async_scoped_session"): "Awaited",
    ("django", "BaseDatabaseWrapper"): "Blocking",
    ("django", "ConnectionProxy"): "Blocking",
}
_MOST_REMEMBERED = 10_000

_may_prepare: dict[Hashable, bool] = {}  # for each database whose schema has been found to fit


async def borrow(conn: object, *, awaited: bool) -> Session:
    adapter = _adapter_for(type(conn))  # type: ignore[arg-type]
    if adapter.awaited and not awaited:
        raise InvalidInput("conn is an async connection: await the call that starts with `a`, such as aenqueue()")
    if awaited and not adapter.awaited:
        raise InvalidInput("conn is a blocking connection: call enqueue() with it, or pass an async one")

    session = adapter(conn)
    may_prepare = _may_prepare.get(session.database)
    if may_prepare is None:
        await schema.check(session)
        if len(_may_prepare) >= _MOST_REMEMBERED:
            _may_prepare.clear()
        may_prepare = _may_prepare[session.database] = not await session.is_pooled()
    session.may_prepare = may_prepare
    return session


@lru_cache(maxsize=256)
def _adapter_for(kind: type) -> type[Borrowed]:
    for base in kind.__mro__:
        library = base.__module__.partition(".")[0]
        if name := _ADAPTERS.get((library, base.__name__)):
            return getattr(importlib.import_module(f"{__name__}.{library}"), name)  # type: ignore[no-any-return]
    lends = kind.__name__.endswith(("Pool", "Engine", "sessionmaker"))
    raise InvalidInput(
        "conn must be a connection of psycopg, psycopg2, asyncpg, SQLAlchemy or Django, or a SQLAlchemy session, "
        f"not {kind.__module__}.{kind.__qualname__}"
        + (": that has no transaction, so pass the connection or session that you took from it" if lends else "")
    )
