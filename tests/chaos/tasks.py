"""The app under test. Each run writes down what it does, outside the database.

A job's `order` is the number of the request that made it. Its `act` is what it does besides working for a moment.
"""

import asyncio
import contextlib
import functools
import os
import random
import signal
import time
from uuid import UUID

import surefoot
from surefoot._run.run import Move
from tests.support.effects import record

CONCURRENCY = 2  # of `limited`, for each tenant
RATE = 3  # of `rated`, per second
CHILDREN = 3
WORKER = os.environ.get("CHAOS_WORKER")

app = surefoot.App()
patient = surefoot.Retry(attempts=1000, delay=0.05, max_delay=0.3)  # so that no run of bad luck fails a job


def stamp(job_id, attempt):
    """A result that only one run of one job can have given."""
    return f"{str(job_id)[-12:]}/{attempt}"


def note(ctx, what, **details):
    record(what, job=str(ctx.id), attempt=ctx.attempt, **details)


@contextlib.contextmanager
def running(ctx, order=None, act="work"):
    note(ctx, "start", order=order, act=act, worker=WORKER)
    try:
        yield stamp(ctx.id, ctx.attempt)
    except Move:
        note(ctx, "moved")
        raise
    finally:
        note(ctx, "alive")


def pauses(ctx, act):
    """Act, and give the seconds to sleep in between. Written once for sync and async tasks."""
    yield random.uniform(0.01, 0.15)
    first = ctx.attempt == 1
    if act == "refuse":
        raise surefoot.Fail("refused")
    if act == "break" or (act == "stumble" and first):
        raise RuntimeError(act)
    if act == "snooze" and first:
        raise surefoot.Snooze(0.2)
    if act == "crash" and first:
        os.kill(os.getpid(), signal.SIGKILL)
    while act == "hang" or (act == "stall" and first):
        note(ctx, "alive")
        yield 0.05


def work(ctx, act="work"):
    for seconds in pauses(ctx, act):
        time.sleep(seconds)


async def awork(ctx, act="work"):
    for seconds in pauses(ctx, act):
        await asyncio.sleep(seconds)


@functools.cache
def _effects_file():
    return os.open(os.path.join(os.environ["TEST_EFFECTS"], "effects"), os.O_WRONLY | os.O_APPEND)


def quick(ctx, order, act="work"):
    """Writes its line by hand, since `record` would cost more than all the rest of the job."""
    job, attempt = str(ctx.id), ctx.attempt
    line = (
        f'{{"what": "start", "at": {time.monotonic():.6f}, "job": "{job}", "attempt": {attempt}, "order": {order}, '
        f'"act": "{act}", "worker": "{WORKER}"}}\n'
    )
    os.write(_effects_file(), line.encode())
    return stamp(job, attempt)


@app.task("bulk", queue="bulk", retry=patient)
async def bulk(ctx, order: int):
    return quick(ctx, order)


@app.task("bulk_sync", queue="bulk", retry=patient)
def bulk_sync(ctx, order: int):
    return quick(ctx, order)


@app.task("fleeting", queue="bulk", retry=patient, keep=0)
async def fleeting(ctx, order: int):
    return quick(ctx, order, act="vanish")


def plain(ctx, order: int, act: str = "work"):
    with running(ctx, order, act) as result:
        work(ctx, act)
        return result


async def aplain(ctx, order: int, act: str = "work"):
    with running(ctx, order, act) as result:
        await awork(ctx, act)
        return result


def write(ctx, about=None):
    return ctx.conn.execute("insert into chaos.write values (%s, %s, %s)", [ctx.id, ctx.attempt, about])


@app.task("mourn", guarantee="transactional", retry=patient)
def mourn(ctx, job_id: UUID):
    with running(ctx) as result:
        write(ctx, about=job_id)
        return result


@app.task("tick", guarantee="transactional", retry=patient)
async def tick(ctx):
    with running(ctx) as result:
        await write(ctx)
        return result


app.cron("each second", "* * * * * *", tick.job())

sync = app.task("sync", retry=patient, timeout=1)(plain)
coroutine = app.task("async", retry=patient, timeout=1)(aplain)
endless = app.task("endless", retry=patient, timeout=None)(aplain)
secret = app.task("secret", retry=patient, encrypted=True)(aplain)
receipt = app.task("receipt", retry=patient)(aplain)
doomed = app.task("doomed", retry=surefoot.Retry(attempts=2, delay=0.1), timeout=0.5, on_failure=mourn)(aplain)
limited = app.task(
    "limited", retry=patient, timeout=1, limits=[surefoot.Limit("few", concurrency=CONCURRENCY, per_tenant=True)]
)(aplain)
rated = app.task("rated", retry=patient, limits=[surefoot.Limit("slow", rate=f"{RATE}/s")])(aplain)


@app.task("book", guarantee="transactional", retry=patient, timeout=2)
def book(ctx, order: int, act: str = "work"):
    with running(ctx, order, act) as result:
        write(ctx, about=receipt.using(conn=ctx.conn).enqueue(order).id)
        work(ctx, act)
        return result


@app.task("abook", guarantee="transactional", retry=patient, timeout=2)
async def abook(ctx, order: int, act: str = "work"):
    with running(ctx, order, act) as result:
        await write(ctx)
        await awork(ctx, act)
        return result


def pay(ctx, order: int, act: str = "work"):
    with running(ctx, order, act) as result:
        work(ctx, "snooze" if act == "snooze" else "work")
        note(ctx, "effect")
        work(ctx, act)
        return result


pay_alone = app.task("pay_alone", guarantee="at_most_once", on_failure=mourn)(pay)
pay_shared = app.task("pay_shared", guarantee="at_most_once", isolated=False)(pay)


@app.task("charge", retry=patient)
def charge(ctx, order: int, act: str = "work"):
    def call():
        work(ctx)
        note(ctx, "effect")
        work(ctx)
        return ctx.attempt

    with running(ctx, order, act) as result:
        note(ctx, "saw", step="once", value=ctx.once("the one call", call))
        work(ctx, act)
        return result


@app.task("saga", retry=patient)
async def saga(ctx, order: int, act: str = "work"):
    async def draw():
        await awork(ctx)
        return random.random()

    with running(ctx, order, act) as result:
        note(ctx, "saw", step="step", value=await ctx.step("draw", draw))
        await ctx.sleep("nap", 0.2)
        note(ctx, "saw", step="signal", value=await ctx.wait_for("go", int))
        children = [coroutine.job(order), abook.job(order, "stumble"), pay_shared.job(order)]
        note(ctx, "saw", step="children", value=await ctx.gather("family", children))
        return result


TRANSACTIONAL = {kind for kind, task in app.tasks.items() if task.guarantee == "transactional"}
WITH_EFFECT = {"pay_alone", "pay_shared", "charge"}
