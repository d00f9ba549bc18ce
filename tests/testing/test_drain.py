"""Running jobs in the test's process."""

import asyncio
import contextvars
import threading
from unittest import mock

import psycopg
import pytest

import surefoot
from surefoot import Fail, Retry, Snooze
from surefoot._worker.inline import drainer


def drain_from_sync_test(queue):
    return queue.drain()


def drain_from_async_test(queue):
    async def test():
        return queue.drain()

    return asyncio.run(test())


def adrain(queue):
    return asyncio.run(queue.adrain())


def outside_service():
    raise AssertionError("the mock was not used")


@pytest.mark.parametrize("drain", [drain_from_sync_test, drain_from_async_test, adrain])
def test_tasks_run_inside_middleware_and_lifespans_and_see_mocks(app, queue, drain):
    trail = []
    variables = {name: contextvars.ContextVar(name) for name in ("sync", "async", "middleware")}

    @app.lifespan
    async def async_lifespan():
        task = asyncio.current_task()
        variables["async"].set("a")
        trail.append("async up")
        yield
        trail.append("async down" if asyncio.current_task() is task else "another task")

    @app.lifespan
    def sync_lifespan():
        variables["sync"].set(asyncio.run(asyncio.sleep(0, "s")))
        trail.append("sync up")
        yield
        trail.append("sync down")

    @app.middleware
    async def middleware(ctx):
        variables["middleware"].set(ctx.kind)
        yield
        trail.append(ctx.kind)

    def report():
        return [outside_service(), *(variable.get() for variable in variables.values())]

    @app.task("plain")
    def plain(ctx) -> list[str]:
        return asyncio.run(asyncio.sleep(0, report()))

    @app.task("awaited")
    async def awaited(ctx) -> list[str]:
        return await ctx.step("report", report)

    handles = plain.enqueue(), awaited.enqueue()
    with mock.patch.dict(globals(), outside_service=lambda: "mocked"):
        runs = drain(queue)

    assert [(run.job.kind, run.exception) for run in runs] == [("plain", None), ("awaited", None)]
    assert [handle.result(0) for handle in handles] == [["mocked", "s", "a", kind] for kind in ("plain", "awaited")]
    assert trail == ["sync up", "async up", "plain", "awaited", "async down", "sync down"]
    assert variables["sync"].get(None) is None


def test_tasks_run_on_the_thread_or_loop_of_the_test(app, queue):
    app.task("thread")(lambda ctx: threading.get_ident()).enqueue()
    assert queue.drain()[0].job.result == threading.get_ident()

    async def test():
        answer = asyncio.get_running_loop().create_future()

        @app.task("loop")
        async def wait(ctx):
            asyncio.get_running_loop().call_soon(answer.set_result, 7)
            return await answer

        await wait.aenqueue()
        return await queue.adrain()

    assert asyncio.run(test())[0].job.result == 7


def test_an_exception_has_its_effect_and_is_shown(app, queue, caplog):
    error = ValueError("no such card")

    @app.task("charge")
    def charge(ctx):
        raise error

    charge.enqueue()
    [run] = queue.drain()
    assert run.exception is error
    assert (run.job.state, run.job.reason, run.job.error_code) == ("queued", "time", "error")
    assert "raise error\nValueError: no such card" in caplog.text


def test_raise_errors_stops_at_the_first_but_not_at_a_snooze(app, queue):
    left = []

    @app.lifespan
    def lifespan():
        yield
        left.append(True)

    @app.task("work")
    async def work(ctx, how: str):
        if how == "sleep":
            await ctx.sleep("nap", 5)
        raise Snooze(5) if how == "snooze" else Fail("refused")

    app.enqueue_many([work.job(how) for how in ("snooze", "sleep", "fail", "fail")])
    with pytest.raises(Fail, match="refused"):
        queue.drain(raise_errors=True)
    assert [(job.state, job.attempts) for job in queue.jobs()] == [
        ("queued", 1),
        ("waiting", 1),
        ("failed", 1),
        ("queued", 0),
    ]
    assert left


@pytest.mark.parametrize("kind", ["plain", "awaited"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), pytest.fail.Exception("wrong call")], ids=["ctrl-c", "fail"])
def test_what_is_meant_for_the_test_reaches_it(app, queue, kind, error):
    @app.task("plain")
    def plain(ctx):
        raise error

    @app.task("awaited")
    async def awaited(ctx):
        raise error

    app.enqueue(kind)
    with pytest.raises(type(error)):
        queue.drain()


def test_a_lifespan_that_fails_claims_nothing(app, queue):
    @app.lifespan
    async def lifespan():
        raise OSError("no model")
        yield

    handle = app.task("work")(lambda ctx: None).enqueue()
    with pytest.raises(OSError, match="no model"):
        queue.drain()
    assert handle.info().attempts == 0


def test_cancelling_adrain_ends_it(app, queue):
    async def test():
        started = asyncio.Event()

        @app.task("hang")
        async def hang(ctx):
            started.set()
            await asyncio.Event().wait()

        await app.aenqueue_many([hang.job()] * 2)
        draining = asyncio.create_task(queue.adrain())
        await started.wait()
        draining.cancel()
        with pytest.raises(asyncio.CancelledError):
            await draining

    asyncio.run(test())
    assert [(job.state, job.attempts) for job in queue.jobs()] == [("queued", 1), ("queued", 0)]


def test_order_locks_pauses_and_unknown_kinds_are_the_real_ones(app, queue):
    work = app.task("work")(lambda ctx, name: name)
    app.enqueue("unknown", lock="held")
    work.using(lock="held").enqueue("behind")
    app.enqueue_many([work.using(tenant=name[0]).job(name) for name in ("a1", "a2", "a3", "b1", "b2")])
    work.using(priority=1).enqueue("urgent")

    assert [run.job.result for run in queue.drain(limit=2)] == ["urgent", "a1"]
    assert [run.job.result for run in queue.drain()] == ["b1", "a2", "b2", "a3"]
    assert [job.reason for job in queue.jobs(state="queued")] == ["worker", "lock"]
    assert len(queue.jobs(work)) == len(queue.jobs("work", state="succeeded")) + 1 == 7


def test_children_signals_progress_files_and_handlers(app, queue):
    @app.task("size")
    def size(ctx, file: surefoot.File) -> int:
        with file.open() as stream:
            return len(stream.read())

    failures = []
    on_failure = app.task("on_failure")(lambda ctx, job_id: failures.append(job_id))

    @app.task("parent", on_failure=on_failure)
    def parent(ctx):
        [measured] = ctx.gather("sizes", [size.job(ctx.files.put(b"abc"))])
        ctx.progress(1, 2)
        ctx.progress(measured, message="measured")
        raise Fail(ctx.wait_for("verdict"))

    handle = parent.using(tenant="acme").enqueue()
    runs = queue.drain()
    assert [(run.job.state, run.exception) for run in runs] == [
        ("waiting", None),
        ("succeeded", None),
        ("waiting", None),
    ]
    assert runs[-1].progress == [(1, 2, None), (3, None, "measured")]
    assert handle.info().progress == {"done": 3, "total": None, "message": "measured"}
    handle.signal("verdict", "rejected")
    assert [run.job.error_code for run in queue.drain()] == ["rejected", None]
    assert failures == [str(handle.id)]


def test_a_transactional_task_writes_to_the_tests_own_table(app, queue):
    @app.task("note", guarantee="transactional", retry=Retry(attempts=1))
    def note(ctx, text: str):
        ctx.conn.execute("insert into notes values (%s)", [text])
        assert text == "kept"

    with psycopg.connect(queue.url, autocommit=True) as conn:
        conn.execute("create table notes (text text)")
        with conn.transaction():
            app.enqueue_many([note.job("kept"), note.job("dropped")], conn=conn)
            assert queue.drain() == []
        assert [run.job.state for run in queue.drain()] == ["succeeded", "failed"]
        assert conn.execute("table notes").fetchall() == [("kept",)]


def test_jobs_without_end_are_reported(app, queue, monkeypatch):
    @app.task("again")
    def again(ctx):
        raise Snooze(0)

    again.enqueue()
    monkeypatch.setattr(drainer, "_MOST_RUNS", 3)
    with pytest.raises(surefoot.WrongState, match="after 3 runs, the last of again"):
        queue.drain()
    assert len(queue.drain(limit=5)) == 5


def test_bad_calls_are_refused(app, queue, surefoot_queue):
    app.task("nested")(lambda ctx: queue.drain()).enqueue()
    assert "being drained already" in str(queue.drain()[0].exception)
    for call, message in [
        (lambda: surefoot_queue("tasks:app"), "a surefoot.App"),
        (lambda: queue.drain(limit=0), "limit"),
        (lambda: queue.advance(-1), "from 0"),
        (lambda: queue.jobs(state="done"), "one of queued"),
        (lambda: queue.crash("nestde"), "did you mean 'nested'"),
        (lambda: queue.crash("nested", during="a", after="b"), "only once"),
    ]:
        with pytest.raises(surefoot.InvalidInput, match=message):
            call()
