"""An error that the task has gone past comes again on replay, and one that ended the run does not."""

import asyncio
import contextlib
import json
import sys
from decimal import Decimal

import anyio
import httpx
import pydantic
import pytest

import surefoot

AT_ONCE = surefoot.Retry(attempts=3, delay=0)
with_durable_wait_for = pytest.mark.skipif(sys.version_info < (3, 12), reason="it has a timer of its own")


class Flaky:
    """Raises the first time."""

    def __init__(self, error=ConnectionError):
        self.error, self.calls = error, 0

    def __call__(self):
        self.calls += 1
        if self.calls == 1:
            raise self.error
        return "primary"


def approved(queue, handle):
    queue.drain(raise_errors=True)
    assert handle.info().state == "waiting"
    handle.signal("approval")
    queue.drain(raise_errors=True)
    return handle.result(0)


@pytest.mark.parametrize("how", ["step", "once", "nested"])
@pytest.mark.parametrize("then", ["wait", "crash", "error", "error in the handler"])
def test_a_replay_stays_on_the_fallback_path(app, queue, how, then):
    primary = Flaky(surefoot.Retryable("busy"))

    @app.task("answer", retry=AT_ONCE)
    def answer(ctx):
        try:
            if how == "nested":
                return ctx.step("outer", ctx.step, "primary", primary)
            return getattr(ctx, how)("primary", primary)
        except surefoot.Retryable as error:
            value = ctx.step("fallback", str, error.code)
            if then == "error in the handler" and ctx.attempt == 1:
                raise RuntimeError  # noqa: B904
        if then == "error" and ctx.attempt == 1:
            raise RuntimeError
        ctx.wait_for("approval")
        return value

    handle = answer.enqueue()
    if then == "crash":
        queue.crash(answer, after="fallback")
        queue.drain()
    queue.drain()
    handle.signal("approval")
    queue.drain()
    assert (handle.result(0), primary.calls) == ("busy", 1)


@pytest.mark.parametrize("ending", ["raise", "from", "snooze", "unrelated", "fail"])
def test_an_error_that_ended_the_run_is_tried_again(app, queue, ending):
    primary = Flaky()

    @app.task("answer", retry=AT_ONCE)
    def answer(ctx):
        try:
            return ctx.step("outer", ctx.step, "primary", primary)
        except ConnectionError as error:
            if ending != "unrelated":
                ctx.step("report", str)
            if ending == "raise":
                raise
            if ending == "from":
                raise ValueError from error
            if ending != "unrelated":
                raise surefoot.Snooze(0) if ending == "snooze" else surefoot.Fail("down")  # noqa: B904
        raise RuntimeError

    handle = answer.enqueue()
    queue.drain()
    if ending == "fail":
        handle.retry()
        queue.drain()
    assert (handle.result(0), handle.info().attempts) == ("primary", 2)


class Declined(Exception):
    def __init__(self, *, amount):
        super().__init__("declined")
        self.amount = amount


def caught(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error


def test_the_error_comes_again_as_it_was(app, queue):
    class Local(KeyError):
        pass

    response = httpx.Response(429, request=httpx.Request("GET", "http://provider.test", headers={"key": "secret"}))
    errors = {
        Declined(amount=Decimal(5)): lambda error: error.amount,
        Local("a"): lambda error: error.args,
        caught(open, "/no/such/file"): lambda error: (error.errno, error.filename),
        caught(json.loads, "{"): lambda error: error.pos,
        caught(b"\xff".decode): lambda error: error.object,
        caught(pydantic.TypeAdapter(list[int]).validate_python, ["a"]): lambda error: error.errors()[0]["loc"],
        caught(response.raise_for_status): lambda error: error.response.status_code,
        ExceptionGroup("all", [ValueError(1), Local()]): lambda error: list(map(type, error.exceptions)),
        ValueError(object(), "\0\ud800"): lambda error: len(error.args),
    }
    seen = []

    @app.task("all")
    def every(ctx):
        again = [caught(ctx.step, str(number), Flaky(error)) for number, error in enumerate(errors)]
        seen.append([(type(error), look(error)) for error, look in zip(again, errors.values(), strict=True)])
        seen.append(list(map(str, again[:5])))
        ctx.wait_for("approval")

    approved(queue, every.enqueue())
    assert seen[:2] == seen[2:]


def test_a_task_that_needs_what_was_not_stored_has_the_step_called_again(app, queue):
    primary = Flaky(Declined(amount=httpx.Response(500, text="oops")))

    @app.task("answer", retry=AT_ONCE)
    def answer(ctx):
        try:
            return ctx.step("primary", primary)
        except Declined as error:
            text = error.amount.text
        ctx.sleep("rest", 60)
        return text

    handle = answer.enqueue()
    queue.drain()
    queue.advance(60)
    assert "was not stored" in queue.drain()[0].job.error
    assert handle.result(0) == "primary"


async def under_timeout(call, seconds):
    async with asyncio.timeout(seconds):
        return await call


async def under_timeout_in_a_branch(call, seconds):
    async with asyncio.timeout(3600), asyncio.timeout(seconds):
        return (await asyncio.gather(call))[0]


async def under_anyio(call, seconds):
    with anyio.fail_after(seconds):
        return await call


@pytest.mark.parametrize("limited", [under_timeout, under_timeout_in_a_branch, asyncio.wait_for, under_anyio])
def test_a_step_that_timed_out_times_out_again(app, queue, limited):
    calls = []

    async def slow():
        calls.append(1)
        await asyncio.sleep(1000 if len(calls) == 1 else 0)

    @app.task("answer")
    async def answer(ctx):
        await ctx.step("first", str)
        is_at_once = ctx.attempt > 1 and limited in (under_timeout, under_timeout_in_a_branch)
        try:
            value = await limited(ctx.step("slow", slow), 1000 if is_at_once else 0.05)
        except TimeoutError:
            value = "fallback"
        await ctx.wait_for("approval")
        return value

    assert (approved(queue, answer.enqueue()), calls) == ("fallback", [1])


@pytest.mark.parametrize(
    "limited", [under_timeout, under_timeout_in_a_branch, pytest.param(asyncio.wait_for, marks=with_durable_wait_for)]
)
@pytest.mark.parametrize("wait", ["wait_for", "sleep", "gather"])
def test_a_timeout_around_a_wait_wakes_the_job(app, queue, limited, wait):
    child = app.task("child")(lambda ctx: None)

    @app.task("patient")
    async def patient(ctx):
        arguments = {"wait_for": [], "sleep": [5000], "gather": [[child.using(delay=5000).job()]]}[wait]
        try:
            value = await limited(getattr(ctx, wait)("late", *arguments), 60)
        except TimeoutError:
            value = "timed out"
        await ctx.wait_for("approval")
        return value

    handle = patient.enqueue()
    queue.drain(raise_errors=True)
    queue.advance(50)
    assert queue.drain() == []
    queue.advance(10)
    assert len(queue.drain(raise_errors=True)) == 1
    handle.signal("late")
    queue.advance(5000)
    assert approved(queue, handle) == "timed out"


def test_a_timeout_runs_on_across_the_waits_in_it(app, queue):
    @app.middleware
    async def for_each_run(ctx):
        async with asyncio.timeout(30):
            yield

    @app.task("patient")
    async def patient(ctx):
        async with asyncio.timeout(100):
            return [await ctx.wait_for("first"), await ctx.wait_for("second")]

    quick, slow = patient.enqueue(), patient.enqueue()
    queue.drain()
    queue.advance(60)
    for handle in quick, slow:
        handle.signal("first", 1)
    queue.drain()
    quick.signal("second", 2)
    queue.advance(41)
    queue.drain()
    assert (quick.result(0), slow.info().state, slow.info().error_code) == ([1, 2], "failed", "wait_timeout")


def test_a_timeout_fires_in_a_run_that_another_branch_keeps_going(app, queue):
    @app.task("patient")
    async def patient(ctx):
        waiting = asyncio.create_task(under_timeout(ctx.wait_for("late"), 0.05))
        while not waiting.done():
            await asyncio.sleep(0.005)
        outcome = type(waiting.exception()).__name__
        await ctx.wait_for("approval")
        return outcome

    handle = patient.enqueue()
    queue.drain(raise_errors=True)
    handle.signal("late")
    assert approved(queue, handle) == "TimeoutError"


served = surefoot.App()


@served.task("impatient")
async def impatient(ctx):
    ends = []
    for call in lambda: ctx.step("slow", asyncio.sleep, 1000 if ctx.attempt == 1 else 0), lambda: ctx.wait_for("never"):
        try:
            ends.append(await under_timeout(call(), 1))
        except TimeoutError:
            ends.append("timed out")
    await ctx.sleep("rest", 0.1)
    return ends


def test_the_same_holds_in_a_worker(site):
    with contextlib.closing(served):
        handle = impatient.enqueue()
        site.worker(app=f"{__name__}:served")
        assert handle.result(30) == ["timed out"] * 2
