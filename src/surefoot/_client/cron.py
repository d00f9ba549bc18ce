"""When a schedule ticks: by a cron expression, or at an interval."""

import re
import reprlib
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from surefoot._common import validation
from surefoot._db.schedules import Due, Plan, Rule, StoredSchedule
from surefoot.errors import InvalidInput

_SHORTEST_INTERVAL = 0.1

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_UP_TO_SUNDAY = re.compile(r"(?<!SUN)(?<!0)-SUN")  # which is 7 there, not 0


def checked_rule(cron: str | None, every: validation.Duration | None, tz: str | ZoneInfo) -> Rule:
    tz = str(tz) if isinstance(tz, ZoneInfo) else tz
    if (cron is None) == (every is None):
        raise InvalidInput('give either cron or every, such as the expression "0 2 * * *" or 30 seconds')
    if cron is not None:
        next_tick(cron, tz, datetime.now(UTC))
        return Rule(validation.label("cron", cron), None, validation.name("tz", tz))
    if (seconds := validation.seconds("every", every, positive=True)) < _SHORTEST_INTERVAL:
        validation.refuse("every", f"at least {_SHORTEST_INTERVAL} seconds", every)
    if tz != "UTC":
        raise InvalidInput("an interval is the same in every time zone: leave out tz, or give cron")
    return Rule(None, seconds, "UTC")


def checked_zone(tz: str) -> ZoneInfo:
    try:
        return ZoneInfo(tz)
    except (LookupError, ValueError, TypeError, OSError, RecursionError):  # each slash costs an import
        raise InvalidInput(
            f'{reprlib.repr(tz)} is not a time zone: give an IANA name, such as "Europe/Berlin" or "UTC"'
        ) from None


def next_tick(expression: str, tz: str, after: datetime) -> datetime:
    """The first instant after `after` that the expression names."""
    zone = checked_zone(tz)
    try:
        return _next_tick(expression, zone, after.astimezone(UTC).replace(microsecond=0))
    except (CronSimError, StopIteration, AttributeError, TypeError, ValueError) as error:
        reason = f" ({error})" if isinstance(error, CronSimError) else ""
        raise InvalidInput(
            f'{expression!r} is not a cron expression that ever fires{reason}: write "minute hour day month weekday", '
            'such as "0 2 * * *" for 02:00 every day'
        ) from None


@lru_cache(4096)  # many tenants share an expression, and fire together
def _next_tick(expression: str, zone: ZoneInfo, after: datetime) -> datetime:
    fields = _SHORTHANDS.get(expression, expression).upper().split()
    fields[-1:] = [_UP_TO_SUNDAY.sub("-7", weekdays) for weekdays in fields[-1:]]
    # CronSim minds clock changes only in an expression without seconds, so those are added here.
    seconds = sorted(CronSim(" ".join(fields), after).seconds)
    minutes = CronSim(" ".join(fields[-5:]), (after - timedelta(minutes=1)).astimezone(zone))
    ticks = (minute.astimezone(UTC) + timedelta(seconds=second) for minute in minutes for second in seconds)
    # In the hour that clocks repeat, a fixed local time maps to its first occurrence, which may be past.
    return next(tick for tick in ticks if tick > after)


def tick_after(schedule: StoredSchedule, after: datetime) -> datetime:
    """An interval counts from the schedule's start, so a late tick does not shift the next."""
    if schedule.expression is not None:
        return next_tick(schedule.expression, schedule.tz, after)
    start, every = schedule.declared_at.astimezone(UTC), timedelta(seconds=schedule.every or 0)
    return start + (max((after - start) // every, 0) + 1) * every


def plan(due: Due) -> Plan:
    """Whether to fire them now, and when to look at them again."""
    planned: Plan = {"ids": due.ids, "expression": due.expression, "tz": due.tz, "since": due.since}
    if due.expression is None:
        return planned
    try:
        tick = next_tick(due.expression, due.tz, due.since)
        if tick > due.now:
            return planned | {"due_at": tick}
        return planned | {"tick": tick, "due_at": next_tick(due.expression, due.tz, due.now)}
    except InvalidInput as error:  # such as a zone that this host does not know, and another may
        return planned | {"error": str(error), "due_at": due.now + timedelta(minutes=1)}
