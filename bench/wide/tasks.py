"""The application that is measured. WIDE_SHAPE gives a worker or a server the options of `make_app`."""

import asyncio
import itertools
import json
import logging
import os
import time
from typing import Any

import surefoot

STEPS = 10
BATCH_SIZES = 100, 1000
CLASS_COUNTS = 1, 10

log = logging.getLogger("wide")


async def noop(ctx: surefoot.AsyncContext, data: Any = None, sent: float | None = None) -> float | None:
    return sent and time.time() - sent


async def echo(ctx: surefoot.AsyncContext, data: Any) -> Any:
    return data


async def sleeper(ctx: surefoot.AsyncContext) -> None:
    await asyncio.sleep(0.02)


async def insert(ctx: surefoot.AsyncContext) -> None:
    await ctx.conn.execute("insert into public.effect default values")


async def steps(ctx: surefoot.AsyncContext) -> None:
    for number in range(STEPS):
        await ctx.step(f"step {number}", identity, number)


async def identity(value: int) -> int:
    return value


def sync_noop(ctx: surefoot.Context, data: Any = None) -> None:
    pass


def noops(ctx: surefoot.BatchContext, items: list[str]) -> None:
    pass


async def anoops(ctx: surefoot.AsyncBatchContext, items: list[str]) -> None:
    pass


async def inserts(ctx: surefoot.AsyncBatchContext, items: list[str]) -> None:
    await ctx.conn.execute("insert into public.effect select from generate_series(1, %s)", [len(items)])


async def stumble(ctx: surefoot.AsyncContext) -> None:
    if ctx.attempt == 1:
        raise ConnectionError


def talk(ctx: surefoot.Context, lines: int) -> None:
    for number in range(lines):
        log.info("line %d", number)


def around(ctx):
    ctx.arguments, (yield)


async def aaround(ctx):
    ctx.arguments, (yield)


def noop_kinds(count):
    return ["noop", *(f"noop-{number}" for number in range(1, count))]


def make_app(url, kinds=1, hooks=0, middlewares=0, amiddlewares=0):
    app = surefoot.App(url)
    for kind in noop_kinds(kinds):
        app.task(kind)(noop)
    app.task("sync")(sync_noop)
    app.task("echo")(echo)
    app.task("sleeper")(sleeper)
    app.task("steps")(steps)
    app.task("transactional", guarantee="transactional")(insert)
    app.task("at_most_once", guarantee="at_most_once")(noop)
    app.task("limited", limits=[surefoot.Limit("slots", concurrency=16)])(noop)
    app.task("talk")(talk)
    app.task("captured", capture_logs=True)(talk)
    app.task("stumble", retry=surefoot.Retry(delay=0))(stumble)
    for count in CLASS_COUNTS:
        classes = *(type(f"Error{number}", (Exception,), {}) for number in range(1, count)), ConnectionError
        app.task(f"stumble-{count}", retry=surefoot.Retry(delay=0, on=classes, not_on=KeyError))(stumble)
    for size in BATCH_SIZES:
        app.batch(f"noops-{size}", size=size, wait=0)(noops)
        app.batch(f"anoops-{size}", size=size, wait=0)(anoops)
        app.batch(f"inserts-{size}", size=size, wait=0, guarantee="transactional")(inserts)

    requests = itertools.count()
    for number in range(hooks):
        app.on_enqueue(lambda job, name=f"hook {number}": job.meta.update({name: next(requests)}))
    for middleware in [around] * middlewares + [aaround] * amiddlewares:
        app.middleware(middleware)
    return app


app = make_app(None, **json.loads(os.environ.get("WIDE_SHAPE", "{}")))
