"""What operators ask of the database as a whole: roles, the barrier and the quarantine."""

import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

import psycopg

from surefoot._db.pool import OUTAGES, Pool, unavailable
from surefoot._db.session import Session, explain
from surefoot.errors import SurefootError

# The barrier's transaction idles for as long as a backup takes, and must end soon if this host dies.
_FOR_THE_BARRIER = """
select set_config(name, value, true) from (values
  ('statement_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'),
  ('lock_timeout', $1::text), ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'),
  ('tcp_keepalives_count', '3'), ('tcp_user_timeout', '25000')
) wanted (name, value) join pg_settings using (name)
"""


class Access(NamedTuple):
    levels: list[str]
    owner: str
    owner_can_end_its_sessions: bool


class BarrierTimeout(SurefootError, TimeoutError):
    """Jobs were still running, or another barrier was still up, at the deadline."""


async def change_access(session: Session, role: str, level: str, *, granted: bool) -> Access:
    sql = "select * from surefoot.change_access($1::text, $2::text::surefoot.access_level, $3::boolean)"
    [row] = await session.fetch(sql, role, level, granted)
    return Access(*row)


async def quarantine(session: Session) -> int:
    [(marked,)] = await session.fetch("select surefoot.quarantine()")
    return int(marked)


async def lift_quarantine(session: Session) -> None:
    await session.fetch("select 1 from surefoot.lift_quarantine()")


@contextlib.asynccontextmanager
async def barrier(pool: Pool, timeout: float) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Enters once no job runs and none can start. Gives a check that raises if the barrier has fallen."""
    deadline = time.monotonic() + timeout
    link = await pool.take()
    try:
        await link.script("begin isolation level read committed")
        await link.fetch(_FOR_THE_BARRIER, f"{min(max(timeout, 1), 1e6):.0f}s")
        await link.fetch("select 1 from surefoot.raise_barrier()")
        # On another connection, since this one would keep its lock on the table for as long as the barrier is up.
        while running := (await pool.fetch("select surefoot.count_running()"))[0][0]:
            if time.monotonic() > deadline:
                raise BarrierTimeout(
                    f"{running} job(s) still ran after {timeout:g} s, so nothing was done: "
                    "see `surefoot jobs --state running`, or raise --timeout"
                )
            await pool.sleep(0.05)
        yield lambda: link.script("select")
    except psycopg.errors.LockNotAvailable:
        raise BarrierTimeout(f"another barrier was still up after {timeout:g} s, so nothing was done") from None
    except psycopg.Error as error:
        raise explain(error) or unavailable(error) from None
    finally:
        link.close()


@contextlib.asynccontextmanager
async def unless_barred(pool: Pool) -> AsyncIterator[bool]:
    """For maintenance outside the database. If this gives True, no barrier goes up before the block ends."""
    link = await pool.take()
    try:
        await link.script("begin isolation level read committed")
        [(may_act,)] = await link.fetch("select surefoot.may_act()")
        yield may_act
        await link.script("commit")
    except OUTAGES as error:
        raise unavailable(error) from None
    finally:
        link.close()
