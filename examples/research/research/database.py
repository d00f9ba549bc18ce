"""The API's connections."""

import os
from typing import Any

from psycopg.rows import namedtuple_row
from psycopg_pool import AsyncConnectionPool

pool = AsyncConnectionPool(os.environ["SUREFOOT_DATABASE_URL"], open=False, check=AsyncConnectionPool.check_connection)


async def find_all(query: str, *parameters: object) -> list[Any]:
    async with pool.connection() as conn:
        return await (await conn.cursor(row_factory=namedtuple_row).execute(query, parameters)).fetchall()


async def find(query: str, *parameters: object) -> Any:
    return next(iter(await find_all(query, *parameters)), None)
