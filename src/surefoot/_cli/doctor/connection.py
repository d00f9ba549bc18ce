"""A connection for looking around, which unlike the pools' own does not insist on a schema."""

import threading
from collections.abc import Coroutine, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import psycopg

from surefoot._db.link import BlockingLink
from surefoot._db.pool import unavailable
from surefoot._db.session import Parameter, Row, blocking, explain
from surefoot.errors import DatabaseUnavailable

T = TypeVar("T")

_PATIENCE = 10.0


class Connection:
    def __init__(self, link: BlockingLink) -> None:
        self.link = link
        self.info = link.conn.info

    def call(self, call: Coroutine[Any, Any, T]) -> T:
        """Run a database call that was given `link`. Every error is a `SurefootError`, and no wait is endless."""
        watchdog = threading.Timer(_PATIENCE, self.link.sever)
        watchdog.start()
        try:
            return blocking(call)
        except psycopg.Error as error:
            if watchdog.finished.wait(0.05):
                raise DatabaseUnavailable(
                    f"the database gave no answer within {_PATIENCE:g} s: look for a held lock, or a broken network"
                ) from None
            raise explain(error) or unavailable(error) from None
        finally:
            watchdog.cancel()

    def rows(self, sql: str, *parameters: Parameter) -> list[Row]:
        return self.call(self.link.fetch(sql, *parameters))

    def value(self, sql: str, *parameters: Parameter) -> Any:
        return self.rows(sql, *parameters)[0][0]


@contextmanager
def connect(conninfo: str) -> Iterator[Connection]:
    try:
        link = blocking(BlockingLink.connect(conninfo))
    except psycopg.Error as error:
        raise unavailable(error) from None
    with closing(link):
        db = Connection(link)
        db.call(link.inspect())
        yield db
