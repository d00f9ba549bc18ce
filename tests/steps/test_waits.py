"""`sleep`, `wait_for` and signals."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.steps import tasks
from tests.steps.tasks import pipeline, pipelines
from tests.support import effects
from tests.support.leases import kill_and_expire
from tests.support.waiting import reaches, until

APP = {"app": "tests.steps.tasks:app"}
each_style = pytest.mark.parametrize("task", pipelines.values(), ids=pipelines)


@each_style
def test_a_sleep_outlasts_its_worker(site, task):
    handle = task.enqueue(["step a", "sleep nap 600", "step b"])
    site.burst(**APP)
    assert handle.info().reason == "sleep"
    site.sql("update surefoot.step set wake_at = wake_at - interval '599 s'")
    site.sql("update surefoot.timer set at = at - interval '599 s'")
    site.worker(**APP)
    assert handle.result(30) == ["a", "b"]
    a, b = effects.recorded("enter")
    assert b.at - a.at >= 1


def test_a_waiting_job_holds_its_lock_but_no_slot_or_permit(site):
    waiting = [tasks.limited_pipeline.using(lock=str(i)).enqueue(["wait go"]) for i in range(20)]
    follower = pipeline.using(lock="0").enqueue([])
    site.worker("--concurrency", 1, **APP)
    site.await_states(waiting=20, queued=1)
    assert (waiting[0].info().reason, follower.info().reason) == ("signal", "lock")
    waiting[0].signal("go", "yes")
    assert (waiting[0].result(30), follower.result(30)) == (["yes"], [])
    assert waiting[1].cancel()
    assert waiting[1].info().state == "cancelled"


@each_style
def test_a_task_that_swallows_its_suspension_cannot_get_past_it(site, task):
    handle = task.enqueue(["catch wait go", "catch step after", "catch sleep nap 0"])
    site.burst(**APP)
    assert (handle.info().state, effects.recorded("enter")) == ("waiting", [])
    handle.signal("go", 1)
    site.burst(**APP)
    assert handle.result(0) == [1, "after"]


def test_signals_are_taken_in_order_whenever_they_came(site):
    handle = pipeline.enqueue(["wait n", "wait n", "wait n", "number other"])
    handle.signal("other", "7")
    handle.signal("n", {"first": "\0"})
    site.burst(**APP)
    assert site.value("select surefoot.signal(%s, 'n', '[2]')", handle.id)
    assert site.value("select surefoot.signal(%s, 'n')", handle.id)
    site.burst(**APP)
    assert handle.result(0) == [{"first": "\0"}, [2], None, 7]
    assert not handle.signal("n")


def test_a_signal_of_the_wrong_type_names_itself(site):
    handle = pipeline.enqueue(["number n"])
    handle.signal("n", "seven")
    site.burst(**APP)
    assert handle.info().error_code == "bad_payload"
    assert "signal 'n'" in handle.info().error


def test_timeouts_replay_as_they_happened_and_null_is_no_timeout(site):
    handle = pipeline.enqueue(["wait s 1", "wait s 1", "first gate", "wait s 1", "wait s"])
    worker = site.worker(**APP)
    effects.await_recorded("first")
    kill_and_expire(worker, site.sql)
    site.worker(**APP)
    effects.await_recorded("timeout", seen=3)
    until(lambda: site.value("select count(*) from surefoot.step") == 4)
    handle.signal("s", None)
    assert handle.result(30) == ["timed out"] * 3 + [None]


def test_a_signal_between_the_check_and_the_suspension_wakes_the_job(site):
    handle = pipeline.enqueue(["catch wait go", "first gate"])
    site.worker(**APP)
    effects.await_recorded("first")
    handle.signal("go", 1)
    until(lambda: site.value("select count(*) from surefoot.timer") == 0)  # rung while the job still ran
    effects.open_gate()
    assert handle.result(30) == [1]


def test_a_signal_in_an_open_transaction_holds_no_worker_up(site):
    handle = pipeline.enqueue(["wait go"])
    with site.connect() as conn:
        conn.execute("select surefoot.signal(%s, 'go', '1')", [handle.id])
        site.worker(**APP)
        reaches(handle, "waiting")
    assert handle.result(30) == [1]


def test_hundreds_of_races_between_signal_and_timeout_each_resolve_once(site):
    site.workers(2, **APP)

    def race(seed):
        handle = pipelines["async"].enqueue(["wait s 0.1", "wait s"])
        time.sleep(random.Random(seed).uniform(0, 0.25))
        handle.signal("s", "first")
        handle.signal("s", "second")
        return handle

    with ThreadPoolExecutor(16) as pool:
        handles = list(pool.map(race, range(300)))
    site.await_states(succeeded=300)
    assert {tuple(handle.info().result) for handle in handles} <= {("first", "second"), ("timed out", "first")}


def test_each_of_two_concurrent_waits_for_one_name_has_its_own_timeout(site):
    handle = tasks.two_waits.enqueue()
    site.worker(**APP)
    effects.await_recorded("timeout")
    handle.signal("s", 1)
    assert handle.result(30) == ["timed out", 1]
