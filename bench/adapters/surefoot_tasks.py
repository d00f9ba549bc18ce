"""The application that surefoot runs in the benchmark. Each shape of job has a task of its name."""

import asyncio
from datetime import timedelta

import surefoot

from protocol import SHAPE, URL, record

app = surefoot.App(URL)


@app.task("noop")
async def noop(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    record(i, t)


@app.task("sync_noop")
def sync_noop(ctx: surefoot.Context, i: int, t: int, pad: str) -> None:
    record(i, t)


@app.task("transactional", guarantee="transactional")
async def transactional(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    await ctx.conn.execute("insert into effect values (%s)", [i])
    record(i, t)


@app.task("at_most_once", guarantee="at_most_once")
async def at_most_once(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    record(i, t)


@app.task("sleep")
async def sleep(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    record(i, t)
    if i >= SHAPE.quick:
        await asyncio.sleep(SHAPE.size)


async def echo(value: int) -> int:
    return value


@app.task("steps")
async def steps(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    for number in range(SHAPE.size):
        await ctx.step(f"step {number}", echo, number)
    record(i, t)


@app.task("children")
async def children(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    await ctx.gather("children", [noop.job(i=number, t=0, pad=pad) for number in range(SHAPE.size)])
    record(i, t)


@app.task("progress")
async def progress(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    for done in range(1, SHAPE.size + 1):
        await ctx.progress(done, SHAPE.size, "working")
    record(i, t)


# The crowds.


@app.task("bystander")
async def bystander(ctx: surefoot.AsyncContext) -> None:
    pass


@app.task("lock_holder")
async def lock_holder(ctx: surefoot.AsyncContext) -> None:
    raise surefoot.Snooze(timedelta(days=1))  # keeps its lock, and takes no slot


@app.task("throttled", limits=[surefoot.Limit("trickle", rate="1/min")])
async def throttled(ctx: surefoot.AsyncContext) -> None:
    pass
