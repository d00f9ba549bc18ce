"""Eager mode in a plain app."""

import asyncio
import contextlib
from contextvars import ContextVar

import httpx
import psycopg
import psycopg2
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import surefoot
from surefoot.web import Access, create_app

user = ContextVar("user", default=None)


@pytest.fixture
def queue(app, surefoot_queue):
    return surefoot_queue(app, eager=True)


@pytest.fixture
def ran(app, queue):
    ran = []

    @app.task("note")
    def note(ctx, label: str = "") -> None:
        ran.append(label)

    return ran


def test_a_job_and_all_that_follows_run_at_the_enqueue(app, ran):
    @app.task("parent", retry=surefoot.Retry(attempts=2, delay=0))
    async def parent(ctx, numbers: tuple[int, ...]):
        if ctx.attempt == 1:
            raise ConnectionError
        await ctx.gather("parts", [app.job("note", {"label": "child"})])
        await app.aenqueue("note", {"label": "next"})
        return [sum(numbers), user.get()]

    outer = user.set("the test's")
    handle = parent.enqueue((1, 2))
    user.reset(outer)
    assert (ran, handle.result(0)) == (["child", "next"], [3, None])


def test_an_error_ends_on_the_job_and_time_still_counts(app, queue, ran):
    @app.task("fussy", retry=surefoot.Retry(attempts=1))
    def fussy(ctx) -> str:
        if not ran:
            raise ConnectionError
        return ctx.wait_for("word", str)

    handle = fussy.enqueue()
    app.enqueue("note", delay=60)
    assert (handle.info().state, ran) == ("failed", [])
    queue.advance(60)
    queue.drain()
    handle.retry()
    assert handle.info().state == "waiting"
    handle.signal("word", "go")
    assert handle.result(0) == "go"


def test_what_a_verdict_or_a_cancel_sets_free_runs_at_once(app, ran):
    @app.task("pay", guarantee="at_most_once")
    def pay(ctx):
        raise ConnectionError

    @app.task("parent")
    def parent(ctx):
        ctx.gather("parts", [pay.job()])
        ran.append("parent")

    @app.task("hold")
    def hold(ctx):
        ctx.wait_for("word")

    [child] = parent.enqueue().children()
    child.resolve("succeeded")
    assert ran == ["parent"]

    holder = hold.using(lock="one").enqueue()
    app.enqueue("note", {"label": "next"}, lock="one")
    assert ran == ["parent"]
    asyncio.run(holder.acancel())
    assert ran == ["parent", "next"]


def test_a_result_runs_a_due_job_that_eager_mode_has_not_heard_of(app, queue, ran):
    with psycopg.connect(queue.url) as conn:
        [(job_id,)] = conn.execute("select surefoot.enqueue('note')")
    assert (app.get(job_id).result(0), ran) == (None, [""])


def test_requests_to_the_api_run_their_jobs(app, queue):
    app.task("wait")(lambda ctx: ctx.wait_for("word"))
    transport = httpx.ASGITransport(create_app(app, authorize=lambda request: Access("staff", admin=True)))

    async def main():
        async with httpx.AsyncClient(transport=transport, base_url="http://test/v1") as client:
            job = app.get((await client.post("/jobs", json={"kind": "wait"})).json()["id"])
            assert job.info().state == "waiting"
            await client.post(f"/jobs/{job.id}/signals/word", json="go")
            assert job.info().result == "go"

    asyncio.run(main())


def test_a_job_that_comes_as_another_callers_drain_ends_is_run_too(app, queue, ran):
    ending, may_end = asyncio.Event(), asyncio.Event()

    @app.lifespan
    async def linger():
        yield
        ending.set()
        await may_end.wait()

    async def meanwhile():
        await ending.wait()
        await app.aenqueue("note", {"label": "second"})
        may_end.set()

    async def main():
        await asyncio.gather(app.aenqueue("note", {"label": "first"}), meanwhile())

    asyncio.run(main())
    assert ran == ["first", "second"]


@pytest.mark.timeout(30)
def test_a_result_that_would_never_come_is_not_waited_for(app, queue):
    @app.task("broken", retry=surefoot.Retry(delay=60))
    def broken(ctx):
        raise ConnectionError("the server is down")

    @app.task("parent")
    def parent(ctx):
        ctx.gather("parts", [broken.job()])

    with pytest.raises(TimeoutError, match=r"(?s)is queued.*advance.*the server is down"):
        broken.enqueue().result()
    with pytest.raises(TimeoutError, match="is waiting"):
        asyncio.run(parent.enqueue().aresult())


@pytest.mark.timeout(30)
def test_nor_are_chunks_and_events_that_would_never_come(app, queue):
    @app.task("ask")
    def ask(ctx):
        ctx.emit("text", "May I?")
        ctx.emit("text", ctx.wait_for("answer"))

    handle = ask.enqueue()
    chunks = handle.stream("text")
    assert next(chunks).value == "May I?"
    for rest in chunks, handle.events():
        with pytest.raises(TimeoutError, match="is waiting"):
            list(rest)
    handle.signal("answer", "Yes")
    assert [chunk.value for chunk in handle.stream("text")] == ["May I?", "Yes"]


@pytest.mark.timeout(30)
@pytest.mark.parametrize("eager", [True, False])
def test_a_task_does_not_wait_for_a_job_that_can_only_run_after_it(app, queue, ran, eager):
    @app.task("sync")
    def sync(ctx):
        app.enqueue("note").result()

    @app.task("awaited")
    async def awaited(ctx):
        await (await app.aenqueue("note")).aresult()

    app.eager = eager
    handles = sync.enqueue(), awaited.enqueue()
    queue.drain()
    assert ["ctx.gather" in handle.info().error for handle in handles] == [True, True]
    assert len(ran) == 2


def test_with_psycopg_it_runs_at_the_commit(app, queue, ran):
    with psycopg.connect(queue.url) as conn:
        app.enqueue("note", {"label": "undone"}, conn=conn)
        conn.rollback()
        with conn.transaction():
            app.enqueue("note", {"label": "block"}, conn=conn)
            assert ran == []
        assert ran == ["block"]
        app.enqueue("note", {"label": "exit"}, conn=conn)
    assert ran == ["block", "exit"]


def test_with_sqlalchemy_it_runs_at_the_commit(app, queue, ran):
    engine = sqlalchemy.create_engine(queue.url.replace("://", "+psycopg2://"), poolclass=sqlalchemy.NullPool)
    with Session(engine) as session:
        with session.begin_nested():
            app.enqueue_many([app.job("note")], conn=session)
        app.enqueue("note", conn=session)
        assert ran == []
        session.commit()
        assert len(ran) == 2


def test_async_callers(app, queue, ran):
    async def main():
        await app.aenqueue("note")
        async with await psycopg.AsyncConnection.connect(queue.url) as conn:
            await app.aenqueue("note", conn=conn)
            assert len(ran) == 1
        engine = create_async_engine(queue.url.replace("://", "+psycopg://"), poolclass=sqlalchemy.NullPool)
        async with AsyncSession(engine) as session, session.begin():
            await app.aenqueue("note", conn=session)
            assert len(ran) == 2

    asyncio.run(main())
    assert len(ran) == 3


def test_a_commit_that_cannot_be_seen_is_told_of(app, queue, ran):
    with contextlib.closing(psycopg2.connect(queue.url)) as conn, pytest.warns(RuntimeWarning, match="next enqueue"):
        app.enqueue("note", conn=conn)


def test_it_needs_no_fixture_and_leaves_no_worker_or_schedule(site):
    with contextlib.closing(surefoot.App(eager=True)) as app:
        double = app.task("double")(lambda ctx, n: 2 * n)
        app.cron("nightly", "0 2 * * *", double.job(1))
        assert double.enqueue(2).result(0) == 4
    assert site.sql("select 1 from surefoot.worker union all select 1 from surefoot.schedule") == []
    with pytest.raises(surefoot.InvalidInput, match="eager"):
        surefoot.App(eager="false")
