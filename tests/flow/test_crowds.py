"""What a long line, a flood of timers or a long history costs, in pages and in rounds of maintenance."""

import json
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest

from surefoot._db import jobs, runs
from surefoot._db.link import BlockingLink
from surefoot._db.session import blocking
from tests.support.claiming import Claimant
from tests.support.tasks import app, echo

LOCKED = echo.using(lock="line")


@pytest.fixture
def claimant(site):
    with site.connect(autocommit=True) as conn:
        yield Claimant(conn, app)


def call(claimant, function, *arguments):
    return blocking(function(BlockingLink(claimant.conn), *arguments))


def admit(claimant):
    call(claimant, runs.advance)
    claimant.scan()


def run_next(claimant):
    [claimed] = claimant.claim(1)
    claimant.succeed([claimed])
    return UUID(claimed[0])


def test_a_job_costs_the_same_anywhere_in_its_line_beside_an_open_transaction(site, claimant):
    line = [handle.id for _ in range(30) for handle in app.enqueue_many([LOCKED.job()] * 100)]
    with site.connect() as bystander:
        bystander.execute("select pg_current_xact_id()")
        admit(claimant)
        ran = []
        costs = [claimant.pages_read(lambda: ran.append(run_next(claimant))) for _ in range(600)]
    assert ran == line[:600]
    assert min(costs[-50:]) <= min(costs[300:350]) + 6 < 90


@pytest.mark.parametrize("latecomer", ["commits late", "is due earlier", "is due earlier, after a restart"])
def test_a_job_that_joins_a_line_before_its_holder_is_next(site, claimant, latecomer):
    with site.connect() as producer:
        if latecomer == "commits late":
            late = LOCKED.using(conn=producer).enqueue()
        line = [handle.id for handle in app.enqueue_many([LOCKED.job()] * 4)]
        admit(claimant)
        assert run_next(claimant) == line[0]
    if latecomer != "commits late":
        late = LOCKED.using(run_at=datetime.now(UTC) - timedelta(hours=1)).enqueue()
    if "restart" in latecomer:
        site.sql("update surefoot.lock_holder set born_in = 0, horizon = '999999999999'")
    assert run_next(claimant) == line[1]
    claimant.scan()
    assert [run_next(claimant) for _ in range(3)] == [late.id, *line[2:]]


def test_a_job_that_commits_after_its_line_has_ended_gets_the_lock(site, claimant):
    LOCKED.enqueue()
    admit(claimant)
    with site.connect() as producer:
        late = LOCKED.using(conn=producer).enqueue()
        run_next(claimant)
        admit(claimant)
    admit(claimant)
    assert run_next(claimant) == late.id


@pytest.mark.parametrize("flood", ["expire", "admit"])
def test_a_job_gets_its_lock_in_one_round_behind_a_flood_of_timers(site, claimant, flood):
    site.sql(
        "insert into surefoot.timer select * from surefoot.timers(now() - interval '1 s', %s,"
        " array(select gen_random_uuid() from generate_series(1, 20000)))",
        flood,
    )
    handle = LOCKED.enqueue()
    admit(claimant)
    assert run_next(claimant) == handle.id
    assert site.value("select count(*) from surefoot.timer") > 150


@pytest.mark.parametrize("ending", ["failed", "error"])
def test_a_failure_among_many_costs_few_pages_and_one_event(site, claimant, ending):
    [first, *_] = app.enqueue_many([echo.job()] * 500)
    claimant.scan()
    reports = [{"id": job_id, "token": token, "ending": ending, "code": "no"} for job_id, token in claimant.claim(500)]
    assert claimant.pages_read(lambda: call(claimant, runs.settle, reports)) < 500 * 36
    assert site.value("select count(*) from surefoot.event") == 500
    story = site.sql("select state, attempt, error_code from surefoot.events(%s, 0)", first.id)
    assert story[1:] == [("running", 1, None), ("failed" if ending == "failed" else "queued", 1, "no")]


def test_counting_reads_no_job_that_has_ended(site, claimant):
    app.enqueue_many([echo.job()] * 3000)
    claimant.drain(1000)
    call(claimant, runs.retain)
    assert site.value("select count(*) from surefoot.tally") == 1
    with claimant.conn.transaction():
        read = "select sum(pg_stat_get_xact_blocks_fetched(oid)) from pg_class where relname in ('job', 'outcome')"
        before = claimant.conn.execute(read).fetchone()
        assert sum(queue.succeeded for queue in call(claimant, jobs.backlog)) == 3000
        assert claimant.conn.execute(read).fetchone() == before


def test_a_job_behind_a_lock_is_queued_and_not_due(site, claimant):
    app.enqueue_many([LOCKED.job()] * 2)
    admit(claimant)
    claimant.claim(1)
    [queue] = json.loads(site.command("stats", "--json").stdout)["queues"]
    assert (queue["counts"]["running"], queue["counts"]["queued"], queue["oldest_due"]) == (1, 1, None)
