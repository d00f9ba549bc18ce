"""Jobs that share a row of `running` still behave as single jobs."""

from itertools import islice

import pytest

from surefoot._db import runs, steps
from surefoot._db.link import BlockingLink
from surefoot._db.session import blocking
from tests.support import effects
from tests.support.claiming import Claimant
from tests.support.tasks import aplain, app, echo


@pytest.fixture
def claimant(site):
    with site.connect(autocommit=True) as conn:
        yield Claimant(conn, app)


def claim_together(site, claimant, count=5):
    handles = app.enqueue_many([echo.job(i) for i in range(count)])
    claimant.scan()
    claimed = claimant.claim(count)
    assert site.value("select count(*) from surefoot.running") == 1
    return handles, claimed


def succeed_whole(claimant, claimed):
    ids = [job_id for job_id, _ in claimed]
    results = [str(i) for i in range(len(claimed))]
    return blocking(runs.succeed(BlockingLink(claimant.conn), [(claimed[0][1], ids, results)]))


def test_each_job_has_its_own_state_story_and_result(site, claimant):
    handles, claimed = claim_together(site, claimant)
    assert site.states() == {"running": 5}
    assert [event.state for event in islice(handles[3].events(), 2)] == ["queued", "running"]
    assert succeed_whole(claimant, claimed) == []
    assert [handle.result(0) for handle in handles] == [0, 1, 2, 3, 4]
    assert succeed_whole(claimant, claimed) == []  # sent again after a lost answer


def test_a_claim_that_leaves_jobs_wakes_the_workers_that_skipped_them(site, claimant):
    app.enqueue_many([echo.job(), aplain.job()])
    claimant.scan()
    site.sql("select setval('surefoot.idle_until', 1e15::bigint)")
    with site.connect(autocommit=True) as idle:
        idle.execute("listen surefoot")
        assert len(claimant.claim(1)) == 1
        assert [news.payload for news in idle.notifies(timeout=30, stop_after=1)] == ["ready"]


@pytest.mark.parametrize("member", [0, 2, 4])
def test_one_job_ends_alone(site, claimant, member):
    handles, claimed = claim_together(site, claimant)
    assert claimant.succeed([(claimed[member][0], claimed[member][1] + 1)]) == [claimed[member][0]]
    assert claimant.succeed([claimed[member]]) == []
    assert (handles[member].info().state, site.states()) == ("succeeded", {"succeeded": 1, "running": 4})
    assert succeed_whole(claimant, claimed) == []
    assert [handle.result(0) for handle in handles] == [None if i == member else i for i in range(5)]
    assert site.value("select count(*) from surefoot.running") == 0


@pytest.mark.parametrize("member", [0, 4])
def test_a_run_can_record_steps_and_be_cancelled(site, claimant, member):
    handles, claimed = claim_together(site, claimant)
    session = BlockingLink(claimant.conn)
    assert blocking(steps.set_marker(session, *claimed[member], "pay"))
    assert handles[1].cancel()
    assert blocking(runs.renew(session, 1)).cancelled == [claimed[1][0]]


def test_among_many_lanes_each_job_keeps_its_tenant_payload_and_attempt(site):
    jobs = [
        aplain.using(tenant=str(t)).job("raise|ok" if i == 3 else "ok", f"{t}") for i in range(8) for t in range(200)
    ]
    handles = app.enqueue_many(jobs)
    site.burst("--concurrency", 1000, "--log-level", "error")
    assert [handle.info().result for handle in handles[::50]] == [1] * 12 + [2] * 4 + [1] * 16
    starts = effects.recorded("start")
    assert len({(start.id, start.attempt) for start in starts}) == len(starts) == 1800
    assert all(start.tenant == start.label for start in starts)
