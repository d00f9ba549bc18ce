"""Locks and coalescing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.flow.tasks import app, free, free_sync, most_at_once, slow_retry, spans
from tests.support import effects
from tests.support.claiming import Claimant
from tests.support.leases import kill_and_expire
from tests.support.site import is_alive
from tests.support.waiting import reaches, until

APP = {"app": "tests.flow.tasks:app"}


def labels():
    return [start.label for start in effects.recorded("start")]


def test_a_locks_jobs_run_in_order_and_only_a_retry_holds_it_up(site):
    scripts = {3: "raise|gate", 5: "fail"}
    jobs = [
        (slow_retry if i == 3 else (free, free_sync)[i % 2])
        .using(lock="a", delay=7 * 86400 if i == 9 else None, priority=i)
        .job(scripts.get(i, "ok"), f"a{i}")
        for i in range(100)
    ]
    handles = app.enqueue_many(jobs)
    handles[7].cancel()
    others = app.enqueue_many([free.using(lock="b").job(label=f"b{i}") for i in range(100)])
    site.workers(2, **APP)

    others[-1].result(60)
    effects.await_recorded("start", 2, label="a3")
    assert (handles[4].info().reason, handles[9].info().reason) == ("lock", "time")
    effects.open_gate()
    handles[-1].result(60)
    expected = [0, 1, 2, 3, 3, 4, 5, 6, 8, *range(10, 100)]
    assert [label for label in labels() if label[0] == "a"] == [f"a{i}" for i in expected]
    assert [label for label in labels() if label[0] == "b"] == [f"b{i}" for i in range(100)]
    assert [most_at_once(run for run in spans() if run.label[0] == lock) for lock in "ab"] == [1, 1]


def test_a_lock_is_per_tenant_and_holds_for_jobs_from_sql(site):
    site.worker(**APP)
    for tenant in None, "a", "b":
        free.using(lock="l", tenant=tenant).enqueue("gate")
    effects.await_recorded("start", 3)
    blocked = app.get(site.value("select surefoot.enqueue('free', lock => 'l', tenant => 'a')"))
    free.enqueue().result(30)
    assert (blocked.info().state, blocked.info().reason) == ("queued", "lock")
    effects.open_gate()
    assert blocked.result(30) == 1


def test_an_uncertain_job_gives_up_the_lock_and_a_retry_joins_the_back(site):
    site.worker(**APP)
    first, _, last = app.enqueue_many(
        [free.using(lock="l").job(*job) for job in (("doubt|ok", "1"), ("gate", "2"), ("ok", "3"))]
    )
    effects.await_recorded("start", label="2")
    first.retry(force=True)
    effects.open_gate()
    assert (first.result(30), last.result(30), labels()) == (2, 1, ["1", "2", "3", "1"])


def test_a_lock_is_kept_through_a_crash(site):
    handles = app.enqueue_many([free.using(lock="l").job("gate|ok", "1"), free.using(lock="l").job("ok", "2")])
    dead = site.worker(**APP)
    effects.await_recorded("start")
    kill_and_expire(dead, site.sql)
    site.worker(**APP)
    assert (handles[1].result(30), labels()) == (1, ["1", "1", "2"])


@pytest.mark.parametrize("fate", ["cancelled", "expired"])
def test_a_holder_that_never_runs_passes_the_lock_on(site, fate):
    site.worker(**APP)
    holder = app.enqueue("unknown", lock="l", expires=1 if fate == "expired" else None)
    follower = free.using(lock="l").enqueue()
    if fate == "cancelled":
        until(lambda: site.value("select count(*) from surefoot.lock_holder"))
        holder.cancel()
    assert follower.result(30) == 1
    assert holder.info().finished_at < follower.info().started_at


def test_a_cancelled_run_keeps_the_lock_until_it_has_stopped(site):
    site.worker(**APP)
    stuck = free.using(lock="l").enqueue("block:600")
    [start] = effects.await_recorded("start")
    free.using(lock="l").enqueue("gate")
    stuck.cancel()
    effects.await_recorded("start", 2)
    assert not is_alive(start.pid)


def test_coalescing_takes_the_new_arguments_and_keeps_the_time(site):
    first = free.using(coalesce="c", delay=3600).enqueue(label="1")
    run_at = first.info().run_at
    assert free.using(coalesce="c").enqueue(label="2") == first
    assert app.enqueue_many([free.using(coalesce="c").job(label=label) for label in "34"]) == [first] * 2
    assert first.info().payload == {"label": "4"}
    assert site.value("""select surefoot.enqueue('free', '{"label": "5"}', coalesce_on => 'c')""") == first.id
    assert (first.info().payload, first.info().run_at) == ({"label": "5"}, run_at)
    others = [free.using(coalesce="c", tenant="t"), free_sync.using(coalesce="c"), free.using(key="c")]
    assert len({first, *[call.enqueue() for call in others]}) == 4
    first.cancel()
    assert free.using(coalesce="c").enqueue() != first


def test_many_requests_during_a_run_give_exactly_one_more(site):
    site.workers(2, **APP)
    sync = free.using(lock="source", coalesce="source")
    running = sync.enqueue("gate", "first")
    effects.await_recorded("start")
    with ThreadPoolExecutor(10) as pool:
        [follower] = set(pool.map(lambda _: sync.enqueue(label="again"), range(10)))
    assert follower != running
    effects.open_gate()
    assert (follower.result(30), labels()) == (1, ["first", "again"])


@pytest.mark.parametrize("options", [{}, {"lock": "l"}, {"delay": 0.001}])
@pytest.mark.parametrize(("end", "label"), [("commit", "new"), ("rollback", "old")])
def test_a_job_does_not_start_while_its_arguments_are_being_replaced(site, options, end, label):
    handle = free.using(coalesce="c", **options).enqueue(label="old")
    with site.connect() as conn:
        assert free.using(coalesce="c", conn=conn, **options).enqueue(label="new") == handle
        site.worker(**APP)
        assert free.using(lock="other", delay=0.001).enqueue(label="other").result(30) == 1
        assert handle.info().state == "queued"
        getattr(conn, end)()
    assert (handle.result(30), labels()) == (1, ["other", label])


def test_a_producer_that_loses_the_race_to_a_claim_makes_a_new_job_and_blocks_nothing(site):
    claimed = free.using(coalesce="c").enqueue()
    with site.connect(autocommit=True) as conn, site.connect() as producer, ThreadPoolExecutor() as pool:
        claimant = Claimant(conn, app)
        claimant.scan()
        with conn.transaction():
            [(job_id, token)] = claimant.claim(1)
            racing = pool.submit(free.using(coalesce="c", conn=producer).enqueue)
            until(lambda: site.value("select count(*) from pg_stat_activity where wait_event = 'transactionid'"))
        assert racing.result(30) != claimed
        conn.execute("set lock_timeout = '5s'")
        conn.execute(
            "select surefoot.end_runs(array[row(%s, %s, 'failed', 'x', null, null, null)::surefoot.report])",
            [job_id, token],
        )
        reaches(claimed, "failed")


def test_some_run_starts_after_the_last_request(site):
    site.workers(2, **APP)
    for round_ in range(10):
        for i in range(30):
            last = free.using(lock="s", coalesce="s").enqueue(label=f"{round_}.{i}")
        last.result(30)
        assert labels()[-1] == f"{round_}.29"


def test_a_request_is_not_folded_into_a_job_that_has_expired(site):
    late = free.using(coalesce="c", expires=1e-6).enqueue()
    assert free.using(coalesce="c").enqueue() != late


def test_a_cancel_that_waits_for_a_producer_holds_no_running_job(site):
    site.worker(**APP)
    running = free.enqueue("gate fail")
    effects.await_recorded("start")
    held = free.using(coalesce="c", delay=60).enqueue()
    with ThreadPoolExecutor() as pool, site.connect(autocommit=True) as operator, site.connect() as producer:
        free.using(coalesce="c", conn=producer).enqueue()
        cancelling = pool.submit(operator.execute, "select surefoot.cancel(%s)", [[running.id, held.id]])
        until(lambda: site.value("select count(*) from pg_stat_activity where wait_event = 'transactionid'"))
        effects.open_gate()
        try:
            reaches(running, "failed")
        finally:
            producer.commit()
        cancelling.result(30)
    assert held.info().state == "cancelled"
