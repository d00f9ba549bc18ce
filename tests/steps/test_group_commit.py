"""Steps of async jobs that end together share a commit."""

import asyncio

import psycopg
import pytest

from surefoot._db import steps
from surefoot._db.steps import Closing, Place
from surefoot._run.steps import group_commit

VALUES = ["nul \0", '"\\', 1.0, 10**30, {"b": 1, "a": None}, None, "é\N{ROCKET}"] * 3


async def echo(value):
    return value


def test_values_that_share_a_commit_are_replayed_as_they_were(app, queue):
    seen = []

    @app.task("agent")
    async def agent(ctx):
        seen.append(await asyncio.gather(*(ctx.step(f"step {n}", echo, value) for n, value in enumerate(VALUES))))
        await ctx.sleep("rest", 60)

    agent.enqueue()
    queue.drain(raise_errors=True)
    with psycopg.connect(queue.url) as conn:
        [(commits,)] = conn.execute("select count(distinct xmin::text) from surefoot.step where call = 'step'")
    queue.advance(60)
    queue.drain(raise_errors=True)
    assert repr(seen) == repr([VALUES] * 2)
    assert commits < len(VALUES)


@pytest.mark.parametrize("trouble", ["lost", "invalid", "cancelled"])
def test_the_trouble_of_one_reaches_no_other(app, queue, trouble):
    @app.task("agent")
    async def agent(ctx):
        run = ctx._run
        closings = [Closing(run.id, run.token, f"step {n}", str(n), 0, Place(n)) for n in range(6)]
        changes = {"lost": {"token": -1, "name": "step 3"}, "invalid": {"end": "{"}, "cancelled": {}}[trouble]
        closings[2] = closings[2]._replace(**changes)  # the first that shares, and so the one that sends
        calls = [asyncio.create_task(group_commit.close(run.pool, closing)) for closing in closings[:2]]
        await asyncio.sleep(0)
        async with group_commit._thread.group._lock:
            calls += [asyncio.create_task(group_commit.close(run.pool, closing)) for closing in closings[2:]]
            await asyncio.sleep(0)
        await asyncio.sleep(0)
        if trouble == "cancelled":
            calls[2].cancel()
        answers = await asyncio.gather(*calls, return_exceptions=True)
        assert [answer is True for answer in answers] == [n != 2 for n in range(6)]
        recorded = (await steps.load(run.pool, run.id)).steps
        assert all(recorded[f"step {n}", 0].value == str(n) for n in (0, 1, 3, 4, 5))

    handle = agent.enqueue()
    queue.drain(raise_errors=True)
    assert handle.info().state == "succeeded"
