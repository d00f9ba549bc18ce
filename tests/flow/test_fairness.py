"""Tenants and queues take turns; queues can be capped and paused."""

from collections import Counter

import pytest

from tests.flow.tasks import app, free, free_sync, one
from tests.support import effects
from tests.support.claiming import Claimant
from tests.support.tasks import UNHURRIED
from tests.support.waiting import reaches, throughout, until

APP = {"app": "tests.flow.tasks:app"}


def enqueue_for_each_tenant(count):
    calls = [(free, free_sync)[i % 2].using(tenant=tenant) for tenant in (None, "a", "b") for i in range(count)]
    app.enqueue_many([call.job(UNHURRIED) for call in [*calls, *[free.using(tenant="urgent", priority=1)] * 3]])


def assert_turns(order):
    assert order[:3] == ["urgent"] * 3
    for seen in range(3, len(order)):
        counts = [order[3:seen].count(tenant) for tenant in (None, "a", "b")]
        assert max(counts) - min(counts) <= 2


def test_tenants_take_turns_across_kinds_within_a_priority(site):
    enqueue_for_each_tenant(6)
    site.burst("--concurrency", 1, **APP)
    assert_turns([start.tenant for start in effects.recorded("start")])


def test_tenants_take_turns_within_a_claim_too(site):
    enqueue_for_each_tenant(20)
    tenants = dict(site.sql("select id::text, tenant from surefoot.jobs"))
    with site.connect(autocommit=True) as conn:
        claimant = Claimant(conn, app)
        claimant.scan()
        order = [tenants[job_id] for count in (1, 3, 10, 49) for job_id, _ in claimant.claim(count)]
    assert len(order) == len(tenants)
    assert_turns(order)


def test_a_huge_backlog_does_not_delay_another_tenants_job(site):
    app.enqueue_many([free.job()] * 50_000)
    with site.connect(autocommit=True) as conn:
        claimant = Claimant(conn, app)
        claimant.scan()
        claimant.claim(100)
        small = free.using(tenant="small").enqueue()
        claimant.scan()
        assert str(small.id) in [job_id for job_id, _ in claimant.claim(1) + claimant.claim(1)]


def test_more_tenants_than_slots_all_get_a_turn_before_any_gets_two(site):
    app.enqueue_many([free.using(tenant=str(tenant)).job() for tenant in range(100) for _ in range(3)])
    with site.connect(autocommit=True) as conn:
        claimant = Claimant(conn, app)
        claimed = 0
        while claimed < 100:
            claimant.scan()
            claimed += len(claimant.claim(min(4, 100 - claimed)))
    assert site.value("select count(distinct tenant) from surefoot.jobs where state = 'running'") == 100


@pytest.mark.parametrize("per_claim", [7, 300])
def test_the_turns_go_round_when_tenants_have_jobs_of_different_kinds(site, per_claim):
    kinds = [[free], [free, free_sync], [free, free, free_sync]]
    jobs = [kinds[t % 3][i % (t % 3 + 1)].using(tenant=str(t)).job() for t in range(120) for i in range(30)]
    app.enqueue_many([*jobs, free.using(priority=-1, tenant="last").job()])
    tenants = dict(site.sql("select id::text, tenant from surefoot.jobs"))
    with site.connect(autocommit=True) as conn:
        order = [tenants[job_id] for job_id in Claimant(conn, app).drain(per_claim)]
    half = Counter(order[:1800])
    assert (len(order), order[-1], len(half)) == (3601, "last", 120)
    assert max(half.values()) - min(half.values()) <= max(2, per_claim // 25)


def test_the_jobs_of_several_kinds_start_in_the_order_in_which_they_fell_due(site):
    handles = [(free, free_sync)[i % 5 == 0].enqueue() for i in range(60)]
    with site.connect(autocommit=True) as conn:
        assert Claimant(conn, app).drain(25) == [str(handle.id) for handle in handles]


def test_no_queue_starves_whatever_its_priorities(site):
    busy, quiet = free.using(queue="busy", priority=9).job(UNHURRIED, "busy"), free.job(UNHURRIED, "quiet")
    app.enqueue_many([busy] * 10 + [quiet] * 2)
    site.burst("--concurrency", 1, **APP)
    assert [start.label for start in effects.recorded("start")][:5].count("quiet") == 2


def test_a_capped_queue_leaves_room_for_the_others(site):
    app.enqueue_many([free.using(queue="capped").job("gate")] * 10)
    site.worker("--queue", "capped=2", "--queue", "default", **APP)
    app.enqueue_many([free.job()] * 500)
    site.await_states(running=2, queued=8, succeeded=500)
    effects.open_gate()
    site.await_states(succeeded=510)


def test_a_pause_is_kept_in_the_database_and_spares_running_jobs(site):
    running = free.enqueue("gate")
    site.worker(**APP)
    effects.await_recorded("start")
    assert site.command("pause", "default").returncode == 0
    held = [free.enqueue(), app.get(site.value("select surefoot.enqueue('free')"))]
    effects.open_gate()
    assert (running.result(30), free.using(queue="other").enqueue().result(30)) == (1, 1)
    site.burst(**APP)
    assert reaches(free.using(expires=0.1).enqueue(), "failed").error_code == "expired"
    throughout(0.7, lambda: [handle.info().reason for handle in held] == ["pause"] * 2)
    assert site.command("resume", "default").returncode == 0
    assert [handle.result(30) for handle in held] == [1, 1]


def test_a_pause_holds_from_its_commit_even_against_an_old_scan(site):
    free.enqueue()
    with site.connect(autocommit=True) as conn:
        claimant = Claimant(conn, app)
        claimant.scan()
        site.sql("select surefoot.set_paused('default', true)")
        assert claimant.claim(1) == []


def test_a_job_with_a_worker_but_no_slot_waits_for_its_turn(site):
    site.worker("--concurrency", 1, "--queue", "default", **APP)
    free.enqueue("gate")
    effects.await_recorded("start")
    assert [free.using(queue=queue).enqueue().info().reason for queue in ("default", "unserved")] == ["turn", "worker"]


@pytest.mark.parametrize(("held", "tenants"), [(free, 5), (free, 300), (one, 300)], ids=["few", "pages", "limited"])
def test_jobs_that_an_open_transaction_holds_keep_nobody_from_their_turn(site, held, tenants):
    calls = [held.using(tenant=str(tenant), coalesce="c", priority=1).job() for tenant in range(tenants)]
    app.enqueue_many(calls)
    with site.connect() as producer:
        app.enqueue_many(calls, conn=producer)
        app.enqueue_many([free.using(tenant="other", priority=priority).job() for priority in (1, 0)])
        site.worker("--concurrency", 4, **APP)
        site.await_states(succeeded=2, queued=tenants)
    site.await_states(succeeded=2 + tenants)


def test_lanes_that_ran_dry_do_not_hold_up_the_others_between_slow_scans(site):
    """The second scan never ends, so the worker has only what the first one showed."""
    urgent = [free.using(tenant=str(tenant), priority=1).job() for tenant in range(8)]
    app.enqueue_many([*urgent, *[free.job()] * 60])
    site.sql(
        "create sequence scans;"
        " create or replace function surefoot.ready_routes() returns table (route text) language sql as $$"
        " select distinct route from surefoot.ready"
        " where (select pg_sleep(case when nextval('public.scans') > 1 then 600 else 0.3 end)) is not null $$"
    )
    site.worker("--concurrency", 1, "--queue", "default=1", **APP)
    until(lambda: site.states().get("succeeded", 0) > 50)
