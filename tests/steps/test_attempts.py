"""Getting past a failure restores a job's attempts and its backoff."""

import asyncio
import itertools

import pytest

import surefoot
from surefoot._run.steps import attempts
from tests.support.waiting import reaches

AT_ONCE = surefoot.Retry(attempts=3, delay=0)


@pytest.mark.parametrize("where", ["step", "once", "nested", "wrapped", "between"])
def test_a_long_job_outlives_many_failures_that_each_pass(app, queue, where):
    failed = set()

    def flaky(number):
        if number % 5 == 0 and number not in failed:
            failed.add(number)
            raise surefoot.Retryable("busy")

    def pages(ctx):
        for number in range(30):
            if where == "between":
                flaky(number)
            try:
                (ctx.once if where == "once" else ctx.step)(f"page-{number}", flaky, number)
            except surefoot.Retryable as error:
                raise ValueError from error if where == "wrapped" else None

    retry = surefoot.Retry(attempts=2, delay=60, factor=100)
    task = app.task("long", retry=retry)(lambda ctx: ctx.step("all", pages, ctx) if where == "nested" else pages(ctx))
    handle = task.enqueue()
    for _ in range(7):
        assert len(queue.drain()) == 1
        queue.advance(60)
    assert handle.info().state == "succeeded"


def broken():
    raise ConnectionError


def new_name_before(ctx):
    ctx.step(f"log-{ctx.attempt}", str)
    ctx.step("broken", broken)


def more_steps_before(ctx):
    for number in range(ctx.attempt):
        ctx.step(f"log-{number}", str)
    ctx.step("broken", broken)


def step_in_handler(ctx):
    try:
        ctx.step("broken", broken)
    finally:
        ctx.step(f"report-{ctx.attempt}", str)


def new_name_each_time(ctx):
    ctx.step("first", str)
    ctx.step(f"broken-{ctx.attempt}", broken)


def outside_any_step(ctx):
    ctx.step(f"log-{ctx.attempt}", str)
    broken()


def more_new_names_each_time(ctx):
    for number in range(ctx.attempt):
        ctx.step(f"log-{ctx.attempt}-{number}", str)
    broken()


async def beside_a_branch_that_gets_on(ctx):
    async def others():
        for number in range(3 * ctx.attempt):
            await ctx.step(f"page-{number}", str)

    for result in await asyncio.gather(others(), ctx.step("broken", broken), return_exceptions=True):
        if result:
            raise result


def test_a_job_that_never_gets_past_its_failure_ends(app, queue):
    functions = [
        new_name_before,
        more_steps_before,
        step_in_handler,
        new_name_each_time,
        outside_any_step,
        more_new_names_each_time,
        beside_a_branch_that_gets_on,
    ]
    for function in functions:
        app.task(function.__name__, retry=AT_ONCE)(function).enqueue()
    queue.drain(limit=50)
    assert {job.kind: (job.state, job.attempts) for job in queue.jobs()} == dict.fromkeys(app.tasks, ("failed", 3))


def test_a_job_that_gets_one_step_further_in_every_run_and_then_fails_ends(app, queue, monkeypatch):
    monkeypatch.setattr(attempts, "_MOST_GUESSES", 4, raising=False)

    @app.task("creeping", retry=AT_ONCE)
    def creeping(ctx):
        for number in range(ctx.attempt):
            ctx.step(f"log-{number}", str)
        broken()

    handle = creeping.enqueue()
    queue.drain(limit=20)
    assert (handle.info().state, handle.info().attempts) == ("failed", 7)


def test_getting_past_the_place_of_a_crash_restores_them_too(app, queue):
    @app.task("mortal", retry=surefoot.Retry(attempts=2, delay=0), isolated=True)
    def mortal(ctx):
        for number in range(5):
            ctx.step(f"page-{number}", str)

    handle = mortal.enqueue()
    for number in range(5):
        queue.crash(mortal, during=f"page-{number}")
    while queue.drain():
        pass
    assert (handle.info().state, handle.info().attempts) == ("succeeded", 6)


served = surefoot.App()


@served.task("hangs", timeout=0.5, retry=surefoot.Retry(attempts=2, delay=0))
async def hangs(ctx):
    async def poll():
        for number in itertools.count():
            await ctx.step(f"poll-{number}", asyncio.sleep, 0.05)

    await asyncio.gather(ctx.step("hang", asyncio.sleep, 1000), poll())


def test_a_step_that_always_times_out_ends_its_job_though_another_branch_gets_on(site):
    handle = hangs.enqueue()
    site.worker(app=f"{__name__}:served")
    assert reaches(handle, "failed").error_code == "timeout"
