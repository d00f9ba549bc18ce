"""`gather`."""

import pytest

import surefoot
from tests.steps import tasks
from tests.steps.tasks import app, pipeline, pipelines
from tests.support import effects
from tests.support.leases import freeze_and_expire, kill_and_expire
from tests.support.waiting import reaches, throughout, until

APP = {"app": "tests.steps.tasks:app"}


def children(site, parent):
    return [
        app.get(child)
        for (child,) in site.sql("select id from surefoot.jobs where parent_id = %s order by id", parent.id)
    ]


@pytest.mark.parametrize("task", pipelines.values(), ids=pipelines)
def test_results_come_in_order_and_children_are_in_the_parents_tenant(site, task):
    parent = task.using(tenant="acme").enqueue(["gather none", "gather g sleep:0.2 raise|ok ok"])
    site.burst(**APP)
    assert (parent.result(0), parent.info().attempts) == ([[], [1, 2, 1]], 2)
    assert {start.tenant for start in effects.recorded("start")} == {"acme"}


def test_the_parent_resumes_once_though_children_end_together_and_one_runs_twice(site):
    parent = pipeline.enqueue(["gather g " + "gate " * 20])
    frozen = site.worker("--queue", "default=1", **APP)  # with a cap it claims nothing ahead
    effects.await_recorded("start")
    site.await_states(waiting=1, running=1, queued=19)
    freeze_and_expire(frozen, site.sql)
    site.workers(2, **APP)
    effects.await_recorded("start", 21)
    assert parent.info().reason == "children"
    effects.open_gate()
    frozen.thaw()
    assert (parent.result(30), parent.info().attempts) == ([[2] + [1] * 19], 2)


def test_the_first_unsuccessful_child_is_raised_once_all_have_ended(site):
    parent = pipeline.enqueue(["gather g ok fail|ok doubt"])
    site.burst(**APP)
    _, failed, uncertain = children(site, parent)
    assert parent.info().state == "waiting"
    uncertain.resolve("succeeded", 7)
    site.burst(**APP)
    assert f"job {failed.id} is failed (refused)" in reaches(parent, "failed").error

    failed.retry()
    parent.retry()
    site.burst(**APP)
    assert parent.result(0) == [[1, 2, 7]]


def test_a_failure_that_was_caught_replays_the_same(site):
    parent = pipeline.enqueue(["catch gather g fail|ok", "wait go"])
    site.burst(**APP)
    children(site, parent)[0].retry()
    site.burst(**APP)
    parent.signal("go", 1)
    site.burst(**APP)
    assert parent.result(0) == [1]


def test_each_child_exists_once_though_the_worker_dies_while_spawning(site):
    count = 100_000
    site.sql(
        "create function hold() returns trigger language plpgsql as $$ begin"
        "  perform pg_advisory_xact_lock_shared(1); return new; end $$;"
        f"create trigger hold before insert on surefoot.child for each row when (new.position = {count // 2})"
        "  execute function hold()"
    )
    parent = tasks.fan_out.enqueue(count)
    with site.connect(autocommit=True) as holder:
        holder.execute("select pg_advisory_lock(1)")
        worker = site.worker(**APP)
        until(lambda: site.value("select count(*) from pg_stat_activity where wait_event = 'advisory'"), 60)
        kill_and_expire(worker, site.sql)
    site.burst("--log-level", "warning", **APP)
    assert (parent.result(0), site.states()) == (count, {"succeeded": count + 1})


@pytest.mark.parametrize("grandchildren", [1, 70, 200])
def test_no_descendant_escapes_a_cancel(site, grandchildren):
    site.workers(2, **APP)
    parent = tasks.tree.enqueue(0)
    until(lambda: site.value("select count(*) from surefoot.outcome") >= grandchildren)
    assert parent.cancel()
    count = site.value("select count(*) from surefoot.job")
    until(lambda: site.states().keys() <= {"succeeded", "cancelled"})
    throughout(0.5, lambda: site.value("select count(*) from surefoot.job") == count)
    assert site.sql("select distinct state from surefoot.jobs where kind = 'tree'") == [("cancelled",)]


def test_a_cancelled_family_can_be_retried_as_one(site):
    parent = pipeline.enqueue(["gather g ok snooze:60|ok"])
    site.burst(**APP)
    parent.cancel()
    parent.retry()
    site.burst(**APP)
    assert parent.result(0) == [[1, 2]]


@pytest.mark.parametrize("told", [False, True])
def test_a_retry_takes_back_the_cancel_of_a_child_that_is_still_stopping(site, told):
    worker = site.worker(**APP)
    parent = pipeline.enqueue(["gather g stray_task|ok"])
    effects.await_recorded("start", label="g0")
    reaches(parent, "waiting")
    if not told:
        worker.freeze()
    parent.cancel()
    if told:
        effects.await_recorded("told to stop")
        worker.freeze()
    parent.retry()
    worker.thaw()
    effects.open_gate()
    assert parent.result(30) == [[2 if told else 1]]


def test_a_retry_takes_back_the_cancel_of_an_uncertain_child(site):
    site.worker(**APP)
    parent = tasks.delegate.enqueue(["once pay raise"])
    [child] = until(lambda: children(site, parent))
    reaches(child, "uncertain")
    reaches(parent, "waiting")
    parent.cancel()
    parent.retry()
    child.resolve("succeeded", {"name": "resolved", "day": "2030-01-02"})
    assert parent.result(30) == [["resolved"]]


def test_children_are_kept_as_long_as_their_parent(site):
    parent = pipeline.enqueue(["step a", "gather g ok ok"])
    site.burst(**APP)
    with pytest.raises(surefoot.WrongState, match=f"delete job {parent.id}"):
        children(site, parent)[0].delete()
    parent.delete()
    for table in "job", "outcome", "child", "step", "event":
        assert site.value(f"select count(*) from surefoot.{table}") == 0


def test_a_child_that_is_retried_while_its_parent_looks_is_waited_for(site):
    parent = pipeline.enqueue(["gather g fail|snooze:600"])
    site.sql(
        "create function hold() returns trigger language plpgsql as $$ begin"
        "  perform pg_advisory_xact_lock_shared(1); return new; end $$;"
        "create trigger hold before update on surefoot.step for each row"
        "  when (old.open_child = 7) execute function hold();"
        "create function mark() returns trigger language plpgsql as $$ begin"
        "  update surefoot.step set open_child = 7; return null; end $$;"
        "create trigger mark after delete on surefoot.waiting for each row execute function mark()"
    )
    with site.connect(autocommit=True) as holder:  # stops the resumed parent just after it has seen every child ended
        holder.execute("select pg_advisory_lock(1)")
        site.worker(**APP)
        until(lambda: site.value("select count(*) from pg_stat_activity where wait_event = 'advisory'"))
        children(site, parent)[0].retry()
    assert reaches(parent, "waiting").attempts == 2
