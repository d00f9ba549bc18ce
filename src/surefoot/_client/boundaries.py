"""What a job enqueues stays inside its boundaries: its tenant, its transaction, its encryption and its meta."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Iterator, MutableMapping, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from surefoot._client import meta
from surefoot._client.options import Job
from surefoot._db import jobs
from surefoot._db.borrowed import borrow
from surefoot._db.database import Database
from surefoot._db.job_connection import AsyncJobConnection
from surefoot._db.session import Parameter, Row, Session
from surefoot.errors import InvalidInput
from surefoot.sealing import Sealer


class EnclosingRun(Protocol):
    tenant: str | None
    sealer: Sealer | None
    meta: str | None
    restored: bool  # then what it enqueues may also have run before the restore
    conn: Any
    conn_pid: int

    @property
    def database(self) -> Database: ...

    @property
    def has_ended(self) -> bool: ...

    @property
    def is_superseded(self) -> bool: ...


enclosing_run: ContextVar[EnclosingRun | None] = ContextVar("enclosing_run", default=None)
threads_of_runs: WeakKeyDictionary[threading.Thread, EnclosingRun] = WeakKeyDictionary()
_vouched_for: dict[threading.Thread, bool] = {}

_is_same: WeakKeyDictionary[Database, WeakKeyDictionary[Database, bool]] = WeakKeyDictionary()


def enclosing() -> EnclosingRun | None:
    """The run that the caller is part of."""
    return enclosing_run.get() or (threads_of_runs.get(threading.current_thread()) if threads_of_runs else None)


@contextlib.contextmanager
def on_behalf_of(run: EnclosingRun, *, vouched: bool) -> Iterator[None]:
    """Around a call that the run has handed to this thread. `vouched` says that it is surely the run's own work."""
    thread = threading.current_thread()
    with contextlib.ExitStack() as undo:
        if enclosing_run.get():  # a callback may be called by another run
            undo.callback(enclosing_run.reset, enclosing_run.set(run))
        undo.enter_context(_setting(threads_of_runs, thread, run))
        undo.enter_context(_setting(_vouched_for, thread, vouched))
        yield


@contextlib.contextmanager
def _setting(mapping: MutableMapping[Any, Any], key: object, value: object) -> Iterator[None]:
    before = {key: mapping[key]} if key in mapping else {}
    mapping[key] = value
    try:
        yield
    finally:
        del mapping[key]
        mapping.update(before)


def may_serve_others(run: EnclosingRun) -> bool:
    """Whether the caller may be working for another tenant by now, as a pool or a consumer that the run started may."""
    return run.is_superseded and not _vouched_for.get(threading.current_thread())


def tenant_of(run: EnclosingRun) -> str | None:
    """For a caller that has named none."""
    if may_serve_others(run):
        raise InvalidInput(
            "this thread, asyncio task or process has outlived the job that started it, and may be working for another "
            "tenant: pass tenant=, or have the job wait for it"
        )
    return run.tenant


def inherit(run: EnclosingRun, new: Sequence[Job[Any]]) -> Sequence[Job[Any]]:
    """These jobs, with the run's tenant unless they name one, with its meta under theirs, and encrypted if it is."""
    needs_tenant = run.tenant is not None and any("tenant" not in job.options for job in new)
    inherited: jobs.Options = {"tenant": tenant_of(run)} if needs_tenant else {}
    if run.sealer is not None:
        inherited["encrypted"] = True
    # A thread that has outlived its job may be working for another user by now.
    if run.meta and (not run.has_ended or _vouched_for.get(threading.current_thread())):
        merged = cache(partial(meta.merge, run.meta))
        return [Job(inherited | job.options | {"meta": merged(job.options.get("meta"))}, job.payload) for job in new]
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
