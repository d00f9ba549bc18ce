"""Django's `connection` and `connections[alias]`."""

from collections.abc import Sequence
from typing import Any

from surefoot._db.borrowed.base import Borrowed, with_percents
from surefoot._db.session import Parameter, Row
from surefoot.errors import InvalidInput


class Blocking(Borrowed):
    def __init__(self, conn: Any) -> None:
        if (vendor := getattr(conn, "vendor", "no database")) != "postgresql":
            raise InvalidInput(f"conn is connected to {vendor}: pass one to surefoot's PostgreSQL database")
        self._conn = conn
        settings = conn.settings_dict
        self.database = settings["HOST"], settings["PORT"], settings["NAME"], settings["OPTIONS"].get("service")

    async def execute(self, sql: str, parameters: Sequence[Parameter]) -> list[Row]:
        with self._conn.cursor() as cursor:
            cursor.execute(with_percents(sql), parameters)
            return cursor.fetchall()  # type: ignore[no-any-return]
