"""Time in a test. The database's clock cannot be set, so to let time pass, all that it has stored moves back."""

from datetime import UTC, datetime, timedelta
from typing import cast

from surefoot._app.manifest import schedule_specs, sealed_job
from surefoot._app.registry import Registry
from surefoot._client import cron
from surefoot._db import schedules
from surefoot._db.schedules import Due, Plan
from surefoot._db.session import Session
from surefoot._worker.inline.worker import path_of
from surefoot.errors import InvalidInput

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
        stored = await schedules.find(session, {})
        specs = {}  # by id
        for app in self.apps:
            own = {spec["name"]: spec for spec in schedule_specs(app)}
            for due in await schedules.due(session, path_of(app), own.values(), 0):
                specs[due.ids[0]] = own[cast(str, due.name_in_code)]
        plans: list[Plan] = []
        for schedule in stored:
            plan = cron.plan(Due([schedule.id], None, schedule.expression, schedule.tz, schedule.since, stored[0].now))
            if schedule.expression is not None and "error" not in plan:
                if cron.tick_after(schedule, before) > self._calendar:
                    continue
                plan["tick"] = stored[0].now
            if not schedule.in_code:
                plans.append(plan)
            elif spec := specs.get(schedule.id):
                plans.append(plan | await sealed_job(spec, awaited=False))
        while plans and (firings := await schedules.fire(session, stored[0].now, plans)):
            if refused := next((firing for firing in firings if firing.error), None):
                raise InvalidInput(f"schedule {refused.name!r} did not fire: {refused.error}")
            done = {firing.id for firing in firings}
            plans = [plan for plan in plans if done.isdisjoint(plan["ids"])]
