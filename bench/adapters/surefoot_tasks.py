"""The application that surefoot runs in the benchmark. Each shape of job has a task of its name."""

import asyncio
from datetime import timedelta

import surefoot

from protocol import SCRATCH, SHAPE, URL, compute, record, tokens

app = surefoot.App(URL)


async def noop(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    record(i, t)


def sync_noop(ctx: surefoot.Context, i: int, t: int, pad: str) -> None:
    record(i, t)


async def raising(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    record(i, t)
    raise ValueError("as asked")


def sync_raising(ctx: surefoot.Context, i: int, t: int, pad: str) -> None:
    record(i, t)
    raise ValueError("as asked")


def add_kind(kind):
    if SHAPE.raises:
        retry = surefoot.Retry(attempts=1) if SHAPE.raises == "failed" else surefoot.Retry(delay=3600)
        app.task(kind, retry=retry)(sync_raising if kind.startswith("sync") else raising)
    else:
        app.task(kind)(sync_noop if kind.startswith("sync") else noop)


for name in SHAPE.kinds:
    add_kind(name)

app.task("noop")(noop)
app.task("sync_noop")(sync_noop)
app.task("limited", limits=[surefoot.Limit("roomy", concurrency=1_000)])(noop)


@app.task("compute")
def computing(ctx: surefoot.Context, i: int, t: int, pad: str) -> None:
    compute()
    record(i, t)


@app.task("isolated", guarantee="at_most_once")
async def isolated(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    record(i, t)
    while not (SCRATCH / "release").exists():
        await asyncio.sleep(0.05)


@app.task("transactional", guarantee="transactional")
async def transactional(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    await ctx.conn.execute("insert into effect values (%s)", [i])
    record(i, t)


async def batch(ctx: "surefoot.AsyncBatchContext", items: list[dict[str, int | str]]) -> None:
    await ctx.conn.execute("insert into effect select unnest(%s::integer[])", [[item["i"] for item in items]])
    for item in items:
        record(item["i"], item["t"])


if SHAPE.task == "batch":  # earlier versions, which the other workloads are compared with, have no batches
    app.batch("batch", size=100, guarantee="transactional")(batch)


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


@app.task("stream")
async def stream(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    async def answer() -> None:
        async for token in tokens():
            await ctx.emit("answer", token)

    await ctx.step("answer", answer)
    record(i, t)


PROVIDER = surefoot.Limit("provider", rate="5000/2s")


@app.task("acquire")
async def acquire(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    await ctx.acquire("call", PROVIDER, cost=SHAPE.size)
    record(i, t)


@app.task("children")
async def children(ctx: surefoot.AsyncContext, i: int, t: int, pad: str) -> None:
    await ctx.gather("children", [app.tasks["noop"].job(i=number, t=0, pad=pad) for number in range(SHAPE.size)])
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


@app.task("rate_held", limits=[surefoot.Limit("quota", rate="1/hour", per_tenant=True)])
async def rate_held(ctx: surefoot.AsyncContext) -> None:
    record(0, 0)
