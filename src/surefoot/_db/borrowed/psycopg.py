"""psycopg 3."""

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from surefoot._db.borrowed.base import Borrowed
from surefoot._db.session import Parameter, Row


class _Psycopg(Borrowed):
    """Prepares by the connection's own threshold, but never behind a pooler, which may not keep track of that."""

    def __init__(self, conn: Any) -> None:
        self._conn = conn
        pgconn = conn.pgconn
        self.database = pgconn.host, pgconn.port, pgconn.db

    async def is_pooled(self) -> bool:
        [(pid,)] = await self.fetch("select pg_catalog.pg_backend_pid()")
        return bool(pid != self._conn.info.backend_pid)  # a pooler makes up the pid that it announces


class Blocking(_Psycopg):
    async def execute(self, sql: str, parameters: Sequence[Parameter]) -> list[Row]:
        cursor = psycopg.RawCursor(self._conn, row_factory=tuple_row)
        return cursor.execute(sql, parameters, prepare=None if self.may_prepare else False, binary=True).fetchall()


class Awaited(_Psycopg):
    awaited = True

    async def execute(self, sql: str, parameters: Sequence[Parameter]) -> list[Row]:
        cursor = psycopg.AsyncRawCursor(self._conn, row_factory=tuple_row)
        await cursor.execute(sql, parameters, prepare=None if self.may_prepare else False, binary=True)
        return await cursor.fetchall()
