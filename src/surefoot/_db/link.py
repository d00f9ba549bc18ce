"""One connection, blocking or async, behind the same coroutines."""

import contextlib
import os
import re
import select
import socket
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg.sql import Identifier

from surefoot._db import roles
from surefoot._db.conninfo import acurrent, current
from surefoot._db.session import Parameter, Row

AnyConnection = psycopg.Connection[Any] | psycopg.AsyncConnection[Any]

_BEGINS = re.compile(r"(?:^|; )begin\b")


class Link(ABC):
    """A `Session` on one connection. Results are binary, so no setting of the server changes how they read."""

    conn: AnyConnection
    prepare: bool = False
    pooled: bool = False  # behind PgBouncer or the like, where nothing outlasts a transaction
    needs_begin: bool = False  # the database's default isolation is stricter than the functions expect
    idle_since: float = 0.0
    assuming: str = ""  # behind a pooler, the statement by which each transaction takes the role that was asked for
    _role: str | None = None

    @classmethod
    async def connect(cls, conninfo: str) -> Self:
        conninfo = await cls._current(conninfo)
        try:
            link = await cls._open(conninfo)
        except psycopg.OperationalError as error:
            if (plain := roles.without_refused_role(conninfo, error)) is None:
                raise
            link = await cls._open(plain)
        link._role = roles.role_in(conninfo)
        return link

    @classmethod
    @abstractmethod
    async def _current(cls, conninfo: str) -> str: ...

    @classmethod
    @abstractmethod
    async def _open(cls, conninfo: str) -> Self: ...

    @abstractmethod
    async def fetch(self, sql: str, *parameters: Parameter) -> list[Row]: ...

    @abstractmethod
    async def script(self, sql: str) -> None:
        """Run statements without parameters, in one round trip."""

    async def inspect(self) -> None:
        """Find out what is at the other end."""
        [(pid, isolation)] = await self.fetch("select pg_backend_pid(), current_setting('transaction_isolation')")
        self.pooled = pid != self.conn.info.backend_pid  # a pooler makes up the pid that it announces
        self.prepare = not self.pooled
        self.needs_begin = isolation != "read committed"
        if self.pooled and self._role:  # a pooler that does not refuse the option drops it
            self.assuming = f"set local role {Identifier(self._role).as_string()}"

    def _with_role(self, script: str) -> str:
        return f"{script}; {self.assuming}" if self.assuming and _BEGINS.search(script) else script

    async def _fetch_as_role(self, sql: str, parameters: tuple[Parameter, ...]) -> list[Row]:
        try:
            await self.script("begin isolation level read committed")
            rows = await self.fetch(sql, *parameters)
        except psycopg.Error:
            with contextlib.suppress(psycopg.Error):
                await self.script("rollback")
            raise
        await self.script("commit")
        return rows

    @property
    def reusable(self) -> bool:
        return self.conn.pgconn.transaction_status == TransactionStatus.IDLE

    def hung_up(self) -> bool:
        """An idle connection has nothing to read, unless the server has ended it."""
        return bool(self._poll.poll(0))

    @cached_property
    def _poll(self) -> "select.poll":
        poll = select.poll()
        poll.register(self.conn.pgconn.socket, select.POLLIN)
        return poll

    def sever(self) -> None:
        """Make a call that is in progress fail at once, however silent the network is."""
        with contextlib.suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.conn.fileno())) as sock:
            sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.conn.pgconn.finish()


class BlockingLink(Link):
    connection_class: ClassVar[type[psycopg.Connection[Any]]] = psycopg.Connection
    conn: psycopg.Connection[Any]

    def __init__(self, conn: psycopg.Connection[Any]) -> None:
        self.conn = conn
        self._cursor = psycopg.RawCursor(conn, row_factory=tuple_row)

    @classmethod
    async def _current(cls, conninfo: str) -> str:
        return current(conninfo)

    @classmethod
    async def _open(cls, conninfo: str) -> Self:
        return cls(cls.connection_class.connect(conninfo, autocommit=True))

    async def fetch(self, sql: str, *parameters: Parameter) -> list[Row]:
        if self.assuming and self.reusable:
            return await self._fetch_as_role(sql, parameters)
        return self._cursor.execute(sql, parameters, prepare=self.prepare, binary=True).fetchall()

    async def script(self, sql: str) -> None:
        self._cursor.execute(self._with_role(sql), prepare=False)


class AsyncLink(Link):
    connection_class: ClassVar[type[psycopg.AsyncConnection[Any]]] = psycopg.AsyncConnection
    conn: psycopg.AsyncConnection[Any]

    def __init__(self, conn: psycopg.AsyncConnection[Any]) -> None:
        self.conn = conn
        self._cursor = psycopg.AsyncRawCursor(conn, row_factory=tuple_row)

    @classmethod
    async def _current(cls, conninfo: str) -> str:
        return await acurrent(conninfo)

    @classmethod
    async def _open(cls, conninfo: str) -> Self:
        return cls(await cls.connection_class.connect(conninfo, autocommit=True))

    async def fetch(self, sql: str, *parameters: Parameter) -> list[Row]:
        if self.assuming and self.reusable:
            return await self._fetch_as_role(sql, parameters)
        await self._cursor.execute(sql, parameters, prepare=self.prepare, binary=True)
        return await self._cursor.fetchall()

    async def script(self, sql: str) -> None:
        await self._cursor.execute(self._with_role(sql), prepare=False)
