"""psycopg2."""

from collections.abc import Sequence

from psycopg2.extensions import connection, cursor

from surefoot._db.borrowed.base import Borrowed, with_percents
from surefoot._db.session import Parameter, Row


class Blocking(Borrowed):
    def __init__(self, conn: connection) -> None:
        self._conn = conn
        self.database = conn.dsn

    async def execute(self, sql: str, parameters: Sequence[Parameter]) -> list[Row]:
        with cursor(self._conn) as plain:  # the connection's own kind of cursor may give dicts
            plain.execute(with_percents(sql), parameters)
            return plain.fetchall()
