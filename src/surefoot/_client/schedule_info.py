"""What is shown of a schedule: when it fires next, and whether it is behind."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from surefoot._client.cron import tick_after
from surefoot._db.schedules import StoredSchedule
from surefoot.errors import InvalidInput

_LATE = timedelta(seconds=5)  # a running worker fires a tick well within this


@dataclass(frozen=True, slots=True)
class ScheduleInfo:
    """What `App.list_schedules` returns for each schedule. It holds none of its job's content."""

    name: str
    tenant: str | None
    kind: str
    expression: str | None
    """Its cron expression, unless it has an interval."""
    every: float | None
    """Its interval in seconds, unless it has a cron expression."""
    tz: str
    paused: bool
    in_code: bool
    """Whether `App.cron` declares it."""
    fired_at: datetime | None
    """When its last tick was fired."""
    next_at: datetime | None
    """Its next tick. None while it is paused."""
    overdue: bool
    """Whether a tick has waited more than five seconds for a worker."""
    error: str | None
    """Why a worker could not fire it."""


def describe(stored: StoredSchedule) -> ScheduleInfo:
    next_at, overdue, error = None, False, stored.error
    if not stored.paused:
        try:
            next_at = tick_after(stored, max(stored.now, stored.since))
            overdue = tick_after(stored, stored.since) < stored.now - _LATE
        except InvalidInput as fault:
            error = str(fault)
    given = stored.name, stored.tenant, stored.kind, stored.expression, stored.every, stored.tz
    return ScheduleInfo(*given, stored.paused, stored.in_code, stored.fired_at, next_at, overdue, error)
