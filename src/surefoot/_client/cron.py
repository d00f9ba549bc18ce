"""Reading cron expressions."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from surefoot.errors import InvalidInput

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def next_tick(expression: str, tz: str, after: datetime) -> datetime:
    """The first instant after `after` that the expression names."""
    try:
        zone = ZoneInfo(tz)
    except (LookupError, ValueError, TypeError, OSError):
        raise InvalidInput(f'{tz!r} is not a time zone: give an IANA name, such as "Europe/Berlin" or "UTC"') from None
    try:
        ticks = CronSim(_SHORTHANDS.get(expression, expression), after.astimezone(zone))
        # In the hour that clocks repeat, a fixed local time maps to its first occurrence, which may be past.
        return next(instant for tick in ticks if (instant := tick.astimezone(UTC)) > after)
    except (CronSimError, StopIteration, AttributeError, TypeError) as error:
        reason = f" ({error})" if isinstance(error, CronSimError) else ""
        raise InvalidInput(
            f'{expression!r} is not a cron expression that ever fires{reason}: write "minute hour day month weekday", '
            'such as "0 2 * * *" for 02:00 every day'
        ) from None
