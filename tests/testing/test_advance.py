"""Letting time pass."""

import asyncio
from datetime import timedelta

import pytest

import surefoot
from surefoot import Limit, Retry, Snooze
from tests.support.waiting import reaches

HOUR = 3600


def runs_after(queue, seconds):
    queue.advance(seconds)
    return len(queue.drain())


def test_a_delay(app, queue):
    app.task("work")(lambda ctx: None).using(delay=HOUR).enqueue()
    assert runs_after(queue, timedelta(minutes=55)) == 0
    assert runs_after(queue, 300) == 1


def test_retries_and_snoozes(app, queue):
    @app.task("work", retry=Retry(attempts=2, delay=1000))
    def work(ctx):
        raise Snooze(HOUR) if ctx.attempt == 1 else OSError()

    handle = work.enqueue()
    assert [runs_after(queue, seconds) for seconds in (0, 3000, 600, 500, 500, HOUR)] == [1, 0, 1, 0, 1, 0]
    assert handle.info().state == "failed"


def test_sleeps_and_wait_timeouts(app, queue):
    @app.task("work")
    def work(ctx):
        ctx.sleep("first", HOUR)
        with pytest.raises(surefoot.WaitTimeout):
            ctx.wait_for("answer", timeout=HOUR)

    handle = work.enqueue()
    assert [runs_after(queue, seconds) for seconds in (0, 3000, 600, 3000, 600)] == [1, 0, 1, 0, 1]
    assert handle.info().state == "succeeded"


def test_expiry_shows_without_a_drain(app, queue):
    work = app.task("work")(lambda ctx: None)
    work.using(expires=HOUR).enqueue(), work.using(expires=2 * HOUR).enqueue()
    queue.advance(HOUR)
    assert [(job.state, job.error_code) for job in queue.jobs()] == [("failed", "expired"), ("queued", None)]


def test_a_ready_job_keeps_its_place_and_can_still_be_cancelled(app, queue):
    work = app.task("work")(lambda ctx, number: number)
    handles = []
    for number in range(12):
        handles.append(work.enqueue(number))
        queue.advance(1234.5678901 * number / 7)
    assert all(handle.cancel() for handle in handles[:10])
    assert [run.job.result for run in queue.drain()] == [10, 11]
    assert len(queue.jobs(state="cancelled")) == 10


def test_rates(app, queue):
    work = app.task("work", limits=[Limit("api", rate="2/hour")])(lambda ctx: None)
    app.enqueue_many([work.job()] * 5)
    assert [runs_after(queue, seconds) for seconds in (0, 3000, 600, HOUR)] == [2, 0, 2, 1]


def test_schedules_fire_by_the_tests_calendar(app, queue):
    work = app.task("work")(lambda ctx, name: name)
    app.cron("nightly", "0 2 * * *", work.job("nightly"), tz="Europe/Berlin")
    assert [hour for hour in range(1, 27) if runs_after(queue, HOUR)] == [1, 25]

    app.cron("often", "* * * * * *", work.job("often"))
    assert queue.drain() == []
    queue.advance(timedelta(days=3))
    assert sorted(run.job.result for run in queue.drain()) == ["nightly", "often"]


def test_two_apps_may_give_their_schedules_one_name(app, queue, surefoot_queue):
    other = surefoot.App()
    app.cron("nightly", "@daily", app.job("bill"))
    other.cron("nightly", "@daily", other.job("mail"))
    surefoot_queue(other)
    queue.advance(24 * HOUR)
    assert sorted(job.kind for job in queue.jobs()) == ["bill", "mail"]


def test_schedules_made_at_run_time_fire_too(app, queue):
    work = app.task("work")(lambda ctx: ctx.tenant)
    app.schedule("sync", work.using(tenant="acme").job(), cron="0 2 * * *", tz="Europe/Berlin")
    app.schedule("poll", work.job(), every=10 * HOUR)
    assert [hour for hour in range(1, 27) if runs_after(queue, HOUR)] == [1, 10, 20, 25]
    assert [job.result for job in queue.jobs()] == ["acme", None, None, "acme"]
    app.pause_schedule("poll")
    assert runs_after(queue, 100 * HOUR) == 1


def test_a_tick_that_expires_is_cancelled_and_other_jobs_fail(app, queue):
    work = app.task("work")(lambda ctx: None).using(expires=60)
    app.cron("in code", "@hourly", work.job())
    app.schedule("stored", work.job(), every=HOUR)
    queue.advance(HOUR)
    work.enqueue()
    queue.advance(61)
    assert [(job.state, job.error_code) for job in queue.jobs()] == [
        (state, "expired") for state in ("cancelled", "cancelled", "failed")
    ]


def test_retention(app, queue):
    handle = app.task("work", keep=2 * HOUR, keep_content=HOUR)(lambda ctx: "private").enqueue()
    queue.drain()
    queue.advance(3000)
    assert handle.result(0) == "private"
    queue.advance(600)
    with pytest.raises(surefoot.ContentExpired):
        handle.result(0)
    queue.advance(HOUR)
    assert queue.jobs() == []


def test_a_worker_of_the_tests_own_sees_time_pass_and_keeps_its_jobs(app, queue):
    async def test():
        started, finish = asyncio.Event(), asyncio.Event()

        @app.task("long")
        async def long(ctx):
            started.set()
            await finish.wait()
            await ctx.sleep("nap", HOUR)
            return ctx.attempt

        async with app.worker():
            handle = await long.aenqueue()
            await started.wait()
            queue.advance(timedelta(days=2))
            assert await queue.adrain() == []
            finish.set()
            await asyncio.to_thread(reaches, handle, "waiting")
            queue.advance(HOUR)
            assert await handle.aresult(30) == 2

    asyncio.run(test())
