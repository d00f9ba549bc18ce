"""However a search goes about it, and however small its budget, it finds what the view has."""

import itertools
import uuid

import pytest

from surefoot._db import jobs, search
from surefoot._db.session import blocking
from surefoot.web.api.reading import _cursor
from tests.web import tasks

CONDITIONS = {
    "states": [["queued"], ["succeeded"], ["failed", "waiting"], ["cancelled", "uncertain", "queued"]],
    "kind": ["add", "unknown", "flaky"],
    "kinds": [["flaky", "it's"]],
    "tenant": ["acme", None],
    "key": ["k"],
    "code": ["broken"],
    "queue": ["other"],
}


def fits(job, name, wanted):
    value = getattr(job, {"states": "state", "kinds": "kind", "code": "error_code"}.get(name, name))
    return value in wanted if isinstance(wanted, list) else value == wanted


@pytest.fixture
def everything(site):
    app = tasks.app
    for tenant in "acme", None:
        for kind in "flaky", "charge", "approve", "family", "unknown", "it's":
            app.enqueue(kind, tenant=tenant, key="k")
            app.enqueue(kind, tenant=tenant, queue="other")
        app.enqueue_many([app.job("unknown", tenant=tenant) for _ in range(9)])[3].cancel()
        app.enqueue_many([app.job("unknown", tenant=tenant) for _ in range(9)])
        app.enqueue_many([tasks.add.using(tenant=tenant).job(a=1) for _ in range(5)])
        app.enqueue("add", {"a": 1}, tenant=tenant, delay=3600)
    site.burst(app=tasks.PATH)
    app.enqueue_many([app.job("unknown", lock="one") for _ in range(2)])
    app.get(site.value("select id from surefoot.jobs where state = 'failed' limit 1")).retry()
    ids = [job_id for (job_id,) in site.sql("select id::text from surefoot.jobs order by id desc")]
    return blocking(jobs.get(app.client.database.blocking, ids))


def test_every_pair_of_filters(everything):
    session = tasks.app.client.database.blocking
    singles = [{name: value} for name, values in CONDITIONS.items() for value in values]
    pairs = [a | b for a, b in itertools.combinations(singles, 2) if a.keys() != b.keys()]
    for where in [{}, *singles, *pairs]:
        expected = [str(job.id) for job in everything if all(fits(job, *each) for each in where.items())]
        assert blocking(jobs.find(session, where, None, 1000)) == expected, where
        for budget, sortable in [(7, 10**9), (30, 0), *[(1, 10**9)] * (where in singles)]:
            found, before = [], None
            while True:
                ids, resume = blocking(search.find_some(session, where, before, 4, budget, sortable))
                assert len(ids) <= 4
                found += ids
                if (before := resume) is None:
                    break
            assert found == expected, (where, budget)


def test_a_cursor_keeps_the_place_and_gives_away_no_id():
    older, examined, found = (
        f"0190a000-0000-700{tick}-8{uuid.uuid4().hex[:3]}-{uuid.uuid4().hex[:12]}" for tick in "123"
    )
    assert older < examined < _cursor(examined, [found]) < found
    assert examined[19:] not in _cursor(examined, [])
    assert _cursor(found, [found]) == found
