"""What `acquire` may ask of a limit, and how long it waits without suspending."""

import math
from decimal import Decimal
from numbers import Real
from time import monotonic

from surefoot._client.policy import Limit
from surefoot._common import validation
from surefoot._db.steps import Demand
from surefoot.errors import InvalidInput

_LONGEST_STAY = 2.0
_SLACK = 0.25  # for a worker to call the waiter
_SHORTEST_PAUSE = 0.01


def demand_of(limit: Limit, cost: float) -> Demand:
    if not isinstance(limit, Limit):
        validation.refuse("the limit", 'a surefoot.Limit, such as Limit("tokens", rate="90000/min")', limit)
    if limit.rate is None:
        raise InvalidInput(
            f'ctx.acquire takes from a rate, and the limit {limit.name!r} has none: give it one, as in rate="100/min", '
            "or put it in the task's `limits` to bound how many jobs run at once"
        )
    if isinstance(cost, bool) or not isinstance(cost, Real | Decimal) or cost != cost or not 0 <= cost < math.inf:
        validation.refuse("cost", "a number that is 0 or more", cost)
    rule = limit.describe()
    return Demand(rule["name"], rule["rate"], rule["period"], rule["per_tenant"], float(min(cost, 1e300)))


def never_fits(demand: Demand, rate: int) -> InvalidInput:
    return InvalidInput(
        f"a cost of {demand.cost:.15g} can never fit the limit {demand.limit!r}, which allows {rate} in one period: "
        "split the work into smaller costs, or raise the rate"
    )


class ShortWait:
    """Estimates can be wrong again and again, so the stay as a whole has a bound too."""

    def __init__(self) -> None:
        self._allowance = _LONGEST_STAY
        self._expected = -math.inf

    def expect(self, seconds: float | None) -> None:
        self._allowance -= max(seconds or 0, _SHORTEST_PAUSE)
        self._expected = -math.inf if seconds is None or self._allowance < 0 else monotonic() + seconds

    def seconds_left(self) -> float:
        now = monotonic()
        return max(self._expected - now, _SHORTEST_PAUSE) if now < self._expected + _SLACK else 0
