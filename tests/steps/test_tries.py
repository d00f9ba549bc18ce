"""`ctx.using`: a step with tries and a timeout of its own."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import surefoot
from surefoot.testing import StandIn
from tests.support import effects
from tests.support.leases import kill_and_expire
from tests.support.waiting import reaches, until

THRICE = surefoot.Retry(attempts=3, delay=0)
SLOWLY = surefoot.Retry(attempts=3, delay=1000)
NEVER = surefoot.Retry(attempts=1)


class Tool:
    def __init__(self, failures, error=ConnectionError):
        self.failures, self.error, self.calls = failures, error, 0

    def __call__(self):
        self.calls += 1
        if self.calls <= self.failures:
            raise self.error(f"try {self.calls}")
        return "answer"


def test_tries_spend_none_of_the_jobs(app, queue):
    tool = Tool(2)
    handle = app.task("agent", retry=NEVER)(lambda ctx: ctx.using(retry=THRICE).step("ask", tool)).enqueue()
    assert len(queue.drain(raise_errors=True)) == 1
    assert (handle.result(0), tool.calls) == ("answer", 3)
    assert StandIn().using(retry=SLOWLY).step("ask", Tool(2)) == "answer"


@pytest.mark.parametrize("style", ["sync", "thread", "async", "branch"])
def test_a_long_backoff_suspends_the_job_and_the_last_error_comes_again(app, queue, style):
    tool = Tool(3)

    def agent(ctx):
        ask = partial(ctx.using(retry=SLOWLY).step, "ask", tool)
        try:
            with ThreadPoolExecutor() as pool:
                pool.submit(ask).result() if style == "thread" else ask()
        except ConnectionError as error:
            return str(error), ctx.wait_for("approval")

    async def async_agent(ctx):
        ask = ctx.using(retry=SLOWLY).step("ask", tool)
        try:
            await (asyncio.gather(ask, ctx.step("other", str)) if style == "branch" else ask)
        except ConnectionError as error:
            return str(error), await ctx.wait_for("approval")

    handle = app.task("agent", retry=NEVER)(agent if style in ("sync", "thread") else async_agent).enqueue()
    for calls, backoff in (1, 1000), (2, 2000):
        queue.drain(raise_errors=True)
        assert (handle.info().state, handle.info().reason, tool.calls) == ("waiting", "sleep", calls)
        queue.advance(0.7 * backoff)
        assert queue.drain() == []
        queue.advance(0.3 * backoff)
    queue.drain(raise_errors=True)
    handle.signal("approval", True)
    queue.drain(raise_errors=True)
    assert (handle.result(0), tool.calls) == (["try 3", True], 3)


@pytest.mark.parametrize(("error", "code"), [(ConnectionError, "error"), (surefoot.Retryable, "try 3")])
def test_a_last_error_that_is_not_caught_fails_the_job_and_a_retry_gives_fresh_tries(app, queue, error, code):
    tool = Tool(5, error)
    handle = app.task("agent", retry=THRICE)(lambda ctx: ctx.using(retry=THRICE).step("ask", tool)).enqueue()
    assert [(run.job.state, run.job.error_code) for run in queue.drain()] == [("failed", code)]
    handle.retry()
    queue.drain(raise_errors=True)
    assert (handle.result(0), tool.calls) == ("answer", 6)


def test_fail_is_not_tried_again_and_bad_policies_are_refused(app, queue):
    tool = Tool(1, surefoot.Fail)
    cases = {
        "try 1": lambda ctx: ctx.using(retry=THRICE).step("a", tool),
        "takes no retry": lambda ctx: ctx.using(retry=THRICE).once("a", tool),
        "a surefoot.Retry": lambda ctx: ctx.using(retry=3).step("a", tool),
        "more than 0": lambda ctx: ctx.using(timeout=0).step("a", tool),
    }
    handles = {message: app.task(message)(function).enqueue() for message, function in cases.items()}
    queue.drain()
    for message, handle in handles.items():
        assert (handle.info().state, message in handle.info().error) == ("failed", True)
    assert tool.calls == 1


def test_the_next_try_replays_the_calls_inside(app, queue):
    paid, tool = Tool(0), Tool(2)

    @app.task("agent", retry=NEVER)
    def agent(ctx):
        return ctx.using(retry=THRICE).step("turn", lambda: [ctx.once("pay", paid), ctx.step("ask", tool)])

    handle = agent.enqueue()
    queue.drain(raise_errors=True)
    assert (handle.result(0), paid.calls, tool.calls) == (["answer"] * 2, 1, 3)


@pytest.mark.parametrize("style", ["sync", "async"])
@pytest.mark.parametrize("how", ["step", "once"])
def test_a_try_that_takes_too_long_is_stopped(app, queue, style, how):
    stopped = []
    policy = {"timeout": 0.1, "retry": surefoot.Retry(attempts=2, delay=0) if how == "step" else None}

    def hang():
        try:
            threading.Event().wait(30)
        except surefoot.Interrupted:
            stopped.append(1)

    async def async_hang():
        try:
            await asyncio.sleep(30)
        finally:
            stopped.append(1)

    def agent(ctx):
        getattr(ctx.using(**policy), how)("ask", hang)

    async def async_agent(ctx):
        await getattr(ctx.using(**policy), how)("ask", async_hang)

    handle = app.task("agent")(agent if style == "sync" else async_agent).enqueue()
    queue.drain()
    info = handle.info()
    assert (info.state, info.error_code) == ("failed" if how == "step" else "uncertain", "timeout")
    assert "step 'ask' ran past its timeout of 0.1 s" in info.error
    until(lambda: len(stopped) == (2 if how == "step" else 1))


app_of_workers = surefoot.App()


@app_of_workers.task("agent", retry=NEVER)
def agent(ctx, delay: float):
    def ask():
        effects.record("ask")
        if len(effects.recorded("ask")) == 2:
            time.sleep(60)
        raise ConnectionError

    ctx.once("pay", effects.record, "pay")
    ctx.using(retry=surefoot.Retry(attempts=4, delay=delay, factor=1), timeout=0.5).step("ask", ask)


def test_killing_the_worker_in_mid_backoff_repeats_no_once_and_loses_no_try(site):
    handle = agent.enqueue(delay=1)
    worker = site.worker(app=f"{__name__}:app_of_workers")

    def is_frozen_in_a_backoff():
        worker.freeze()
        counted = site.sql("select tries from surefoot.step where name = 'ask' and wake_at > clock_timestamp()")
        return counted == [(len(effects.recorded("ask")),)] or worker.thaw()

    effects.await_recorded("ask")  # a try that is frozen before it has begun would time out unrecorded
    until(is_frozen_in_a_backoff)
    kill_and_expire(worker, site.sql)
    site.worker(app=f"{__name__}:app_of_workers")
    assert reaches(handle, "failed").error_code == "error"
    assert (len(effects.recorded("pay")), len(effects.recorded("ask"))) == (1, 4)
    app_of_workers.close()
