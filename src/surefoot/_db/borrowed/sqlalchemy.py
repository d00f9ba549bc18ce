"""SQLAlchemy's connections and sessions.

Statements go through SQLAlchemy and not straight to its driver, or it would not know that a transaction has begun.
"""

from collections.abc import Hashable, Sequence
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import UnboundExecutionError
from sqlalchemy.orm import Session

from surefoot._db.borrowed.base import Borrowed, with_percents, with_plain_types
from surefoot._db.session import Parameter, Row
from surefoot.errors import InvalidInput


class Blocking(Borrowed):
    def __init__(self, conn: Any) -> None:
        self._conn = _unscoped(conn)
        self.database = _database(self._conn)

    async def execute(self, sql: str, parameters: Sequence[Parameter]) -> list[Row]:
        return _execute(self._conn, sql, parameters)


class Awaited(Borrowed):
    awaited = True

    def __init__(self, conn: Any) -> None:
        self._conn = _unscoped(conn)
        self.database = _database(getattr(self._conn, "sync_session", None) or self._conn.sync_engine)

    async def execute(self, sql: str, parameters: Sequence[Parameter]) -> list[Row]:
        return await self._conn.run_sync(_execute, sql, parameters)  # type: ignore[no-any-return]


def _unscoped(conn: Any) -> Any:
    return conn() if callable(conn) else conn


def _database(conn: Any) -> Hashable:
    try:
        engine = (conn.get_bind() if isinstance(conn, Session) else conn).engine
    except UnboundExecutionError:
        raise InvalidInput(
            "conn is a session with no default database: pass its connection to surefoot's, "
            'as in session.connection(bind_arguments={"mapper": Order})'
        ) from None
    if engine.dialect.name != "postgresql":
        raise InvalidInput(f"conn is connected to {engine.dialect.name}: pass one to surefoot's PostgreSQL database")
    url = engine.url
    return url.host, url.port, url.database, *url.query.items()


def _execute(conn: Connection | Session, sql: str, parameters: Sequence[Parameter]) -> list[Row]:
    connection = conn.connection() if isinstance(conn, Session) else conn
    sql = with_plain_types(sql) if connection.dialect.driver == "asyncpg" else with_percents(sql)
    return [tuple(row) for row in connection.exec_driver_sql(sql, tuple(parameters)).all()]
