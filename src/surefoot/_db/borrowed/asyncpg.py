"""asyncpg's connections, and those that its pool lends."""

from collections.abc import Sequence
from typing import Any

from surefoot._db.borrowed.base import Borrowed, with_plain_types
from surefoot._db.session import Parameter, Row


class Awaited(Borrowed):
    awaited = True

    def __init__(self, conn: Any) -> None:
        self._conn = conn
        self.database = conn.get_server_pid()  # it does not tell its address, so each connection is checked once

    async def execute(self, sql: str, parameters: Sequence[Parameter]) -> list[Row]:
        return [tuple(record) for record in await self._conn.fetch(with_plain_types(sql), *parameters)]
