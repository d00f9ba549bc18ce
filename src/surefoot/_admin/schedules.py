"""When a schedule fires next, and whether it is behind."""

from datetime import datetime, timedelta

from surefoot._client.cron import next_tick
from surefoot._db.runs import ScheduleInfo

_LATE = timedelta(seconds=5)  # a running worker fires a tick well within this


def next_at(schedule: ScheduleInfo) -> datetime:
    return next_tick(schedule.expression, schedule.tz, schedule.now)


def is_overdue(schedule: ScheduleInfo) -> bool:
    return next_tick(schedule.expression, schedule.tz, schedule.since) < schedule.now - _LATE
