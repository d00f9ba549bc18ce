"""The app under test. Each run writes down what it does, outside the database.

A job's `order` is the number of the request that made it. Its `act` is what it does besides working for a moment.
"""

import asyncio
import contextlib
import functools
import logging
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
TOKENS = 12  # that `spend` may acquire, per second
BATCH_SIZE = 8
WORDS = 4  # that `narrate` emits inside its step
PRIVATE = "not for the log"
HOST, WORKER = os.environ.get("CHAOS_HOST"), os.environ.get("CHAOS_WORKER")
RELEASE = int(os.environ.get("CHAOS_RELEASE", 0))

log = logging.getLogger(__name__)
app = surefoot.App()
patient = surefoot.Retry(attempts=1000, delay=0.05, max_delay=0.3)  # so that no run of bad luck fails a job


def stamp(job_id, attempt):
    """A result that only one run of one job can have given."""
    return f"{str(job_id)[-12:]}/{attempt}"


def note(ctx, what, **details):
    record(what, job=str(ctx.id), attempt=ctx.attempt, token=ctx._run.token, **details)


@contextlib.contextmanager
def running(ctx, order=None, act="work"):
    note(ctx, "start", order=order, act=act, host=HOST, worker=WORKER)
    if act == "garble":
        note(ctx, "acted")
    try:
        yield object() if act == "garble" else stamp(ctx.id, ctx.attempt)
    except Move:
        note(ctx, "moved")
        raise
    finally:
        note(ctx, "alive")


def mishap(ctx, act):
    """The exception that this act raises in this attempt, or None."""
    first = ctx.attempt == 1
    if act == "refuse":
        error = surefoot.Fail("refused", PRIVATE)
    elif act == "break" or (act == "stumble" and first) or (act == "spoil" and ctx.attempt < 3):
        error = RuntimeError(PRIVATE)
    elif act == "snooze" and first:
        error = surefoot.Snooze(0.2)
    else:
        return None
    note(ctx, "acted")
    return error


def pauses(ctx, act):
    """Act, and give the seconds to sleep in between. Written once for sync and async tasks."""
    yield random.uniform(0.005, 0.08)
    if error := mishap(ctx, act):
        raise error
    if act == "crash" and ctx.attempt == 1:
        record("trouble", harms=["process"], host=HOST, since=time.monotonic())
        os.kill(os.getpid(), signal.SIGKILL)
    while act == "hang" or (act == "stall" and ctx.attempt == 1):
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
        f'{{"what": "start", "pid": {os.getpid()}, "at": {time.monotonic():.6f}, "job": "{job}", "attempt": {attempt}, '
        f'"token": {ctx._run.token}, "order": {order}, "act": "{act}", "host": "{HOST}", "worker": "{WORKER}"}}\n'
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
        log.info("working")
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
for number in range(1, RELEASE + 1):
    app.task(f"new in {number}", retry=patient)(aplain)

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


@app.task("race", retry=patient)
async def race(ctx, order: int, act: str = "work"):
    async def draw(name):
        note(ctx, "called", step=name)
        await awork(ctx)
        return random.random()

    async def branch(name):
        value = await ctx.step(name, draw, name)
        finishers.append(name)
        note(ctx, "saw", step=name, value=value)

    with running(ctx, order, act) as result:
        finishers = []
        async with asyncio.TaskGroup() as branches:
            for name in "abc":
                branches.create_task(branch(name))
        note(ctx, "saw", step="finishers", value=finishers)
        await ctx.sleep("nap", 0.05)
        await awork(ctx, act)
        return result


tokens = surefoot.Limit("tokens", rate=f"{TOKENS}/s")


@app.task("spend", retry=patient)
async def spend(ctx, order: int, act: str = "work"):
    with running(ctx, order, act) as result:
        await ctx.acquire("turn", tokens, cost=(cost := 2 + order % 9))
        note(ctx, "acquired", cost=cost)
        await awork(ctx, act)
        return result


@app.task("narrate", retry=patient)
async def narrate(ctx, order: int, act: str = "work"):
    async def speak():
        for word in range(WORDS):
            await ctx.emit("text", [ctx.attempt, word])
            if word == 1:
                await awork(ctx, act)
        return ctx.attempt

    with running(ctx, order, act) as result:
        await ctx.emit("text", "opening")
        note(ctx, "saw", step="speak", value=await ctx.step("speak", speak))
        await ctx.emit("text", "closing")
        await awork(ctx)
        return result


@app.task("archive", retry=patient)
def archive(ctx, order: int, act: str = "work"):
    with running(ctx, order, act) as result:
        file = ctx.files.put(result.encode() * 500, expires=5)
        with ctx.files.open(file) as stream:
            note(ctx, "filed", is_whole=stream.read() == result.encode() * 500)
        work(ctx, act)
        return result


@contextlib.contextmanager
def running_together(ctx, items):
    """Gives the outcomes. An item that is to `spoil` breaks its whole batch."""
    with contextlib.ExitStack() as stack:
        record("batch", jobs=[str(job.id) for job in ctx.jobs])
        outcomes = []
        for job, (order, act) in zip(ctx.jobs, items, strict=True):
            result = stack.enter_context(running(job, order, act))
            outcomes.append(mishap(job, act) or result)
        yield outcomes
        if any(act == "spoil" and isinstance(end, Exception) for (_, act), end in zip(items, outcomes, strict=True)):
            for job in ctx.jobs:
                note(job, "acted")
            raise RuntimeError(PRIVATE)


@app.batch("together", size=BATCH_SIZE, wait=0.2, retry=patient)
async def together(ctx, items: list[tuple[int, str]]):
    with running_together(ctx, items) as outcomes:
        await awork(ctx)
        return outcomes


@app.batch("book_together", size=BATCH_SIZE, wait=0.2, retry=patient, guarantee="transactional")
def book_together(ctx, items: list[tuple[int, str]]):
    with running_together(ctx, items) as outcomes:
        for job in ctx.jobs:
            ctx.conn.execute("insert into chaos.write values (%s, %s, null)", [job.id, job.attempt])
        work(ctx)
        return outcomes


@app.batch("pay_together", size=BATCH_SIZE, wait=0.2, guarantee="at_most_once")
def pay_together(ctx, items: list[tuple[int, str]]):
    with running_together(ctx, items) as outcomes:
        for job in ctx.jobs:
            note(job, "effect")
        work(ctx)
        return outcomes


TRANSACTIONAL = {kind for kind, task in app.tasks.items() if task.guarantee == "transactional"}
AT_MOST_ONCE = {kind for kind, task in app.tasks.items() if task.guarantee == "at_most_once"}
WITH_EFFECT = AT_MOST_ONCE | {"charge"}
BATCHED = {kind for kind, task in app.tasks.items() if task.batch_size}
SUSPENDING = {"saga", "race", "spend"}
IN_BULK = {"bulk", "bulk_sync", "fleeting"}


def declared(kind):
    """The task of a kind. Those of later releases are like `receipt`."""
    return app.tasks.get(kind, receipt)
