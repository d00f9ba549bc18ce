"""What a job enqueues stays inside its boundaries: its tenant, its transaction and its encryption."""

import asyncio
import os
import threading
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from surefoot._client.options import Job
from surefoot._db import jobs
from surefoot._db.borrowed import borrow
from surefoot._db.database import Database
from surefoot._db.guarded import AsyncJobConnection
from surefoot._db.session import Parameter, Row, Session
from surefoot.errors import InvalidInput
from surefoot.sealing import Sealer


class EnclosingRun(Protocol):
    tenant: str | None
    sealer: Sealer | None
    restored: bool  # then what it enqueues may also have run before the restore
    conn: Any
    conn_pid: int

    @property
    def database(self) -> Database: ...


enclosing_run: ContextVar[EnclosingRun | None] = ContextVar("enclosing_run", default=None)
threads_of_runs: WeakKeyDictionary[threading.Thread, EnclosingRun] = WeakKeyDictionary()

_is_same: WeakKeyDictionary[Database, WeakKeyDictionary[Database, bool]] = WeakKeyDictionary()


def enclosing() -> EnclosingRun | None:
    """The run that the caller is part of."""
    return enclosing_run.get() or (threads_of_runs.get(threading.current_thread()) if threads_of_runs else None)


def inherit(run: EnclosingRun, new: Sequence[Job[Any]]) -> Sequence[Job[Any]]:
    """These jobs, with the run's tenant unless they name one, and encrypted if the run is."""
    inherited: jobs.Options = {} if run.tenant is None else {"tenant": run.tenant}
    if run.sealer is not None:
        inherited["encrypted"] = True
    return [Job(inherited | job.options, job.payload) for job in new] if inherited else new


async def transaction_of(run: EnclosingRun, database: Database, *, awaited: bool) -> Session | None:
    """The run's transaction, if it has one open in this database, for a caller of either style on any thread."""
    if run.conn is None or not await _is_same_database(run.database, database, awaited=awaited):
        return None
    if (conn := run.conn) is None:  # the run has ended meanwhile
        return None
    if run.conn_pid != os.getpid():
        raise InvalidInput(
            "a forked process cannot join its job's transaction: enqueue in the task, or pass conn=False"
        )
    if not isinstance(conn, AsyncJobConnection):
        return await borrow(conn.connection, awaited=False)  # the driver's own, since Django's is bound to a thread
    return _Crossing(conn, awaited=awaited)


class _Crossing:
    """An async task's transaction, which belongs to the runner's event loop."""

    def __init__(self, conn: AsyncJobConnection, *, awaited: bool) -> None:
        self._conn = conn
        self._awaited = awaited

    async def fetch(self, sql: str, *parameters: Parameter) -> list[Row]:
        conn = self._conn
        if _running_loop() is not conn.loop:
            answer = asyncio.run_coroutine_threadsafe(self._fetch(sql, parameters), conn.loop)
            return await asyncio.wrap_future(answer) if self._awaited else answer.result()
        if self._awaited:
            return await self._fetch(sql, parameters)
        if conn.is_wanted:
            raise InvalidInput("ctx.conn is busy, and enqueue() would block the loop that it needs: await aenqueue()")
        with conn.blocking():
            return await self._fetch(sql, parameters)

    async def _fetch(self, sql: str, parameters: Sequence[Parameter]) -> list[Row]:
        return await (await borrow(self._conn, awaited=True)).fetch(sql, *parameters)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _is_same_database(one: Database, other: Database, *, awaited: bool) -> bool:
    """Two URLs can lead to one database, so the servers are asked."""
    if one is other or one.address == other.address:
        return True
    known = _is_same.setdefault(one, WeakKeyDictionary())
    if other not in known:
        known[other] = await jobs.in_one_database(
            *(each.awaited if awaited else each.blocking for each in (one, other))
        )
    return known[other]
