"""A job's meta, the hooks that set it, and the middleware that reads it."""

import asyncio
import enum
import json
from contextvars import ContextVar
from uuid import UUID, uuid4

import pytest

import surefoot
from surefoot._db.session import blocking

user = ContextVar("user", default=None)


@pytest.fixture
def tell(app):
    return app.task("tell")(lambda ctx, n=0: ctx.meta)


@pytest.mark.parametrize("encrypted", [False, True])
def test_meta_arrives_as_it_was_sent(app, queue, tell, encrypted):
    meta = {"z": [1e16, -0.0, 10**30, None, True], "a": {"$notes": 'é\n"\\\x1e'}, "$value": 1.0}
    call = tell.using(meta=meta, encrypted=encrypted)
    jobs = [
        call.enqueue(),
        asyncio.run(call.aenqueue()),
        call.using(key="k", expires=60).enqueue(),
        app.enqueue("tell", meta=meta, encrypted=encrypted),
        *app.enqueue_many([call.job(), call.job()]),
    ]
    plain = tell.enqueue()
    queue.drain()
    assert {repr(job.info().meta) for job in jobs} == {repr(job.result()) for job in jobs} == {repr(meta)}
    assert plain.result() == plain.info().meta == {}


def test_a_key_keeps_the_first_meta_and_coalescing_the_last(queue, tell):
    keyed = [tell.using(key="k", meta={"n": n}).enqueue() for n in (1, 2)]
    merged = [tell.using(coalesce="c", meta={"n": n, n * "x": 0}).enqueue() for n in (1, 2)]
    assert (keyed[1].info().meta, merged[0].info().meta) == ({"n": 1}, {"n": 2, "xx": 0})


@pytest.mark.parametrize("encrypted", [False, True])
def test_what_a_job_enqueues_inherits_its_meta(app, queue, tell, encrypted):
    @app.task("alert")
    def alert(ctx, job_id: UUID):
        return ctx.meta

    @app.task("parent", on_failure=alert)
    def parent(ctx):
        ctx.meta["user"] = "changed"
        children = ctx.gather("all", [tell.job(), tell.using(meta={"part": 2}).job()])
        assert children == [{"user": 7, "part": 0}, {"user": 7, "part": 2}]
        tell.using(meta={"part": 3}).enqueue()
        raise surefoot.Fail("done")

    job = parent.using(meta={"user": 7}).using(meta={"part": 0}, encrypted=encrypted).enqueue()
    queue.drain()
    assert job.info().error_code == "done"
    ends = [(job.result["user"], job.result["part"], job.sealed) for job in queue.jobs(tell) + queue.jobs(alert)]
    assert sorted(ends) == [(7, part, encrypted) for part in (0, 0, 2, 3)]


def test_sql_in_a_jobs_transaction_inherits_too(app, queue, tell):
    @app.on_enqueue
    def forget(job):
        if job.payload.get("n") == 3:
            job.meta.clear()

    @app.task("parent", guarantee="transactional")
    def parent(ctx):
        ctx.conn.execute("""select surefoot.enqueue('tell', '{"n": 1}')""")
        ctx.conn.execute("""select surefoot.enqueue('tell', '{"n": 2}', meta => '{"part": 2}')""")
        tell.enqueue(3)

    parent.using(meta={"user": 7, "part": 0}).enqueue()
    queue.drain(raise_errors=True)
    results = {job.payload["n"]: job.result for job in queue.jobs(tell)}
    assert results == {1: {"user": 7, "part": 0}, 2: {"user": 7, "part": 2}, 3: {}}


def test_meta_is_erased_with_the_payload(app, queue):
    job = app.task("brief", keep_content=60)(lambda ctx: None).using(meta={"user": 7}).enqueue()
    queue.drain()
    queue.advance(61)
    assert (job.info().erased, job.info().meta) == (True, None)
    assert blocking(app.client.database.blocking.fetch("select meta from surefoot.job")) == [(None,)]


def test_hooks_carry_the_user_into_every_job(app, queue, tell):
    app.cron("hourly", "0 * * * *", tell.job(4))
    seen = []

    @app.on_enqueue
    def stamp(job):
        seen.append((job.kind, job.tenant))
        job.meta["user"] = user.get() or "nobody"

    @app.middleware
    def act_as(ctx):
        user.set(ctx.meta["user"].upper())
        yield

    @app.task("parent")
    def parent(ctx):
        ctx.gather("all", [tell.job(3)])

    token = user.set("first")
    early = tell.using(meta={"a": 1}).job(1)
    user.set("second")
    app.enqueue_many([early, parent.using(tenant="acme").job()])
    asyncio.run(app.aenqueue("tell", {"n": 2}))
    user.reset(token)
    queue.advance(3600)
    queue.drain(raise_errors=True)
    assert {job.payload["n"]: job.result for job in queue.jobs(tell)} == {
        1: {"a": 1, "user": "second"},
        2: {"user": "second"},
        3: {"user": "SECOND"},
        4: {"user": "nobody"},
    }
    assert (len(seen), seen.count(("tell", "acme"))) == (5, 1)
    assert json.loads(early.options["meta"]) == {"a": 1}


def test_nothing_is_stored_if_a_hook_fails_or_sets_what_cannot_be(app, queue, tell):
    app.on_enqueue(lambda job: job.meta.update(user=[1, uuid4()][job.payload["n"]]))
    for n, error in (1, surefoot.InvalidInput), (2, IndexError):
        with pytest.raises(error):
            app.enqueue_many([tell.job(0), tell.job(n)])
    assert queue.jobs() == []


def test_a_hook_must_be_a_plain_function_of_the_job(app):
    async def awaited(job): ...

    for hook in awaited, lambda job: (yield), lambda: None, "stamp":
        with pytest.raises(surefoot.InvalidInput, match="on_enqueue"):
            app.on_enqueue(hook)


def circular():
    meta = {}
    meta["self"] = meta
    return meta


@pytest.mark.parametrize(
    ("meta", "cause"),
    [
        (["secret"], "must be a dict"),
        ({1: "secret"}, "keys in meta must be text"),
        ({"a": ("secret",)}, "its tuple"),
        ({"a": [uuid4()]}, "its UUID"),
        ({"a": enum.StrEnum("Word", "secret").secret}, "its Word"),
        ({"a": float("inf")}, "infinity"),
        ({"a": "secret\0"}, "NUL"),
        ({"a": "secret\ud800"}, "surrogate"),
        ({"a": "secret" * 11_000}, "64 KiB"),
        ({"$sealed": "secret"}, "use another"),
        (circular(), "levels deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_meta_that_would_not_come_back_is_refused(tell, meta, cause):
    with pytest.raises(surefoot.InvalidInput, match=cause) as raised:
        tell.using(meta=meta)
    assert "secret" not in str(raised.value)


def test_middleware_sees_the_arguments_and_the_result(app, queue):
    seen = []

    @app.middleware
    async def outer(ctx):
        seen.append((ctx.arguments, (yield)))

    @app.middleware
    def inner(ctx):
        ctx.arguments.clear()
        try:
            seen.append((ctx.arguments, (yield)))
        except ZeroDivisionError:
            seen.append("error")
            raise

    def invert(ctx, n: int, job: UUID) -> tuple[float, UUID]:
        return 1 / n, job

    async def ainvert(ctx, n: int, job: UUID) -> tuple[float, UUID]:
        return 1 / n, job

    some = uuid4()
    for function in invert, ainvert:
        task = app.task(function.__name__, retry=surefoot.Retry(attempts=1))(function)
        job, _ = task.enqueue(2, some), task.enqueue(0, some)
        queue.drain()
        assert job.result() == (0.5, some)
    assert seen == [({"n": 2, "job": some}, (0.5, some)), ({"n": 2, "job": some}, (0.5, some)), "error"] * 2
