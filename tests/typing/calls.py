"""Checked by mypy, never run. A wrong call carries the error that it must cause: an unused ignore fails too."""

from datetime import timedelta
from typing import Any, assert_type

import psycopg

import surefoot

app = surefoot.App()


@app.task("render", guarantee="at_most_once", timeout=timedelta(seconds=30))
def render(ctx: surefoot.Context, template: str, *, copies: int = 1) -> str:
    assert_type(ctx.conn, psycopg.Connection[Any])
    return template * copies


@app.task("sync", retry=surefoot.Retry(attempts=5))
async def sync(ctx: surefoot.AsyncContext, source_id: int) -> int:
    assert_type(ctx.conn, psycopg.AsyncConnection[Any])
    return source_id


def count(text: str) -> int:
    return len(text)


async def fetch(url: str) -> bytes:
    return url.encode()


async def right_calls(conn: psycopg.AsyncConnection[Any], ctx: surefoot.Context, actx: surefoot.AsyncContext) -> None:
    assert_type(render.enqueue("w9", copies=2), surefoot.Handle[str])
    assert_type(sync.enqueue(source_id=7).result(timeout=10), int)
    assert_type(await (await sync.using(conn=conn, delay=30).aenqueue(source_id=7)).aresult(), int)
    assert_type(render.using(tenant="t").using(key="k").enqueue(template="w9").result(), str)
    assert_type(app.enqueue_many([sync.job(source_id=i) for i in range(3)]), list[surefoot.Handle[int]])
    app.enqueue_many([sync.job(1), render.job("w9")])
    app.enqueue("sync", {"source_id": 7}, delay=30)
    assert_type(ctx.step("count", count, "text"), int)
    assert_type(ctx.wait_for("go", type=bool), bool)
    assert_type(ctx.gather("all", [sync.job(1)]), list[int])
    assert_type(await actx.once("fetch", fetch, url="u"), bytes)
    assert_type(await actx.step("count", count, "text"), int)


async def wrong_calls(ctx: surefoot.Context, actx: surefoot.AsyncContext) -> None:
    sync.enqueue(source_id="7")  # type: ignore[arg-type]
    sync.enqueue()  # type: ignore[call-arg]
    sync.job(source_id=7, other=1)  # type: ignore[call-arg]
    await render.aenqueue(7)  # type: ignore[arg-type]
    sync.using(delay=30).enqueue(source_id="7")  # type: ignore[arg-type]
    await sync.using(delay=30).aenqueue(sourceid=7)  # type: ignore[call-arg]
    render.using(priority=1).job("w9", copies="2")  # type: ignore[arg-type]
    sync.using(dealy=30)  # type: ignore[call-arg]
    sync.using(priority="high")  # type: ignore[arg-type]
    app.enqueue("sync", {}, tenant=7)  # type: ignore[arg-type]
    app.task("t", guarantee="exactly_once")  # type: ignore[arg-type]
    app.task("t")(count)  # type: ignore[arg-type]
    sync.enqueue(7).resolve("done")  # type: ignore[arg-type]
    ctx.step("count", count, 7)  # type: ignore[arg-type]
    await actx.step("fetch", fetch, 7)  # type: ignore[call-overload]


@app.batch("embed", size=100, wait=0.5)
def embed(ctx: surefoot.BatchContext, items: list[str]) -> list[list[float] | Exception]:
    assert_type(ctx.conn, psycopg.Connection[Any])
    return [[1.0] for _ in items]


@app.batch("measure", queue="bulk")
async def measure(ctx: surefoot.AsyncBatchContext, items: list[bytes]) -> list[int]:
    return [len(item) for item in items]


@app.batch("store", guarantee="transactional")
def store(ctx: surefoot.BatchContext, items: list[int]) -> None: ...


def batches() -> None:
    assert_type(embed.enqueue("page"), surefoot.Handle[list[float]])
    assert_type(measure.using(tenant="acme").enqueue(b"page"), surefoot.Handle[int])
    assert_type(store.job(1), surefoot.Job[None])
    embed.enqueue(["page"])  # type: ignore[arg-type]
    app.batch("typo", sise=5)  # type: ignore[call-arg]
