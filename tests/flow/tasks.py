"""Tasks under limits."""

import surefoot
from surefoot import Limit
from tests.support import effects
from tests.support.tasks import declare

app = surefoot.App()
ONE = Limit("one", concurrency=1)

free = declare("free", "async", on=app)
free_sync = declare("free_sync", on=app)
slow_retry = declare("slow_retry", "async", on=app, retry=surefoot.Retry(attempts=2, delay=2))
one = declare("one", "async", on=app, limits=[ONE])
one_too = declare("one_too", on=app, limits=[Limit("one", concurrency=1)], queue="other")
one_hasty = declare("one_hasty", on=app, limits=[ONE], timeout=1)
two_each = declare(
    "two_each", "async", on=app, limits=[Limit("each", concurrency=2, per_tenant=True), Limit("all", concurrency=5)]
)
one_a_minute = declare("one_a_minute", "async", on=app, limits=[Limit("minute", rate="1/min")])
one_a_minute_each = declare("one_a_minute_each", "async", on=app, limits=[Limit("m", rate="1/min", per_tenant=True)])
paced_each = declare(
    "paced_each", "async", on=app, limits=[Limit("paced", concurrency=1, rate="3/min", per_tenant=True)]
)
one_and_rated = declare("one_and_rated", "async", on=app, limits=[Limit("both", concurrency=1, rate="100/s")])
five_a_second = declare("five_a_second", "async", on=app, limits=[Limit("second", rate="5/s")])


def spans(**details):
    """Each run's start, with `end` set to when it finished, if it did."""
    ends = {(end.label, end.attempt): end.at for end in effects.recorded("end")}
    starts = effects.recorded("start", **details)
    for start in starts:
        start.end = ends.get((start.label, start.attempt))
    return starts


def most_at_once(runs):
    changes = sorted(change for run in runs if run.end for change in ((run.at, 1), (run.end, -1)))
    running = peak = 0
    for _, change in changes:
        running += change
        peak = max(peak, running)
    return peak
