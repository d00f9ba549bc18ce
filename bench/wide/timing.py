"""The three measurements: a call, a drain, and the time from an enqueue to the start of its job."""

import inspect
import statistics
import time
from typing import NamedTuple

from bench.wide.site import check

DATA = "x" * 89  # makes a payload of 100 bytes
JOBS_PER_CALL = 1000
SHARE_OF_A_CELL = 0.12  # calls are timed one by one, so a fraction of a second gives their median
LATENCY_GAP = 0.025
COSTS = "µs per job", "CPU in the worker", "CPU in the database"


class Drain(NamedTuple):
    jobs: int
    seconds: float
    round_trips: int
    cpu: list[float]  # microseconds per job, in the workers and in the database

    @property
    def rate(self):
        return self.jobs / self.seconds

    @property
    def costs(self):
        return [1e6 / self.rate, *self.cpu]


async def calls(call, subjects, seconds):
    """The median in milliseconds, and the answers. Takes one subject after another until the time is up."""
    times, answers = [], []
    deadline = time.perf_counter() + seconds * SHARE_OF_A_CELL
    for subject in subjects:
        began = time.perf_counter()
        answer = call(subject)
        if inspect.isawaitable(answer):
            answer = await answer
        times.append(time.perf_counter() - began)
        answers.append(answer)
        if time.perf_counter() > deadline:
            break
    return statistics.median(times) * 1000, answers


def drain(site, jobs, seconds, *, per_call=JOBS_PER_CALL, first=64, trips=lambda: 0, attempts=1):
    """Running workers empty ever larger backlogs of `jobs`, taken in turn, until one lasts. The others warm them up."""
    count = first
    for warm in range(10):
        found = _drain_once(site, [jobs[number % len(jobs)] for number in range(count)], per_call, trips, attempts)
        if warm and found.seconds > seconds / 2:
            break
        count = max(first, int(min(count * 12, found.rate * seconds)))
    return found


def _drain_once(site, jobs, per_call, trips, attempts):
    """One commit releases the whole backlog. The time is the database's, from the first claim to the last outcome."""
    handles = []
    with site.conn.transaction():
        for start in range(0, len(jobs), per_call):
            handles += site.app.enqueue_many(jobs[start : start + per_call], conn=site.conn)
        trips_before, cpu_before = trips(), site.cpu_seconds()
        released = site.value("select clock_timestamp()")
    ours = "from surefoot.outcome where id >= %s"
    lowest = min(handle.id for handle in handles[:JOBS_PER_CALL])
    site.wait_until("select exists (select from surefoot.outcome where id = %s)", handles[-1].id)
    site.wait_until(f"select count(*) >= %s {ours}", len(jobs), lowest)
    round_trips, cpu = trips() - trips_before, site.cpu_since(cpu_before, len(jobs))
    [(succeeded, took)] = site.rows(
        f"select count(*), max(finished_at) - least(min(started_at), %s) {ours} "
        "and state = 'succeeded' and attempts = %s",
        released if attempts > 1 else None,  # an outcome has only the last start
        lowest,
        attempts,
    )
    check(f"jobs that succeeded at attempt {attempts}", succeeded, len(jobs))
    return Drain(len(jobs), took.total_seconds(), round_trips, cpu)


def latency(site, tasks, seconds):
    """The median and the worst in milliseconds, on idle workers, for the no-ops `tasks` in turn."""
    tasks[-1].enqueue().result(timeout=30)
    ids = []
    for number in range(max(3, int(seconds / LATENCY_GAP))):
        time.sleep(LATENCY_GAP)
        ids.append(tasks[number % len(tasks)].enqueue(DATA, sent=time.time()).id)
    ours = "from surefoot.outcome where id = any(%s) and state = 'succeeded'"
    site.wait_until(f"select count(*) = %s {ours}", len(ids), ids)
    delays = [delay * 1000 for (delay,) in site.rows(f"select result {ours}", ids)]
    return statistics.median(delays), max(delays)
