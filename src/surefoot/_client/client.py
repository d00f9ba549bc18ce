"""An app's side of the database: what its tasks and handles share."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from surefoot import sealing
from surefoot._client import boundaries, enqueueing, frameworks
from surefoot._client.options import Job
from surefoot._db import jobs
from surefoot._db.address import find_address
from surefoot._db.borrowed import borrow
from surefoot._db.conninfo import Credentials, Password, credentials_from
from surefoot._db.database import Database
from surefoot._db.files import database_name, needed
from surefoot._db.session import Session, blocking
from surefoot._serialization.codec import Codec, codec_for
from surefoot.errors import NoDatabase
from surefoot.files import Files


class EagerMode(Protocol):
    async def prepare(self, *, awaited: bool) -> None:
        """Before a job is stored."""

    async def run_jobs(self, conn: object = None, *, awaited: bool) -> None:
        """Those that are due, now and once `conn` has committed."""


class Client:
    eager: EagerMode | None = None
    is_apart = False  # in a test's database, to which none of the application's own connections lead

    def __init__(self, url: str | None, password: Password | None = None) -> None:
        self.url = url
        self.password = password
        self.files = Files()
        self.results: dict[str, Callable[[], Codec]] = {}  # by kind
        self.on_enqueue: list[enqueueing.Hook] = []
        self._database: Database | None = None
        self._inherited: list[Database] = []  # from before a fork: never used, never closed

    @property
    def files(self) -> Files:
        return self._files

    @files.setter
    def files(self, files: Files) -> None:
        self._files, files._needed, files._database = files, self._needed_files, self._database_name

    def _database_name(self) -> str | None:
        try:
            return blocking(database_name(self.database.blocking, self.database.address.conninfo))
        except NoDatabase:
            return None

    def _needed_files(self, paths: list[str]) -> set[str]:
        try:
            return blocking(needed(self.database.blocking, paths))
        except NoDatabase:
            return set()

    @property
    def database(self) -> Database:
        database = self._database
        if database is None or database.pid != os.getpid():
            if database is not None:
                self._inherited.append(database)
            database = self._database = Database(find_address(self.url).asking(self.credentials()))
        return database

    def use(self, database: Database) -> None:
        """Until `close()`."""
        self.close()
        self._database = database

    def credentials(self) -> Credentials | None:
        return credentials_from(self.password)

    def has_own_password(self) -> bool:
        """Whether the connection string is not enough for another process."""
        return self.password is not None

    def close(self) -> None:
        if self._database is not None:
            self.database.close()
            self._database = None

    async def read_result(self, kind: str, text: str, sealed: bool, *, awaited: bool) -> Any:
        """By the task's return annotation if this app has the task, and otherwise as plain JSON."""
        if sealed:
            text = await sealing.open(text, awaited=awaited)
        codec = self.results[kind]() if kind in self.results else codec_for(Any, "the result")
        return None if text == "null" else codec.decode(text)

    async def enqueue(self, new: Sequence[Job[Any]], conn: object, *, awaited: bool) -> list[str]:
        if not new:
            return []
        if self.eager:
            await self.eager.prepare(awaited=awaited)
        run = boundaries.enclosing()
        is_alone = awaited and conn is None and run is None  # then there is no transaction to look for
        session = None if is_alone else await self.transaction(conn, awaited=awaited)
        borrowed = session is not None
        if session is None:
            session = self.database.awaited if awaited else self.database.blocking
        if run:
            new = boundaries.inherit(run, new)
        if self.on_enqueue:
            new = enqueueing.through_hooks(self.on_enqueue, new)
        store = partial(jobs.enqueue, session, borrowed=borrowed)
        ids = await enqueueing.enqueue(store, new, awaited=awaited, restored=run is not None and run.restored)
        if self.eager:
            await self.eager.run_jobs(getattr(session, "conn", None), awaited=awaited)
        return ids

    async def run_if_eager(self, conn: object = None, *, awaited: bool) -> None:
        """After anything but an enqueue that may have made a job ready."""
        if self.eager:
            await self.eager.prepare(awaited=awaited)
            await self.eager.run_jobs(conn, awaited=awaited)

    def ambient_connection(self, *, awaited: bool) -> object:
        """What an enqueue with no `conn` goes through outside a transactional task. None is a connection of our own."""
        framework = None if awaited or self.is_apart else frameworks.in_use()
        return framework and framework.connection_to_join(self.database)

    async def transaction(self, conn: object, *, awaited: bool) -> Session | None:
        """The one that an enqueue is part of, unless it commits by itself."""
        if conn is None:
            run = boundaries.enclosing()
            if run and (joined := await boundaries.transaction_of(run, self.database, awaited=awaited)):
                return joined
            conn = self.ambient_connection(awaited=awaited)
        return None if conn is None or conn is False else await borrow(conn, awaited=awaited)
