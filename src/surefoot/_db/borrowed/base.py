"""What the adapters share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, ClassVar

from surefoot._db.session import Parameter, Row, explain_code


class Borrowed(ABC):
    """A `Session` on a connection of the caller's.

    What surefoot's functions refuse is raised as surefoot's error. A deadlock, a serialization failure or a broken
    connection is the whole transaction's business, and stays the library's error for the caller's own handlers.
    """

    awaited: ClassVar[bool] = False
    database: Hashable  # equal for connections that lead to the same place
    may_prepare = False
    _conn: Any

    @abstractmethod
    def __init__(self, conn: Any) -> None: ...

    @property
    def conn(self) -> object:
        return self._conn

    @abstractmethod
    async def execute(self, sql: str, parameters: Sequence[Parameter]) -> list[Row]: ...

    async def is_pooled(self) -> bool:
        """Only an adapter that decides for itself whether to prepare has to find out."""
        return False

    async def fetch(self, sql: str, *parameters: Parameter) -> list[Row]:
        try:
            return await self.execute(sql, parameters)
        except Exception as error:
            if explained := explain_code(*state_and_message(error)):
                raise explained from None
            raise


def state_and_message(error: BaseException) -> tuple[str | None, str]:
    if diagnostics := getattr(error, "diag", None):  # psycopg and psycopg2
        return diagnostics.sqlstate, diagnostics.message_primary or ""
    if hasattr(error, "severity"):  # asyncpg
        return getattr(error, "sqlstate", None), getattr(error, "message", None) or ""
    return state_and_message(error.__cause__) if error.__cause__ else (None, "")  # an ORM wraps the driver's error


@lru_cache(maxsize=256)
def with_percents(sql: str) -> str:
    """For drivers that take `%s`. The brackets keep a cast from binding before a minus sign."""
    if (numbers := re.findall(r"\$(\d+)", sql)) != [str(n + 1) for n in range(len(numbers))]:
        raise ValueError("a statement for a borrowed connection must use each parameter once, in order")
    return re.sub(r"\$\d+", "(%s)", sql.replace("%", "%%"))


@lru_cache(maxsize=256)
def with_plain_types(sql: str) -> str:
    """For asyncpg, which encodes by the cast and with the caller's codecs: all but numbers and flags go as text."""
    return re.sub(r"(\$\d+)(?=::)(?!::(?:text|integer|bigint|float8|boolean)\b(?!\[))", r"\1::text", sql)
