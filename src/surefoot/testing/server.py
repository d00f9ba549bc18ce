"""The PostgreSQL server that the tests of one process share."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import Self
from unittest import mock

import psycopg

from surefoot._db import schema
from surefoot.dev.postgres import Postgres

# The data is thrown away, so none of it needs to reach the disk.
_SETTINGS = {"fsync": "off", "full_page_writes": "off", "autovacuum": "off", "shared_buffers": "32MB"}
_TEMPLATE = "migrated"


def libpq_variables() -> list[str]:
    """Those that are set. Some, such as PGHOSTADDR, would take even a complete URL to another server."""
    return [
        name
        for option in psycopg.pq.Conninfo.get_defaults()
        if (name := os.fsdecode(option.envvar or b"")) in os.environ
    ]


class Server:
    def __init__(self, postgres: Postgres, admin: psycopg.Connection) -> None:
        self._postgres = postgres
        self._admin = admin
        self._numbers = itertools.count(1)
        admin.execute(f"create database {_TEMPLATE} strategy file_copy")
        with psycopg.connect(postgres.url(_TEMPLATE), autocommit=True) as conn:
            schema.migrate(conn)

    @classmethod
    @contextlib.contextmanager
    def running(cls) -> Iterator[Self]:
        with contextlib.ExitStack() as stack:
            with mock.patch.dict(os.environ):
                for name in libpq_variables():
                    del os.environ[name]
                postgres = stack.enter_context(Postgres.temporary(settings=_SETTINGS))
                server = cls(postgres, stack.enter_context(psycopg.connect(postgres.url(), autocommit=True)))
            yield server

    @contextlib.contextmanager
    def database(self) -> Iterator[str]:
        """The URL of a new database that has surefoot's schema."""
        name = f"test_{next(self._numbers)}"
        self._admin.execute(f"create database {name} template {_TEMPLATE} strategy file_copy")
        try:
            yield self._postgres.url(name)
        finally:
            self._admin.execute(f"drop database {name} with (force)")
