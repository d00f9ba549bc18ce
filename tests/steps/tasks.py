"""Pipelines. `pipeline` makes the durable calls that its payload lists, in a sync or an async task."""

import asyncio
import contextlib
from dataclasses import dataclass
from datetime import date
from typing import Any

import surefoot
from surefoot._db.session import blocking
from tests.support import effects
from tests.support.tasks import QUICK_RETRY, act, declare

app = surefoot.App()
child = declare("child", "async", on=app)
limited = [surefoot.Limit("one", concurrency=1)]


@app.task("double")
async def double(ctx, n: int) -> int:
    return 2 * n


@dataclass
class Receipt:
    name: str
    day: date


def work(name, action="ok") -> Receipt:
    """`action` applies to the first call only."""
    first = not effects.recorded("enter", name=name)
    effects.record("enter", name=name)
    if action == "unstorable":
        return object()
    if first:
        act(action, name)
    return {"name": name, "day": "2030-01-02"}


async def interpret(ctx, calls, finish):
    """`finish` awaits a call's result or passes it on, so that one interpreter serves both kinds of context."""
    values = []
    for call in calls:
        catching = contextlib.suppress(BaseException) if call.startswith("catch ") else contextlib.nullcontext()
        with catching:
            match call.removeprefix("catch ").split():
                case ["step" | "once" as how, name, *action]:
                    receipt = await finish(getattr(ctx, how)(name, work, name, *action))
                    assert receipt == Receipt(name, date(2030, 1, 2)) or receipt.name == "resolved"
                    values.append(receipt.name)
                case ["sleep", name, seconds]:
                    await finish(ctx.sleep(name, float(seconds)))
                case ["wait", name, *timeout]:
                    try:
                        values.append(await finish(ctx.wait_for(name, timeout=float(timeout[0]) if timeout else None)))
                    except surefoot.WaitTimeout:
                        values.append("timed out")
                        effects.record("timeout", seen=len(values), attempt=ctx.attempt)
                case ["number", name]:
                    values.append(await finish(ctx.wait_for(name, type=int)))
                case ["gather", name, *scripts]:
                    jobs = [child.job(script.replace("+", " "), f"{name}{i}") for i, script in enumerate(scripts)]
                    values.append(await finish(ctx.gather(name, jobs)))
                case ["spawn", name, option, value]:
                    await finish(ctx.gather(name, [child.using(**{option: value}).job()]))
                case ["key", name]:
                    effects.record("key", name=name, key=ctx.idempotency_key(name))
                case ["first", action]:
                    if not effects.recorded("first", action=action):
                        effects.record("first", action=action)
                        act(action, "pipeline")
                case ["do", action]:
                    effects.record("do", action=action)
                    act(action, "pipeline")
    return values


async def _passed(value):
    return value


def _run(ctx, calls: list[str]) -> list[Any]:
    return blocking(interpret(ctx, calls, _passed))


async def _arun(ctx, calls: list[str]) -> list[Any]:
    return await interpret(ctx, calls, lambda awaitable: awaitable)


pipelines = {"sync": app.task("sync", retry=QUICK_RETRY)(_run), "async": app.task("async", retry=QUICK_RETRY)(_arun)}
pipeline = pipelines["sync"]
limited_pipeline = app.task("limited", limits=limited)(_run)
isolated_pipeline = app.task("isolated", isolated=True)(_run)
hasty_pipeline = app.task("hasty", timeout=1)(_run)
other_guarantees = [app.task(g, guarantee=g)(_run) for g in ("transactional", "at_most_once")]


async def slow_work(name, gate) -> str:
    effects.record("enter", name=name)
    await effects.apass_gate(gate)
    return name


@app.task("concurrent")
async def concurrent(ctx: surefoot.AsyncContext) -> list[str]:
    return await asyncio.gather(*[ctx.step(name, slow_work, name, "gate") for name in "abc"])


@app.task("branches")
async def branches(ctx: surefoot.AsyncContext, grouped: bool) -> list[Any]:
    """One branch waits for a signal that the other only gets to send after two slow calls."""

    async def ask():
        await ctx.once("a", slow_work, "a", "gate")
        await ctx.once("b", slow_work, "b", "gate")
        return await ctx.step("send", app.get(ctx.id).asignal, "answer", 42)

    if not grouped:
        return await asyncio.gather(ctx.wait_for("answer"), ask())
    async with asyncio.TaskGroup() as group:
        running = [group.create_task(ctx.wait_for("answer")), group.create_task(ask())]
    return [task.result() for task in running]


@app.task("delegate")
def delegate(ctx: surefoot.Context, calls: list[str]) -> list[Any]:
    return ctx.gather("child", [pipeline.job(calls)])


@app.task("nested")
def nested(ctx: surefoot.Context):
    ctx.step("outer", ctx.sleep, "inner", 1)


@app.task("fan_out")
def fan_out(ctx: surefoot.Context, count: int) -> int:
    effects.record("start", attempt=ctx.attempt)
    results = ctx.gather("all", (double.job(n) for n in range(count)))
    assert results == [2 * n for n in range(count)]
    return len(results)


@app.task("tree")
async def tree(ctx: surefoot.AsyncContext, depth: int) -> None:
    """Children that never end by themselves: each gathers grandchildren in a loop."""
    if depth == 0:
        await ctx.gather("children", [tree.job(1)] * 3)
        return
    for round_ in range(10_000):
        await ctx.gather(f"round {round_}", [double.job(n) for n in range(20)])


@app.task("counting")
def counting(ctx: surefoot.Context, total: int, script: str = "ok") -> None:
    for done in range(1, total + 1):
        ctx.progress(done, total, f"item {done}\0")
    for action in script.split():
        act(action, "counting")


@app.task("counting.transactional", guarantee="transactional")
async def counting_in_transaction(ctx: surefoot.AsyncContext, total: int) -> None:
    for done in range(1, total + 1):
        await ctx.progress(done, total)


@app.task("two_waits")
async def two_waits(ctx: surefoot.AsyncContext) -> list[Any]:
    first, second = await asyncio.gather(
        interpret(ctx, ["wait s 0.5"], lambda awaitable: awaitable), ctx.wait_for("s"), return_exceptions=True
    )
    return [*first, second] if isinstance(first, list) else []
