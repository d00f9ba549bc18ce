"""`step` and `once`."""

import time

import pytest

import surefoot
from tests.steps import tasks
from tests.steps.tasks import pipeline, pipelines
from tests.support import effects
from tests.support.leases import kill_and_expire
from tests.support.proxy import Proxy
from tests.support.waiting import reaches

APP = {"app": "tests.steps.tasks:app"}
RESOLVED = {"name": "resolved", "day": "2030-01-02"}
each_style = pytest.mark.parametrize("task", pipelines.values(), ids=pipelines)


def entered():
    return [entry.name for entry in effects.recorded("enter")]


def end_of(handle):
    info = handle.info()
    return info.state, info.error_code


@each_style
def test_a_retry_resumes_after_the_last_finished_step(site, task):
    handle = task.enqueue(["key k", "step a", "once b", "step c raise", "first raise", "step d", "key other"])
    site.burst(**APP)
    assert (handle.result(0), entered()) == (["a", "b", "c", "d"], ["a", "b", "c", "c", "d"])
    keys = [entry.key for entry in effects.recorded("key")]
    assert set(keys[:-1]) == {keys[0]} != {keys[-1]}
    assert len(keys) > 3


@pytest.mark.parametrize("place", ["before", "inside", "after"])
@pytest.mark.parametrize("victim", ["a", "b", "c"])
def test_killing_the_worker_around_each_step_repeats_nothing_that_finished(site, victim, place):
    calls = []
    for how, name in ("step", "a"), ("once", "b"), ("step", "c"):
        here = place if name == victim else None
        calls += ["first gate"] * (here == "before")
        calls += [f"{how} {name} {'gate' if here == 'inside' else 'ok'}"]
        calls += ["first gate"] * (here == "after")
    handle = pipeline.enqueue(calls)
    worker = site.worker(**APP)
    effects.await_recorded("enter", name=victim) if place == "inside" else effects.await_recorded("first")
    kill_and_expire(worker, site.sql)
    site.burst(**APP)

    if (victim, place) == ("b", "inside"):
        assert (end_of(handle), entered()) == (("uncertain", "lost"), ["a", "b"])
        handle.resolve("succeeded", result=RESOLVED)
        site.burst(**APP)
        assert (handle.result(0), entered()) == (["a", "resolved", "c"], ["a", "b", "c"])
    else:
        assert handle.result(0) == ["a", "b", "c"]
        assert entered() == sorted(["a", "b", "c"] + [victim] * (place == "inside"))


@each_style
def test_how_a_once_call_ends_decides_the_job(site, task):
    cases = {
        "once a raise": ("uncertain", "error"),
        "catch once b raise": ("uncertain", "error"),
        "catch once c doubt": ("uncertain", "no_answer"),
        "catch once d unstorable": ("uncertain", "bad_result"),
        "once e fail": ("failed", "refused"),
        "catch once f fail": ("succeeded", None),
        "once g snooze:0": ("succeeded", None),
        "once h busy": ("succeeded", None),
    }
    handles = [task.enqueue([call, f"step after-{i}"]) for i, call in enumerate(cases)]
    site.burst(**APP)
    assert [end_of(handle) for handle in handles] == list(cases.values())
    assert sorted(entered()) == ["a", "after-5", "after-6", "after-7", "b", "c", "d", "e", "f", "g", "g", "h", "h"]
    assert "secret error of b" in handles[1].info().error


@pytest.mark.parametrize("how", ["timeout", "cancel", "shutdown"])
def test_stopping_a_run_inside_once_makes_it_uncertain(site, how):
    handle = (tasks.hasty_pipeline if how == "timeout" else pipeline).enqueue(["once a gate"])
    worker = site.worker("--grace", 0, **APP)
    effects.await_recorded("enter")
    {"timeout": lambda: None, "cancel": handle.cancel, "shutdown": worker.stop}[how]()
    assert reaches(handle, "uncertain").error_code == ("timeout" if how == "timeout" else "interrupted")


def test_a_neighbours_crash_spares_a_once(site):
    shared, alone = pipeline.enqueue(["once a gate"]), tasks.isolated_pipeline.enqueue(["once b gate"])
    site.worker(**APP)
    effects.await_recorded("enter", 2)
    assert pipeline.enqueue(["first kill"]).result(30) == []
    effects.open_gate()
    assert (shared.result(30), alone.result(30)) == (["a"], ["b"])


def test_only_force_enters_a_once_function_again(site):
    handle = pipeline.enqueue(["step a", "once b raise"])
    site.burst(**APP)
    handle.retry(force=True)
    site.burst(**APP)
    assert (handle.result(0), entered()) == (["a", "b"], ["a", "b", "b"])


@pytest.mark.parametrize("late_call", ["step late", "once late", "gather late ok", "sleep late 60"])
def test_a_worker_presumed_dead_records_nothing(site, late_call):
    handle = pipeline.enqueue(["do gate:old", f"catch {late_call}", "do ok"])
    old = site.worker("--lease", 1, **APP)
    effects.await_recorded("do")
    old.freeze()
    site.sql("""update surefoot.job set payload = '{"calls": ["do gate:new"]}'""")
    site.worker(**APP)
    effects.await_recorded("do", 2)
    effects.open_gate("old")
    for process in old.family()[1:]:  # the runner wakes first, so nothing tells it to stop but the database
        process.resume()
    if late_call != "once late":  # that one waits for the lease
        effects.await_recorded("do", action="ok")
    old.thaw()
    old.logs(f"job {handle.id} ended outcome=stale")
    assert site.sql("select name from surefoot.step") == []
    assert site.states() == {"running": 1}
    assert entered() == ["late"] * (late_call == "step late")


def test_a_once_value_that_comes_late_settles_the_doubt(site):
    handle = pipeline.enqueue(["once a gate", "step b"])
    with Proxy(site.postgres.port) as proxy:
        site.worker("--lease", 3, url=proxy.url(site.database), **APP)
        effects.await_recorded("enter")
        proxy.blackhole()
        effects.open_gate()  # the call ends in time, but its value is held up
        site.worker(**APP)
        reaches(handle, "uncertain")
        proxy.heal()
        proxy.cut()
        assert (reaches(handle, "succeeded").result, entered()) == (["a", "b"], ["a", "b"])


def test_a_value_that_was_paid_for_outlasts_an_outage(private_site):
    handle = pipeline.enqueue(["once a gate"])
    private_site.worker(**APP)
    effects.await_recorded("enter")
    private_site.restart_database(lambda: (effects.open_gate(), time.sleep(1)))
    assert (handle.result(30), handle.info().attempts) == (["a"], 1)


def test_steps_are_matched_by_name_so_a_deploy_may_add_one(site):
    handle = pipeline.enqueue(["step a", "step c", "wait go"])
    site.burst(**APP)
    site.sql("""update surefoot.job set payload = '{"calls": ["step b", "step c", "once a", "wait go"]}'""")
    handle.signal("go", 1)
    site.burst(**APP)
    assert (handle.result(0), entered()) == (["b", "c", "a", 1], ["a", "c", "b"])


def test_async_steps_run_concurrently(site):
    handle = tasks.concurrent.enqueue()
    site.worker(**APP)
    effects.await_recorded("enter", 3)
    effects.open_gate()
    assert handle.result(30) == ["a", "b", "c"]


@pytest.mark.parametrize("grouped", [False, True])
def test_a_branch_that_waits_lets_the_others_get_on_first(site, grouped):
    handle = tasks.branches.enqueue(grouped)
    site.worker(**APP)
    effects.await_recorded("enter")
    effects.open_gate()
    assert (handle.result(30), entered()) == ([42, True], ["a", "b"])


@each_style
def test_a_misuse_fails_the_job_at_once_and_says_what_to_change(site, task):
    cases = {
        ("step a", "catch step a"): "already used in this run: make it unique",
        ("step b", "sleep b 1"): "already used",
        ("catch step c unstorable",): "step 'c': its value: Input should be",
        ("sleep d -1",): "must be seconds",
        ("step " + "x" * 201,): "1 to 200 characters",
        ("spawn e key k",): "cannot have key or coalesce",
        ("spawn f tenant other",): "parent's tenant",
        ("spawn g lock l",): "a lock that its ancestor holds",
    }
    handles = [task.using(lock="l").enqueue(list(calls)) for calls in cases]
    handles += [other.enqueue(["step a"]) for other in tasks.other_guarantees] + [tasks.nested.enqueue()]
    messages = [*cases.values(), *["needs guarantee='at_least_once'"] * 2, "cannot be inside step 'outer'"]
    site.burst(**APP)
    for handle, message in zip(handles, messages, strict=True):
        info = handle.info()
        assert (info.state, info.attempts) == ("failed", 1)
        assert message in info.error
    with pytest.raises(surefoot.JobFailed, match="bad_result"):
        handles[2].result()
