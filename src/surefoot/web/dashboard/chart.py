"""The throughput chart's geometry."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from surefoot._db.overview import Period

PERIODS = 60


class Window(NamedTuple):
    label: str
    seconds: int  # of one period
    period: str
    ticks: tuple[str, ...]

    @property
    def minutes(self) -> int:
        return self.seconds * PERIODS // 60


WINDOWS = {
    "5m": Window("5 minutes", 5, "5 seconds", ("5 min", "4 min", "3 min", "2 min", "1 min", "now")),
    "1h": Window("an hour", 60, "minute", ("1 h", "45 min", "30 min", "15 min", "now")),
    "24h": Window("24 hours", 1440, "24 minutes", ("24 h", "18 h", "12 h", "6 h", "now")),
}


@dataclass(frozen=True)
class Chart:
    window: Window
    periods: list[Period]

    @property
    def succeeded(self) -> int:
        return sum(period.succeeded for period in self.periods)

    @property
    def unsuccessful(self) -> int:
        return sum(period.unsuccessful for period in self.periods)

    @property
    def top(self) -> int:
        """A round number that no bar exceeds, and whose half is whole."""
        highest = max(2, *(period.succeeded + period.unsuccessful for period in self.periods))
        unit: int = 10 ** math.floor(math.log10(highest))
        return next(top for top in (step * unit for step in (1, 2, 3, 4, 6, 8, 10)) if top >= highest and top % 2 == 0)
