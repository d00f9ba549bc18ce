"""Following and changing a job."""

import asyncio
import time
import uuid
from types import SimpleNamespace

import pytest

import surefoot
from surefoot._db import watcher
from tests.support import tasks
from tests.support.tasks import add, app, plain
from tests.support.waiting import until


def test_a_queued_job_is_cancelled_wherever_it_waits(site):
    handles = [add.using(**options).enqueue(1) for options in ({}, {"delay": 60}, {"lock": "l"}, {"tenant": "t"})]
    handles.append(surefoot.App().enqueue("add"))
    assert [handle.cancel() for handle in handles] == [True] * 5
    assert not handles[0].cancel()
    site.burst()
    assert site.states() == {"cancelled": 5}
    with pytest.raises(surefoot.JobFailed, match="is cancelled") as raised:
        handles[0].result()
    assert raised.value.state is surefoot.State.CANCELLED
    handles[0].retry()
    site.burst()
    assert handles[0].result(0) == 2


def test_cancels_that_race_with_workers_end_each_job_once(site):
    site.workers(2)
    handles = app.enqueue_many([tasks.aplain.using(delay=i / 300).job("raise|sleep:0.01", str(i)) for i in range(300)])
    accepted = [handle.cancel() for handle in handles]
    for handle, cancelled in zip(handles, accepted, strict=True):
        ends = [event.state for event in handle.events() if event.state.ended]
        assert ends in (["succeeded"], ["cancelled"]) if cancelled else ends == ["succeeded"]


def test_retry_gives_fresh_attempts_and_the_count_keeps_rising(site):
    handle = plain.enqueue("raise|raise|raise|raise|raise|ok")
    site.burst()
    assert handle.info().state == "failed"
    handle.retry()
    site.burst()
    assert (handle.result(0), handle.info().error) == (6, None)
    with pytest.raises(surefoot.WrongState, match="is succeeded"):
        handle.retry(force=True)


def test_an_uncertain_job_waits_for_a_person(site):
    done, undone, again = (tasks.scripted["at_most_once", "sync"].enqueue("raise|ok") for _ in range(3))
    site.burst()
    with pytest.raises(surefoot.WrongState, match="force"):
        again.retry()
    assert not again.cancel()
    done.resolve("succeeded", result=42)
    for result in 42, 0, "":
        with pytest.raises(surefoot.InvalidInput, match="a failed job has no result"):
            undone.resolve("failed", result=result)
    undone.resolve("failed")
    again.retry(force=True)
    site.burst()
    assert (done.result(0), undone.info().state, again.result(0)) == (42, "failed", 2)
    with pytest.raises(surefoot.WrongState, match="only an uncertain job"):
        done.resolve("failed")
    with pytest.raises(surefoot.InvalidInput, match="verdict"):
        done.resolve("done")


def test_deleting_an_ended_job_leaves_nothing(site):
    handle = plain.using(key="k", lock="l").enqueue("raise|ok")
    with pytest.raises(surefoot.WrongState, match="cancel it first"):
        handle.delete()
    site.burst()
    handle.delete()
    for table in "job", "job_name", "outcome", "event", "lock_holder":
        assert site.value(f"select count(*) from surefoot.{table}") == 0


CALLS = [
    ("info", ()),
    ("result", (0,)),
    ("cancel", ()),
    ("retry", ()),
    ("resolve", ("failed",)),
    ("signal", ("go",)),
    ("delete", ()),
]


def test_a_handle_reaches_no_job_outside_its_tenant(site):
    job_id = add.using(tenant="acme").enqueue(1).id
    for handle in app.get(job_id, tenant="other"), app.get(job_id, tenant=None), app.get(uuid.uuid4()):
        for name, arguments in CALLS:
            with pytest.raises(surefoot.JobNotFound):
                getattr(handle, name)(*arguments)
            with pytest.raises(surefoot.JobNotFound):
                asyncio.run(getattr(handle, f"a{name}")(*arguments))
        with pytest.raises(surefoot.JobNotFound):
            next(handle.events())
    assert app.get(str(job_id), tenant="acme").info().state == app.get(job_id).info().state == "queued"
    with pytest.raises(surefoot.InvalidInput, match="a UUID"):
        app.get("7")


def test_a_wait_that_times_out_leaves_the_job_alone(site):
    handle = add.enqueue(1)
    for wait in lambda: handle.result(0), lambda: asyncio.run(handle.aresult(0.05)):
        with pytest.raises(TimeoutError, match="it carries on"):
            wait()
    assert handle.info().state == "queued"


def test_thousands_of_waiters_share_their_queries(site, monkeypatch):
    handles = app.enqueue_many([tasks.echo.job(1)] * 3000)
    pool, queries = app.client.database.blocking, []
    fetch = pool.fetch
    monkeypatch.setattr(pool, "fetch", lambda *query: queries.append(query) or fetch(*query))

    async def wait_for_all():
        waiting = asyncio.gather(*[handle.aresult(100) for handle in handles])
        await asyncio.sleep(0)  # they have all joined
        queries.clear()
        began = time.monotonic()
        await asyncio.to_thread(until, lambda: len(queries) > 15)
        assert len(queries) < 12 + 4 * (time.monotonic() - began)  # a few quick ones, and then four a second
        await asyncio.to_thread(site.worker)
        return await waiting

    assert asyncio.run(wait_for_all()) == [1] * 3000
    assert len(queries) < 600


def test_waiting_on_a_database_that_was_never_there_fails():
    with pytest.raises(surefoot.DatabaseUnavailable):
        surefoot.App("postgresql:///x?host=/nonexistent").get(uuid.uuid4()).result()


def test_reading_results_that_are_there_sits_out_no_pause(site, monkeypatch):
    handles = [app.enqueue("unknown") for _ in range(3)]
    assert all(handle.cancel() for handle in handles)
    pauses = []
    monkeypatch.setattr(watcher, "time", SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append))
    for handle in handles:
        with pytest.raises(surefoot.JobFailed):
            handle.result(30)
    assert pauses == []
