"""`progress` and `events`."""

import asyncio

import pytest

from surefoot.testing import StandIn
from tests.steps import tasks
from tests.steps.tasks import counting, pipeline
from tests.support import effects
from tests.support.waiting import until

APP = {"app": "tests.steps.tasks:app"}


@pytest.mark.parametrize("task", [counting, tasks.counting_in_transaction])
def test_progress_is_throttled_and_its_last_value_lands(site, task):
    handle = task.enqueue(300_000)
    site.burst(**APP)
    info = handle.info()
    assert (info.progress["done"], info.progress["total"]) == (300_000, 300_000)
    reports = [event.progress["done"] for event in handle.events() if event.progress]
    assert reports == sorted(reports)
    assert len(reports) <= 3 + 5 * (info.finished_at - info.started_at).total_seconds()


def test_the_last_value_lands_while_the_job_runs_on_and_when_it_fails(site):
    handle = counting.enqueue(1000, "gate fail")
    site.worker(**APP)
    until(lambda: handle.info().progress == {"done": 1000, "total": 1000, "message": "item 1000\0"})
    effects.open_gate()
    assert [event.state for event in handle.events()][-1] == "failed"
    assert handle.info().progress["done"] == 1000


def test_a_long_message_is_visibly_cut():
    ctx = StandIn()
    ctx.progress(1, message="x" * 1000)
    ctx.progress(2, message="x" * 1001)
    assert [message for *_, message in ctx.progress_reports] == ["x" * 1000, "x" * 999 + "…"]


def test_events_stream_live_in_order_and_resume_from_any_position(site):
    handle = pipeline.enqueue(["first raise", "wait go", "do gate"])
    site.worker(**APP)
    live = []
    for event in handle.events():
        live.append(event)
        if event.state == "waiting":
            handle.signal("go")
        if (event.state, event.attempt) == ("running", 3):
            effects.open_gate()
    assert [event.state for event in live] == [
        *["queued", "running"],
        *["queued", "running", "waiting"],
        *["queued", "running", "succeeded"],
    ]
    assert list(handle.events()) == live
    for seen, event in enumerate(live, 1):
        assert list(handle.events(after=event.position)) == live[seen:]

    async def read():
        return [event async for event in handle.aevents(after=live[0].position)]

    assert asyncio.run(read()) == live[1:]


def test_a_job_that_simply_succeeds_has_a_story_but_stores_no_event(site):
    handle = tasks.double.enqueue(1)
    site.burst(**APP)
    assert [(event.state, event.attempt) for event in handle.events()] == [
        ("queued", 0),
        ("running", 1),
        ("succeeded", 1),
    ]
    assert site.value("select count(*) from surefoot.event") == 0
