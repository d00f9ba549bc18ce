"""`ctx.acquire`: taking from a limit's rate in the middle of a job."""

import asyncio
import math
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import surefoot
from surefoot import Limit
from surefoot._db import runs
from surefoot._db.session import blocking
from surefoot.testing import StandIn
from tests.support import effects
from tests.support.claiming import Claimant
from tests.support.leases import kill_and_expire
from tests.support.site import COMMAND
from tests.support.waiting import reaches, until

TOKENS = Limit("tokens", rate="10/hour")
HOUR = 3600


def spender(app, limit=TOKENS, kind="spend", **options):
    @app.task(kind, **options)
    def spend(ctx, cost: float = 1):
        ctx.acquire("take", limit, cost)

    return spend


def done(queue, handles):
    """The indexes of those that have succeeded, once all that is due has run."""
    queue.drain(raise_errors=True)
    return [index for index, handle in enumerate(handles) if handle.info().state == "succeeded"]


@pytest.mark.parametrize("style", ["sync", "thread", "async", "branch"])
def test_a_long_wait_suspends_and_a_replay_takes_nothing_twice(app, queue, style):
    def agent(ctx):
        with ThreadPoolExecutor() as pool:
            for turn in range(5):
                call = ctx.acquire, f"turn-{turn}", TOKENS, 5
                pool.submit(*call).result() if style == "thread" else call[0](*call[1:])

    async def async_agent(ctx):
        calls = (ctx.acquire(f"turn-{turn}", TOKENS, cost=5) for turn in range(5))
        await asyncio.gather(*calls) if style == "branch" else [await call for call in calls]

    handle = app.task("agent")(agent if style in ("sync", "thread") else async_agent).enqueue()
    for _ in range(2):
        queue.drain(raise_errors=True)
        job = handle.info()
        assert (job.state, job.reason, job.waiting_for["limits"]) == ("waiting", "limit", ["tokens"])
        queue.advance(0.9 * HOUR)
        assert queue.drain() == []
        queue.advance(0.1 * HOUR)
    assert done(queue, [handle]) == [0]


def test_a_large_cost_is_passed_by_neither_small_ones_nor_starts(app, queue):
    spend, plain = spender(app), app.task("plain", limits=[TOKENS])(lambda ctx: None)
    handles = [plain.enqueue()]
    queue.drain()
    handles += [spend.enqueue(cost) for cost in (10, 0.5, 8.5)]
    queue.drain()
    handles += [plain.enqueue(), plain.enqueue()]
    for expected in [0], [0, 1], [0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5]:
        assert done(queue, handles) == expected
        queue.advance(HOUR)


@pytest.mark.parametrize(("cost", "hours"), [(1, 2), (10, 23)])
def test_a_task_may_also_declare_the_limit(app, queue, cost, hours):
    """Its resumptions count towards what they come for, or they would use up the rate for ever."""
    spend = spender(app, limits=[TOKENS])
    handles = [spend.enqueue(cost) for _ in range(12)]
    for hour in range(hours):
        assert len(done(queue, handles)) * cost <= 10 * (hour + 1)
        queue.advance(HOUR)
    assert len(done(queue, handles)) == 12


def test_waiters_that_wake_late_keep_to_the_rate_and_their_order(app, queue):
    spend = spender(app)
    handles = [spend.enqueue(5) for _ in range(8)]
    queue.drain()
    for _ in range(5):  # all are called, and no worker runs them
        queue.advance(2 * HOUR)
    for count in 4, 6, 8:
        assert done(queue, handles) == list(range(count))
        queue.advance(HOUR)


def test_each_waiter_runs_twice_however_long_the_line(app, queue):
    spend = spender(app)
    handles = [spend.enqueue(5) for _ in range(12)]
    for _ in range(6):
        queue.drain()
        queue.advance(HOUR)
    assert [handle.info().attempts for handle in handles] == [1] * 2 + [2] * 10


def test_tenants_have_a_line_each(app, queue):
    spend = spender(app, Limit("tokens", rate="10/hour", per_tenant=True))
    assert done(queue, [spend.using(tenant=tenant).enqueue(6) for tenant in "aab"]) == [0, 2]


@pytest.mark.parametrize("when", ["in line", "called"])
def test_a_cancelled_waiter_gives_way_at_once_and_can_be_retried(app, queue, when):
    spend = spender(app)
    handles = [spend.enqueue(cost) for cost in (5, 10, 5)]
    assert done(queue, handles) == [0]
    if when == "called":
        queue.advance(HOUR)
    handles[1].cancel()
    assert done(queue, handles) == [0, 2]
    handles[1].retry()
    assert done(queue, handles) == [0, 2]
    queue.advance(HOUR)
    assert done(queue, handles) == [0, 1, 2]


def test_a_paused_queue_holds_up_no_other(app, queue):
    paused, spend = spender(app, kind="paused", queue="slow"), spender(app)
    handles = [paused.enqueue(10), paused.enqueue(10)]
    queue.drain()
    handles.append(spend.enqueue(10))
    queue.drain()
    with psycopg.connect(queue.url) as conn:
        conn.execute("select surefoot.set_paused('slow', true)")
    queue.advance(HOUR)
    assert done(queue, handles) == [0, 2]


def test_a_timeout_around_it_leaves_the_line(app, queue):
    @app.task("impatient")
    async def impatient(ctx):
        await ctx.acquire("first", TOKENS, 5)
        try:
            async with asyncio.timeout(600):
                await ctx.acquire("second", TOKENS, 10)
        except TimeoutError:
            await ctx.acquire("third", TOKENS, 5)

    handle = impatient.enqueue()
    assert done(queue, [handle]) == []
    queue.advance(600)
    assert done(queue, [handle]) == [0]


def test_a_short_wait_stays_in_place(app, queue):
    quick = Limit("quick", rate="1/0.2s")
    handle = app.task("agent")(lambda ctx: [ctx.acquire(f"turn-{n}", quick) for n in range(3)]).enqueue()
    assert (done(queue, [handle]), handle.info().attempts) == ([0], 1)


def test_a_declared_definition_applies_to_those_that_wait(app, queue):
    spend = spender(app)
    handles = [spend.enqueue(10), spend.enqueue(10)]
    assert done(queue, handles) == [0]
    app.task("other", limits=[Limit("tokens", rate="20/hour")])(lambda ctx: None)
    assert done(queue, handles) == [0, 1]


def test_what_was_taken_outlasts_maintenance_and_a_crash(app, queue):
    spend = spender(app, retry=surefoot.Retry(delay=0))
    queue.crash(spend, after="take")
    handles = [spend.enqueue(6)]
    assert queue.drain()[0].crashed
    assert done(queue, handles) == [0]
    blocking(runs.forget_old_starts(app.client.database.blocking))
    assert done(queue, [spend.enqueue(4), spend.enqueue(1)]) == [0]


def test_a_retry_from_an_earlier_step_takes_again(app, queue):
    @app.task("agent")
    def agent(ctx):
        ctx.acquire("take", TOKENS, 6)
        raise surefoot.Fail("bad")

    handle = agent.enqueue()
    for options, state in ({}, "failed"), ({"from_step": "take"}, "waiting"):
        queue.drain()
        handle.retry(**options)
        assert [run.job.state for run in queue.drain()] == [state]


def test_a_cost_of_nothing_waits_for_nobody(app, queue):
    @app.task("branches")
    async def branches(ctx):
        await asyncio.gather(*(ctx.acquire(f"take-{n}", TOKENS, 0) for n in range(3)))

    spend = spender(app)
    assert done(queue, [spend.enqueue(10), spend.enqueue(1), spend.enqueue(0), branches.enqueue()]) == [0, 2, 3]


def test_a_shorter_period_under_the_same_name_does_not_erase_a_longer_ones_count(app, queue):
    spend, quick = spender(app), spender(app, Limit("tokens", rate="10/s"), "quick")
    assert done(queue, [spend.enqueue(9)]) == [0]
    queue.advance(60)
    assert done(queue, [quick.enqueue(1), spend.enqueue(1)]) == [0]


def test_a_start_that_has_left_the_window_is_not_paid_out_of_later_costs(app, queue):
    @app.task("slow", limits=[TOKENS])
    def slow(ctx):
        if ctx.attempt == 2:  # an hour goes by in the replay, and another job takes its share
            conn.execute("update surefoot.start_count set at = at - interval '61 min'")
            conn.execute("update surefoot.running set started_at = started_at - interval '61 min'")
            conn.execute("select surefoot.count_in(bucket, period, 1) from surefoot.limit_line")
        ctx.acquire("take", TOKENS, 10)

    with psycopg.connect(queue.url, autocommit=True, options="-c search_path=surefoot") as conn:
        handle = slow.enqueue()
        for expected in [], [], [0]:
            assert done(queue, [handle]) == expected
            queue.advance(HOUR)


@pytest.mark.parametrize("per_tenant", [False, True])
def test_only_a_job_that_is_handed_back_unstarted_spends_no_rate(app, queue, per_tenant):
    task = app.task("plain", limits=[Limit("starts", rate="3/hour", per_tenant=per_tenant)])(lambda ctx: None)
    handles = [task.using(tenant="acme").enqueue() for _ in range(5)]
    with psycopg.connect(queue.url, autocommit=True) as conn:
        claimant = Claimant(conn, app, worker_id=-1)
        claimant.scan()
        claimed = claimant.claim(5)
    reports = [
        runs.Report(id=job_id, token=token, ending=ending)
        for (job_id, token), ending in zip(claimed, ("unstarted", "unstarted", "snoozed"), strict=True)
    ]
    for handle in handles[:3]:
        handle.cancel()  # so the room must reach jobs that were never claimed
    handles.append(task.using(tenant="acme").enqueue())
    for _ in range(2):  # as after a lost answer
        blocking(runs.settle(app.client.database.blocking, reports))
    assert done(queue, handles) == [3, 4]


def test_a_rate_that_is_too_large_is_told_so():
    with pytest.raises(surefoot.InvalidInput, match="from 1 to 2147483647"):
        Limit("tokens", rate="15000000000/day")


def test_what_can_never_be_had_is_refused(app, queue):
    cases = [(TOKENS, cost, "a number that is 0 or more") for cost in (-1, math.nan, math.inf, True, "5", None)]
    cases += [(TOKENS, cost, "split the work") for cost in (10.5, 10**400)]
    cases += [(Limit("one", concurrency=1), 1, "give it one"), ("tokens", 1, "a surefoot.Limit")]
    task = app.task("agent")(lambda ctx, case: ctx.acquire("take", *cases[case][:2]))
    handles = [task.enqueue(case) for case in range(len(cases))]
    queue.drain()
    for handle, (limit, cost, remedy) in zip(handles, cases, strict=True):
        assert (handle.info().state, remedy in handle.info().error) == ("failed", True)
        with pytest.raises(surefoot.Fail, match=remedy):
            StandIn().acquire("take", limit, cost)


def test_a_stand_in_notes_what_is_acquired():
    ctx = StandIn()
    ctx.acquire("first", TOKENS, 10)
    ctx.acquire("second", TOKENS)
    assert ctx.acquired == {"first": ("tokens", 10), "second": ("tokens", 1)}


def test_the_timeline_and_the_advice_name_the_wait(app, queue):
    spend = spender(app)
    handle = [spend.enqueue(10), spend.enqueue(10)][1]
    queue.drain()
    shown = subprocess.run(
        [*COMMAND, "show", str(handle.id)],
        env=os.environ | {"SUREFOOT_DATABASE_URL": queue.url},
        capture_output=True,
        text=True,
    ).stdout
    assert all(text in shown for text in ("waits in 'take' for the limit 'tokens'", "acquire take", "in line")), shown


app_of_workers = surefoot.App()
RATE, PERIOD = 6, 0.5


@app_of_workers.task("payer")
def payer(ctx, pays: bool):
    if pays:
        ctx.once("pay", effects.record, "pay", job=str(ctx.id))
        ctx.wait_for("go")
    for turn in range(2):
        ctx.acquire(f"take-{turn}", Limit("calls", rate=f"{RATE}/{PERIOD}s"), 2)


def test_killing_workers_that_wait_exceeds_no_rate_and_repeats_no_once(site):
    site.sql("create table taken as select * from surefoot.start_count")
    site.sql(
        "create function note() returns trigger language plpgsql as "
        "'begin insert into public.taken select new.*; return null; end'; "
        "create trigger note after insert on surefoot.start_count for each row execute function note()"
    )
    paying, worker = payer.enqueue(pays=True), site.worker(app=f"{__name__}:app_of_workers")
    reaches(paying, "waiting")
    handles = [paying]
    paying.signal("go")

    def is_frozen_with_a_line():
        if all(handle.info().state.ended for handle in handles[1:]):
            handles.extend(app_of_workers.enqueue_many([payer.job(pays=False)] * 6))
        worker.freeze()
        return site.value("select count(*) from surefoot.limit_waiter") or worker.thaw()

    until(is_frozen_with_a_line)
    kill_and_expire(worker, site.sql)
    site.workers(2, app=f"{__name__}:app_of_workers")
    for handle in handles:
        reaches(handle, "succeeded")
    busiest = (
        "select max(total) from "
        f"(select sum(after - before) over (order by at range '{PERIOD - 1e-6} s' preceding) from taken) t (total)"
    )
    assert site.value(busiest) <= RATE
    assert site.value("select sum(after - before) from taken") == len(handles) * 2 * 2
    assert len(effects.recorded("pay")) == 1
    app_of_workers.close()
