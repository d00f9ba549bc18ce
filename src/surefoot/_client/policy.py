"""How a task is retried and limited."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, get_args

from surefoot._common import validation
from surefoot._common.validation import Duration
from surefoot.errors import InvalidInput

Guarantee = Literal["at_least_once", "transactional", "at_most_once"]
GUARANTEES = get_args(Guarantee)
KEEP = timedelta(days=30)

_RATE = re.compile(r"\s*(\d{1,9})\s*(?:/|per\s)\s*(\d{1,6}(?:\.\d+)?)?\s*([a-z]+)\s*", re.IGNORECASE | re.ASCII)
_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}


@dataclass(frozen=True)
class Retry:
    """The nth failure waits `delay * factor ** (n - 1)`, at most `max_delay`, less up to a quarter of jitter."""

    attempts: int = 10  # including the first
    delay: Duration = 2
    factor: float = 2
    max_delay: Duration = 3600

    def __post_init__(self) -> None:
        self.describe()

    def describe(self) -> dict[str, Any]:
        if not isinstance(self.factor, int | float) or not 1 <= self.factor <= 1000:
            validation.refuse("Retry's factor", "a number from 1 to 1000", self.factor)
        return {
            "attempts": validation.integer("Retry's attempts", self.attempts, lowest=1),
            "delay": validation.seconds("Retry's delay", self.delay),
            "factor": float(self.factor),
            "max_delay": validation.seconds("Retry's max_delay", self.max_delay),
        }


@dataclass(frozen=True)
class Limit:
    """Limits how many jobs run at once, or start in any window, across all workers and all tasks that name it.

    It needs `concurrency`, `rate` or both. See docs/how-to/limits.md.
    """

    name: str
    concurrency: int | None = None
    rate: str | None = None  # such as "100/min" or "5/10s"
    per_tenant: bool = False

    def __post_init__(self) -> None:
        self.describe()

    def describe(self) -> dict[str, Any]:
        if self.concurrency is None and self.rate is None:
            raise InvalidInput(f'a Limit needs a bound, as in Limit({self.name!r}, concurrency=4, rate="100/min")')
        rate, period = (None, None) if self.rate is None else _read_rate(self.rate)
        return {
            "name": validation.name("a Limit's name", self.name),
            "concurrency": None if self.concurrency is None else validation.integer("concurrency", self.concurrency, 1),
            "rate": rate,
            "period": period,
            "per_tenant": validation.flag("per_tenant", self.per_tenant),
        }


def _read_rate(rate: object) -> tuple[int, float]:
    """The number of starts, and the seconds that they may take."""
    match = _RATE.fullmatch(rate) if isinstance(rate, str) else None
    starts, period = (int(match[1]), float(match[2] or 1) * _UNITS.get(match[3].lower(), 0)) if match else (0, 0.0)
    if not (starts and 0.001 <= period <= 366 * 86400):
        validation.refuse("a rate", 'a count per second, minute, hour or day, such as "100/min" or "5/10s"', rate)
    return starts, period
