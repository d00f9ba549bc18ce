"""The app that is served."""

import asyncio
import random
import time

import surefoot

app = surefoot.App()


@app.task("noop")
async def noop(ctx: surefoot.AsyncContext, number: int, text: str) -> None:
    pass


@app.task("talk")
async def talk(ctx: surefoot.AsyncContext, chunks: int) -> None:
    """Emits the time, which is one clock for all processes, once its reader is there."""
    await ctx.wait_for("go")
    for _ in range(chunks):
        await asyncio.sleep(random.uniform(0, 0.1))
        await ctx.emit("times", time.monotonic())
