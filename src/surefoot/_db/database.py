"""All that one process holds open to one database."""

import os
from contextlib import closing

import psycopg

from surefoot._db import jobs, schema, streams
from surefoot._db.address import Address
from surefoot._db.link import BlockingLink
from surefoot._db.pool import OUTAGES, AsyncPool, BlockingPool, unavailable
from surefoot._db.session import blocking
from surefoot._db.watcher import Watcher
from surefoot.errors import ConfigurationError


class Database:
    def __init__(self, address: Address, pools: tuple[BlockingPool, AsyncPool] | None = None) -> None:
        self.address = address
        self.pid = os.getpid()
        self.blocking, self.awaited = pools or (BlockingPool(address.conninfo), AsyncPool(address.conninfo))
        self.outcomes = Watcher(self.blocking, jobs.outcomes)
        self.news = Watcher(self.blocking, jobs.with_news)
        self.chunks = Watcher(self.blocking, streams.read, longest_gap=0.03, rest=1)

    def migrate(self) -> tuple[int, int]:
        """Give the schema's versions before and after."""
        try:
            with closing(blocking(BlockingLink.connect(self.address.session_conninfo))) as link:
                blocking(link.inspect())
                link.conn.prepare_threshold = None
                return schema.migrate(link.conn, link.assuming)
        except psycopg.errors.InsufficientPrivilege as error:
            raise ConfigurationError(
                f"{error.diag.message_primary}: migrate as a role that owns the schema `surefoot` or may create it"
            ) from None
        except OUTAGES as error:
            raise unavailable(error) from None

    def trim(self) -> None:
        self.blocking.trim()
        self.awaited.trim()

    def close(self) -> None:
        self.blocking.trim(0)
        self.awaited.trim(0)
