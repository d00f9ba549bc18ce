"""Calling a task's function with no database."""

import asyncio
import gc
from datetime import date, timedelta
from pathlib import Path
from unittest import mock
from uuid import uuid4

import pytest

import surefoot
from surefoot.testing import AsyncBatchStandIn, AsyncStandIn, BatchStandIn, StandIn


def today() -> date:
    return date(2030, 1, 2)


def test_steps_are_recorded_as_json_and_replayed():
    first = StandIn()
    assert first.step("day", today) == date(2030, 1, 2)
    assert first.once("pair", lambda: (1, 2)) == [1, 2]
    assert first.steps == {"day": "2030-01-02", "pair": [1, 2]}

    second = StandIn(steps=first.steps | {"day": date(2031, 1, 1), "broken": OSError()}, id=first.id, attempt=2)
    assert second.step("day", today) == date(2031, 1, 1)
    assert second.once("pair", lambda: 1 / 0) == [1, 2]
    with pytest.raises(OSError):  # noqa: PT011
        second.step("broken", today)
    assert second.idempotency_key("a") == first.idempotency_key("a") != StandIn().idempotency_key("a")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ctx: [ctx.step("same", today) for _ in range(2)], "already used"),
        (lambda ctx: ctx.step("outer", ctx.sleep, "inner", 1), "cannot be inside step"),
        (lambda ctx: ctx.step("value", lambda: object()), "bad_result"),
        (lambda ctx: ctx.gather("all", [surefoot.App().job("child", key="k")]), "cannot have key"),
    ],
)
def test_the_rules_of_durable_calls_hold(misuse, message):
    with pytest.raises(surefoot.Fail, match=message):
        misuse(StandIn())


def test_waits_end_at_once():
    ctx = StandIn(signals=[("day", "2030-01-02"), ("other", 1), ("day", date(2030, 1, 3))])
    ctx.sleep("night", timedelta(hours=8))
    assert [ctx.wait_for("day", date).day for _ in range(2)] == [2, 3]
    assert (ctx.sleeps, ctx.signals) == ({"night": 28800}, [("other", 1)])
    with pytest.raises(surefoot.WaitTimeout):
        ctx.wait_for("day", timeout=3600)
    with pytest.raises(AssertionError, match=r"signals=\{'day'"):
        ctx.wait_for("day")


def test_gather_gives_what_it_was_told(app):
    child = app.task("child")(lambda ctx, number: pytest.fail("it ran"))
    failed = surefoot.JobFailed(uuid4(), surefoot.State.FAILED, "error")
    ctx = StandIn(steps={"good": [10, 20], "bad": failed, "short": []})
    assert ctx.gather("good", (child.job(number) for number in (1, 2))) == [10, 20]
    assert [job.payload for job in ctx.children["good"]] == ['{"number":1}', '{"number":2}']
    assert ctx.gather("none", []) == []
    with pytest.raises(surefoot.JobFailed):
        ctx.gather("bad", [child.job(1)])
    for name in "short", "unknown":
        with pytest.raises(AssertionError, match="their 1 result"):
            ctx.gather(name, [child.job(1)])


def test_an_async_task(app):
    @app.task("work")
    async def work(ctx: surefoot.AsyncContext):
        await ctx.progress(1, 2, "half")
        await ctx.sleep("nap", 60)
        await ctx.conn.execute("select 1")
        file = await ctx.files.put((await ctx.wait_for("text", str)).encode())
        return file, await asyncio.gather(ctx.step("a", asyncio.sleep, 0, 1), ctx.once("b", today))

    ctx = AsyncStandIn(signals={"text": "hello"}, conn=mock.AsyncMock(), tenant="acme")
    file, values = asyncio.run(work(ctx))
    with file.open() as stream:
        assert (stream.read(), values) == (b"hello", [1, today()])
    assert ctx.progress_reports == [(1, 2, "half")]
    ctx.conn.execute.assert_awaited_once_with("select 1")


def test_files_are_temporary_and_within_the_tenant(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFOOT_FILES", str(tmp_path / "real"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    ctx = StandIn(tenant="acme")
    path = ctx.files.put(b"content").path
    with pytest.raises(surefoot.files.PathRefused):
        ctx.files.open("another/file")
    [folder] = Path(tmp_path).iterdir()
    assert folder.name != "real"
    assert (folder / path).read_bytes() == b"content"
    del ctx
    gc.collect()
    assert not folder.exists()


def test_conn_must_be_given():
    for ctx in StandIn(), BatchStandIn(["a"]):
        with pytest.raises(AssertionError, match="conn="):
            _ = ctx.conn


def test_a_batch_has_a_job_for_each_item(app):
    @app.batch("label")
    def label(ctx: surefoot.BatchContext, items: list[str]) -> list[str]:
        ctx.progress(len(items))
        return [f"{job.arguments['item']} {job.meta['user']} {job.attempt} {job.tenant}" for job in ctx.jobs]

    own = {"id": uuid4(), "attempt": 3, "meta": {"user": 2, "app": "x"}}
    ctx = BatchStandIn(["a", "b"], jobs=[own, {}], meta={"user": 1, "app": "x"}, tenant="acme")
    assert label(ctx, ["a", "b"]) == ["a 2 3 acme", "b 1 1 acme"]
    assert (ctx.id, ctx.attempt, ctx.meta, ctx.progress_reports) == (own["id"], 3, {"app": "x"}, [(2, None, None)])
    assert len({each.idempotency_key("k") for each in (ctx, *ctx.jobs)}) == 3
    assert (ctx.is_last_attempt, BatchStandIn([1, 2], is_last_attempt=True).is_last_attempt) == (False, True)
    for items, jobs in ([], None), ("ab", None), ([1, 2], [{}]), ([1], [{"tenant": "other"}]):
        with pytest.raises(surefoot.InvalidInput, match="item"):
            BatchStandIn(items, jobs=jobs)


def test_an_async_batch():
    async def record(ctx: surefoot.AsyncBatchContext, items: list[bytes]):
        await ctx.progress(1)
        await ctx.conn.execute("insert", items)
        return await ctx.files.put(b"".join(items))

    ctx = AsyncBatchStandIn([b"a", b"b"], conn=mock.AsyncMock())
    with asyncio.run(record(ctx, [b"a", b"b"])).open() as stream:
        assert stream.read() == b"ab"
    ctx.conn.execute.assert_awaited_once_with("insert", [b"a", b"b"])
