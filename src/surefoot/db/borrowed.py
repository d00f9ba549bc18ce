"""Enqueueing on a connection of the caller's, inside whatever transaction it has open."""

import psycopg

from surefoot.db import schema
from surefoot.db.link import AsyncLink, BlockingLink, Link
from surefoot.db.session import Session
from surefoot.errors import InvalidInput

_checked: set[tuple[bytes, bytes, bytes]] = set()  # databases whose schema has been found to fit


async def borrow(conn: object, *, awaited: bool) -> Session:
    """A session on `conn`. It prepares no statement, since there may be a pooler behind it."""
    link: Link
    if isinstance(conn, psycopg.AsyncConnection):
        if not awaited:
            raise InvalidInput("conn is an async connection: await the call that starts with `a`, such as aenqueue()")
        link = AsyncLink(conn)
    elif isinstance(conn, psycopg.Connection):
        if awaited:
            raise InvalidInput("conn is a blocking connection: call enqueue() with it, or pass an AsyncConnection")
        link = BlockingLink(conn)
    else:
        raise InvalidInput(
            f"conn must be a psycopg 3 connection, not {type(conn).__module__}.{type(conn).__qualname__}"
        )

    database = conn.pgconn.host, conn.pgconn.port, conn.pgconn.db
    if database not in _checked:
        await schema.check(link)
        _checked.add(database)
    return link
