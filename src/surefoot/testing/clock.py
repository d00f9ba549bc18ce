"""Time in a test. The database's clock cannot be set, so to let time pass, all that it has stored moves back."""

from datetime import UTC, datetime, timedelta

from surefoot._app.registry import Registry
from surefoot._client import encryption
from surefoot._client.cron import next_tick
from surefoot._db import runs
from surefoot._db.jobs import Batches
from surefoot._db.session import Session

# Schedules go by a calendar of their own, so that what fires does not depend on when the test runs.
_START = datetime(2029, 1, 1, tzinfo=UTC)  # a Monday

# Leases are left alone: a worker that the test has started was not silent for all that time. `ready.due` is a job's
# `run_at` as a number, and must stay exactly that.
_MOVES = """
    select format('update %s set %s', c.oid::regclass, string_agg(
      case when a.atttypid = 'timestamptz'::regtype
           then format('%1$I = %1$I - make_interval(secs => $1)', a.attname)
           else 'due = surefoot.epoch(to_timestamp(due) - make_interval(secs => $1))' end, ', '))
    from pg_class c join pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
    where c.relnamespace = 'surefoot'::regnamespace and c.relkind = 'r' and c.relname not in ('migration', 'worker')
      and (a.atttypid = 'timestamptz'::regtype or (c.relname, a.attname) = ('ready', 'due'))
    group by c.oid
"""


class Clock:
    """One for each database, however many apps use it."""

    def __init__(self) -> None:
        self.apps: list[Registry] = []
        self._calendar = _START

    async def advance(self, session: Session, seconds: float) -> None:
        moves = [f"move_{n} as ({move})" for n, (move,) in enumerate(await session.fetch(_MOVES))]
        await session.fetch(f"with {', '.join(moves)} select $1::float8", seconds)
        before, self._calendar = self._calendar, self._calendar + timedelta(seconds=seconds)
        for app in self.apps:
            for name, (expression, tz, _) in app.schedules.items():
                if next_tick(expression, tz, before) <= self._calendar:
                    [(now,)] = await session.fetch("select clock_timestamp()")
                    job = app.cron_job(name)
                    await runs.fire(session, name, now, Batches.of(await encryption.seal_jobs([job], awaited=False)))
