"""Streams from real workers."""

import asyncio
import json
from itertools import islice

from tests.streams import tasks
from tests.streams.reading import shown, values
from tests.support import effects
from tests.support.leases import kill_and_expire
from tests.support.waiting import until

APP = {"app": "tests.streams.tasks:app"}


def test_a_reader_loses_nothing_when_the_worker_is_killed_in_mid_stream(site):
    handle, worker = tasks.answer.enqueue(), site.worker(**APP)
    reader = handle.stream("out")
    chunks = list(islice(reader, 20))
    kill_and_expire(worker, site.sql)
    site.worker(**APP)
    chunks += reader
    assert [chunk.value for chunk in chunks] == [*range(20), *range(10, 31)]
    assert [chunk.position for chunk in chunks if chunk.restart] == [21]
    assert shown(chunks) == list(range(31))
    assert list(handle.stream("out", after=15)) == chunks[15:]

    moved = tasks.pay.enqueue()
    assert values(moved) == ["before", "inside", "after"]
    assert len({run.pid for run in effects.recorded("run")}) == 2

    lines = site.command("watch", str(handle.id), "--stream", "out", "--json").stdout.splitlines()
    assert json.loads(lines[20]) == {"value": 10, "position": 21, "restart": True, "discards": list(range(11, 21))}
    assert site.command("watch", str(moved.id), "--stream", "out").stdout == '"before"\n"inside"\n"after"\n'


def test_many_jobs_and_readers_share_a_few_connections(site):
    handles = tasks.app.enqueue_many([tasks.chatter.job(20)] * 200)
    site.worker("--concurrency=200", "--processes=1", **APP)
    until(lambda: site.value("select count(*) from surefoot.chunks") == 200)
    effects.open_gate()

    async def read(handle):
        return [chunk.value async for chunk in handle.astream("out")]

    async def read_all():
        return await asyncio.gather(*map(read, handles))

    assert asyncio.run(read_all()) == [list(range(20))] * 200
    assert site.value("select count(*) from pg_stat_activity where datname = current_database()") < 16
    assert site.value("select count(distinct stored_at) from surefoot.chunks") < 1000


def test_chunks_outlast_an_outage(private_site):
    handle = tasks.chatter.enqueue(50)
    private_site.worker(**APP)
    reader = handle.stream("out")
    chunks = [next(reader)]

    def emit_the_rest():
        effects.open_gate()
        effects.await_recorded("emitted")

    private_site.restart_database(emit_the_rest)
    assert [chunk.value for chunk in (*chunks, *reader)] == list(range(50))
