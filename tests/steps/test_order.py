"""A replay takes the path that the first run took."""

import asyncio
import concurrent.futures
import contextlib
import threading

import psycopg
import pytest

import surefoot
from surefoot._run.steps import order
from surefoot.testing import AsyncStandIn


def approved(queue, handle):
    queue.drain(raise_errors=True)
    assert handle.info().state == "waiting"
    handle.signal("approval")
    queue.drain(raise_errors=True)
    return handle.result(0)


async def first_of(*calls):
    tasks = [asyncio.ensure_future(call) for call in calls]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    [winner] = done
    return tasks.index(winner), winner.result()


async def after(event, value):
    await event.wait()
    return value


async def slow_then_fast(ctx):
    """Two steps that end in the opposite order to that in which they are called."""
    seen, ended = asyncio.Event(), []
    calls = [
        asyncio.create_task(call) for call in (ctx.step("slow", after, seen, "slow"), ctx.step("fast", str, "fast"))
    ]
    for call in asyncio.as_completed(calls):
        ended.append(await call)
        seen.set()
    return ended


def test_as_completed(app, queue):
    @app.task("race")
    async def race(ctx):
        ended = await slow_then_fast(ctx)
        await ctx.wait_for("approval")
        return ended

    assert approved(queue, race.enqueue()) == ["fast", "slow"]


def test_steps_that_version_1_stored_replay_in_the_order_of_their_times(app, queue):
    @app.task("race")
    async def race(ctx):
        ended = await slow_then_fast(ctx)
        await ctx.wait_for("approval")
        return ended

    handle = race.enqueue()
    queue.drain()
    with psycopg.connect(queue.url) as conn:
        conn.execute("update surefoot.step set position = null, depth = null, elapsed = null")
    assert approved(queue, handle) == ["fast", "slow"]


def test_a_cancelled_loser_does_not_run_again(app, queue):
    entered = []

    async def loser():
        entered.append("loser")
        if len(entered) == 1:
            await asyncio.Event().wait()

    @app.task("race")
    async def race(ctx):
        winner = await first_of(ctx.step("loser", loser), ctx.step("winner", str, "won"))
        await ctx.wait_for("approval")
        return winner

    assert (approved(queue, race.enqueue()), entered) == ([1, "won"], ["loser"])


@pytest.mark.parametrize("together", [False, True])
def test_racing_waits_go_by_the_signal_that_came_first(app, queue, together):
    @app.task("review")
    async def review(ctx):
        verdict = await first_of(ctx.wait_for("approve"), ctx.wait_for("reject"))
        await ctx.sleep("rest", 60)
        return verdict, await ctx.wait_for("approve")  # the loser has not used its signal up

    handle = review.enqueue()
    assert queue.drain(raise_errors=True)[0].job.state == "waiting"
    handle.signal("reject", "no")
    if not together:
        queue.drain(raise_errors=True)
    handle.signal("approve", "yes")
    queue.drain(raise_errors=True)
    queue.advance(60)
    queue.drain(raise_errors=True)
    assert handle.result(0) == [[1, "no"], "yes"]


def test_the_timeout_of_a_cancelled_wait_wakes_nobody(app, queue):
    @app.task("rounds")
    async def rounds(ctx):
        await first_of(ctx.wait_for("a", timeout=60), ctx.wait_for("b"))
        return await ctx.wait_for("a")

    handle = rounds.enqueue()
    handle.signal("b")
    queue.drain(raise_errors=True)
    queue.advance(120)
    assert queue.drain(limit=3) == []
    handle.signal("a", 1)
    queue.drain()
    assert handle.result(0) == 1


def test_a_step_that_raised_and_was_caught_raises_in_its_old_turn(app, queue):
    @app.task("race")
    async def race(ctx):
        seen, ended = asyncio.Event(), []

        async def flaky():
            if ctx.attempt == 1:
                raise ConnectionError

        async def branch(name, *call):
            try:
                await ctx.step(name, *call)
            except ConnectionError:
                name = "raised"
            ended.append(name)
            seen.set()

        await asyncio.gather(branch("steady", after, seen, None), branch("flaky", flaky))
        await ctx.wait_for("approval")
        return ended

    assert approved(queue, race.enqueue()) == ["raised", "steady"]


def test_a_race_inside_a_step_that_did_not_finish(app, queue):
    @app.task("nested")
    async def nested(ctx):
        async def outer():
            ended = await slow_then_fast(ctx)
            await ctx.step("last", str)
            return ended

        return await ctx.step("outer", outer)

    handle = nested.enqueue()
    queue.crash(nested, after="last")
    queue.drain()
    queue.drain()
    assert handle.result(0) == ["fast", "slow"]


def test_steps_in_threads(app, queue):
    @app.task("race")
    def race(ctx):
        seen, ended = {name: threading.Event() for name in "abcd"}, []

        def work(name, previous):
            assert previous is None or seen[previous].wait(30)
            return name

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            pairs = zip("abcd", [*"bcd", None], strict=True)
            futures = [pool.submit(ctx.step, name, work, name, previous) for name, previous in pairs]
            for future in concurrent.futures.as_completed(futures):
                ended.append(future.result())
                seen[ended[-1]].set()
        ctx.wait_for("approval")
        return ended

    assert approved(queue, race.enqueue()) == [*"dcba"]


@pytest.mark.parametrize("style", ["async", "ticking", "sync", "threads"])
def test_changed_code_does_not_wait_for_an_order_that_cannot_happen(app, queue, monkeypatch, style):
    monkeypatch.setattr(order, "_PATIENCE", 0.05 if style == "ticking" else 1000)

    def names(ctx):
        return ["gone", "a", "b", "c"] if ctx.attempt == 1 else ["c", "new", "b", "a"]

    async def changed(ctx):
        async def chain():
            return [await ctx.step(name, str, f"{name}{ctx.attempt}") for name in names(ctx)]

        ticker = asyncio.create_task(asyncio.sleep(1000 if style == "ticking" else 0))
        [values] = await asyncio.gather(chain())
        ticker.cancel()
        await ctx.wait_for("approval")
        return values

    def changed_sync(ctx):
        def chain():
            return [ctx.step(name, str, f"{name}{ctx.attempt}") for name in names(ctx)]

        with concurrent.futures.ThreadPoolExecutor() as pool:
            values = pool.submit(chain).result() if style == "threads" else chain()
        ctx.wait_for("approval")
        return values

    task = app.task("changed")(changed if style in ("async", "ticking") else changed_sync)
    assert approved(queue, task.enqueue()) == ["c1", "new2", "b1", "a1"]


def test_a_job_may_return_with_a_wait_outstanding(app, queue):
    @app.task("race")
    async def race(ctx):
        calls = [asyncio.create_task(call) for call in (ctx.wait_for("never"), ctx.step("work", str, "done"))]
        return await next(asyncio.as_completed(calls))

    handle = race.enqueue()
    queue.drain(raise_errors=True)
    assert handle.result(0) == "done"


def test_a_stand_in_follows_the_same_rules():
    async def review(ctx):
        with contextlib.suppress(surefoot.WaitTimeout):
            return await slow_then_fast(ctx), await first_of(ctx.wait_for("approve"), ctx.wait_for("reject"))

    first = AsyncStandIn(signals={"reject": 1, "approve": 2})
    assert (asyncio.run(review(first)), first.signals) == ((["fast", "slow"], (1, 1)), [("approve", 2)])
    assert asyncio.run(review(AsyncStandIn(steps=first.steps, signals={"reject": 1}))) == (["fast", "slow"], (1, 1))

    async def stuck(ctx):
        await asyncio.gather(ctx.wait_for("never"), ctx.sleep("nap", 5))

    with pytest.raises(AssertionError, match="wait for ever"):
        asyncio.run(stuck(AsyncStandIn()))
