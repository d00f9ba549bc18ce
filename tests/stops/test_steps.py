"""A step's try that has timed out is over before anything follows it."""

import asyncio
import contextlib
import os

import pytest

import surefoot
from tests.support import effects
from tests.support.site import is_alive
from tests.support.waiting import reaches, throughout, until

APP = f"{__name__}:app"
ONE_TRY = surefoot.Retry(attempts=1)

app = surefoot.App()


def stubborn():
    """Goes on until the gate is open, whatever is raised in it."""
    is_recorded = False
    while True:
        with contextlib.suppress(BaseException):
            if not is_recorded:
                is_recorded = True
                effects.record("try", beside=[each.pid for each in effects.recorded("try") if is_alive(each.pid)])
            return effects.pass_gate()


def policy(tries):
    return {"timeout": 1, "retry": surefoot.Retry(attempts=tries, delay=0) if tries else None}


@app.task("sync", retry=ONE_TRY)
def sync(ctx, tries: int) -> int:
    with contextlib.suppress(TimeoutError):
        ctx.using(**policy(tries)).step("ask", stubborn)
    return os.getpid()


@app.task("threaded", retry=ONE_TRY)
async def threaded(ctx, tries: int) -> int:
    with contextlib.suppress(TimeoutError):
        await ctx.using(**policy(tries)).step("ask", asyncio.to_thread, stubborn)
    return os.getpid()


@app.task("uncaught", retry=surefoot.Retry(attempts=2, delay=0), isolated=True)
def uncaught(ctx, how: str):
    getattr(ctx.using(timeout=1), how)("ask", stubborn)


@pytest.mark.parametrize(("task", "tries"), [(sync, 2), (threaded, 0)], ids=["sync", "threaded"])
def test_a_try_that_does_not_stop_is_killed_and_the_job_goes_on(site, task, tries):
    site.worker(app=APP)
    while len(made := effects.recorded("try")) < (tries or 1):  # in a stall, a try can time out before it begins
        last = task.enqueue(tries).result(100)
    assert not any(each.beside for each in made)
    assert last not in [each.pid for each in made]


def test_a_job_ends_only_once_its_stuck_try_is_gone(site):
    site.worker(app=APP)
    step, once = uncaught.enqueue("step"), uncaught.enqueue("once")
    assert (reaches(once, "uncertain").error_code, reaches(step, "failed").error_code) == ("timeout", "error")
    assert "step 'ask' ran past its timeout" in step.info().error
    assert not any(is_alive(each.pid) for each in effects.recorded("try"))


def test_a_thread_of_an_async_step_is_interrupted(site, surefoot_queue):
    def busy():
        try:
            effects.pass_gate()
        except surefoot.Interrupted:
            effects.record("interrupted")

    async def agent(ctx):
        await ctx.using(timeout=1).step("ask", asyncio.to_thread, busy)

    here = surefoot.App()
    here.task("agent", retry=ONE_TRY)(agent)
    queue = surefoot_queue(here)
    try:
        until(lambda: here.enqueue("agent") and queue.drain() and effects.recorded("interrupted"))
    finally:
        effects.open_gate()


def test_a_worker_that_cannot_kill_waits_for_the_try(site):
    def watch():
        try:
            while not effects.recorded("try"):
                handle = sync.enqueue(0)
                until(lambda: effects.recorded("try") or handle.info().finished_at)  # noqa: B023
            throughout(5, lambda: handle.info().state == "running")
        finally:
            effects.open_gate()
        assert handle.result(60) == os.getpid()

    async def host():
        async with app.worker():
            await asyncio.to_thread(watch)

    asyncio.run(host())
