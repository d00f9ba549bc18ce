"""Deleting jobs after `keep`, and erasing their content after `keep_content`."""

import pytest

import surefoot
from surefoot._app.manifest import task_specs
from surefoot._db import overview, runs
from surefoot._db.session import blocking
from tests.operations.tasks import HOUR, app, discreet, fleeting, forever, hourly, lingering, parent, private, usual
from tests.support.claiming import Claimant
from tests.support.waiting import until

APP = "tests.operations.tasks:app"


def later(site, hours):
    """Let time pass for the jobs that have ended, and do all the retention that is then due."""
    site.sql("update surefoot.retention_queue set at = at - make_interval(secs => %s)", hours * HOUR)
    site.sql("update surefoot.outcome set finished_at = finished_at - make_interval(secs => %s)", hours * HOUR)
    while blocking(runs.retain(app.client.database.blocking)):
        pass


def kept(site):
    return sorted(site.sql("select kind, state from surefoot.jobs"))


def stored(site):
    """The text of all that the tables hold, but for what workers publish."""
    tables = site.sql("select tablename from pg_tables where schemaname = 'surefoot'")
    skipped = {"access", "database_identity", "migration", "task", "witness"}
    return {
        table: rows
        for (table,) in tables
        if table not in skipped and (rows := site.value(f"select string_agg(t::text, ' ') from surefoot.{table} t"))
    }


def test_each_kind_is_kept_for_its_time_and_failed_and_uncertain_jobs_stay(site):
    for task in usual, hourly, forever:
        app.enqueue_many([task.job(), task.job(), task.job("fail"), task.job("doubt")])
        task.using(delay=HOUR).enqueue().cancel()
    app.enqueue("never_published").cancel()
    site.burst(app=APP)
    everything = kept(site)
    later(site, 0.9)
    assert kept(site) == everything

    def without(*kinds):
        return [job for job in everything if job[0] not in kinds or job[1] in ("failed", "uncertain")]

    later(site, 0.2)
    assert kept(site) == without("hourly")
    later(site, 30 * 24)
    assert kept(site) == without("hourly", "usual", "never_published")


def test_a_worker_deletes_in_bounded_steps_and_leaves_nothing(site):
    app.enqueue_many([hourly.job("snooze:0|ok"), hourly.using(key="k").job(), hourly.using(lock="l").job()])
    app.enqueue_many([hourly.job() for _ in range(1000)])
    parent.enqueue("usual", ["ok", "ok"], wait=True).signal("go")
    site.burst("--log-level", "warning", app=APP)
    site.sql("update surefoot.retention_queue set at = at - interval '2 h'")
    site.sql("update surefoot.outcome set finished_at = finished_at - interval '2 h'")
    assert blocking(runs.retain(app.client.database.blocking, 100))
    assert site.states()["succeeded"] > 500

    fleeting.enqueue()
    worker = site.worker(app=APP)
    until(lambda: not site.states())
    worker.stop()
    later(site, 30 * 24)
    assert stored(site) == {}


def test_a_retried_job_is_kept_from_its_last_end(site):
    handle = hourly.using(delay=HOUR).enqueue()
    handle.cancel()
    site.command("migrate", APP)
    later(site, 0.7)
    handle.retry()
    handle.cancel()
    later(site, 0.7)
    assert handle.info().state == "cancelled"
    later(site, 0.7)
    assert kept(site) == []


def test_a_key_is_free_again_and_an_open_producer_holds_up_only_its_own_job(site):
    first, _ = app.enqueue_many([hourly.using(key=key).job() for key in "ab"])
    site.burst(app=APP)
    with site.connect() as conn:
        assert hourly.using(conn=conn, key="a").enqueue() == first
        later(site, 1.1)
        assert site.sql("select key from surefoot.jobs") == [("a",)]
    later(site, 1)
    assert kept(site) == []
    assert hourly.using(key="a").enqueue() != first


def test_a_family_goes_with_its_parent_unless_a_child_needs_a_person(site):
    waiting = parent.enqueue("fleeting", ["ok"], wait=True)
    parent.enqueue("forever", ["ok"])
    parent.enqueue("hourly", ["fail|ok"])
    site.burst(app=APP)
    later(site, 1.1)
    assert kept(site) == [
        ("fleeting", "succeeded"),
        ("hourly", "failed"),
        ("parent", "succeeded"),
        ("parent", "waiting"),
    ]
    waiting.signal("go")
    app.get(site.value("select id from surefoot.jobs where state = 'failed'")).retry()
    site.burst(app=APP)
    assert waiting.result(0) == [1]
    later(site, 1.1)
    assert kept(site) == []


def test_content_is_erased_in_every_ended_state(site):
    succeeded, uncertain = private.using(key="k").enqueue("s3cret"), private.enqueue("s3cret", doubt=True)
    for handle in succeeded, uncertain:
        handle.signal("signal", "s3cret")
        handle.signal("unread", "s3cret")
    failed = discreet.enqueue("fail", "s3cret")
    cancelled = discreet.using(delay=HOUR).enqueue(label="s3cret")
    cancelled.cancel()
    site.burst(app=APP)
    later(site, 0.9)
    assert {table for table, rows in stored(site).items() if "s3cret" in rows} == {
        *("job", "outcome", "step", "signal", "event")
    }
    later(site, 0.2)
    assert "s3cret" not in str(stored(site))

    ends = {succeeded: "succeeded", uncertain: "uncertain", failed: "failed", cancelled: "cancelled"}
    for handle, state in ends.items():
        info = handle.info()
        assert (info.state, info.erased, info.payload, info.result, info.error) == (state, True, None, None, None)
        assert state in [event.state for event in handle.events()]
        for call in handle.result, lambda: handle.retry(force=True):  # noqa: B023
            with pytest.raises(surefoot.ContentExpired):
                call()
    assert failed.info().error_code == "refused"
    assert private.using(key="k").enqueue("another") == succeeded
    with pytest.raises(surefoot.ContentExpired):
        failed.signal("late", "s3cret")
    uncertain.resolve("succeeded", 1)
    assert (uncertain.info().state, uncertain.info().error_code) == ("failed", "expired")
    later(site, 2)
    assert ("discreet", "cancelled") not in kept(site)


def test_content_is_erased_even_if_that_comes_after_keep(site):
    failed = lingering.enqueue("fail")
    lingering.enqueue()
    site.burst(app=APP)
    later(site, 2)
    assert (kept(site), failed.info().erased) == ([("lingering", "failed")], False)
    later(site, 1.1)
    assert failed.info().erased


def test_a_result_is_not_erased_while_its_parent_may_read_it(site):
    handle = parent.enqueue("discreet", ["ok"], wait=True)
    site.burst(app=APP)
    later(site, 1.1)
    handle.signal("go")
    site.burst(app=APP)
    assert handle.result(0) == [1]
    later(site, 0.5)
    assert site.sql("select erased from surefoot.jobs where kind = 'discreet'") == [(True,)]


def test_a_job_that_retention_must_look_at_again_counts_once_in_the_throughput(site):
    handle = discreet.using(delay=HOUR).enqueue()
    session = app.client.database.blocking
    blocking(runs.publish(session, APP, task_specs(app), []))
    handle.cancel()
    site.sql("update surefoot.retention_queue set state = 'failed'")
    site.sql("update surefoot.outcome set state = 'failed'")
    with site.connect() as conn:
        conn.execute("select from surefoot.job for update")
        later(site, 1.1)
    later(site, 1)
    assert handle.info().erased
    assert sum(period.unsuccessful for period in blocking(overview.throughput(session, HOUR, 5))) == 1


def test_a_new_keep_content_reaches_jobs_that_failed_long_ago(site):
    handle = hourly.enqueue("fail")
    site.burst(app=APP)
    later(site, 100)
    assert "retention_queue" not in stored(site)
    specs = [spec | {"keep_content": 60} for spec in task_specs(app)]
    blocking(runs.publish(app.client.database.blocking, APP, specs, []))
    later(site, 0)
    assert handle.info().erased


def test_a_child_that_outlives_its_keep_is_erased_at_its_keep_content_even_one_set_later(site):
    for kind in "lingering", "hourly":
        parent.enqueue(kind, ["ok", "fail"])
    site.burst(app=APP)
    children = (
        "select kind from surefoot.jobs where parent_id is not null and state = 'succeeded' and erased order by 1"
    )
    later(site, 2)
    assert site.sql(children) == []
    later(site, 2)
    assert site.sql(children) == [("lingering",)]
    specs = [spec | {"keep_content": 60} for spec in task_specs(app)]
    blocking(runs.publish(app.client.database.blocking, APP, specs, []))
    later(site, 1)
    assert site.sql(children) == [("hourly",), ("lingering",)]


def test_a_signal_that_commits_after_the_erasure_goes_too(site):
    handle = discreet.enqueue("fail")
    site.burst(app=APP)
    with site.connect() as conn:
        conn.execute("""select surefoot.signal(%s, 'late', '"s3cret"')""", [handle.id])
        later(site, 1.1)
    site.sql("select surefoot.advance()")
    assert "s3cret" not in str(stored(site))


def test_a_look_for_due_jobs_reads_none_that_are_not(site):
    """With one kind and state, the planner finds the index by time as good as the one by kind."""
    site.sql(
        "insert into surefoot.retention_queue (at, state, kind, ids) select now() - (30000 - n) * interval '1 s',"
        " 'succeeded', 'usual', array[gen_random_uuid()] from generate_series(1, 20000) n"
    )
    site.sql("analyze surefoot.retention_queue")
    with site.connect(autocommit=True) as conn:
        assert Claimant(conn, app).pages_read(lambda: conn.execute("select surefoot.retain(5000)")) < 200
    assert site.value("select count(*) from surefoot.retention_queue") == 20_000
