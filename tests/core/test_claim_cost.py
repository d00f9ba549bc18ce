"""A claim takes what it asked for, and reads about as much whatever else is stored."""

import pytest

from tests.support import effects, tasks
from tests.support.claiming import Claimant
from tests.support.tasks import app, echo

CROWD = 40_000


@pytest.fixture
def claimant(site):
    for table in "job", "ready", "running", "outcome":
        site.sql(f"alter table surefoot.{table} set (autovacuum_enabled = off)")
    with site.connect(autocommit=True) as conn:
        yield Claimant(conn, app, queues=["default"])


def cycle_cost(claimant, *, scan=True):
    """Pages read to claim and finish ten jobs."""
    app.enqueue_many([echo.job() for _ in range(10)])

    def cycle():
        if scan:
            claimant.scan()
        claimed = claimant.claim(10)
        assert len(claimed) == 10
        claimant.succeed(claimed)

    return claimant.pages_read(cycle)


def enqueue_two_kinds(count):
    app.enqueue_many([echo.job(), app.job("add")] * (count // 2))


def churn(claimant, count):
    enqueue_two_kinds(count)
    claimant.scan()
    while claimed := claimant.claim(5000):
        claimant.succeed(claimed)


@pytest.mark.parametrize("crowd", ["another queue", "the future", "an unknown kind", "a lock", "finished"])
def test_jobs_that_cannot_run_slow_no_claim(site, claimant, crowd):
    usual = cycle_cost(claimant)
    if crowd == "finished":
        churn(claimant, CROWD)
        site.sql("vacuum surefoot.ready")
    else:
        job = {
            "another queue": echo.using(queue="a").job(),
            "the future": echo.using(delay=10**7).job(),
            "an unknown kind": app.job("absent"),
            "a lock": echo.using(lock="l").job(),
        }[crowd]
        app.enqueue_many([job] * CROWD)
    assert 0 < cycle_cost(claimant) < 2.2 * usual  # each index is a level or two deeper


@pytest.mark.parametrize(
    "planner", ["", "set enable_hashjoin = off; set enable_mergejoin = off; set enable_material = off"]
)
def test_misleading_statistics_change_neither_the_count_nor_the_cost(site, claimant, planner):
    claimant.conn.execute(planner)
    echo.enqueue()
    site.sql("analyze")
    claimant.scan()
    claimant.succeed(claimant.claim(1))
    enqueue_two_kinds(20_000)
    claimant.scan()
    first = claimant.claim(1)
    assert site.states() == {"succeeded": 1, "running": 1, "queued": 19_999}
    claimant.claim(10_000)
    assert claimant.pages_read(lambda: claimant.succeed(first + claimant.claim(1))) < 100


def test_dead_rows_under_an_old_snapshot_slow_no_claim(site, claimant):
    usual = cycle_cost(claimant)
    with site.connect() as old:
        old.execute("set transaction isolation level repeatable read; select 1")
        churn(claimant, CROWD)
        assert cycle_cost(claimant, scan=False) < 2.2 * usual < cycle_cost(claimant) / 1.2


def test_a_claim_reads_as_much_among_many_tenants_as_among_few(claimant):
    def cost_among(tenants):
        app.enqueue_many([echo.using(tenant=str(tenant)).job() for tenant in range(tenants)])
        return claimant.pages_read(lambda: (claimant.scan(), claimant.claim(10)))

    few = cost_among(100)
    assert cost_among(20_000) < 2.2 * few


def test_a_claim_stops_at_its_budget_of_bytes(claimant):
    app.enqueue_many([echo.job("x" * 100_000)] * 50)
    claimant.scan()
    assert len(claimant.claim(50, budget=450_000)) == 5


@pytest.mark.parametrize("holder", ["snapshot", "transactional job"])
def test_jobs_flow_while_an_old_transaction_stays_open(site, holder):
    tasks.create_ledger(site)
    workers = site.workers(2)
    with site.connect() as old:
        if holder == "snapshot":
            old.execute("set transaction isolation level repeatable read; select 1")
        else:
            tasks.scripted["transactional", "sync"].enqueue("gate")
            effects.await_recorded("start")
        for _ in range(20):
            app.enqueue_many([echo.job()] * 500)[-1].result(30)
        site.await_renewals()
    effects.open_gate()
    site.await_states(succeeded=10_000 + (holder != "snapshot"))
    assert site.value("select max(attempts) from surefoot.jobs") == 1
    assert not any("lease ran out" in worker.log() for worker in workers)
