"""Stopping one job never makes another uncertain, since no `once` is called in a shared runner."""

import signal

from tests.stops import tasks
from tests.support import effects
from tests.support.site import is_alive
from tests.support.waiting import reaches, throughout

APP = "tests.stops.tasks:app"
NO_SECOND_RUNNER = """
from tests.stops.tasks import app
from tests.support import effects

@app.lifespan
def only_once():
    effects.record("lifespan")
    if len(effects.recorded("lifespan")) > 1:
        effects.pass_gate("lifespan")
    yield
"""


def test_a_kill_makes_no_neighbour_uncertain(site):
    site.worker(app=APP)
    handles = {"sync": tasks.paying.enqueue("sync"), "async": tasks.async_paying.enqueue("async")}
    culprit = tasks.stubborn.enqueue()
    effects.await_recorded("pay", 2)
    [stubborn] = effects.await_recorded("stubborn")
    culprit.cancel()
    effects.await_recorded("ignored")
    handles["at most once"] = tasks.paying_in_company.enqueue("at most once")
    reaches(culprit, "cancelled")
    assert not is_alive(stubborn.pid)

    effects.open_gate()
    for label, handle in handles.items():
        assert (handle.result(30), handle.info().attempts) == ([label, 1], 1)
    assert sorted(paid.label for paid in effects.recorded("pay")) == sorted(handles)
    assert sorted(step.label for step in effects.recorded("prepare")) == ["async", "sync"]


def test_moved_jobs_keep_to_the_concurrency_and_reuse_their_processes(site):
    worker = site.worker("--concurrency", 2, app=APP)
    handles = [tasks.paying.enqueue(str(number)) for number in range(12)]
    effects.await_recorded("pay", 2)
    throughout(0.3, lambda: len(effects.recorded("prepare")) == 2)
    effects.open_gate()
    assert [handle.result(30)[1] for handle in handles] == [1] * 12
    assert len(worker.family()) <= 3 + 3  # with the supervisor, the forkserver and the shared runner, and one to spare


def test_a_job_moves_within_the_grace(site):
    worker = site.worker(app=APP)
    handle = tasks.paying.enqueue("late", gate="gate")
    effects.await_recorded("prepare")
    worker.signal(signal.SIGTERM)
    worker.logs("draining")
    effects.open_gate()
    assert worker.wait() == 0
    assert handle.result(0) == ["late", 1]


def test_a_job_that_waits_for_its_process_can_be_cancelled_or_given_back(site):
    (site.folder / "single.py").write_text(NO_SECOND_RUNNER)
    worker = site.worker("--grace", 0, app="single:app")
    cancelled, given_back = tasks.paying.enqueue("cancelled"), tasks.paying.enqueue("given back")
    effects.await_recorded("lifespan", 3)
    cancelled.cancel()
    reaches(cancelled, "cancelled")
    assert worker.stop() == 0

    effects.open_gate()
    site.burst(app=APP)
    assert given_back.result(0) == ["given back", 2]
    assert len(effects.recorded("prepare", label="given back")) == 1
    assert [paid.label for paid in effects.recorded("pay")] == ["given back"]
