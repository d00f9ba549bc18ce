"""The transaction in which a transactional task's writes and its result commit together."""

import contextlib
from collections.abc import Awaitable, Callable

import psycopg

from surefoot.app import App
from surefoot.db import steps
from surefoot.db.address import parse_url
from surefoot.db.guarded import GuardedAsyncLink, GuardedBlockingLink
from surefoot.db.link import Link
from surefoot.db.pool import AsyncPool, BlockingPool, Pool
from surefoot.db.runs import session_name
from surefoot.errors import SurefootError
from surefoot.run import Stop
from surefoot.worker.runner.assignment import Assignment

_TRIES_TO_BEGIN = 20
_PAUSE_WITHOUT_DATABASE = 1.0


class NotBegun(Exception):
    """No transaction could be had, so none of the task's code ran."""


class Transactions:
    def __init__(self, app: App) -> None:
        conninfo = app.client.database.address.conninfo if app.task_url is None else parse_url(app.task_url, "task_url")
        self._blocking = BlockingPool(conninfo, GuardedBlockingLink)
        self._awaited = AsyncPool(conninfo, GuardedAsyncLink)

    def trim(self) -> None:
        self._blocking.trim()
        self._awaited.trim()

    async def run(self, run: Assignment, body: Callable[[], Awaitable[str]]) -> None:
        """Returns once the result has committed. If the commit's answer is lost, the error's report will be stale."""
        pool = self._awaited if run.task.is_async else self._blocking
        link = await self._begin(pool, run)
        try:
            run.conn = link.conn
            result = await body()
            if run.stopped or not await steps.complete(link, run.id, run.token, result, run.latest_progress()):
                raise Stop
            await link.script("commit")
        except BaseException:
            if link.conn.pgconn.transaction_status != psycopg.pq.TransactionStatus.ACTIVE:
                with contextlib.suppress(psycopg.Error):
                    await link.script("rollback")
            raise
        finally:
            run.conn = None
            pool.give(link)

    async def _begin(self, pool: Pool, run: Assignment) -> Link:
        # The resets keep one job's settings from the next. None of this takes a snapshot, so the task may still
        # choose its isolation level.
        begin = (
            f"begin; reset all; reset role; set local application_name = '{session_name(run.worker_id, run.id)}'; "
            f"set local surefoot.run = '{run.token}'"
        )
        reason = "its connections keep breaking"
        for _ in range(_TRIES_TO_BEGIN):
            try:
                link = await pool.take()
            except SurefootError as error:
                reason = str(error)
                break
            try:
                await link.script(begin)
            except BaseException as error:
                link.close()
                if not isinstance(error, psycopg.Error):
                    raise
            else:
                return link
        await pool.sleep(_PAUSE_WITHOUT_DATABASE)
        raise NotBegun(reason)
