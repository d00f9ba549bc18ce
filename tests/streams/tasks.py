"""Tasks that emit, for real workers."""

import asyncio

import surefoot
from tests.support import effects

app = surefoot.App()


@app.task("answer")
async def answer(ctx):
    async def words(start, stop, halt_at=None):
        for number in range(start, stop):
            if number == halt_at and ctx.attempt == 1:
                await effects.apass_gate()
            ctx.emit("out", number)

    await ctx.emit("out", 0)
    await ctx.step("first", words, 1, 10)
    await ctx.step("second", words, 10, 30, 20)
    ctx.emit("out", 30)


@app.task("pay")
def pay(ctx):
    effects.record("run")
    ctx.emit("out", "before")
    ctx.once("pay", ctx.emit, "out", "inside")
    ctx.emit("out", "after")


@app.task("chatter")
async def chatter(ctx, count: int):
    ctx.emit("out", 0)
    await effects.apass_gate()
    for number in range(1, count):
        ctx.emit("out", number)
        await asyncio.sleep(0.01)
    effects.record("emitted")
